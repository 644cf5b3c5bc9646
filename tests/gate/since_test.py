"""`gate --since`, on real git repositories."""

import unittest

from project_folder import PROGRAM, ProjectTest

FLEET = """version: 1
pools:
  new: [{gpu: H100, driver: 580.95.05, hosts: 46}]
  old: [{gpu: A100, driver: 535.183.01, hosts: 10}, {gpu: V100, driver: 580.95.05, hosts: 4}]
"""
OTHERS = "".join(f"helper{n}\n" for n in range(20))
LOSS = "torch 2.8.0 to 2.11.0 raises the driver floor from 525 to 580 and drops the V100"


class Since(ProjectTest):
    def setUp(self):
        super().setUp()
        self.call("git", "init", "--quiet")
        self.commit({"a/requirements.txt": "torch==2.8.0\n" + OTHERS, "fleet.yml": FLEET})

    def commit(self, files):
        self.write(files)
        self.call("git", "add", ".")
        self.call(
            "git", "-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm", "t"
        )

    def test_a_bump_warns_and_fails_when_strict(self):
        self.write({"a/requirements.txt": "torch==2.11.0\n"})
        self.assertIn(LOSS, self.messages("gate", ".", "--since", "HEAD"))
        self.call(PROGRAM, "gate", ".", "--strict")
        self.call(PROGRAM, "gate", ".", "--strict", "--since", "HEAD", code=1)

    def test_lost_hosts_are_counted(self):
        self.commit({"a/requirements.txt": "torch==2.11.0\n"})
        said = self.messages("gate", ".", "--since", "HEAD~", "--fleet", "fleet.yml", code=1)
        self.assertIn(LOSS + "; 14 of 60 hosts can no longer run it", said)

    def test_a_change_that_takes_nothing_away_passes(self):
        self.write({"a/requirements.txt": "torch==2.8.0\ntqdm\n"})
        self.call(PROGRAM, "gate", ".", "--strict", "--since", "HEAD")

    def test_a_renamed_file_is_compared_with_its_earlier_self(self):
        self.commit({"c/requirements.txt": "torch==2.11.0\n"})
        self.call("git", "mv", "a", "b")
        self.commit({"b/requirements.txt": "torch==2.11.0\n" + OTHERS})
        for path in (".", "b/requirements.txt"):
            self.assertEqual(self.messages("gate", path, "--since", "HEAD~").count(LOSS), 1)

    def test_a_new_project_takes_nothing_away(self):
        self.commit({"new/requirements.txt": "torch==2.11.0\n"})
        for path in (".", "new"):
            said = self.messages("gate", path, "--since", "HEAD~", "--strict")
            self.assertIn("takes nothing away", said)

    def test_a_shallow_clone_says_what_to_fetch(self):
        base = self.call("git", "rev-parse", "HEAD").strip()
        self.commit({"a/requirements.txt": "torch==2.11.0\n"})
        self.call("git", "clone", "--quiet", "--depth=1", self.folder.as_uri(), "../clone")
        self.folder = self.scratch / "clone"
        said = self.call(PROGRAM, "gate", ".", "--since", base, code=2)
        self.assertIn("shallow clone", said)

    def test_a_revision_is_never_an_option(self):
        self.call(PROGRAM, "gate", ".", "--since=--output=written", code=2)
        self.assertFalse((self.folder / "written").exists())


if __name__ == "__main__":
    unittest.main()
