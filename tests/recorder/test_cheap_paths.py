"""The recorder's short cuts give the answers that the long ways did."""

import json
from pathlib import Path

import pytest
from support import STEPS, ask, profile, run, script, torch_script

LOSSES = """
weight = nn.Parameter(torch.tensor([1.5, 2.5]))
optimizer = torch.optim.SGD([weight], lr=0)
def negated():
    loss = torch.complex(weight[0], -weight[1]).conj().imag
    assert loss.is_neg()
    return loss
for step in range(6):
    (FIRST if step < 3 else LAST).backward()
    optimizer.step()
"""


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ("weight[0] * 1", "negated()"),
        pytest.param("weight[0].bfloat16()", "weight.double()[1:]", marks=pytest.mark.full),
    ],
)
def test_a_loss_is_read_whatever_its_memory_holds(first, last):
    command = torch_script(LOSSES.replace("FIRST", first).replace("LAST", last))
    answer = profile(command, "--warmup-steps", 1, "--no-model", "--profiler-steps", 0)
    assert (answer["loss"]["first"], answer["loss"]["last"]) == (1.5, 2.5)


@pytest.mark.full
def test_a_second_pass_that_begins_late_is_told_from_the_one_that_trains():
    loop = """
    optimizer = sgd()
    for step in itertools.count():
        if step >= 8:
            model(X)
        learn(optimizer, X[:8], Y[:8])
    """
    assert profile(torch_script(loop))["per_step"]["samples"] == 8


SPLIT = """
# Text that is given to exec is not the script's, so its time goes to the caller's line.
exec("def spin(seconds):\\n end = time.thread_time() + seconds\\n while time.thread_time() < end: pass")
spent, end = [0, 0, 0, 0], time.monotonic() + 40
while time.monotonic() < end:
    marks = [time.monotonic()]
    time.sleep(0.01); marks.append(time.monotonic())
    spin(0.01); marks.append(time.monotonic())
    sum(range(2_000_000)); marks.append(time.monotonic())  # it keeps the GIL
    spin(0.03); marks.append(time.monotonic())
    spent = [each + after - before for each, before, after in zip(spent, marks, marks[1:])]
    stepscope.step()
open("truth.json", "w").write(str([each / sum(spent) for each in spent]))
"""


@pytest.mark.full
def test_a_thinned_recording_splits_its_time_as_the_script_did():
    assert run("record", "--", *script(SPLIT, prelude=STEPS)).returncode == 0
    shares = {line["source"].split(";")[0]: line["share"] for line in ask("diagnose")["lines"]}
    seen = [shares[source] for source in ("time.sleep(0.01)", "spin(0.01)", "sum(range(2_000_000))", "spin(0.03)")]
    assert seen == pytest.approx(json.loads(Path("truth.json").read_text()), abs=0.05)
