"""The two commands of docs/hardware.md, on the simulated device; and the runner, on checks that misbehave."""

import json
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from replay import answer_of, copy_of
from support import ROOT, is_running, wait_until

pytestmark = pytest.mark.alone  # a neighbour slows the host of the simulated device

# What CI has time for.
SOME = ["pytorch_parts", "pinned_batches", "backward_hooks", "compare_sees", "read_in_the_loop"]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("packed") / "checks.pyz"
    subprocess.run([ROOT / "scripts/pack-checks", *ROOT.glob("dist/stepscope-*.whl"), path], check=True)
    return path


def results():
    with tarfile.open("stepscope-results.tar.gz") as packed:
        files = {member.name.partition("/")[2]: packed.extractfile(member).read() for member in packed}
    return {check["name"]: check for check in json.loads(files["results.json"])["checks"]}, files


def passes(archive, device, *words):
    """Only the archive's stepscope is on the PATH, and the time is never short."""
    path = [folder for folder in os.get_exec_path() if not shutil.which("stepscope", path=folder)]
    command = [sys.executable, archive, "--device", device, "--minutes", "60", "--jobs", "1", *words]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": os.pathsep.join(path)})
    assert done.returncode == 0, done.stdout + done.stderr
    return results()


@pytest.mark.full
def test_some_checks_on_the_simulated_device_and_a_sample_from_them(archive):
    checks, files = passes(archive, "queued", *SOME)
    assert all(any(word in name and it["status"] == "passed" for name, it in checks.items()) for word in SOME)
    assert checks["test_compare.py::test_fix_proves_a_lower_precision"]["reason"] == "needs a real GPU"
    assert b"which is no GPU" in files["results.txt"] and archive.stat().st_size < 16 << 20

    (sample,) = [check["sample"] for name, check in checks.items() if "pinned_batches" in name]
    Path("sample.tar.xz").write_bytes(files[sample])
    (run,) = copy_of(Path("sample")).glob("*/runs/*-record")
    runpy.run_path(ROOT / "scripts/store-sample")["store"](run, Path("stored"))
    answer = answer_of(["diagnose", "RUN"], copy_of(Path("stored")))
    assert (answer["device"], answer["steps"]["total"]) == ("queued", 60)


@pytest.mark.full
def test_every_check_that_needs_no_gpu(archive):
    checks, _ = passes(archive, "queued")
    rest = [name for name, check in checks.items() if "simulated" in check["reason"]]
    assert rest and any(check["status"] == "passed" for check in passes(archive, "cpu", *rest)[0].values())


def test_the_manual_names_every_file_in_the_runners_order():
    order = re.findall(r'"(test_\w+\.py)"', (ROOT / "tests/gpu/runner/schedule.py").read_text())
    files = {path.name for path in ROOT.glob("tests/gpu/test_*.py")}
    rows = re.findall(r"^\| `(test_\w+\.py)`", (ROOT / "docs/hardware.md").read_text(), re.M)
    assert list(dict.fromkeys(rows)) == [name for name in order if name in files] and set(rows) == files


HEADER = """
import os, pathlib, subprocess, time, pytest
def hang():
    child = subprocess.Popen(["sleep", "900"], start_new_session=True)
    pathlib.Path(os.environ["PIDS"] + "~").write_text(f"{os.getpid()} {child.pid}")
    os.rename(os.environ["PIDS"] + "~", os.environ["PIDS"])
    child.wait()
"""


def planted(archive, *options, **files):
    """Starts a copy of the archive that has only these checks."""
    with zipfile.ZipFile(archive) as real, zipfile.ZipFile("planted.pyz", "w") as copy:
        for name in real.namelist():
            if not name.startswith("tests/gpu/"):
                copy.writestr(name, real.read(name))
        for name, text in files.items():
            copy.writestr(f"tests/gpu/{name}.py", HEADER + text)
    environment = os.environ | {"TMPDIR": os.getcwd(), "PIDS": os.path.abspath("pids")}
    command = [sys.executable, "planted.pyz", "--device", "cpu", *options]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def wait_for_the_hung_check_to_go():
    wait_until(lambda: not any(is_running(pid) for pid in Path("pids").read_text().split()))


def test_a_hang_a_crash_and_a_broken_file_cost_only_themselves(archive):
    runner = planted(
        archive,
        "--jobs=1",
        test_unchanged="@pytest.mark.limit(3)\ndef test_hangs(): hang()\ndef test_neighbour(): pass",
        test_record="def test_crashes(): os.abort()\ndef test_fails(): assert 1 + 1 == 3",
        test_broken="import no_such_library",
        test_new="def test_passes(): pass\ndef test_skips(): pytest.importorskip('no_such_library')",
    )
    in_turn = re.findall(r"^(\w+) .*::test_(\w+)", runner.communicate()[0], re.M)
    assert [name for _, name in in_turn] == ["hangs", "crashes", "fails", "passes", "skips", "neighbour"]
    assert [status for status, _ in in_turn] == ["failed"] * 3 + ["passed", "skipped", "passed"]
    checks, files = results()
    assert runner.returncode == 1 and checks["test_broken.py"]["status"] == "failed"
    assert checks["test_record.py::test_fails"]["reason"] == "assert (1 + 1) == 3"
    assert "no_such_library" in checks["test_new.py::test_skips"]["reason"]
    assert checks["test_unchanged.py::test_hangs"]["reason"] == "it was stopped after 3 s"
    assert b"Aborted" in files["logs/record.crashes.log"] and not list(Path().glob("stepscope-check-*"))
    wait_for_the_hung_check_to_go()


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        (signal.SIGKILL, "the run was killed first"),
        pytest.param(signal.SIGTERM, "stopped by SIGTERM", marks=pytest.mark.full),
        pytest.param(None, "the time ran out", marks=pytest.mark.full),
    ],
)
def test_what_is_cut_off_is_not_run_and_the_rest_is_kept(archive, ending, reason):
    checks = "def test_first(): pass\n@pytest.mark.alone\ndef test_hangs(): hang()\n"
    last = "@pytest.mark.alone\ndef test_last(): pass"
    with planted(archive, "--jobs=2", f"--minutes={8 if ending else 0.5}", test_record=checks + last) as runner:
        wait_until(Path("pids").exists)
        if ending:
            runner.send_signal(ending)
        runner.communicate()
    first, *rest = results()[0].values()
    assert first["status"] == "passed" and runner.returncode == (-ending if ending == signal.SIGKILL else 3)
    assert [(check["status"], check["reason"].startswith(reason)) for check in rest] == [("not run", True)] * 2
    wait_for_the_hung_check_to_go()


@pytest.mark.full
def test_a_check_that_must_be_alone_is(archive):
    shared = """
def busy(name, seconds):
    (mark := pathlib.Path(os.environ["PIDS"] + name)).touch()
    time.sleep(seconds)
    others = set(mark.parent.glob("pids*")) - {mark}
    mark.unlink()
    return others
def test_long(): busy("long", 8)
@pytest.mark.alone
def test_alone(): assert not busy("alone", 2)
@pytest.mark.parametrize("name", "abc")
def test_short(name): busy(name, 4)
"""
    with planted(archive, "--jobs=2", test_record=shared) as runner:
        in_turn = re.findall(r"::test_(\w+)", runner.communicate()[0])
    assert runner.returncode == 0 and in_turn.index("short") < in_turn.index("alone")
