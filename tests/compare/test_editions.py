"""`compare --against` and `compare --patch`: which files each arm sees, and that none of the user's is touched."""

import json
import os
import py_compile
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ask, run

TRAIN = """import importlib.util, json, os, sys
sys.path.append("..")
import stepscope, model
files = {os.path.join(folder, name)[3:]: open(os.path.join(folder, name), newline="").read()
         for folder, _, names in os.walk("..") if not folder.startswith("../.") and ".stepscope" not in folder
         for name in names if name.endswith(".txt")}
found = [name for name in ("old", "new") if importlib.util.find_spec(name)]
print(json.dumps([model.WIDTH, files, found]))
while True:
    stepscope.step(samples=1, loss=1.0)
"""
BEFORE = [1, {"old/deep/a.txt": "a\n", "moved from.txt": "kept\n" * 9, "data.txt": "untracked"}, ["old"]]
AFTER = [2, {"new/deep/é.txt": "b\n", "app/moved to.txt": "kept\n" * 9, "data.txt": "untracked"}, ["new"]]
WIDER = "--- a/model.py\n+++ b/model.py\n@@ -1,2 +1,2 @@\n # a model\n-WIDTH = 1\n+WIDTH = 2\n"
OPTIONS = ["--cwd", "app", "--steps", 1, "--seconds", 0, "--repeats", 2]


def git(*words):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org", *words]
    return subprocess.run(command, check=True, capture_output=True).stdout


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode())


@pytest.fixture(autouse=True)
def project():
    write("app/train.py", TRAIN)
    write("app/model.py", "# a model\nWIDTH = 1\n")
    for name, text in BEFORE[1].items():
        write(name, text)
    git("init")
    git("add", ".", ":!data.txt")
    git("commit", "-m", "Start")


def edit():
    write("app/model.py", "# a model\nWIDTH = 2\n")
    git("rm", "-r", "old")
    git("mv", "moved from.txt", "app/moved to.txt")
    write("new/deep/é.txt", "b\n")
    git("add", "new")


def snapshot():
    paths = [path for path in Path().rglob("*") if ".stepscope" not in path.parts and path.is_file()]
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths if path.suffix != ".pyc"}


def compare(*options):
    """The answer, and what each arm saw. The bytecode that is there is never checked against its source."""
    py_compile.compile("app/model.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    os.utime("app/train.py", (1, 1))  # so that git would like to refresh its index
    before = snapshot()
    answer = ask("compare", *options, *OPTIONS, command=[sys.executable, "train.py"])
    assert snapshot() == before
    runs = {each["arm"]: each["dir"] for each in answer["runs"]}
    return answer, [json.loads(Path(runs[arm], "stdout.log").read_text()) for arm in ("baseline", "candidate")]


def refusal(*options):
    done = run("compare", *options, *OPTIONS, "--", sys.executable, "train.py")
    assert done.returncode == 2 and not list(Path().glob(".stepscope/runs/2*"))
    return done.stderr


def only_on_path(monkeypatch, tmp_path_factory, *programs):
    folder = tmp_path_factory.mktemp("bin")
    for name in ("stepscope", "env", *programs):
        (folder / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(folder))


def test_a_revision_is_the_baseline():
    edit()
    answer, seen = compare("--against", "HEAD")
    assert seen == [BEFORE, AFTER]
    assert answer["change"]["commit"] == git("rev-parse", "HEAD").decode().strip()
    assert "app/model.py" in answer["change"]["files"] and "app/train.py" not in answer["change"]["files"]
    assert ask("report") == answer


def test_a_revision_has_the_line_ends_of_a_checkout():
    write(".gitattributes", "old/deep/a.txt text eol=crlf\n")
    write("old/deep/a.txt", "b\r\n")
    assert [files["old/deep/a.txt"] for _, files, _ in compare("--against", "HEAD")[1]] == ["a\r\n", "b\r\n"]


def test_a_patch_is_the_candidate():
    edit()
    Path("change.patch").write_bytes(git("diff", "HEAD"))
    git("reset", "--hard")
    assert compare("--patch", "change.patch")[1] == [BEFORE, AFTER]


def test_a_patch_needs_no_git(monkeypatch, tmp_path_factory):
    git("mv", "app/model.py", "app/model_2.py")
    write("app/model.py", "WIDTH = 3\n")
    write("app/notes/b.txt", "b\n")
    git("add", "app")
    Path("change.patch").write_bytes(git("diff", "HEAD", "-C", "--relative=app"))
    git("reset", "--hard")
    shutil.rmtree(".git")
    only_on_path(monkeypatch, tmp_path_factory, "patch")
    width, files, _ = compare("--patch", "change.patch")[1][1]
    assert (width, files["app/notes/b.txt"]) == (3, "b\n")


@pytest.mark.parametrize(
    ("patch", "line_end"),
    [
        (WIDER, "\r\n"),
        ("\ufeff" + WIDER.replace("\n", "\r\n").rstrip(), "\n"),
        pytest.param(WIDER.replace(" a/", " app/").replace(" b/", " app/"), "\n", marks=pytest.mark.full),
    ],
)
def test_a_patch_as_people_save_it(patch, line_end):
    write("app/model.py", f"# a model{line_end}WIDTH = 1{line_end}")
    write("change.patch", patch)
    assert [width for width, *_ in compare("--patch", "change.patch")[1]] == [1, 2]


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        (WIDER.replace("WIDTH = 1", "DEPTH = 1"), "does not apply"),
        (WIDER.replace("model.py", "missing.py"), "missing.py"),
        (WIDER.replace("model.py", "../../model.py"), "outside the folder"),
        (WIDER.replace("WIDTH = 2", "WIDTH = 1"), "nothing to compare"),
        ("Use fused attention.\n", "does not apply"),
        ("", "does not apply"),
    ],
)
def test_a_bad_patch_is_refused(patch, words):
    write("change.patch", patch)
    assert words in refusal("--patch", "change.patch")


def test_bad_requests_are_refused(monkeypatch, tmp_path_factory):
    assert "nothing to compare" in refusal("--against", "HEAD")
    assert "nowhere is no revision" in refusal("--against", "nowhere")
    assert "absent.patch" in refusal("--patch", "absent.patch")
    assert "write protection" in refusal("--against", "HEAD", "--allow-writes")
    for options in ([], ["--against", "HEAD", "--patch", "x"], ["--against", "HEAD", "--baseline", "true"]):
        assert "one of --against and --patch" in refusal(*options)
    Path("link").symlink_to("app")
    git("add", "link")
    git("commit", "-m", "Link")
    git("rm", "link")
    assert "symbolic link" in refusal("--against", "HEAD")
    shutil.rmtree(".git")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(Path.cwd().parent))
    assert "needs a git repository" in refusal("--against", "HEAD")
    only_on_path(monkeypatch, tmp_path_factory)
    write("change.patch", WIDER)
    assert "not on PATH" in refusal("--against", "HEAD") and "neither" in refusal("--patch", "change.patch")
