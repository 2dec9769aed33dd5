"""`stepscope trace` on generated traces, on what torch.profiler writes here, and on public recordings."""

import gzip
import json
import random
import subprocess
from pathlib import Path

import pytest
from support import RECORDINGS, ask, finding, needs_recordings, run, script, torch_script, two_ranks
from timeline import ALL_REDUCE, LOADER, Timeline


def diagnose(body):
    answer = ask("trace", Timeline().steps(body).save())
    rank = answer["ranks"][0]
    assert sum(rank["idle_causes_us"].values()) == pytest.approx(rank["window_us"] - rank["busy_us"])
    return answer


def ids(answer):
    return [found["id"] for found in answer["findings"]]


def healthy(t):
    t.launch("gemm", 5000)


@pytest.mark.parametrize("seed", range(3))
def test_unions_agree_with_counting_microseconds(seed):
    chance, t = random.Random(seed), Timeline()
    moments = {"gemm": set(), ALL_REDUCE: set(), "Memset": set()}
    for _ in range(200):
        name, start, duration = chance.choice(list(moments)), chance.randrange(5000), chance.randrange(1, 60)
        t.add("gpu_memset" if name == "Memset" else "kernel", name, 1623142624059168 + start, duration)
        moments[name] |= set(range(start, start + duration))
    t.add("user_annotation", "ProfilerStep#3", 1623142624059168 + 1000, 2000)
    t.add("gpu_user_annotation", "ProfilerStep#3", 1623142624059168 + 1000, 9000)
    rank, busy = ask("trace", t.save())["ranks"][0], set().union(*moments.values())
    assert (rank["busy_us"], rank["span_us"]) == (len(busy), max(busy) + 1 - min(busy))
    assert (rank["compute_us"], rank["communication_us"]) == (len(moments["gemm"]), len(moments[ALL_REDUCE]))
    assert rank["overlap_pct"] == pytest.approx(
        100 * len(moments["gemm"] & moments[ALL_REDUCE]) / len(moments[ALL_REDUCE])
    )
    assert [(step["step"], step["busy_us"]) for step in rank["steps"]] == [(3, len(busy & set(range(1000, 3000))))]


def test_a_busy_gpu_has_no_findings():
    answer = diagnose(healthy)
    assert not answer["findings"] and not answer["limits"]
    assert answer["ranks"][0]["top_operators"] == [
        {"name": "aten::mm", "total_us": 50, "count": 5, "self_us": 50, "device_us": 25000}
    ]


def test_input_is_blamed_with_the_users_function():
    def step(t):
        def load():
            t.around(
                "python_function",
                "torch/utils/data/dataloader.py(7): __next__",
                lambda: t.host("user_annotation", LOADER, 4000),
            )

        t.around("python_function", "my train.py(12): epoch", load)
        t.launch("gemm", 1000)

    first = diagnose(step)["findings"][0]
    assert first["id"] == "dataloader_bound" and "no workers" in first["evidence"]
    assert first["numbers"]["lost_us"] == 4000 + 4 * 3000  # the rest overlaps the previous step's kernel
    assert [(at["file"], at["line"], at["function"]) for at in first["where"]] == [("my train.py", 12, "epoch")]


def test_loading_that_overlaps_the_gpu_is_not_lost():
    def step(t):
        t.launch("gemm", 5000)
        t.host("user_annotation", LOADER, 4000)

    assert not diagnose(step)["findings"]


@pytest.mark.parametrize("kernel_us, blamed, sync_us", [(5000, "host_sync_in_loop", 2010), (50, "hot_line", 50)])
def test_a_sync_is_charged_no_more_than_it_blocked(kernel_us, blamed, sync_us):
    def step(t):
        t.launch("gemm", kernel_us)
        t.item()
        t.host("user_annotation", "logging", 2000)

    answer = diagnose(step)
    assert ids(answer) == [blamed] and answer["ranks"][0]["idle_causes_us"]["host_sync"] == 4 * sync_us
    assert ("`aten::item`" if kernel_us > 50 else "`logging`") in answer["findings"][0]["evidence"]


@pytest.mark.parametrize(
    "work, expected",
    [
        (("add", 2), "launch_bound"),
        ((ALL_REDUCE, 900), "exposed_communication"),
        (("Memcpy HtoD (Pageable -> Device)", 900, "gpu_memcpy"), "pin_memory_off"),
    ],
)
def test_other_findings(work, expected):
    assert ids(diagnose(lambda t: [t.launch(*work) for _ in range(20)])) == [expected]


def test_gaps_between_queued_kernels_are_not_the_hosts():
    def step(t):
        t.launch("gemm", 1000)
        t.gpu_free += 1000

    answer = diagnose(step)
    assert not answer["findings"] and answer["ranks"][0]["idle_causes_us"]["queued"] == 4000


@pytest.mark.parametrize("late, straggler", [([2] * 6, 2), ([0, 1, 2, 3, 0, 1], None), ([1] + [None] * 5, None)])
def test_a_straggler_is_late_again_and_again_whatever_the_clocks(late, straggler):
    Path("job").mkdir()
    for rank in range(4):
        order = iter(late)

        def step(t, rank=rank, order=order):
            last = next(order)
            extra = 0 if last is None else 3000
            t.launch("gemm", 5000 + extra * (last == rank))
            t.launch(ALL_REDUCE, 100 + extra * (last != rank))
            t.item()

        Timeline(clock=rank * 10**9).steps(step, 6).save(f"job/{9 - rank}.json", distributedInfo={"rank": rank})
    Path("job/config.json").write_text('{"lr": 0.1}')
    answer = ask("trace", "job")
    assert [rank["rank"] for rank in answer["ranks"]] == [0, 1, 2, 3]
    assert any("config.json" in limit for limit in answer["limits"])
    found = finding(answer, "straggler_rank")
    assert (found and found["numbers"]["rank"]) == straggler
    assert not any("not checked" in limit for limit in answer["limits"])


def test_two_equally_late_ranks_are_both_named():
    Path("job").mkdir()
    for rank in range(4):
        jitter = iter([0, 40, -40] * 2)

        def step(t, rank=rank, jitter=jitter):
            extra = {1: 3000, 3: 3000 + next(jitter)}.get(rank, 0)
            t.launch("gemm", 5000 + extra)
            t.launch(ALL_REDUCE, 3100 - extra)
            t.item()

        Timeline().steps(step, 6).save(f"job/{rank}.json", distributedInfo={"rank": rank})
    found = finding(ask("trace", "job"), "straggler_rank")
    assert found["numbers"]["ranks"] == [1, 3] and found["numbers"]["rank"] in (1, 3)
    assert "ranks 1 and 3" in found["title"] and found["score"] == pytest.approx(3000 / 8100, abs=0.02)


def respelt(value, spell):
    if isinstance(value, dict):
        return {key: respelt(item, spell) for key, item in value.items()}
    if isinstance(value, list):
        return [respelt(item, spell) for item in value]
    return spell(value) if isinstance(value, int) else value


def reading_trace():
    def step(t):
        for _ in range(4):
            t.launch("gemm", 300)
            t.item()
            t.host("cpu_op", "aten::add", 200)

    members = {"distributedInfo": {"rank": 1, "world_size": 2}, "deviceProperties": [{"id": 1, "name": "second"}]}
    return Path(Timeline().steps(step).save(**members))


@pytest.mark.parametrize("spell", [float, str, lambda number: f"{number}.0"], ids=["12.0", "quoted", "both"])
def test_numbers_are_read_however_they_are_spelt(spell):
    path = reading_trace()
    clean = ask("trace", path)
    path.write_text(json.dumps(respelt(json.loads(path.read_text()), spell)))
    assert clean["findings"] and clean["ranks"][0]["device"] == "second" and ask("trace", path) == clean


def test_what_is_no_number_is_quoted():
    path = reading_trace()
    text = path.read_text()
    path.write_text(text.replace('"dur": 300', '"dur": "300,0"'))
    assert any('"dur": "300,0"' in limit for limit in ask("trace", path)["limits"])
    path.write_text(json.dumps(respelt(json.loads(text), lambda number: f"{number} us")))
    done = run("trace", path)
    assert done.returncode == 2 and ' us"` is no number' in done.stderr


def test_files_of_one_rank_are_not_compared_as_ranks():
    paths = [Timeline().steps(healthy).save(name) for name in ("a.json", "b.json")]
    assert any(
        limit.startswith("Not checked") and limit.endswith(": straggler_rank.")
        for limit in ask("trace", *paths)["limits"]
    )


def test_baseline_is_compared_per_step():
    def step(kernels):
        return lambda t: [*(t.launch(*kernel) for kernel in kernels), t.item()]

    before = Timeline().steps(step([("same", 100), ("slow", 900), ("gone", 50)]), 3).save("before.json")
    after = Timeline().steps(step([("same", 100), ("slow", 300), ("new", 70)]), 7).save("after.json")
    changes = ask("trace", after, "--baseline", before)["changes"]
    assert [(k["name"], k["change"], k["baseline_us"], k["us"]) for k in changes["kernels"]] == [
        ("slow", "less time", 900, 300),
        ("new", "added", 0, 70),
        ("gone", "removed", 50, 0),
    ]
    assert [op["name"] for op in changes["operators"]] == ["aten::item"]
    assert "900 us -> 300 us" in run("trace", after, "--baseline", before).stdout


KERNEL = b'{"ph": "X", "cat": "kernel", "name": "%s", "ts": 1, "dur": 2, "args": {"x": %s}}'
PLAIN = KERNEL % (b"k", b"0")


@pytest.mark.parametrize(
    "content",
    [
        b'\xef\xbb\xbf{"traceEvents": [%s]}' % PLAIN,
        b"[%s,\n]" % PLAIN,
        b"[%s]" % (KERNEL % (b"k", b"[NaN, -Infinity, inf]")),
        b"[%s]" % (KERNEL % (b"a\x01\n\x00\x1b[31m\xff", b"0")),
        b"[%s]" % (KERNEL % (rb"C:\users\me", b"0")),
        gzip.compress(b"[" + PLAIN[:9], mtime=0) + gzip.compress(PLAIN[9:] + b"]", mtime=0),
    ],
    ids=["bom", "bare", "nan", "control", "backslash", "two members"],
)
def test_odd_traces_are_read(content):
    Path("odd").write_bytes(content)
    answer = ask("trace", "odd")
    assert answer["ranks"][0]["kernel_us"] == 2 and not answer["limits"]
    assert "\x1b" not in run("trace", "odd").stdout


def test_events_that_make_no_sense_are_counted():
    bad = [PLAIN.replace(b'"dur": 2', b'"dur": ' + dur) for dur in (b"-1", b"NaN", b"1e300", b'"two"', b"2 2")]
    Path("t.json").write_bytes(b"[%s]" % b",".join([*bad, b"null", PLAIN]))
    answer = ask("trace", "t.json")
    assert answer["ranks"][0]["kernel_count"] == 1 and "6 of its events were skipped" in answer["limits"][0]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_trace_gives_what_it_holds(pack):
    whole = pack(Path(Timeline().steps(healthy, 500).save()).read_bytes())
    Path("cut").write_bytes(whole[: len(whole) // 2])
    answer = ask("trace", "cut")
    assert 500 < answer["ranks"][0]["events"] < 1500 and "cut short" in answer["limits"][0]


def with_bad_checksum():
    packed = bytearray(gzip.compress(b"[%s]" % PLAIN))
    packed[-6] ^= 1
    return packed


@pytest.mark.parametrize(
    "content, cause",
    [
        (lambda: b"", "empty"),
        (lambda: b"step 1 loss 2.3\n", "not JSON"),
        (lambda: b'{"lr": 0.1}', "no traceEvents"),
        (lambda: b'{"traceEvents": []}', "no events"),
        (lambda: b'[{"loss": 1}]', "not trace events"),
        (lambda: b"[" * 100000, "nests deeper"),
        (lambda: b'["' + b"x" * (17 << 20), "16 MiB"),
        (lambda: gzip.compress(b"[") + gzip.compress(b" " * (1 << 20)) * 20000, "unpacks to over"),
        (with_bad_checksum, "damaged"),
    ],
)
def test_other_files_are_refused_by_name(content, cause):
    Path("other.json").write_bytes(content())
    done = run("trace", "other.json")
    assert done.returncode == 2 and "other.json" in done.stderr and cause in done.stderr


@pytest.mark.parametrize("path", ["absent.json", "folder"])
def test_paths_without_a_trace_are_refused(path):
    Path("folder").mkdir()
    done = run("trace", path)
    assert done.returncode == 2 and path in done.stderr


def test_what_torch_profiler_writes():
    command = torch_script("""
        class Slow(Dataset):
            def __len__(self): return 640
            def __getitem__(self, i):
                time.sleep(0.01)
                return data[i]
        def save(profiler):
            profiler.export_chrome_trace("t.json.gz")
        def epoch(batches):
            learn(optimizer, *next(batches))
        optimizer, batches = sgd(), iter(DataLoader(Slow(), batch_size=8))
        schedule = torch.profiler.schedule(wait=0, warmup=1, active=3, repeat=1)
        with torch.profiler.profile(schedule=schedule, with_stack=True, on_trace_ready=save) as profiler:
            for _ in range(4):
                epoch(batches)
                profiler.step()
    """)
    subprocess.run(command, check=True, capture_output=True)
    answer, events = (
        ask("trace", "t.json.gz", "--top", 500),
        json.loads(gzip.decompress(Path("t.json.gz").read_bytes()))["traceEvents"],
    )
    rank = answer["ranks"][0]
    assert (rank["device"], rank["events"], [step["step"] for step in rank["steps"]]) == ("cpu", len(events), [1, 2, 3])
    addmm = next(op for op in rank["top_operators"] if op["name"] == "aten::addmm")
    assert addmm["count"] == 6 and addmm["self_us"] < addmm["total_us"]
    assert addmm["total_us"] == pytest.approx(sum(e["dur"] for e in events if e.get("name") == "aten::addmm"))
    assert finding(answer, "dataloader_bound")["where"][0]["function"] == "epoch"


@pytest.mark.full
def test_the_straggler_among_real_ranks():
    command = script("""
        import time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        def save(profiler):
            profiler.export_chrome_trace(f"rank{dist.get_rank()}.json")
        schedule = torch.profiler.schedule(wait=0, warmup=1, active=5, repeat=1)
        with torch.profiler.profile(schedule=schedule, on_trace_ready=save) as profiler:
            for _ in range(6):
                time.sleep(0.2 * dist.get_rank())
                dist.all_reduce(torch.ones(8))
                profiler.step()
        dist.destroy_process_group()
    """)
    subprocess.run(two_ranks(command), check=True, capture_output=True)
    assert finding(ask("trace", "."), "straggler_rank")["numbers"]["rank"] == 1


@needs_recordings
def test_public_recordings():
    answers = json.loads((RECORDINGS / "expected.json").read_text())
    traces = {name: expected for name, expected in answers.items() if name.startswith("traces/")}
    assert traces
    for name, expected in traces.items():
        rank = ask("trace", RECORDINGS / name)["ranks"][0]
        for key, value in expected.items():
            if key == "top_kernels":
                assert [(k["name"], k["count"]) for k in rank[key][:3]] == [(k["name"], k["count"]) for k in value]
            else:
                assert rank[key] == pytest.approx(value, abs=0.02), (name, key)


@needs_recordings
def test_workers_cure_the_recorded_input_stall():
    before, after = (ask("trace", RECORDINGS / f"traces/v100_resnet50_workers{n}_2021.json.gz") for n in (0, 4))
    assert ids(before)[0] == "dataloader_bound" and before["findings"][0]["where"]
    assert "dataloader_bound" not in ids(after)
