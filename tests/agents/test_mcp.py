"""`stepscope mcp`, driven by the official SDK and by raw bytes."""

import asyncio
import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import jsonschema
import pytest
from mcp import Client, StdioServerParameters
from support import ROOT
from timeline import Timeline

EXECUTABLE = shutil.which("stepscope")
VERSION = subprocess.check_output([EXECUTABLE, "--version"], text=True).split()[1]
STATELESS = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


def with_client(folder, mode, work):
    async def run():
        server = StdioServerParameters(command=EXECUTABLE, args=["mcp"], cwd=folder, env=dict(os.environ))
        async with Client(server, mode=mode) as client:
            return await work(client)

    return asyncio.run(run())


def request(id, method, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def encode(message):
    return (message if isinstance(message, bytes) else json.dumps(message).encode()) + b"\n"


def exchange(*messages):
    done = subprocess.run([EXECUTABLE, "mcp"], input=b"".join(map(encode, messages)), capture_output=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    ("mode", "revision"), [("legacy", "2025-11-25"), ("auto", "2026-07-28"), ("2026-07-28", "2026-07-28")]
)
def test_the_sdk_lists_and_calls_tools(tmp_path, mode, revision):
    async def work(client):
        return client.protocol_version, (await client.list_tools()).tools, await client.call_tool("version")

    negotiated, tools, version = with_client(tmp_path, mode, work)
    assert negotiated == revision
    names = """
        profile diagnose report compare fix check attach trace memory_profile memory_table memory_summary
        memory_timeline memory_allocation_lifetimes memory_compare_points memory_compare_phases memory_group_summary
        memory_compare_run_group_phases tensors_diverge
        tensors_summary tensors_compare_points tensors_compare_runs tensors_compare_point_series tensors_group_summary
        tensors_compare_run_groups version
    """
    assert [tool.name for tool in tools] == names.split()
    assert tools[0].input_schema["required"] == ["command"] and not tools[0].annotations.read_only_hint
    assert {"cwd", "warmup_steps", "steps", "seconds", "timeout", "out_dir"} <= set(tools[0].input_schema["properties"])
    for tool in tools:
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
    assert version.content[0].text == VERSION and version.structured_content == {"result": VERSION}


@pytest.mark.parametrize(("asked", "given"), [("2024-11-05",) * 2, ("2025-06-18",) * 2, ("1999", "2025-11-25")])
def test_the_handshake_agrees_on_a_revision(asked, given):
    started = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    hello, pong = exchange(request(0, "initialize", protocolVersion=asked), started, request("é", "ping"))
    assert hello["result"]["protocolVersion"] == given
    assert hello["result"]["serverInfo"] == {"name": "stepscope", "version": VERSION}
    assert pong == {"jsonrpc": "2.0", "id": "é", "result": {}}


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (b"{", -32700),
        (b'"\xff"', -32700),
        (b"\x00", -32700),
        (b"[" * 100_000 + b"]" * 100_000, -32700),
        (b'"' + b"x" * (5 << 20) + b'"', -32600),
        (b"[]", -32600),
        (b"7", -32600),
        ({"id": 1, "method": "ping"}, -32600),
        (request(None, "ping"), -32600),
        (request(1.5, "ping"), -32600),
        (request(1, "resources/list"), -32601),
        (request(1, "ping", _meta=STATELESS), -32601),
        ({**request(1, "ping"), "params": [1]}, -32602),
        (request(1, "tools/call"), -32602),
        (request(1, "tools/call", name="nothing"), -32602),
        (request(1, "tools/call", name="version", arguments=[]), -32602),
        (request(1, "tools/list", _meta={"io.modelcontextprotocol/protocolVersion": "2026-07-28"}), -32602),
        (request(1, "tools/list", _meta={**STATELESS, "io.modelcontextprotocol/protocolVersion": "2099"}), -32022),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_message_gets_an_error_and_the_server_goes_on(message, code):
    refusal, pong = exchange(message, request(2, "ping"))
    assert refusal["error"]["code"] == code
    assert pong["id"] == 2


def test_notifications_responses_and_blank_lines_get_no_answer():
    unknown = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 9}}
    call = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "version"}}
    assert exchange(unknown, call, [unknown], {"jsonrpc": "2.0", "id": 1, "result": {}}, b"", b" \r") == []


def test_a_batch_is_answered_as_one():
    (replies,) = exchange([request(2**63, "tools/call", name="version"), request(2, "ping"), 3])
    assert {reply["id"]: "result" in reply for reply in replies} == {2**63: True, 2: True, None: False}


SLOW_LOADER = """
import time
import torch
from torch.utils.data import DataLoader, Dataset


class Slow(Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, i):
        time.sleep(0.005)
        return torch.full((8,), i % 7 / 7)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    print("this is not JSON-RPC")
    model = torch.nn.Linear(8, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for batch in DataLoader(Slow(), batch_size=8):
        (model(batch) - 1).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
"""


@pytest.mark.full
@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_an_agent_takes_a_slow_run_through_profile_fix_and_report(tmp_path, mode):
    project = tmp_path / "project"
    project.mkdir()
    (project / "train.py").write_text(SLOW_LOADER)
    run = {"command": [sys.executable, "train.py"], "cwd": str(project), "steps": 20, "seconds": 0}
    progress = []

    async def note(value, total, message):
        progress.append(value)

    async def work(client):
        return [
            await client.call_tool("profile", run),
            await client.call_tool("fix", {**run, "budget": 1}, progress_callback=note),
            await client.call_tool("report", {"cwd": str(project)}),
        ]

    results = with_client(tmp_path, mode, work)
    for result in results:
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
        assert Path(result.structured_content["report"]).is_relative_to(project)
        assert Path(result.structured_content["report"]).is_file()
    profile, fix, report = (result.structured_content for result in results)
    assert next(iter(profile)) == next(iter(fix)) == "next_step"
    assert "dataloader_bound" in [finding["id"] for finding in profile["findings"]]
    assert fix["proven"]["ratio"]["low"] > 1
    assert "num_workers=" in Path(fix["patch"]["patch_path"]).read_text()
    assert (project / "train.py").read_text() == SLOW_LOADER
    assert report["run_dir"] == fix["run_dir"] and "num_workers=" in report["text"]
    assert len(progress) > 1 and progress == sorted(set(progress))


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_bad_arguments_are_tool_errors_but_a_failed_command_is_an_answer(tmp_path, mode):
    async def work(client):
        return [
            await client.call_tool("profile", {"command": "true", "steps": "many"}),
            await client.call_tool("diagnose", {"run_dir": "no-such-run"}),
            await client.call_tool("profile", {"command": "sh -c 'cat; echo {; echo broken >&2; exit 7'"}),
        ]

    bad_value, bad_run, failed = with_client(tmp_path, mode, work)
    assert bad_value.is_error and "steps needs a whole number" in bad_value.content[0].text
    assert bad_run.is_error and "no-such-run" in bad_run.content[0].text
    assert not failed.is_error
    assert failed.structured_content["error"]["exit_code"] == 7
    assert "broken" in failed.structured_content["error"]["stderr_tail"]


# It starts a child that leaves its process group and ignores SIGTERM, as a stubborn worker would.
ENDLESS = """
import os, signal, time

signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0:
    os.setsid()
    print("pids", os.getppid(), os.getpid(), flush=True)
time.sleep(600)
"""


def watch_training(folder):
    """Descriptors that become readable when the two processes of ENDLESS end."""
    for _ in range(6000):
        for log in folder.rglob("stdout.log"):
            if log.read_text().endswith("\n"):
                return [os.pidfd_open(int(pid)) for pid in log.read_text().split()[1:]]
        time.sleep(0.01)
    pytest.fail("the training command never started")


def assert_ended(processes):
    for process in processes:
        assert select.select([process], [], [], 30)[0]
        os.close(process)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_sdk_cancels_a_call_and_goes_on(tmp_path, mode):
    async def work(client):
        call = asyncio.create_task(client.call_tool("profile", {"command": [sys.executable, "-c", ENDLESS]}))
        processes = await asyncio.to_thread(watch_training, tmp_path)
        call.cancel()
        await asyncio.to_thread(assert_ended, processes)
        return await client.call_tool("version")

    assert with_client(tmp_path, mode, work).content[0].text == VERSION


@pytest.mark.parametrize("how", ["end of input", signal.SIGTERM, signal.SIGKILL])
def test_training_ends_with_the_server(tmp_path, how):
    call = request(1, "tools/call", name="profile", arguments={"command": [sys.executable, "-c", ENDLESS]})
    with subprocess.Popen([EXECUTABLE, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=tmp_path) as server:
        server.stdin.write(encode(call))
        server.stdin.flush()
        processes = watch_training(tmp_path)
        if how == "end of input":
            server.stdin.close()
        else:
            server.send_signal(how)
        assert_ended(processes)
        assert server.stdout.read() == b""
        assert server.wait(30) == (-how if how == signal.SIGKILL else 0)


def test_the_tools_that_read_bundles_start_at_cwd_and_write_nothing(tmp_path):
    samples = {"cwd": str(Path(__file__).parents[1] / "samples")}
    tensors = {"reference": "tensor-bundle-v1", "candidate": "tensor-bundle-v1", "mode": "exact"}

    async def work(client):
        return [
            await client.call_tool("memory_summary", {"bundle": "memory-bundle-v1", **samples}),
            await client.call_tool("tensors_compare_runs", tensors | samples),
            await client.call_tool("tensors_compare_runs", tensors | samples | {"output": str(tmp_path / "report")}),
        ]

    memory, compared, refused = with_client(tmp_path, "auto", work)
    assert memory.structured_content["totals"]["allocated_bytes"] > 0
    assert compared.structured_content["status"] == "match" and compared.structured_content["matched_count"] > 0
    assert refused.is_error and not (tmp_path / "report").exists()


def copy_job(sample: str, folder: str) -> None:
    for rank in range(2):
        path = Path(shutil.copytree(ROOT / "tests/samples" / sample, f"{folder}/{rank}"), "manifest.json")
        own = {"run_id": f"{folder}-{rank}", "group_id": folder, "rank": rank, "world_size": 2}
        path.write_text(json.dumps(json.loads(path.read_text()) | own))


def test_every_analysis_in_the_help_is_a_tool_that_answers(tmp_path):
    for job in ("a", "b"):
        copy_job("memory-bundle-v1", f"memory-{job}")
        copy_job("tensor-bundle-v1", f"tensors-{job}")
    shutil.copytree(ROOT / "tests/samples/profile-v1", "runs/old")
    shutil.unpack_archive(ROOT / "tests/samples/memory-profile-v1.tar.xz", "unpacked", filter="data")
    (memory_profile,) = Path("unpacked").rglob("run.json")
    profiled = subprocess.check_output([EXECUTABLE, "diagnose", memory_profile.parent, "--json"])
    Path("memory.json").write_bytes(profiled)
    bundle, why = {"bundle": "memory-a/0"}, {"stacks": True, "events": True, "lifetimes": True}
    phase = {"baseline_start": "start", "baseline_end": "step", "candidate_start": "start", "candidate_end": "step"}
    pair, first = {"reference": "tensors-a/0", "candidate": "tensors-b/0"}, {"reference_point": "step 0"}
    calls = {
        "diagnose": ({"run_dir": "old", "out_dir": "runs"}, "findings"),
        "report": ({"run_dir": "runs/old"}, "text"),
        "trace": ({"paths": [Timeline().steps(lambda t: t.launch("gemm", 5000)).save()]}, "ranks"),
        "memory_table": ({"reports": ["memory.json"]}, "reports"),
        "memory_summary": (bundle, "totals"),
        "memory_timeline": (bundle | why, "allocator_scopes"),
        "memory_allocation_lifetimes": (bundle | {"born_between": "start", "born_by": "step"}, "cohorts"),
        "memory_compare_points": (
            {"reference": "memory-a/0", "reference_point": "start", "candidate_point": "step"} | why,
            "pools",
        ),
        "memory_compare_phases": (
            {"baseline": "memory-a/0", "candidate": "memory-b/0"} | phase | why,
            "allocator_scope_decomposition",
        ),
        "memory_group_summary": ({"group": "memory-a"}, "point_aggregates"),
        "memory_compare_run_group_phases": (
            {"baseline": "memory-a", "candidate": "memory-b"} | phase | why,
            "rank_decomposition",
        ),
        "tensors_summary": ({"bundle": "tensors-a/0"}, "observation_count"),
        "tensors_compare_points": (pair | first | {"candidate_point": "step 0"}, "matched_count"),
        "tensors_compare_runs": (pair, "matched_count"),
        "tensors_compare_point_series": (pair | first, "matched_count"),
        "tensors_group_summary": ({"group": "tensors-a"}, "rank_points"),
        "tensors_compare_run_groups": ({"reference": "tensors-a", "candidate": "tensors-b"}, "matched_count"),
    }

    async def work(client):
        here = {"cwd": tmp_path.name}  # relative, so a path that is joined to it twice is not found
        results = {name: await client.call_tool(name, given | here) for name, (given, _) in calls.items()}
        return (await client.list_tools()).tools, results

    tools, results = with_client(tmp_path.parent, "auto", work)
    listing = subprocess.check_output([EXECUTABLE, "--help"], text=True).split("example:")[0]
    commands = {re.sub("[ -]", "_", name) for name in re.findall(r"^  ([a-z]+(?: [a-z-]+)?)(?:  |$)", listing, re.M)}
    assert commands - {tool.name for tool in tools} == {"record", "watch", "setup", "mcp", "completion"}
    assert {tool.name for tool in tools if tool.annotations.read_only_hint} == {*calls, "version"}
    documented = (ROOT / "docs/guides/agents.md").read_text()
    assert [tool.name for tool in tools if f"`{tool.name}`" not in documented] == []
    for name, result in results.items():
        assert not result.is_error, (name, result.content)
        assert result.structured_content[calls[name][1]] and len(result.content[0].text) <= 16 * 1024, name
    timeline = results["memory_timeline"].structured_content["allocator_scopes"]
    assert [row["point"] for row in timeline] == ["start", "step", "graph"]
    assert timeline[1]["delta_reserved_bytes"] == timeline[1]["reserved_bytes"] - timeline[0]["reserved_bytes"] > 0
    assert results["memory_compare_points"].structured_content["events"][0]["where"]


def test_an_agent_proves_a_patch(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    script = "import time, stepscope\nwhile True:\n    time.sleep(0.02)\n    stepscope.step(samples=1, loss=1.0)\n"
    (project / "train.py").write_text(script)
    hunk = "@@ -2,3 +2,2 @@\n while True:\n-    time.sleep(0.02)\n     stepscope.step(samples=1, loss=1.0)\n"
    (project / "fast.patch").write_text(f"--- a/train.py\n+++ b/train.py\n{hunk}")
    arguments = {"command": [sys.executable, "train.py"], "cwd": str(project), "steps": 3, "seconds": 0, "repeats": 2}

    async def work(client):
        return [await client.call_tool("compare", arguments | more) for more in ({"patch": "fast.patch"}, {})]

    proven, refused = with_client(tmp_path, "auto", work)
    assert proven.structured_content["ratio"]["point"] > 2 and proven.structured_content["change"]["files"] == [
        "train.py"
    ]
    assert (project / "train.py").read_text() == script
    assert refused.is_error and "one of against and patch" in refused.content[0].text
