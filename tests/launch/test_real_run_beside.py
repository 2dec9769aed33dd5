"""A bounded run in the folder where a real run is training takes nothing from it."""

import os
import subprocess
import uuid
from multiprocessing import resource_tracker, shared_memory
from pathlib import Path

import pytest
from overlay_support import PRELUDE, Sandbox
from support import STEPS, profile, script


@pytest.fixture
def box(tmp_path):
    return Sandbox(tmp_path)


# Has the test run a shell command outside the overlay, at this very moment.
BESIDE = """
import time
def beside(code):
    time.sleep(0.02)  # a file's time moves in ticks
    print(code, flush=True)
    input()
"""


def run_beside(box, body):
    command = script(body, str(box.tree.parent / "script.py"), PRELUDE + BESIDE)
    options = {"cwd": box.tree, "env": box.environment(), "text": True}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as job:
        for line in job.stdout:
            subprocess.run(["sh", "-ec", line], cwd=box.tree, check=True)
            print(file=job.stdin, flush=True)
    assert job.returncode == 0


@pytest.mark.parametrize("started", ["", "start()"])
@pytest.mark.parametrize("theirs", ["printf real > last.pt", "rm last.pt; printf real > last.pt"])
@pytest.mark.parametrize(
    "then",
    ["os.remove('last.pt')", "write('last.pt', 'ours')", "os.rename('last.pt', 'old.pt')", "replace_it()"],
)
def test_a_file_that_the_real_run_has_rewritten_is_no_longer_ours(box, started, theirs, then):
    body = f"""
    def replace_it():
        write("part", "ours"); os.replace("part", "last.pt")
    write("last.pt", "ours")
    beside("{theirs}")
    {started}
    {then}
    """
    run_beside(box, body)
    assert {path.name: path.read_text() for path in box.tree.iterdir()} == {"last.pt": "real"}


def test_a_link_that_the_real_run_has_pointed_elsewhere_stays(box):
    run_beside(box, "os.symlink('a', 'latest'); beside('rm latest; ln -s b latest'); os.remove('latest')")
    assert os.readlink(box.tree / "latest") == "b"


def test_what_the_real_run_may_only_have_seen_stays(box):
    box.python("""
        os.mkdir("out"); write("log.txt", "")
        start()
        os.rmdir("out"); os.remove("log.txt")
        assert os.listdir() == []
    """)
    assert box.created() == ["log.txt", "out"]


def test_start_up_still_cleans_up_after_itself(box):
    box.python("""
        import mmap, subprocess, tarfile, time
        write("a", "1"); write("a", "2", "a"); os.utime("a", (5, 5))
        with tarfile.open("set.tar", "w") as archive: archive.add("a", "unpacked/a")
        os.remove("a")
        subprocess.run("tar xf set.tar; rm set.tar; mv unpacked set; echo x > part; echo y >> part", shell=True)
        subprocess.run("cat part > more; mv more set/b; rm part", shell=True)
        with open("c", "w+b") as file:
            file.write(b"12"); file.flush()
            mapped = mmap.mmap(file.fileno(), 0)
            child = subprocess.Popen("sleep 0.1; printf 4", shell=True, stdout=file)
        child.wait(); time.sleep(0.02); mapped[0] = 51
        os.makedirs("set/unsorted"); os.rename("c", "set/unsorted/c"); os.rename("set/unsorted/c", "set/c")
        os.rmdir("set/unsorted")
        write("busy.lock", ""); start(); os.remove("busy.lock")
    """)
    assert box.created() == ["set", "set/a", "set/b", "set/c"]
    assert [(box.tree / "set" / name).read_text() for name in "abc"] == ["12", "x\ny\n", "324"]


def test_an_empty_folder_stays_and_a_later_run_may_make_it_again():
    command = script("os.makedirs('out/checkpoints')\ntrain()", prelude=STEPS)
    for is_first in True, False:
        assert any("still there: out" in limit for limit in profile(command)["limits"]) == is_first
        assert Path("out/checkpoints").is_dir()
    Path("out/checkpoints/last.pt").write_text("real")
    assert "FileExistsError" in profile(command, exit_code=1)["error"]["stderr_tail"]


def test_the_real_runs_shared_memory_stays():
    name = f"stepscope-test-{uuid.uuid4().hex}"
    theirs = shared_memory.SharedMemory(name, create=True, size=4)
    try:
        theirs.buf[:4] = b"real"
        body = f"""
        from multiprocessing.shared_memory import SharedMemory
        stale = SharedMemory("{name}")
        stale.unlink()
        own = SharedMemory("{name}", create=True, size=4)
        own.buf[:4] = b"ours"
        again = SharedMemory("{name}")
        assert again.buf[:4] == b"ours"
        train()
        """
        profile(script(body, prelude=STEPS))
        assert Path("/dev/shm", name).read_bytes() == b"real"
    finally:
        resource_tracker.unregister(f"/{name}", "shared_memory")
        Path("/dev/shm", name).unlink(missing_ok=True)
