"""`profile` measures fewer steps where they are slow and steady, unless that could hide something."""

import pytest
from support import STEPS, ask, finding, script, torch_script, two_ranks

SLOW = """
class Remote(TensorDataset):
    def __getitems__(self, rows):
        time.sleep(LOADING_S)
        return [self[row] for row in rows]
if "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(model)
optimizer = sgd()
for step, (x, y) in enumerate(DataLoader(Remote(X, Y), 2, num_workers=2, prefetch_factor=8)):
    learn(optimizer, x, y)
    time.sleep(10 if step == 0 else 0.5)
"""


def test_steady_steps_end_the_window_and_the_report_says_what_that_leaves_unchecked():
    command = script("while True:\n    time.sleep(1.25)\n    stepscope.step()\n", prelude=STEPS)
    answer = ask("profile", "--warmup-steps", 1, "--profiler-steps", 0, "--no-model", command=command)
    assert answer["window"]["ended_early"] and answer["window"]["complete"]
    assert 10 <= answer["steps"]["measured"] < 50 and answer["step_time_ms"]["median"] >= 1250
    assert any("--steps 50" in limit for limit in answer["limits"])
    said = any("memory_leak" in limit and "step_time_drift" in limit for limit in answer["limits"])
    assert said == (answer["steps"]["measured"] < 20)


@pytest.mark.full
def test_steps_that_are_asked_for_are_all_measured():
    command = script("while True:\n    time.sleep(1.25)\n    stepscope.step()\n", prelude=STEPS)
    answer = ask("profile", "--warmup-steps", 1, "--steps", 14, command=command)
    assert answer["steps"]["measured"] == 14 and not answer["window"]["ended_early"]


@pytest.mark.full
def test_ranks_whose_workers_keep_up_end_together():
    answer = ask("profile", command=two_ranks(torch_script(SLOW.replace("LOADING_S", "0.1"))))
    assert answer["window"]["ended_early"] and answer["model"] and len(answer["ranks"]) == 2
    assert not any("batches ready" in limit for limit in answer["limits"])


@pytest.mark.full
def test_batches_that_piled_up_in_the_first_step_do_not_hide_slow_workers():
    answer = ask("profile", command=torch_script(SLOW.replace("LOADING_S", "1.5")))
    assert answer["steps"]["measured"] >= 50 and answer["phases"]["data"] > 0.03


@pytest.mark.full
def test_a_leak_is_followed_until_it_can_be_told():
    loop = "kept = []\nwhile True:\n    kept.append(b'x' * 2**22)\n    time.sleep(0.5)\n    stepscope.step()\n"
    answer = ask("profile", command=script(loop, prelude=STEPS))
    assert answer["steps"]["measured"] == 50 and finding(answer, "memory_leak")
