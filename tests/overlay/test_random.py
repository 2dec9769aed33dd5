"""Random file operations give the same results with and without the overlay, and leave the real tree alone."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from overlay_support import Sandbox

DRIVER = r"""
import errno, json, os, stat, sys

root = os.getcwd()

def write(path, flags):
    fd = os.open(path, flags, 0o644)
    os.write(fd, b"<%d>" % len(results))
    os.close(fd)

def read(path):
    with open(path) as file:
        return file.read()

def facts(info):
    stamp = info.st_mtime if info.st_mtime < 2000 else None
    return [info.st_mode, info.st_size if stat.S_ISREG(info.st_mode) else 0, stamp]

def inside(folder, act):
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return act(fd)
    finally:
        os.close(fd)

def visit(folder, name):
    os.chdir(folder)
    try:
        return [os.getcwd().removeprefix(root), sorted(os.listdir()), attempt(read, name),
                os.getcwd() == root or attempt(read, "../" + name)]
    finally:
        os.chdir(root)

def fchmod(path):
    fd = os.open(path, os.O_RDONLY)
    os.fchmod(fd, 0o750)
    os.close(fd)

def start():
    if "STEPSCOPE_OVERLAY" in os.environ:
        open(os.environ["STEPSCOPE_OVERLAY"] + "/started", "w").close()

def dump(folder):
    return {
        entry.name: [
            facts(os.lstat(entry.path)),
            dump(entry.path) if entry.is_dir(follow_symlinks=False) else attempt(read, entry.path),
            attempt(os.readlink, entry.path),
        ]
        for entry in os.scandir(folder)
    }

operations = {
    "write": lambda a, b: write(a, os.O_WRONLY | os.O_CREAT | os.O_TRUNC),
    "append": lambda a, b: write(a, os.O_WRONLY | os.O_CREAT | os.O_APPEND),
    "update": lambda a, b: write(a, os.O_RDWR),
    "exclusive": lambda a, b: write(a, os.O_WRONLY | os.O_CREAT | os.O_EXCL),
    "truncate": lambda a, b: os.truncate(a, 2),
    "read": lambda a, b: read(a),
    "stat": lambda a, b: facts(os.stat(a)),
    "access": lambda a, b: os.access(a, os.X_OK),
    "list": lambda a, b: sorted(os.listdir(a)),
    "mkdir": lambda a, b: os.mkdir(a),
    "rmdir": lambda a, b: os.rmdir(a),
    "unlink": lambda a, b: os.unlink(a),
    "rename": os.rename,
    "move": os.rename,
    "link": os.link,
    "symlink": lambda a, b: os.symlink(os.path.join(root if len(results) % 2 else "", a.rstrip("/")), b),
    "chmod": lambda a, b: os.chmod(a, 0o711),
    "fchmod": lambda a, b: fchmod(a),
    "utime": lambda a, b: os.utime(a, (1000, 1000)),
    "unlink_at": lambda a, b: inside(a, lambda fd: os.unlink(b, dir_fd=fd)),
    "mkdir_at": lambda a, b: inside(a, lambda fd: os.mkdir(b, dir_fd=fd)),
    "list_at": lambda a, b: inside(a, lambda fd: sorted(os.listdir(fd))),
    "visit": visit,
    "start": lambda a, b: start(),
}

def attempt(act, *arguments):
    try:
        return act(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]

results = []
for name, a, b in json.loads(sys.argv[1]):
    result = attempt(operations[name], a, b)
    if "/" in (a[-1], b[-1]) and result in errno.errorcode.values():
        result = "an error"  # kernels differ over which comes first with a final slash
    results.append([name, a, b, result])
print(json.dumps([results, dump(".")], sort_keys=True).replace(root, ""))
"""

NAMES = [line.split('"')[1] for line in DRIVER.splitlines() if line.startswith('    "')]
PATHS = [
    *["file", "twin", "other", "new", "fresh", "empty", "to_file", "to_nothing", "to_folder", "folder", "folder/"],
    *["folder/file", "folder/new", "folder/deep", "folder/deep/file", "folder/deep/up", "folder/deep/../file"],
    *["to_folder/file", "to_folder/new", "to_folder/deep", "empty/new", "new/file", "new/new", "new/deep/file"],
    *["fresh/file", "fresh/new", "./new/", "file/new"],
]
OPERATION = st.tuples(st.sampled_from(NAMES), st.sampled_from(PATHS), st.sampled_from(PATHS))


def plant(tree):
    (tree / "folder/deep").mkdir(parents=True)
    (tree / "empty").mkdir()
    for name in ["file", "other", "folder/file", "folder/deep/file"]:
        (tree / name).write_text(f"the user's {name}")
    os.link(tree / "file", tree / "twin")
    links = {"to_file": "folder/file", "to_folder": "folder", "to_nothing": "new", "folder/deep/up": "file"}
    for name, target in links.items():
        (tree / name).symlink_to(target)


@settings(max_examples=100, deadline=None, database=None, derandomize=True)
@given(st.booleans(), st.lists(OPERATION, min_size=15, max_size=60))
def test_the_script_cannot_tell_and_the_real_tree_is_untouched(started, operations):
    with tempfile.TemporaryDirectory() as base:
        sandbox = Sandbox(Path(base).resolve())
        plain = Path(base).resolve() / "plain"
        plant(sandbox.tree)
        plant(plain)
        if started:
            sandbox.start()
        command = [sys.executable, "-I", "-S", "-c", DRIVER, json.dumps(operations)]
        expected = subprocess.run(command, cwd=plain, capture_output=True, text=True, check=True).stdout
        assert json.loads(sandbox.run(*command)) == json.loads(expected)
        created = sandbox.created()
        assert not (started and created)
