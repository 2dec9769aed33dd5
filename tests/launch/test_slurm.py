"""Jobs of two tasks under real Slurm, as docs/guides/multi-gpu.md says to run them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT, STEPS, ask, finding, script, torch_script

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(os.system("unshare --net true 2>/dev/null") != 0, reason="needs root, to make namespaces"),
    pytest.mark.skipif(not shutil.which("sbatch"), reason="needs Slurm, which `make test-full` installs"),
]

MANUAL = re.search(r"^#!/bin/bash\n#SBATCH.*?(?=^```)", (ROOT / "docs/guides/multi-gpu.md").read_text(), re.M | re.S)[0]
RUN_ID = re.search(r'--run-id ".*?"', MANUAL)[0]

WITH_TORCHRUN = """
torch.distributed.init_process_group("gloo")
"""
# As Lightning does: there is no RANK.
TASK_FOR_EACH_GPU = """
rank, size = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"])
torch.distributed.init_process_group("gloo", "tcp://node1:29500", rank=rank, world_size=size)
"""
LOOP = """
model = nn.parallel.DistributedDataParallel(model)
optimizer = sgd()
for step, (x, y) in enumerate(forever(DataLoader(data, 16))):
    if torch.distributed.get_rank() == 1:
        {second_rank}
    learn(optimizer, x, y)
"""


def job(text):
    """Runs a batch script to its end. Returns its state and its output."""
    Path("job.sh").write_text(text)
    submit = "sbatch --output=job.log --open-mode=append job.sh"  # its --wait looks only twice a minute
    line = f"{submit} && while squeue --noheader | grep -q .; do sleep 0.2; done; scontrol show job"
    done = subprocess.run(
        [ROOT / "tests/support/in-slurm", "sh", "-c", line], capture_output=True, text=True, timeout=600
    )
    assert Path("job.log").exists(), done.stderr + Path("slurmctld.log").read_text()[-2000:]
    return re.search(r"JobState=(\w+)", done.stdout)[1], Path("job.log").read_text()


def two_tasks(words):
    return job(f"#!/bin/sh\n#SBATCH --nodes=1 --ntasks=2\nsrun stepscope {words} {RUN_ID} -- python train.py")


def the_run():
    (folder,) = Path(".stepscope/runs").iterdir()
    assert len(list(folder.glob("node-*"))) == 2
    return ask("diagnose", folder)


def test_the_manuals_batch_script():
    torch_script(WITH_TORCHRUN + LOOP.format(second_rank='time.sleep(0.15), torch.save(X, "model.pt")'))
    Path("model.pt").write_text("days of work")
    smaller = re.sub(r"(nodes.)4", r"\g<1>2", MANUAL).replace(" --gpus-per-node=8", "").replace("node 8", "node 1")
    state, output = job(smaller)
    assert state == "COMPLETED" and Path("model.pt").read_text() == "days of work", output
    assert finding(the_run(), "straggler_rank")["numbers"]["rank"] == 1


def test_a_task_for_each_gpu():
    torch_script(TASK_FOR_EACH_GPU + LOOP.format(second_rank="time.sleep(0.15)"))
    state, output = two_tasks("profile")
    assert state == "COMPLETED", output
    found = finding(the_run(), "straggler_rank")
    assert found["numbers"]["rank"] == 1 and found["where"][0]["source"] == "time.sleep(0.15)"


def test_the_memory_of_each_task():
    torch_script(TASK_FOR_EACH_GPU + LOOP.format(second_rank="extra = torch.ones(2**23)"))
    state, output = two_tasks("memory profile")
    assert state == "COMPLETED", output
    peaks = {it["rank"]: it["indicators"]["maximum_peak_allocated_mib"] for it in the_run()["rank_reports"]}
    assert list(peaks) == [0, 1] and peaks[1] > peaks[0] + 31


def test_a_recorded_job_gets_slurms_warning_once_and_its_report_when_cancelled():
    signals = """
import signal, subprocess
warnings = []
signal.signal(signal.SIGUSR1, lambda *_: warnings.append(step))
def misbehave():
    if step == 20:
        subprocess.run(["scancel", "--signal=USR1", os.environ["SLURM_JOB_ID"]], check=True)
    if warnings and step == warnings[0] + 30:
        print("warned", len(warnings), flush=True)
        subprocess.Popen(["scancel", os.environ["SLURM_JOB_ID"]])
    time.sleep(0.05)
"""
    torch_script(TASK_FOR_EACH_GPU + signals + LOOP.format(second_rank="misbehave()"))
    state, output = two_tasks("record")
    assert state == "CANCELLED" and "warned 1\n" in output, output
    answer = the_run()
    assert [rank["rank"] for rank in answer["ranks"]] == [0, 1] and answer["steps"]["total"] >= 50
    assert not answer["running"]


def test_a_requeued_job_is_recorded_again():
    requeue = """
    if "SLURM_RESTART_COUNT" not in os.environ:
        subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]], check=True)
        train()
    train(20)
    """
    script(requeue, prelude=STEPS + "import subprocess\n")
    state, output = job(f"#!/bin/sh\nsrun stepscope record {RUN_ID} -- python train.py")
    assert state == "COMPLETED" and len(list(Path(".stepscope/runs").glob("*/report.json"))) == 2, output


def test_stepscope_in_front_of_srun_says_that_it_belongs_inside():
    _, output = job("#!/bin/sh\nstepscope profile -- srun true")
    assert "Run stepscope inside it instead" in " ".join(output.split())
