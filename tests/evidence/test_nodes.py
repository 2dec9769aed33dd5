"""One job on several nodes: two real torchrun nodes on loopback, and many made-up ones."""

import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from made_up import write_manifest, write_trainer
from support import SHORT, ask, finding, run, torch_script

LOOP = """
torch.distributed.init_process_group("gloo")
model = nn.parallel.DistributedDataParallel(model)
optimizer = sgd()
for step, (x, y) in enumerate(forever(DataLoader(data, 16))):
    if torch.distributed.get_rank() == 1:
        {second_rank}
    learn(optimizer, x, y)
"""


def on_two_nodes(words, second_rank, outs, exit_code=0):
    torch_script(LOOP.format(second_rank=second_rank))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1"]
    stepscope = ["stepscope", *map(str, words), "--json", "--run-id", "job-7"]
    nodes = [
        subprocess.Popen(
            [*stepscope, "--out", out, "--", *torchrun, f"--master-port={port}", f"--node-rank={node}", "train.py"],
            stdout=subprocess.PIPE,
        )
        for node, out in enumerate(outs)
    ]
    answers = [json.loads(node.communicate()[0]) for node in nodes]
    assert [node.returncode for node in nodes] == [exit_code] * 2, answers
    return answers


@pytest.mark.full
def test_two_nodes_merge_on_a_shared_disk_and_when_copied_together():
    for answer in on_two_nodes(["profile", *SHORT], "time.sleep(0.15)", ["runs", "runs"]):
        assert [rank["rank"] for rank in answer["ranks"]] == [0, 1] and answer["steps"]["measured"] == 12
        found = finding(answer, "straggler_rank")
        assert found["numbers"]["rank"] == 1 and found["where"][0]["source"] == "time.sleep(0.15)"
        assert answer["run_dir"] == str(Path("runs/job-7").resolve())
    assert ask("diagnose", "--out", "runs")["findings"] == answer["findings"]

    nodes = sorted(Path("runs/job-7").glob("node-*"))
    shutil.copytree(nodes[0], Path("gathered/a/job-7", nodes[0].name))
    alone = ask("diagnose", "gathered")
    assert len(alone["ranks"]) == 1 and any("Only 1 of the job's 2 ranks" in limit for limit in alone["limits"])
    shutil.copytree(nodes[1], Path("gathered/b/job-7", nodes[1].name))
    assert ask("report", "gathered", "--trace")["findings"] == answer["findings"]

    again = run("profile", "--run-id", "job-7", "--out", "runs", "--", "true")
    assert again.returncode == 2 and "already holds a finished run" in again.stderr


@pytest.mark.full
def test_the_node_that_failed_first_is_the_one_quoted():
    on_two_nodes(["profile", *SHORT], "assert step < 8, 'a bad batch'", ["a", "b"], exit_code=1)
    shutil.copytree("b", "a", dirs_exist_ok=True)
    assert "a bad batch" in ask("diagnose", "a/job-7")["error"]["hint"]


@pytest.mark.full
def test_memory_profile_on_two_nodes():
    for answer in on_two_nodes(["memory", "profile"], "extra = torch.ones(2**23)", ["runs", "runs"]):
        peaks = [rank["indicators"]["maximum_peak_allocated_mib"] for rank in answer["rank_reports"]]
        assert peaks[1] > peaks[0] + 31


def write_node(folder, ranks, world_size, clock_ns, run_id="big"):
    for rank in ranks:
        phase_ms = {"forward": 9, "communication": 1} if rank == 777 else {"forward": 4, "communication": 6}
        facts = {"torch": {"device": "cpu"}, "job": {"rank": rank, "world_size": world_size}}
        write_trainer(folder, 100 + rank % 8, phase_ms, facts, clock_ns)
    write_manifest(folder, run_id=run_id, host=f"host{ranks[0] // 8}", launched_ns=clock_ns)


def test_1024_ranks_whose_clocks_are_days_apart():
    for node in range(128):
        write_node(f"big/node-{127 - node}", range(8 * node, 8 * node + 8), 1024, (1 + node * 37 % 128) * 10**14)
    answer = ask("diagnose", "big")
    assert [rank["rank"] for rank in answer["ranks"]] == list(range(1024)) and answer["ranks"][777]["host"] == "host97"
    assert answer["throughput"]["samples_per_s"] == pytest.approx(1024 * 8 * 100)
    assert answer["findings"][0]["numbers"]["rank"] == 777 and answer["findings"][0]["score"] == pytest.approx(
        0.5, abs=0.01
    )
    shown = run("diagnose", "big").stdout
    assert len(shown.splitlines()) < 40 and "host97" in shown


@pytest.mark.parametrize("ranks, run_id, why", [([0], "big", "used twice"), ([1], "other", "different jobs")])
def test_nodes_that_are_not_one_job_are_refused(ranks, run_id, why):
    write_node("big/node-a", [0], 2, 10**9)
    write_node("big/node-b", ranks, 2, 10**9, run_id)
    done = run("diagnose", "big")
    assert done.returncode == 2 and why in done.stderr


@pytest.mark.parametrize("run_id", ["../up", "", "a b", ".."])
def test_a_run_id_must_be_a_plain_name(run_id):
    done = run("profile", "--run-id", run_id, "--", "true")
    assert done.returncode == 2 and "--run-id" in done.stderr and not list(Path().iterdir())
