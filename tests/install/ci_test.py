"""The GitHub Action's and the GitLab job's scripts, in clones such as those runners make."""

import re
import unittest

from harness import BUILD, environment, run, scratch
from jobs import commit, git, github_action, gitlab_job

# The second needs a newer driver than the first.
OLD_STACK, NEW_STACK = "torch==2.0.1\n", "torch==2.6.0\n"
POLICY = 'terms = ["gpu=A100", "driver=570.86.15", "python=3.11"]\nstrict = true\n'


def setUpModule():
    """A branch that upgrades torch, a main that has moved on twice, and their trial merge."""
    global ORIGIN, FORK, STALE, TIP, HEAD
    ORIGIN = scratch()
    git(ORIGIN, "init", "--initial-branch=main")
    FORK = commit(ORIGIN, {"requirements.txt": OLD_STACK, "gpucompat.toml": POLICY})
    STALE, TIP = commit(ORIGIN, {"README": "1"}), commit(ORIGIN, {"README": "2"})
    git(ORIGIN, "switch", "--create", "change", FORK)
    HEAD = commit(ORIGIN, {"requirements.txt": NEW_STACK})
    git(ORIGIN, "switch", "--create", "trial", "main")
    git(ORIGIN, "merge", "change")


def clone(branch, *options):
    folder = scratch() / "clone"
    git("/", "clone", "--branch", branch, *(options or ["--depth=1"]), f"file://{ORIGIN}", folder)
    return folder


class Job:
    """What holds for both. Under this policy the change fails only if it is compared."""

    def assert_compares(self, result, base):
        printed = result.stdout + result.stderr
        self.assertEqual(re.findall(r"Comparing with (\w+)", printed), [base] if base else [])
        self.assertEqual(result.returncode, 1 if base else 0, printed)

    def test_a_trial_merge_is_compared_with_its_first_parent(self):
        self.assert_compares(self.gate(clone("trial"), merged=True), TIP)

    def test_a_branch_is_compared_with_where_it_began(self):
        self.assert_compares(self.gate(clone("change"), merged=False), FORK)

    def test_a_named_revision_is_fetched_and_a_whole_clone_stays_whole(self):
        folder = clone("change", "--single-branch")
        self.assert_compares(self.gate(folder, merged=False, base="main"), TIP)
        self.assertEqual(git(folder, "rev-parse", "--is-shallow-repository"), "false")

    def test_it_can_be_turned_off(self):
        self.assert_compares(self.gate(clone("trial"), merged=True, base="off"), None)

    def test_a_push_is_compared_with_nothing(self):
        self.assert_compares(self.start(clone("change"), environment(BUILD)), None)

    def test_a_base_that_cannot_be_fetched_fails_the_job(self):
        folder = clone("trial")
        git(folder, "remote", "set-url", "origin", folder / "absent")
        result = self.gate(folder, merged=True)
        self.assertEqual(result.returncode, 4)
        self.assertRegex(result.stdout + result.stderr, "gpucompat cannot fetch .* off")

    def test_a_built_image_is_gated_and_not_compared(self):
        folder = clone("trial")
        root = scratch()
        (root / "etc").mkdir()
        (root / "usr").mkdir()
        (root / "etc/os-release").write_text("ID=debian\n")
        run("tar", "--create", "--file", folder / "image.tar", "--directory", root, ".")
        result = self.gate(folder, merged=True, **{self.path_variable: "image.tar"})
        self.assertIn("does not track image.tar", result.stdout + result.stderr)
        alone = run("gpucompat", "gate", "image.tar", code=None, cwd=folder, env=environment(BUILD))
        self.assertEqual(result.returncode, alone.returncode)
        self.assertNotEqual(alone.returncode, 2, alone.stderr)

    def test_a_whole_clone_needs_no_fetch(self):
        folder = clone("trial", "--no-single-branch")
        git(folder, "remote", "set-url", "origin", folder / "absent")
        self.assert_compares(self.gate(folder, merged=True), TIP)


class GitHub(Job, unittest.TestCase):
    path_variable = "GATE_PATHS"

    def start(self, folder, env):
        return github_action(folder, env | {"GATE_BINARY": str(BUILD / "bin/gpucompat")})

    def gate(self, folder, merged, base="", **inputs):
        event = {"GATE_PULL_BASE": STALE, "GATE_PULL_HEAD": HEAD}
        return self.start(folder, environment(GATE_BASE=base, **event, **inputs))

    def test_the_checkout_may_lie_below_the_workspace(self):
        result = self.gate(clone("trial").parent, merged=True, GATE_PATHS="\nclone\r\n")
        self.assert_compares(result, TIP)

    def test_a_revision_among_the_arguments_stands(self):
        result = self.gate(clone("trial"), merged=True, GATE_ARGUMENTS="--since\nHEAD")
        self.assert_compares(result, None)


class GitLab(Job, unittest.TestCase):
    path_variable = "GPUCOMPAT_PATH"
    start = staticmethod(gitlab_job)

    def gate(self, folder, merged, base="", **variables):
        request = {
            "CI_MERGE_REQUEST_DIFF_BASE_SHA": FORK,
            "CI_MERGE_REQUEST_TARGET_BRANCH_SHA": TIP if merged else "",
        }
        return self.start(folder, environment(BUILD, GPUCOMPAT_BASE=base, **request, **variables))


if __name__ == "__main__":
    unittest.main()
