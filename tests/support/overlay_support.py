"""Runs commands under the overlay library, in a folder that stands for the user's files."""

import os
import shutil
import stat
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest

LIBRARY = Path(find_spec("stepscope").origin).parent / "libstepscope_overlay.so"

# What a script calls at its first training step.
PRELUDE = """\
import os
def start(): open(os.environ["STEPSCOPE_OVERLAY"] + "/started", "w").close()
def read(path): return open(path).read()
def write(path, text, mode="w"):
    with open(path, mode) as file: file.write(text)
"""


def compile_program(tmp_path, name, source, *flags):
    compiler = shutil.which("c++" if name.endswith(".cpp") else "cc")
    if not compiler:
        pytest.skip(f"no compiler for {name}")
    (tmp_path / name).write_text(source)
    output = tmp_path / Path(name).stem
    subprocess.run([compiler, tmp_path / name, "-o", output, *flags], check=True)
    return output


def snapshot(root):
    """Everything about every file below `root` that a run must not change, down to the inode and its change time."""
    found = {}
    for path in root.rglob("*"):
        info = path.lstat()
        facts = [info.st_ino, info.st_mode, info.st_uid, info.st_gid]
        if not stat.S_ISDIR(info.st_mode):  # a folder's times move when a new file is made in it
            facts += [info.st_nlink, info.st_mtime_ns, info.st_ctime_ns]
        if stat.S_ISREG(info.st_mode):
            facts.append(path.read_bytes())
        found[str(path.relative_to(root))] = facts
    return found


class Sandbox:
    def __init__(self, base, overlay_name="overlay"):
        self.tree = base / "tree"
        self.folder = base / overlay_name
        self.tree.mkdir()
        self.folder.mkdir()
        self.before = None
        self.variables = {}

    def add(self, files):
        for name, text in files.items():
            (self.tree / name).parent.mkdir(parents=True, exist_ok=True)
            (self.tree / name).write_text(text)

    def start(self):
        (self.folder / "started").touch()

    def environment(self):
        return os.environ | {"LD_PRELOAD": str(LIBRARY), "STEPSCOPE_OVERLAY": str(self.folder)} | self.variables

    def run(self, *command, status=0):
        if self.before is None:
            self.before = snapshot(self.tree)
        done = subprocess.run(
            command, cwd=self.tree, env=self.environment(), capture_output=True, text=True, timeout=300, check=False
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def python(self, code, status=0):
        return self.run(sys.executable, "-c", PRELUDE + textwrap.dedent(code), status=status)

    def created(self):
        """The real files that are new, once it is certain that the old ones are as they were."""
        after = snapshot(self.tree)
        assert {name: after.get(name) for name in self.before} == self.before
        return sorted(after.keys() - self.before.keys())
