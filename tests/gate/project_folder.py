"""A project in a scratch folder, for tests that run gpucompat beside other programs."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

PROGRAM = Path(os.environ["GPUCOMPAT_BUILD"], "bin/gpucompat")


class ProjectTest(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.folder = self.scratch / "project"
        self.folder.mkdir()
        self.env = {"PATH": "/usr/bin:/bin", "HOME": str(self.scratch)}

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

    def call(self, *words, code=0, text=None):
        done = subprocess.run(
            words, cwd=self.folder, env=self.env, input=text, capture_output=True, text=True
        )
        if code is not None:
            self.assertEqual(done.returncode, code, done.stdout + done.stderr)
        return done.stdout or done.stderr

    def ask(self, *words, code=0, text=None):
        return json.loads(self.call(PROGRAM, *words, "--format", "json", code=code, text=text))

    def messages(self, *words, code=0):
        return "\n".join(one["message"] for one in self.ask(*words, code=code)["findings"])
