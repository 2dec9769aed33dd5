"""The stack sampler against a split that the script measures for itself."""

import json
import statistics

import pytest
from replay import diagnosed
from support import finding, output_of, profile, script, torch_script

SPLIT = """
import hashlib, json, os, time, stepscope
block, marks = bytes(1 << 22), []
schedstat = os.path.exists("/proc/thread-self/schedstat") and os.open("/proc/thread-self/schedstat", os.O_RDONLY)
def mark():
    queued = schedstat and int(os.pread(schedstat, 99, 0).split()[1]) / 1e9
    marks.append((time.perf_counter(), time.thread_time(), queued))
stepscope.step()
mark()
for step in range(300):
    for i in range(200_000): pass
    mark()
    hashlib.sha256(block)
    mark()
    time.sleep(0.004)
    mark()
    stepscope.step()
def seconds(clock):
    return [sum(marks[i + 1][clock] - marks[i][clock] for i in range(part, 900, 3)) for part in range(3)]
print(json.dumps({"wall": seconds(0), "running": seconds(1), "queued": seconds(2)}))
"""
PYTHON, NATIVE, SLEEP = LINES = 11, 13, 15
CLAIMED_ERROR = 0.03  # in README.md


def shares_of(answer):
    lines = {line["line"]: line for line in answer["lines"]}
    assert lines[SLEEP]["waiting_share"] > lines[SLEEP]["running_share"]
    assert all(lines[number]["running_share"] > lines[number]["waiting_share"] for number in (PYTHON, NATIVE))
    return [lines[number]["share"] for number in LINES]


def true_shares(wall, running, queued):
    """Shares of the wall time. Time spent queueing for a core, which a quiet machine has none of, belongs to no line of
    the script, and is shared out by running time."""
    return [(w - q + sum(queued) * r / sum(running)) / sum(wall) for w, r, q in zip(wall, running, queued, strict=True)]


def test_a_stored_run_is_within_three_points_of_its_wall_clock():
    wall_s = 2.0783, 0.8119, 1.2366  # as that run of SPLIT printed them
    truth = [part / sum(wall_s) for part in wall_s]
    assert shares_of(diagnosed("sampler_split")) == pytest.approx(truth, abs=CLAIMED_ERROR)


def test_python_native_and_sleeping_time_are_told_apart():
    """A run has about 1,000 samples, so it can miss by chance. The mean of several keeps only a real bias."""
    errors = []
    for _ in range(6):
        answer = profile(script(SPLIT), "--warmup-steps", 1, "--steps", 1000)
        truth = true_shares(**json.loads(output_of(answer)))
        errors.append([share - true for share, true in zip(shares_of(answer), truth, strict=True)])
        worst = max(abs(statistics.mean(column)) for column in zip(*errors, strict=True))
        if worst <= CLAIMED_ERROR:
            break
    assert worst <= CLAIMED_ERROR, errors


def test_library_time_goes_to_the_users_line_and_keeps_its_name():
    body = """
    import copy, stepscope
    state = [list(range(100)) for _ in range(300)]
    def remember():
        return copy.deepcopy(state)
    while True:
        remember()
        stepscope.step()
    """
    place = finding(profile(script(body), "--seconds", 1), "hot_line")["where"][0]
    assert (place["line"], place["function"], place["inside"]) == (5, "remember", "copy.deepcopy")


@pytest.mark.parametrize(
    "method, line, wanted",
    [("fork", "time.sleep(0.004)", "storage_bound"), ("spawn", "sum(range(200_000))", "cpu_bound_preprocessing")],
)
def test_workers_are_sampled(method, line, wanted):
    body = f"""
    class Slow(TensorDataset):
        def __getitem__(self, i):
            {line}
            return super().__getitem__(i)
    if __name__ == "__main__":
        optimizer = sgd()
        rows = Slow(X.repeat(9, 1), Y.repeat(9))
        for x, y in DataLoader(rows, 16, num_workers=1, multiprocessing_context="{method}"):
            learn(optimizer, x, y)
    """
    first = profile(torch_script(body), "--steps", 25, "--seconds", 0)["findings"][0]
    assert (first["id"], first["where"][0]["source"]) == (wanted, line)


def test_a_program_known_only_by_its_log_is_sampled():
    body = "import time\nwhile True:\n    time.sleep(0.03)\n    print('loss 0.5')"
    answer = profile(script(body))
    assert answer["source"] == "log_lines" and answer["lines"][0]["line"] == 3
