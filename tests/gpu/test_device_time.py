"""The device's own time, and what each finding costs it, against the script's own timing of its device."""

import re

import pytest
from gpu_support import MODEL, alone, needs_device, needs_gpu, needs_queue
from support import arms, ask, finding, output_of, run, torch_script

pytestmark = [needs_device, needs_queue, alone]
PROMISE = 0.08

# `work_s` is the device's time for a forward and backward pass. The fastest of several trials has had no neighbour.
TIMED = (
    MODEL
    + """
def passes(count):
    began = time.monotonic()
    for _ in range(count):
        nn.functional.cross_entropy(model(x), y).backward()
    torch.get_device_module(device).synchronize()
    return (time.monotonic() - began) / count
work_s = min(passes(5) for _ in range(4))
print("work", work_s, flush=True)
def wait(steps):
    time.sleep(steps * work_s)
"""
)
LOOP = """
def collate(_):
    wait({loading})
    return x, y
for x, y in itertools.islice(forever(DataLoader(range(999), 1, collate_fn=collate)), max(60, int(4 / work_s))):
    loss = learn(optimizer, x, y)
    {then}
"""


def observed(how, text):
    """The answer, and the share of the time that the device really lost."""
    command = torch_script(TIMED + text)
    if how == "record":
        output, answer = run("record", "--quiet", "--", *command).stdout, ask("diagnose")
    else:
        answer = ask("profile", "--steps", 30, "--look-ahead", 0, command=command)
        output = output_of(answer)
    work_ms = 1e3 * float(re.search(r"work (\S+)", output)[1])
    lost = max(0, 1 - work_ms / answer["step_time_ms"]["mean"])
    assert answer["device_time"]["source"] == "events", answer["limits"]
    assert answer["device_time"]["busy_share"] == pytest.approx(1 - lost, abs=PROMISE)
    assert sum(answer["device_time"]["ms"].values()) == pytest.approx(work_ms, rel=0.15)
    return answer, lost


each_way = pytest.mark.parametrize("how", ["profile", "record"])


@each_way
@pytest.mark.parametrize("loading, then", [(0.3, "wait(0.3)"), (0, "loss.item()")], ids=["hidden", "read"])
def test_what_hides_behind_the_device_costs_nothing(how, loading, then):
    answer, lost = observed(how, LOOP.format(loading=loading, then=then))
    assert all(found["score"] <= lost + PROMISE for found in answer["findings"] if found["basis"] == "measured")


@each_way
@pytest.mark.parametrize(
    "loading, then, cause",
    [(2, "", "storage_bound"), (0, "loss.item(), wait(0.5)", "host_sync_in_loop"), (0, "wait(2)", "hot_line")],
    ids=["loader", "read", "line"],
)
def test_a_finding_costs_what_the_device_lost(how, loading, then, cause):
    answer, lost = observed(how, LOOP.format(loading=loading, then=then))
    assert finding(answer, cause)["score"] == pytest.approx(lost, abs=PROMISE)


def test_gradscalers_read_is_a_wait_and_not_the_optimizers():
    loop = """
scaler = torch.amp.GradScaler(device.type)
for _ in range(max(60, int(4 / work_s))):
    optimizer.zero_grad()
    scaler.scale(nn.functional.cross_entropy(model(x), y)).backward()
    scaler.step(optimizer)
    scaler.update()
    wait(0.5)
"""
    answer, lost = observed("record", loop)
    found = finding(answer, "host_sync_in_loop")
    assert found["score"] == pytest.approx(lost, abs=PROMISE) and "fused=True" in found["suggestion"]
    assert found["where"][0]["source"] == "scaler.step(optimizer)" and finding(answer, "slow_optimizer") is None


@needs_gpu
@each_way
def test_tiny_kernels_are_launch_bound(how):
    loop = """
model = nn.Sequential(*(nn.Linear(16, 16) for _ in range(100))).to(device)
x, y, optimizer, end = X.to(device), Y.to(device), sgd(), time.monotonic() + 6
while time.monotonic() < end:
    learn(optimizer, x, y)
"""
    command = torch_script(MODEL + loop)
    if how == "record":
        run("record", "--quiet", "--", *command)
    answer = ask("diagnose") if how == "record" else ask("profile", "--look-ahead", 0, command=command)
    assert answer["device_time"]["busy_share"] < 0.6 and finding(answer, "launch_bound")


@needs_gpu
def test_the_events_cost_at_most_one_percent_of_a_short_step():
    """The device is idle, so that nothing hides them."""
    loop = """
import statistics
model, x, y, times = nn.Linear(16, 4).to(device), X.to(device), Y.to(device), []
optimizer = sgd()
for _ in range(200):
    began = time.monotonic()
    learn(optimizer, x, y)
    times.append(time.monotonic() - began)
    time.sleep(0.019)
print(statistics.fmean(sorted(times)[:-10]))
"""
    command = torch_script(MODEL + loop)
    timed, plain = (
        min(float(run("record", "--quiet", *flags, "--", *command).stdout) for _ in range(2))
        for flags in ([], ["--no-device-time"])
    )
    assert timed - plain <= 0.01 * 0.02


@pytest.mark.limit(120)
def test_compare_lets_the_host_run_ahead():
    command = torch_script(TIMED + "while True:\n    learn(optimizer, x, y)\n    wait(float(sys.argv[1]))\n")
    answer = ask("compare", *arms([*command, "0.5"], [*command, "0"]), "--repeats", 2, "--look-ahead", 0)
    assert answer["ratio"]["point"] == pytest.approx(1, abs=0.04) and answer["protocol"] == "lockstep"
