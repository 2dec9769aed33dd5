"""Time by module in `stepscope trace`."""

import json
import subprocess
from pathlib import Path

import pytest
from support import RECORDINGS, ask, needs_recordings, run, torch_script
from timeline import ALL_REDUCE, Timeline

NODE = "autograd::engine::evaluate_function: "
MAIN, AUTOGRAD, OTHER = 1, 2, 3


class Passes(Timeline):
    """Forward and backward passes, on threads that take turns. The profiler's id for a thread is its tid less 100."""

    def __init__(self, has_arrows=True):
        super().__init__()
        self.thread, self.has_arrows, self.starts = MAIN, has_arrows, {}

    def add(self, cat, name, start, duration, tid=None, **args):
        super().add(cat, name, start, duration, tid or 100 + self.thread, **args)

    def enclose(self, cat, name, bodies, **args):
        start = self.now
        for body in bodies:
            self.now += 1
            body() if callable(body) else self.launch("gemm", body)
        self.now += 1
        self.add(cat, name, start, self.now - start, **args)

    def module(self, name, *bodies):
        return lambda: self.enclose("python_function", f"nn.Module: {name}", bodies)

    def operator(self, number, *bodies):
        def body():
            self.starts[self.thread, number] = self.now
            self.enclose("cpu_op", "aten::op", bodies, **{"Sequence number": number, "Fwd thread id": 0})

        return body

    def node(self, thread, number, *bodies):
        def body():
            if self.has_arrows and (thread, number) in self.starts:
                arrow = {"cat": "fwdbwd", "name": "fwdbwd", "id": len(self.events), "pid": 1}
                self.events.append(arrow | {"ph": "s", "tid": 100 + thread, "ts": self.starts[thread, number]})
                self.events.append(arrow | {"ph": "f", "tid": 100 + self.thread, "ts": self.now})
            self.enclose("cpu_op", NODE + "OpBackward0", bodies, **{"Sequence number": number, "Fwd thread id": thread})

        return body

    def on(self, thread, *bodies):
        self.thread = thread
        for body in bodies:
            body()


def times(rank):
    return {row["type"]: (row["forward_us"], row["backward_us"], row["recompute_us"]) for row in rank["module_types"]}


def rank_of(t):
    return ask("trace", t.save())["ranks"][0]


@pytest.fixture(params=[True, False], ids=["arrows", "no arrows"])
def t(request):
    return Passes(request.param)


def test_kernels_go_to_the_innermost_module_and_backward_follows_forward(t):
    def others():
        t.launch(ALL_REDUCE, 5000)
        t.launch("Memcpy DtoD", 5000, "gpu_memcpy")

    def accumulate():
        t.enclose("cpu_op", NODE + "torch::autograd::AccumulateGrad", [7])

    for n in (0, 2, 4):
        frozen, linear = t.module("Frozen_0", t.operator(n, 1)), t.module("My_Linear2_11", t.operator(n, 10), others)
        t.on(MAIN, t.module("Net_0", frozen, linear, t.module("Identity_0"), t.operator(n + 1, 100)))
        t.on(AUTOGRAD, t.node(MAIN, n + 1, 200), t.node(MAIN, n, 20, others), accumulate)
    t.add("kernel", "launched before the trace", 0, 1000, tid=7, correlation=10**6)
    rank = rank_of(t)
    assert list(times(rank).items()) == [
        ("Net", (300, 600, 0)),
        ("My_Linear2", (30, 60, 0)),
        ("Frozen", (3, 0, 0)),
        ("Identity", (0, 0, 0)),
    ]
    assert (rank["module_time"], rank["outside_modules_us"], rank["limits"]) == ("device", 1021, [])
    shown = run("trace", "trace.json", "--top", 2).stdout
    assert "by kernel time" in shown and "My_Linear2" in shown and "Frozen" not in shown


@pytest.mark.parametrize("is_reentrant", [True, False])
def test_recomputing_uses_the_same_numbers_on_another_thread(t, is_reentrant):
    t.on(MAIN, t.module("Stem_0", t.operator(0, 1)), t.module("Net_0", t.operator(1, t.module("Block_0", 10))))
    again = t.module("Block_0", t.operator(0, 20), t.operator(1))
    inner = [t.node(AUTOGRAD, 0, 40)] if is_reentrant else []
    t.on(AUTOGRAD, t.node(MAIN, 1, again, *inner, 100), t.node(MAIN, 0, 2))
    assert times(rank_of(t)) == {"Stem": (1, 2, 0), "Net": (0, 100, 0), "Block": (10, 40 * is_reentrant, 20)}


def test_two_forward_threads_with_the_same_numbers():
    t = Passes()
    t.on(MAIN, t.module("A_0", t.operator(5, 1)))
    t.on(OTHER, t.module("B_0", t.operator(5, 10)))
    unseen = 9
    t.on(AUTOGRAD, t.node(MAIN, 5, 2), t.node(OTHER, 5, 20), t.node(unseen, 5, 300))
    rank = rank_of(t)
    assert times(rank) == {"A": (1, 2, 0), "B": (10, 20, 0)} and rank["outside_modules_us"] == 300


def test_a_node_whose_forward_is_not_in_the_file_has_no_module(t):
    t.on(AUTOGRAD, t.node(MAIN, 49, 100))
    t.on(MAIN, t.module("A_0", t.operator(50, 1)))
    t.on(AUTOGRAD, t.node(MAIN, 50, 2), t.node(MAIN, 900, 200))
    rank = rank_of(t)
    assert times(rank) == {"A": (1, 2, 0)} and rank["outside_modules_us"] == 300


def test_recomputing_outside_any_module_is_pointed_out(t):
    t.on(MAIN, t.module("Net_0", t.operator(0, 30)))
    t.on(AUTOGRAD, t.node(MAIN, 0, t.operator(0, 30), t.node(AUTOGRAD, 0, 60)))
    rank = rank_of(t)
    assert times(rank) == {"Net": (30, 90, 0)} and rank["limits"][0].startswith("25% of its modules' time")


def test_without_a_gpu_operators_own_time_counts(t):
    def wait(name, us):
        return lambda: t.host("cpu_op", name, us)

    inner = t.module("Inner_0", wait("aten::mm", 100), lambda: t.host("python_function", "a.py(1): f", 5000))
    t.on(MAIN, t.module("Net_0", t.operator(0, inner), wait("c10d::allreduce_", 900)))
    t.on(MAIN, t.node(MAIN, 0, wait("aten::mm", 50)), wait("aten::add_", 7))
    rank = rank_of(t)
    assert times(rank) == {"Inner": (100, 0, 0), "Net": (2, 52, 0)}
    assert (rank["module_time"], rank["outside_modules_us"]) == ("host", 7)
    assert "operators' CPU time" in run("trace", "trace.json").stdout


@pytest.mark.parametrize("is_cut", [True, False])
def test_the_hosts_time_never_stands_for_missing_kernels(is_cut):
    t = Passes()
    t.on(MAIN, t.module("A_0", t.operator(0, 100)))
    missing = ("kernel", "cuda_runtime") if is_cut else ("kernel",)
    text = json.dumps([event for event in t.events if event["cat"] not in missing])
    Path("t.json").write_text(text[:-1] if is_cut else text)
    rank = ask("trace", "t.json")["ranks"][0]
    assert (rank["module_types"], rank["module_time"], rank["outside_modules_us"]) == ([], None, None)
    assert any("modules were not timed" in limit for limit in rank["limits"])


def test_module_calls_change_nothing_else():
    def step(t):
        t.launch("gemm", 1000)
        t.item()
        t.now += 9000

    plain = ask("trace", Timeline().steps(step).save())
    marked = ask(
        "trace", Timeline().steps(lambda t: t.around("python_function", "nn.Module: Net_0", lambda: step(t))).save()
    )
    assert plain["findings"] and "module_types" not in plain["ranks"][0]
    assert marked["findings"] == plain["findings"]
    changed = {key for key, value in marked["ranks"][0].items() if plain["ranks"][0].get(key) != value}
    assert changed - {"events"} == {"module_types", "module_time", "outside_modules_us"}


def test_what_torch_profiler_writes():
    command = torch_script("""
        from torch.utils.checkpoint import checkpoint
        class Nap(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                time.sleep(0.01)
                ctx.save_for_backward(x)
                return x.clone()
            @staticmethod
            def backward(ctx, grad):
                ctx.saved_tensors
                time.sleep(0.02)
                return grad
        class Slow(torch.nn.Module):
            def forward(self, x): return Nap.apply(x)
        class Plain(Slow): pass
        class Reentrant(Slow): pass
        class Hooked(Slow): pass
        class WritesView(torch.nn.Module):
            def forward(self, x):
                x[:2].mul_(2)
                return x
        x = torch.ones(4, requires_grad=True)
        # The profiler tells modules apart by their addresses, so all must stay alive.
        first, plain, reentrant, hooked, last = torch.nn.Identity(), Plain(), Reentrant(), Hooked(), WritesView()
        with torch.profiler.profile(with_stack=True) as profiler:
            for _ in range(2):
                y = checkpoint(reentrant, plain(first(x)), use_reentrant=True)
                y = checkpoint(hooked, y, use_reentrant=False)
                last(y).backward(x.detach())
        profiler.export_chrome_trace("t.json")
    """)
    subprocess.run(command, check=True, capture_output=True)
    found = times(ask("trace", "t.json")["ranks"][0])
    for name in ("Plain", "Reentrant", "Hooked"):
        forward, backward, recompute = found[name]
        assert forward >= 20000 and backward >= 40000 and (recompute == 0 if name == "Plain" else recompute >= 20000)
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    slices = sum(event["dur"] for event in events if event["name"] == NODE + "torch::autograd::CopySlices")
    assert found["WritesView"][1] == pytest.approx(slices, abs=0.01) and slices and found["Identity"] == (0, 0, 0)


@needs_recordings
def test_a_recording_with_checkpoints():
    rank = ask("trace", RECORDINGS / "traces/mi300_resnet_ddp.json.gz")["ranks"][0]
    found = times(rank)
    assert found["Conv2d"] == pytest.approx((2515.9, 5415.7, 2228.3), abs=0.1)
    collectives = sum(kernel["total_us"] for kernel in rank["top_kernels"] if kernel["name"].startswith("nccl"))
    assert sum(map(sum, found.values())) + rank["outside_modules_us"] == pytest.approx(rank["kernel_us"] - collectives)
