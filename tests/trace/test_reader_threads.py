"""`stepscope trace` reads files on several threads, and must say exactly what it says on one core."""

import gzip
import os
import resource
from pathlib import Path

import pytest
from support import run
from timeline import ALL_REDUCE, Timeline

CORES = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
pytestmark = pytest.mark.skipif(len(CORES) < 2, reason="needs Linux and two cores")


@pytest.fixture
def job():
    """Files of very different sizes, so that they are not finished in their order."""
    folder = Path("job")
    folder.mkdir()
    for rank in range(24):

        def step(t, rank=rank):
            t.launch(f"gemm{rank % 3}", 5000 + 3000 * (rank == 5))
            t.launch(ALL_REDUCE, 100 + 3000 * (rank != 5))

        Timeline().steps(step, 6 if rank % 8 else 600).save(folder / f"{rank}.json", distributedInfo={"rank": rank})
    return folder


def said(arguments, prepare):
    done = run("trace", *arguments, preexec_fn=prepare)
    return done.returncode, done.stdout, done.stderr


def as_on_one_core(*arguments, prepare=None):
    alone = said(arguments, lambda: os.sched_setaffinity(0, CORES[:1]))
    for _ in range(5):
        assert said(arguments, prepare) == alone
    return alone


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_the_result_is_the_same(job, form):
    for name in ("0a.json", "5a.json"):
        (job / name).write_text('{"lr": 0.1}')
    (job / "3.json.gz").write_bytes(gzip.compress((job / "3.json").read_bytes()))
    (job / "8.json").write_bytes((job / "8.json").read_bytes()[:-5000])
    code, out, _ = as_on_one_core(job, "--baseline", job, *form)
    assert code == 0 and out.index("0a.json") < out.index("5a.json") and "cut short" in out


def test_the_first_bad_file_is_reported_although_a_later_one_fails_sooner(job):
    damaged = bytearray(gzip.compress((job / "0.json").read_bytes()))
    damaged[-6] ^= 1
    (job / "2a.json.gz").write_bytes(damaged)
    (job / "2b.json").write_text("")
    code, _, error = as_on_one_core(job)
    assert code == 2 and "2a.json.gz" in error


@pytest.mark.parametrize("paths", [["empty", "absent.json"], ["absent.json", "empty"], ["absent.json", "pipe"]])
def test_paths_fail_in_their_order(job, paths):
    Path("empty").mkdir()
    os.mkfifo("pipe")  # opening it would never return
    code, _, error = as_on_one_core(job, job / "0.json", *paths)
    assert code == 2 and paths[0] in error and paths[1] not in error


@pytest.mark.skipif("tsan" in os.environ.get("LD_PRELOAD", ""), reason="the sanitizer cannot run under such a limit")
def test_all_is_read_where_no_thread_can_start(job):
    def leave_no_room_for_a_stack():
        resource.setrlimit(resource.RLIMIT_STACK, (2 << 30, 2 << 30))  # glibc gives each thread as much
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    assert as_on_one_core(job, "--json", prepare=leave_no_room_for_a_stack)[0] == 0
