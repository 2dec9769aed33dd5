"""Input past the limits in docs/reference/input-limits.md is refused by name, and large input within them is read,
both under a cap on memory and on processor time."""

import gzip
import hashlib
import json
import os
import pickle
import random
import resource
import shutil
import subprocess
import sys
import threading
import zlib
from pathlib import Path

import pytest
from allocator_support import Allocator
from stepscope.memory import MemoryRecorder
from support import ROOT

MIB = 1 << 20
KERNEL = b'{"ph":"X","cat":"kernel","name":"%s","ts":%d,"dur":1},'
PICKLE = b"\x80\x04"


def capped(*words, mib=768, seconds=20, **options):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (mib * MIB, mib * MIB))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    command = [shutil.which("stepscope"), *map(str, words)]
    return subprocess.run(command, preexec_fn=cap, capture_output=True, text=True, **options)


def refusal(*words, **options):
    done = capped(*words, **options)
    assert done.returncode == 2, (done.returncode, done.stderr[-500:])
    return " ".join(done.stderr.split())


def bomb(opening, piece, ratio=None):
    """Up to 8 GiB of `piece`, in up to 8 MiB. Some pieces are stored as they are, to keep to a `ratio`."""
    member = gzip.compress(piece * max(1, MIB // len(piece)))
    if ratio:
        member += gzip.compress(piece * max(1, MIB // ratio // len(piece)), 0)
    Path("bomb").write_bytes(gzip.compress(opening) + member * min(8192, 8 * MIB // len(member)))
    return "bomb"


@pytest.mark.parametrize(
    "opening, piece, ratio, cause",
    [
        (b"[", b" ", None, "unpacks to over 250 times"),
        (b"[", b" ", 100, "16 MiB of blanks"),
        (b"[" + KERNEL % (b"k", 0), b",\n", 100, "16 MiB of blanks"),
        (b'[{"name":"', b"x", 100, "over 16 MiB"),
        (b"[", b"7", 100, "over 16 MiB"),
        (b'{"traceEvents":', b"[", 100, "nests deeper than 64"),
        (b"[", b"{},", 100, "millions of events"),
        (b"[", KERNEL % (b"k", 0), 100, "millions of events"),
        (b"[", b'{"ph":"X","cat":"user_annotation","name":"ProfilerStep#1","ts":0,"dur":1},', 100, "100,000 steps"),
    ],
    ids=lambda value: str(value)[:14],
)
def test_trace_bombs(opening, piece, ratio, cause):
    assert cause in refusal("trace", bomb(opening, piece, ratio))


def through_pipe(pieces, *words, **options):
    """Runs stepscope on /dev/stdin, and feeds it until it has had enough."""
    reading, writing = os.pipe()

    def feed():
        try:
            with open(writing, "wb") as pipe:
                pipe.writelines(pieces)
        except BrokenPipeError:
            pass

    feeder = threading.Thread(target=feed)
    feeder.start()
    try:
        return capped(*words, "/dev/stdin", stdin=reading, **options)
    finally:
        os.close(reading)
        feeder.join()


def test_a_bomb_in_a_pipe():
    done = through_pipe([Path(bomb(b"[", KERNEL % (b"k" * 999, 0))).read_bytes()], "trace")
    assert done.returncode == 2 and "unpacks to over" in done.stderr


@pytest.mark.parametrize("length, cause", [(0, "1,000,000 different names"), (100_000, "256 MiB of different names")])
def test_endless_different_names(length, cause):
    def trace():
        yield b"["
        for number in range(10**9):
            yield KERNEL % (b"%d%s" % (number, b"x" * length), number)

    done = through_pipe(trace(), "trace")
    assert done.returncode == 2 and cause in " ".join(done.stderr.split())


@pytest.mark.full
def test_endless_ordinary_events():
    done = through_pipe([b"[", *[KERNEL % (b"k", 0) * 10_000] * 10_000], "trace", mib=2048, seconds=120)
    assert done.returncode == 2 and "32,000,000 timed events" in " ".join(done.stderr.split())


@pytest.mark.full
def test_a_trace_of_two_gigabytes_is_read():
    piece = b"".join(KERNEL % (b"gemm" * 40, 2 * at) for at in range(10_000))
    count = 2 * 10**9 // len(piece) + 1
    Path("large.json.gz").write_bytes(gzip.compress(b"[") + gzip.compress(piece, 1) * count + gzip.compress(b"]"))
    done = capped("trace", "large.json.gz", "--json", mib=2048, seconds=120)
    answer = json.loads(done.stdout)
    assert answer["ranks"][0]["kernel_count"] == 10_000 * count and answer["ranks"][0]["busy_us"] == 10_000


@pytest.mark.parametrize(
    "opening, piece, ratio, cause",
    [
        (b"", b"\x95" + bytes(8), None, "unpacks to over 250 times"),
        (b"]", b"X\0\0\1\0" + b"x" * 65536 + b"a", None, "unpacks to over 250 times"),
        (b"X\xff\xff\xff\x7f", b"x", 100, "string of more than 1 MiB"),
        (b"", b"N", 100, "outside any container"),
        (b"N\x94", b"h\0", 100, "outside any container"),
        (b"", b"(", 100, "200 deep"),
        (b"]", b"]a", 100, "over 500 times its size"),
        (b"N", b"\x85", 100, "over 500 times its size"),
    ],
    ids=lambda value: str(value)[:14],
)
def test_pickle_bombs(opening, piece, ratio, cause):
    assert cause in refusal("memory", "summary", bomb(PICKLE + opening, piece, ratio))


def summary_of(events, segments=()):
    Path("s.pickle").write_bytes(pickle.dumps({"segments": list(segments), "device_traces": [events]}))
    return capped("memory", "summary", "s.pickle", "--json", mib=1536)


def test_a_small_pickle_that_stands_for_a_vast_one_is_refused():
    segment = {"total_size": 5000, "blocks": [{"size": 1, "state": "inactive"}] * 5000}
    done = summary_of([], [segment] * 5000)
    assert done.returncode == 2 and "repeats the same records" in " ".join(done.stderr.split())


def test_long_names_that_frames_share_are_kept_once():
    name = "x" * 4000
    stacks = [[{"filename": name, "name": name, "line": line} for line in range(4000)] for _ in range(60)]
    done = summary_of([{"action": "snapshot", "frames": stack} for stack in stacks])
    assert json.loads(done.stdout)["history"]["entries"] == 60


@pytest.mark.full
def test_an_answer_does_not_grow_without_end():
    failure = {"action": "oom", "size": 1, "frames": [{"filename": "t.py", "name": "f", "line": 1}] * 4000}
    answer = json.loads(summary_of([failure] * 100_000).stdout)
    rows, limits = answer["out_of_memory"], " ".join(answer["limits"])
    assert len(rows) == 1000 and "Of 100000 failed requests" in limits and "256 MiB" in limits
    assert len(rows[0]["stack_frames"]) == 4000 and not rows[-1]["stack_frames"] and "t.py:1" in rows[-1]["where"]


def test_damage_to_a_gzipped_pickle_is_noticed():
    packed = gzip.compress(pickle.dumps({"segments": [], "note": random.Random(0).randbytes(99).hex()}), 0)
    Path("s.gz").write_bytes(packed[:-30] + b"z" + packed[-29:])
    assert "gzip data is damaged" in refusal("memory", "summary", "s.gz")


def record(monkeypatch, points, between):
    allocator = Allocator()
    monkeypatch.setitem(sys.modules, "torch", allocator.as_torch())
    with MemoryRecorder(bundle_dir="run") as recorder:
        for point in range(points):
            between(allocator, point)
            recorder.record_point(str(point))
    return "run"


def test_a_timeline_with_new_pools_at_every_point(monkeypatch):
    def between(allocator, point):
        allocator.history = False
        allocator.segments.clear()
        for pool in range(20):
            allocator.reserve(MIB, pool=(point + 1, pool))

    assert "over a million rows" in refusal("memory", "timeline", record(monkeypatch, 230, between))


def test_sizes_that_overflow_only_over_several_points(monkeypatch):
    def between(allocator, point):
        for _ in range(1024):
            allocator.free(allocator.allocate(1 << 48))

    bundle = record(monkeypatch, 8, between)
    assert "its sizes are impossibly large" in refusal("memory", "allocation-lifetimes", bundle)


@pytest.mark.parametrize("name", ["manifest.json", "points.jsonl", "states", "states/0002.json.gz"])
def test_no_link_leads_out_of_a_bundle(name):
    shutil.copytree(ROOT / "tests/samples/memory-bundle-v1", "run")
    Path("run", name).rename("run-outside")  # its path starts as the bundle's does
    Path("run", name).symlink_to(Path("run-outside").absolute())
    assert "outside the bundle" in refusal("memory", "summary", "run")


@pytest.mark.parametrize("path", ["../elsewhere", "states/../../elsewhere", "{}/elsewhere"])
def test_no_path_leads_out_of_a_bundle(path, tmp_path):
    shutil.copytree(ROOT / "tests/samples/memory-bundle-v1", "run")
    shutil.copytree("run/states", "elsewhere")
    points = Path("run/points.jsonl")
    points.write_text(points.read_text().replace('"states/', f'"{path.format(tmp_path)}/'))
    assert "outside the bundle" in refusal("memory", "summary", "run")


def test_a_bomb_in_a_bundle():
    shutil.copytree(ROOT / "tests/samples/memory-bundle-v1", "run")
    packer, payload, points = zlib.compressobj(wbits=31), Path("run/states/0002.json.gz"), Path("run/points.jsonl")
    opening, piece = (packer.compress(text) + packer.flush(zlib.Z_FULL_FLUSH) for text in (b"[", b"0," * MIB))
    digests = [hashlib.sha256(content).hexdigest() for content in (payload.read_bytes(), opening + piece * 2000)]
    payload.write_bytes(opening + piece * 2000)
    points.write_text(points.read_text().replace(*digests))
    assert "250 times its size" in refusal("memory", "summary", "run")


def set_up(home, agent, text, *words):
    path = home / {"cursor": ".cursor/mcp.json", "codex": ".codex/config.toml"}[agent]
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    done = capped("setup", "--yes", "--json", "--agent", agent, *words, env={"HOME": str(home)})
    return path.read_text(), " ".join(json.loads(done.stdout)["limits"])


@pytest.mark.parametrize(
    "agent, make, cause",
    [
        ("cursor", lambda: "[" * MIB + "]" * MIB, "nested more than 200 deep"),
        ("cursor", lambda: "/* " * MIB, "not valid JSON"),
        ("codex", lambda: "[" + "a." * 100_000 + "a]\n" + "b = 1\n" * 40_000, "more than 32 parts"),
        ("codex", lambda: "a = 1\n" * 60_000, "more than 50000 keys"),
        ("codex", lambda: "# a\n" * MIB, "larger than the limit"),
    ],
)
def test_configs_past_a_limit_are_left_alone(tmp_path, agent, make, cause):
    after, limits = set_up(tmp_path, agent, make())
    assert cause in limits and after == make()


def test_large_configs_are_edited(tmp_path):
    history = {f"/project/{number}": {"history": ["x" * 80] * 2} for number in range(100_000)}
    assert json.loads(set_up(tmp_path, "cursor", json.dumps(history))[0]).keys() == {*history, "mcpServers"}
    entry = "[mcp_servers.stepscope]\n" + "".join(f"key_{number} = 1\n" for number in range(40_000))
    assert set_up(tmp_path, "codex", "a = 1\n" + entry, "--remove")[0] == "a = 1\n"


def test_an_endless_mcp_message_costs_no_memory():
    reading = subprocess.Popen(["head", "-c", str(400 * MIB), "/dev/zero"], stdout=subprocess.PIPE)
    with reading:
        done = capped("mcp", stdin=reading.stdout, mib=128)
    assert "4 MiB" in json.loads(done.stdout)["error"]["message"]
