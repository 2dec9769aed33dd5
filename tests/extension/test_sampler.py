"""The stack sampler against a split that the script measures for itself."""

import json

import pytest
from support import finding, output_of, profile, script, torch_script

SPLIT = """
import hashlib, json, time, stepscope
block, spent, clock = bytes(1 << 22), [0, 0, 0], time.perf_counter
for step in range(300):
    marks = [clock()]
    for i in range(100_000): pass
    marks.append(clock())
    hashlib.sha256(block)
    marks.append(clock())
    time.sleep(0.004)
    marks.append(clock())
    spent = [total + after - before for total, before, after in zip(spent, marks, marks[1:])]
    stepscope.step()
print(json.dumps([part / sum(spent) for part in spent]))
"""


def test_python_native_and_sleeping_time_are_told_apart():
    answer = profile(script(SPLIT), "--warmup-steps", 1, "--steps", 1000)
    lines = {line["line"]: line for line in answer["lines"]}
    # bench/sampler.py holds the shares to 5 points. Here the machine may be busy.
    assert [lines[number]["share"] for number in (6, 8, 10)] == pytest.approx(json.loads(output_of(answer)), abs=0.2)
    assert lines[10]["waiting_share"] > lines[10]["running_share"]
    assert all(lines[number]["running_share"] > lines[number]["waiting_share"] for number in (6, 8))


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
