"""Other Python threads: which of them keep the GIL from training, and which only look as if they did."""

import os
import sys
from pathlib import Path

import pytest
from replay import diagnosed
from support import ask, finding, output_of, profile, run, script, torch_script, two_ranks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows what a thread waits for")
needs_two_cores = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="on one core, the wait is for the core"
)

# Training sleeps where a real one computes without the GIL, and the other thread keeps to a core of its own. So a busy
# machine changes little, and the trainer's own clocks give the truth.
PRELUDE = """\
import hashlib, json, os, queue, sys, threading, time, stepscope
cores = sorted(os.sched_getaffinity(0))
os.sched_setaffinity(0, cores[:1])
def beside(work, name="side"):
    def start():
        os.sched_setaffinity(0, cores[-1:])
        work()
    threading.Thread(target=start, name=name, daemon=True).start()
def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end: pass  # cause
def clocks():
    with open("/proc/thread-self/schedstat") as file:
        return time.perf_counter(), time.perf_counter() - sum(map(int, file.read().split()[:2])) / 1e9
began = clocks()
for _ in range(40): time.sleep(0.002)
usual_sleep = (clocks()[1] - began[1]) / 40
def train(seconds=1e9, wait=lambda: time.sleep(0.002)):
    stepscope.step()
    began, steps = clocks(), 0
    while time.perf_counter() < began[0] + seconds:
        wait()
        steps += 1
        stepscope.step()
    wall, asleep = (now - then for now, then in zip(clocks(), began))
    print((asleep - steps * usual_sleep) / wall)
"""
WHOLE_RUN = "--warmup-steps", 1, "--steps", 10**6
BRIEF = "--warmup-steps", 1, "--steps", 5, "--seconds", 1
HOG = "beside(lambda: spin(1e9))\n"
BURSTS = "def bursts():\n    while True:\n        spin(0.05)\n        time.sleep(0.07)\nbeside(bursts)\n"
LONG_CALLS = """
rows = [list(range(100))] * 8000
def dump():
    while True:
        json.dumps(rows, check_circular=False)  # cause
        time.sleep(0.05)
beside(dump)
"""
IN_A_THREAD = "trainer = threading.Thread(target=train, args=[1.5])\ntrainer.start()\ntrainer.join()"


def threaded(body):
    return script(body, prelude=PRELUDE)


@needs_two_cores
@pytest.mark.parametrize(
    "body",
    [
        pytest.param(HOG + "train(1.5)", id="always"),
        pytest.param(BURSTS + "train(1.5)", id="bursts"),
        pytest.param(LONG_CALLS + "train(1.5)", id="long calls", marks=pytest.mark.full),
        pytest.param(LONG_CALLS + IN_A_THREAD, id="long calls, training in a thread", marks=pytest.mark.full),
        pytest.param(BURSTS + IN_A_THREAD, id="bursts, training in a thread", marks=pytest.mark.full),
    ],
)
def test_the_score_is_the_time_that_training_lost(body):
    for _ in range(6):  # a run has only 300 samples, and a neighbour on the spare core lowers the score
        answer = profile(threaded(body), *WHOLE_RUN)
        found, lost = finding(answer, "gil_contention"), float(output_of(answer))
        if found and abs(found["score"] - lost) < 0.08:
            break
    assert found["score"] == pytest.approx(lost, abs=0.08)
    assert found["where"][0]["source"].endswith("# cause") and found["numbers"]["thread"] == "side"
    assert sum(line["share"] for line in answer["lines"]) == pytest.approx(1 - found["score"], abs=0.05)
    assert answer["threads"][0]["held_share"] >= answer["threads"][0]["blocking_share"] > 0.9 * found["score"]


@needs_two_cores
def test_short_spells_are_said_to_end_at_their_line():
    body = "def spells():\n    while True:\n        spin(0.003)\n        time.sleep(0.003)\nbeside(spells)\ntrain()"
    answer = profile(threaded(body), *BRIEF)
    found = finding(answer, "gil_contention")
    is_late = found["where"][0]["source"] == "time.sleep(0.003)"  # unless a busy machine made them long
    assert ("bursts of work that end at" in found["evidence"]) == is_late == answer["threads"][0]["seen_after_work"]


def test_threads_that_leave_the_gil_alone_are_not_blamed():
    body = """
    import socket
    block, made, (near, far) = bytes(1 << 23), queue.Queue(2), socket.socketpair()
    def prefetch():
        while True: made.put(hashlib.sha256(block))
    def poll():
        while True: time.sleep(0.05)
    for work in prefetch, poll, queue.Queue().get, lambda: near.recv(1):
        beside(work)
    train(wait=made.get)
    """
    answer = profile(threaded(body), *BRIEF)
    assert not finding(answer, "gil_contention") and not any("gil_contention" in limit for limit in answer["limits"])
    assert finding(answer, "hot_line")["score"] > 0.8


def test_a_thread_that_training_waits_for_is_busy_but_no_rival():
    body = """
    asked, made = queue.SimpleQueue(), queue.SimpleQueue()
    def serve():
        while True: made.put(spin(asked.get()))
    beside(serve)
    train(wait=lambda: (asked.put(0.1), made.get()))
    """
    answer = profile(threaded(body), *BRIEF)
    assert not finding(answer, "gil_contention")
    assert answer["threads"][0]["held_share"] > 0.3 and answer["threads"][0]["blocking_share"] < 0.05


@needs_two_cores
def test_a_librarys_thread_is_named_by_its_name_and_function():
    library = Path("site-packages/tracker")
    library.mkdir(parents=True)
    (library / "__init__.py").write_text(
        "import os, threading\n"
        "def encode():\n    for _ in range(10**6): pass\n"
        "class Uploader(threading.Thread):\n"
        "    def __getattribute__(self, name):\n"
        "        if name in ('name', '_name', '__dict__') and os.path.exists('started'): os._exit(9)\n"
        "        return super().__getattribute__(name)\n"
        "    def run(self):\n        os.sched_setaffinity(0, self.cores)\n        while True: encode()\n"
    )
    body = """
    sys.path.append(os.path.abspath("site-packages"))
    import tracker
    tracker.Uploader.cores = cores[-1:]
    tracker.Uploader(name="upload-" + "é" * 40, daemon=True).start()
    open("started", "w").close()
    train()
    """
    found = finding(profile(threaded(body), *BRIEF), "gil_contention")
    assert not found["where"] and found["numbers"]["thread"].startswith("upload-éé")
    assert "`tracker.Uploader.run` (mostly `tracker.encode`)" in found["evidence"]


@needs_two_cores
def test_threads_that_come_and_go_keep_no_frame_and_survive_a_fork():
    body = """
    import gc, weakref
    gc.disable()
    class Scratch: pass
    watched = []
    def job():
        os.sched_setaffinity(0, cores[-1:])
        scratch = Scratch()
        watched.append(weakref.ref(scratch))
        spin(0.03)
    def one_job():
        thread = threading.Thread(target=job)
        thread.start()
        if not (child := os.fork()):
            stepscope.step()
            os._exit(0)
        while thread.is_alive(): time.sleep(0.001)
        assert os.waitpid(child, 0)[1] == 0 and not any(each() for each in watched)
    train(1, one_job)
    """
    answer = profile(threaded(body), *WHOLE_RUN)
    thread = next(each for each in answer["threads"] if each["name"])
    assert thread["several"] and thread["function"] == "job" and finding(answer, "gil_contention")


@needs_two_cores
def test_a_recording_names_the_thread():
    assert run("record", "--", *threaded(HOG + "train(1)")).returncode == 0
    assert finding(ask("diagnose"), "gil_contention")["where"][0]["source"].endswith("# cause")


def test_the_loader_is_not_blamed_for_the_wait():
    answer = diagnosed("metrics_thread")
    assert answer["phases"]["data"] > 0.3
    assert [found["id"] for found in answer["findings"] if found["basis"] == "measured"] == ["gil_contention"]


def test_an_older_capture_is_not_checked():
    answer = diagnosed("remote_rows")
    assert answer["threads"] is None
    assert "Not checked, because this run has no stack samples of other threads: gil_contention." in answer["limits"]


TORCH_HOG = """
import threading
def hog():
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    while True: sum(range(1000))  # cause
"""


@pytest.mark.full
@needs_two_cores
def test_a_slow_dataset_keeps_its_own_part():
    body = """
class Remote(TensorDataset):
    def __getitem__(self, index):
        time.sleep(0.12)
        return super().__getitem__(index)
threading.Thread(target=hog, daemon=True).start()
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
optimizer = sgd()
for x, y in forever(DataLoader(Remote(X, Y), 2)):
    learn(optimizer, x, y)
"""
    answer = profile(torch_script(TORCH_HOG + body))
    assert finding(answer, "gil_contention")["where"][0]["source"].endswith("# cause")
    assert finding(answer, "storage_bound")["score"] * answer["step_time_ms"]["mean"] == pytest.approx(240, rel=0.15)


@pytest.mark.full
def test_one_ranks_thread_comes_before_the_straggler_that_it_makes():
    body = """
torch.distributed.init_process_group("gloo")
model = nn.parallel.DistributedDataParallel(model)
if torch.distributed.get_rank() == 1:
    threading.Thread(target=hog, daemon=True).start()
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
optimizer = sgd()
for x, y in forever(DataLoader(data, 32)):
    learn(optimizer, x, y)
"""
    first = profile(two_ranks(torch_script(TORCH_HOG + body)))["findings"][0]
    assert (first["id"], first["numbers"]["rank"]) == ("gil_contention", 1)
