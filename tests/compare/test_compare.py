"""`stepscope compare`, on real processes. Differences in speed are planted so large that no noise hides them."""

import itertools
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support import ask, run

# Needs no torch, so it starts at once. `step` is where a test puts its own code.
LOOP = """
import argparse, os, sys, time
import stepscope
parser = argparse.ArgumentParser()
for name, default in dict(ms=1.0, fall=1.0, batch=8, steps=10**6, odd=0).items():
    parser.add_argument("--" + name, type=type(default), default=default)
args = parser.parse_args()
def burn(ms):
    until = time.thread_time() + ms / 1e3
    while time.thread_time() < until:
        pass
{before}
for step in range(1, args.steps + 1):
    loss = 1 + 2 ** (-args.fall * step * args.batch / 200)
    burn(args.ms)
    {step}
    stepscope.step(samples=args.batch, loss=loss)
"""

TORCH = """
import sys, torch
from torch.utils.data import DataLoader, IterableDataset
torch.set_num_threads(1)
class Stream(IterableDataset):
    def __iter__(self):
        generator = torch.Generator().manual_seed(0)
        while True:
            x = torch.randn(16, generator=generator)
            yield x, x.sum()[None]
model = torch.nn.Sequential(torch.nn.Dropout(0.1), torch.nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
options = dict(argument.split("=") for argument in sys.argv[1:])
torch.rand(int(options.get("draws", 0)))
for x, y in DataLoader(Stream(), batch_size=16, num_workers=int(options.get("workers", 0))):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), y).backward()
    optimizer.step()
"""


def write_loop(before="", step=""):
    Path("train.py").write_text(LOOP.format(before=before, step=step))


def command_line(baseline, candidate, *options):
    script = shlex.join([sys.executable, "train.py"])
    arms = ["--baseline", f"{script} {baseline}", "--candidate", f"{script} {candidate}"]
    return ["compare", *arms, "--steps", "30", "--seconds", "0", *map(str, options)]


def compare(baseline, candidate, *options, exit_code=0):
    return ask(*command_line(baseline, candidate, *options), exit_code=exit_code)


def test_a_gain_is_kept_and_can_be_reported_again():
    write_loop()
    answer = compare("--ms 8", "", "--require", "keep")
    assert (answer["verdict"], answer["decision"], answer["ended"]) == ("faster", "keep", "decided")
    assert answer["loss_check"]["status"] == "identical" and answer.pop("gate")["passed"]
    assert 1.02 < answer["ratio"]["low"] < answer["ratio"]["point"] < answer["ratio"]["high"]
    assert answer["ratio"]["n_pairs"] == len(answer["pairs"]) >= 4
    assert answer["peak_memory_bytes"]["host"]["candidate"] > 0 and answer["time_to_first_step_s"]["baseline"] > 0
    assert ask("report") == answer


def test_a_slowdown_fails_the_gate():
    write_loop()
    done = run(*command_line("", "--ms 8", "--require", "no-regression"))
    assert done.returncode == 3
    assert "decision: reject (slower)" in done.stdout and "pair 1:" in done.stderr


def test_an_unclear_answer_passes_only_the_milder_gate():
    write_loop()
    options = ["--time-budget", 0, "--min-effect", 0.99, "--require"]
    answer = compare("", "", *options, "no-regression")
    assert (answer["ended"], answer["ratio"]["n_pairs"]) == ("budget", 2) and "rules out" in answer["reason"]
    compare("", "", *options, "keep", exit_code=3)


def test_in_lockstep_the_arms_alternate_and_never_overlap():
    write_loop(step="print(time.monotonic(), flush=True)")
    answer = compare("--ms 10", "--ms 10", "--repeats", 2, "--protocol", "lockstep", "--steps", 60)
    times = {
        run["arm"]: [float(line) for line in Path(run["dir"], "stdout.log").read_text().split()][5:]
        for run in answer["runs"]
        if (run["phase"], run["index"]) == ("measure", 0)
    }
    assert [len(steps) for steps in times.values()] == [60, 60]
    events = sorted((at, arm) for arm, steps in times.items() for at in steps)
    changes = [later[0] - earlier[0] for earlier, later in itertools.pairwise(events) if earlier[1] != later[1]]
    assert len(changes) >= 10 and min(changes) >= 0.01


@pytest.mark.parametrize("protocol", ["lockstep", "long-slices", "whole-runs"])
def test_both_arms_cover_the_same_samples(protocol):
    write_loop()
    answer = compare("--batch 8", "--batch 32", "--repeats", 2, "--protocol", protocol)
    assert answer["protocol"] == protocol and answer["loss_check"]["status"] == "within tolerance"
    assert [pair["samples"] for pair in answer["pairs"]] == [{"baseline": 960, "candidate": 960}] * 2


def test_a_rare_stall_counts_in_full():
    write_loop(step="burn(100 * args.odd * (step % 15 == 0))")
    answer = compare("", "--odd 1", "--repeats", 2, "--protocol", "lockstep")
    assert all(pair["candidate"] <= 30 * 8 / 0.2 for pair in answer["pairs"])


def test_a_period_beyond_the_window_is_covered_or_named():
    write_loop(step="if step % 100 == 0: burn(300 * args.odd)")
    answer = compare("--odd 1", "", "--repeats", 2, "--look-ahead", 30)
    assert all(pair["baseline"] <= 100 * 8 / 0.4 for pair in answer["pairs"]) and not answer["left_out"]
    answer = compare("--odd 1", "", "--repeats", 2)
    assert "in steps 6 to 35, which leave out what train.py:16 does every 100 steps." in answer["reason"]


def test_a_period_that_a_recording_showed_is_covered():
    write_loop(before="due = set(range(70, 1000, 70))", step="burn(200 * args.odd * (step in due))")
    run("record", "--", sys.executable, "train.py", "--odd", "1", "--steps", "400", check=True)
    answer = compare("--odd 1 --steps 400", "", "--repeats", 2, "--look-ahead", 30)
    assert [pair["samples"]["baseline"] for pair in answer["pairs"]] == [70 * 8] * 2


def test_waiting_is_not_measured_in_short_turns():
    write_loop(step="time.sleep(0.005)")
    answer = compare("", "", "--repeats", 2)
    assert answer["protocol"] == "long-slices" and "of its time blocked" in answer["protocol_reason"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.mark.parametrize(
    ("handler", "reason"), [("raise", "clashed over a port"), ("sys.exit('busy')", "failed twice beside the other")]
)
def test_a_clash_leads_to_whole_runs(handler, reason):
    listen = f"server = socket.create_server(('127.0.0.1', {free_port()}))"
    write_loop(before=f"import socket\ntry:\n    {listen}\nexcept OSError:\n    {handler}")
    answer = compare("", "", "--repeats", 2)
    assert answer["protocol"] == "whole-runs" and reason in answer["protocol_reason"]
    assert answer["ratio"]["n_pairs"] == 2


@pytest.mark.full
def test_an_arm_that_waits_for_the_others_lock_leads_to_whole_runs():
    write_loop(before="import fcntl\nlock = open(__file__)\nfcntl.flock(lock, fcntl.LOCK_EX)")
    answer = compare("", "", "--repeats", 2)
    assert answer["protocol"] == "whole-runs" and "no progress" in answer["protocol_reason"]


@pytest.mark.parametrize("seed", [0, 2])
def test_a_crash_in_any_pair_is_final(seed):
    # Pair N gets seed N, and the run that warms up gets the first pair's.
    unlucky = f"import random\nunlucky = random.random() == random.Random({seed}).random()"
    write_loop(before=unlucky, step="assert not (args.odd and unlucky and step == 20), 'bad batch'")
    answer = compare("--ms 8", "--odd 1", "--require", "no-regression", exit_code=1)
    assert answer["verdict"] == "error" and answer["decision"] != "keep" and len(answer["pairs"]) == seed
    assert "candidate" in answer["reason"] and "bad batch" in answer["error"]["stderr_tail"]


def test_a_script_that_ends_early_gives_pairs():
    write_loop()
    answer = compare("--steps 20", "--steps 17", "--repeats", 2)
    assert [pair["samples"] for pair in answer["pairs"]] == [{"baseline": 96, "candidate": 96}] * 2


def test_a_script_without_steps_is_an_error():
    write_loop()
    assert "baseline ended without a training step" in compare("--steps 0", "", exit_code=1)["reason"]


@pytest.mark.parametrize(("candidate", "cause"), [("--fall 0", "stopped_learning"), ("--odd 1", "not_finite")])
def test_speed_does_not_excuse_other_work(candidate, cause):
    write_loop(step="loss = float('nan') if args.odd and step > 30 else loss")
    answer = compare("--ms 4", candidate, "--repeats", 2)
    assert answer["decision"] == "reject" and answer["loss_check"]["cause"] == cause


def test_no_run_resumes_from_another():
    Path("state").write_text("1")
    write_loop(before="scale = int(open('state').read())", step="loss *= scale; open('state', 'w').write('2')")
    assert compare("", "", "--repeats", 2)["loss_check"]["status"] == "identical"
    assert Path("state").read_text() == "1"


@pytest.mark.parametrize("candidate", ["--odd 0", "--odd 1"])
def test_a_script_that_refuses_an_old_output_folder_is_not_shown_one(candidate):
    write_loop(before="os.makedirs(f'out/{args.odd}')\nopen(f'out/{args.odd}/config', 'w').close()")
    answer = compare("", candidate, "--repeats", 2)
    assert answer["error"] is None and answer["ratio"]["n_pairs"] == 2


def test_an_interrupted_comparison_can_be_reported():
    write_loop()
    with subprocess.Popen(
        ["stepscope", *command_line("", "", "--repeats", 1000)], stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if line.startswith("pair 3:"))
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    answer = ask("report")
    assert answer["ended"] == "interrupted" and answer["ratio"]["n_pairs"] >= 2


@pytest.mark.full
def test_workers_on_an_unsharded_stream_are_rejected():
    Path("train.py").write_text(TORCH)
    check = compare("", "workers=2", "--repeats", 2)["loss_check"]
    assert check["cause"] == "repeated_samples"
    assert (check["baseline_repeat_rate"], check["candidate_repeat_rate"]) == (0, pytest.approx(0.5, abs=0.05))


@pytest.mark.full
def test_another_random_stream_is_the_same_work():
    Path("train.py").write_text(TORCH)
    assert compare("", "draws=7", "--repeats", 2, "--steps", 100)["loss_check"]["status"] == "within tolerance"


@pytest.mark.full
@pytest.mark.parametrize(
    ("noise", "status"), [("0.001 * len(options)", "different"), ("random.SystemRandom().random()", "not checked")]
)
def test_other_numbers_are_rejected_unless_the_baseline_has_them_too(noise, status):
    hook = f"import random\nmodel[1].register_forward_hook(lambda module, args, out: out + {noise})\n"
    Path("train.py").write_text(TORCH.replace("for x, y in", hook + "for x, y in"))
    answer = compare("", "changed=1", "--repeats", 2)
    assert answer["first_step_check"]["status"] == status
    if status == "different":
        assert answer["decision"] == "reject" and answer["loss_check"]["status"] == "within tolerance"
        unchecked = compare("", "changed=1", "--repeats", 2, "--no-first-step-check")
        assert unchecked["first_step_check"]["status"] == "not checked"


@pytest.mark.full
def test_several_ranks_run_whole_and_count_together():
    wrap = "torch.distributed.init_process_group('gloo')\nmodel = torch.nn.parallel.DistributedDataParallel(model)\n"
    Path("train.py").write_text(TORCH.replace("optimizer = ", wrap + "optimizer = "))
    launcher = (
        f"{shlex.quote(sys.executable)} -m torch.distributed.run --master-addr 127.0.0.1 --master-port {free_port()}"
    )
    arms = [
        "--baseline",
        f"{launcher} --nproc-per-node 1 train.py",
        "--candidate",
        f"{launcher} --nproc-per-node 2 train.py",
    ]
    answer = ask("compare", *arms, "--repeats", 2, "--steps", 30, "--seconds", 0)
    assert answer["protocol"] == "whole-runs" and "2 ranks" in answer["protocol_reason"]
    assert answer["pairs"][0]["samples"] == {"baseline": 960, "candidate": 960}
