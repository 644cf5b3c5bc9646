"""Repositories, and the CI templates run in them as their runners would."""

import yaml
from harness import SOURCE, environment, run, scratch


def git(folder, *words):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    return run("git", *identity, *words, cwd=folder, env=environment()).stdout.strip()


def commit(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "add", "--all")
    git(folder, "commit", "--message", ", ".join(files))
    return git(folder, "rev-parse", "HEAD")


def github_action(folder, env):
    """The Action's last step. `env` may hold only the GATE_ variables that action.yml sets."""
    step = yaml.safe_load((SOURCE / "action.yml").read_text())["runs"]["steps"][-1]
    assert {name for name in env if name.startswith("GATE_")} <= step["env"].keys()
    runner = scratch()
    env = dict.fromkeys(step["env"], "") | {"GATE_PATHS": "."} | env
    env |= {"GITHUB_ACTION_PATH": SOURCE, "RUNNER_TEMP": runner}
    env |= {"GITHUB_OUTPUT": runner / "output", "GITHUB_STEP_SUMMARY": runner / "summary"}
    return run("bash", "-ec", step["run"], code=None, cwd=folder, env=env)


def gitlab_job(folder, env):
    job = yaml.safe_load((SOURCE / "ci/gitlab.yml").read_text())["gpucompat-gate"]
    env = job["variables"] | {"TMPDIR": scratch()} | env
    return run("sh", "-ec", "\n".join(job["script"]), code=None, cwd=folder, env=env)
