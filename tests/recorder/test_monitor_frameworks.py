"""stepscope.monitor with the real frameworks. Each has a process of its own, since the monitor sees what is loaded."""

import subprocess

import pytest
from support import script

PRELUDE = """\
import os, sys, warnings
from stepscope.monitor import *
monitor = PerformanceMonitor()
"""


def check(text):
    done = subprocess.run(script(text, prelude=PRELUDE), capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-4000:]


def test_torch_compile_sees_no_span():
    check("""
        import torch
        from torch._dynamo.utils import counters
        graphs, timer = [], Timer()
        def backend(graph, inputs):
            graphs.append(graph)
            return graph.forward

        class Model(torch.nn.Module):
            @monitor.measure("method", wait=True)
            def inner(self, x):
                return x.sin()

            def forward(self, x):
                with monitor.measure("block", PerformanceCategory.POLICY, track_memory=True) as span, time_it("timed"):
                    x = span.wait_for(self.inner(x))
                timer.start("started")
                with monitor_performance("shared"):
                    monitor.record_metric("value", 1.0)
                timer.stop("started")
                return x + 1

        model, x = torch.compile(Model(), backend=backend, fullgraph=True), torch.ones(3)
        for _ in range(3):
            with monitor.measure("outside", wait=True):
                assert torch.equal(model(x), x.sin() + 1)
        assert len(graphs) == 1 and not counters["graph_break"] and list(monitor.metrics) == ["outside"]
        assert monitor.get_summary()["compiled_spans"] == ["block", "timed", "method", "started", "shared", "value"]

        def broken(x):
            with monitor_performance("around a break"):
                x = x.sin()
                torch._dynamo.graph_break()
                return x.cos()
        def broken_and_named(x):
            with monitor.measure("left to Python", track_memory=True) as span:
                torch._dynamo.graph_break()
                return span.wait_for(x.sin())
        graphs.clear()
        assert torch.equal(torch.compile(broken, backend=backend)(x), x.sin().cos()) and len(graphs) == 2
        assert torch.equal(torch.compile(broken_and_named, backend=backend)(x), x.sin())
        assert monitor.metrics["left to Python"].call_count == 1

        graphs.clear()
        for number in range(10):
            function = monitor.measure(f"function {number}")(eval(f"lambda x: x + {number}"))
            assert torch.equal(torch.compile(function, backend=backend, fullgraph=True)(x), x + number)
        compiled = monitor.measure("compiled")(torch.compile(lambda x: x * 2, backend=backend))
        assert torch.equal(compiled(x), x * 2) and len(graphs) == 11 and monitor.metrics["compiled"].call_count == 1
        """)


def test_torch_memory():
    """The second half runs on a stand-in for torch.cuda, with the shape of its statistics."""
    check("""
        import platform, torch
        assert "torch_memory_mb" not in get_memory_stats()
        with monitor.measure("allocate", track_memory=True, wait=True) as span:
            kept, future = span.wait_for([torch.empty(1 << 20), torch.futures.collect_all([])])
        if (sys.platform, platform.machine()) == ("linux", "x86_64"):
            assert monitor.metrics["allocate"].memory_usage["torch_memory_mb"] == 4

        calls, capturing, gib = [], False, 1 << 30
        stats = {"allocated_bytes": {"all": {"current": 2 * gib, "peak": 3 * gib}}}
        stats["reserved_bytes"] = {"all": {"current": 4 * gib}}
        vars(torch.cuda).update(
            is_initialized=lambda: True,
            device_count=lambda: 2,
            memory_stats_as_nested_dict=lambda device: stats,
            is_current_stream_capturing=lambda: capturing,
            synchronize=lambda: calls.append("wait"),
            empty_cache=lambda: calls.append("empty"),
        )
        assert [get_memory_stats()[f"torch_{name}_mb"] for name in ("memory", "peak", "reserved")] == [4096, 6144, 8192]
        assert any("device memory" in advice for advice in monitor.get_optimization_recommendations())
        for capturing, wait in ((False, None), (False, True), (True, True)):
            with monitor.measure("kernel", wait=wait):
                calls.append("launch")
        clear_memory()
        assert calls == ["launch", "wait", "launch", "wait", "launch", "empty"]
        """)


@pytest.mark.full
def test_mlx():
    check("""
        import mlx.core as mx, mlx.nn
        def in_use():
            return get_memory_stats()["mlx_memory_mb"]
        with monitor.measure("launch", track_memory=True):
            lazy = mx.arange(1 << 22) + 1
        with monitor.measure("compute", track_memory=True) as span:
            assert span.wait_for({"a": (lazy, 3)})["a"][0] is lazy
        assert monitor.metrics["launch"].memory_usage["mlx_memory_mb"] < 1
        assert monitor.metrics["compute"].memory_usage["mlx_memory_mb"] > 15.9
        mx.synchronize()
        del lazy
        assert in_use() < 1 and get_memory_stats()["mlx_peak_mb"] >= 16

        result = monitor.measure("decorated", wait=True)(lambda: mx.arange(1 << 22) + 1)()
        assert in_use() >= 16
        model = mlx.nn.Linear(2048, 2048)
        with monitor.measure("model", wait=model):
            pass
        assert in_use() >= 32

        double = mx.compile(monitor.measure("traced", wait=True)(lambda x: x * 2))
        assert double(mx.ones(2)).tolist() == [2, 2]
        assert mx.grad(monitor.measure("traced", wait=True)(lambda x: x * x))(mx.array(3.0)).item() == 6

        watcher = MemoryMonitor(20, on_alert=lambda alert: None)
        watcher.check_memory()
        assert "mlx_memory_mb" in [alert.metric_name for alert in watcher.alerts]
        del result, model
        clear_memory()
        assert mx.get_cache_memory() == 0 and not {"torch", "jax"} & sys.modules.keys()
        """)


@pytest.mark.full
def test_jax():
    check("""
        os.environ["JAX_PLATFORMS"] = "cpu"
        import jax, jax.numpy as jnp
        from jax._src import xla_bridge
        with monitor.measure("idle", track_memory=True, wait=True):
            pass
        assert not xla_bridge.backends_are_initialized() and "jax_memory_mb" not in get_memory_stats()

        with monitor.measure("allocate", track_memory=True):
            x = jnp.ones((1024, 1024))
        assert 4 <= monitor.metrics["allocate"].memory_usage["jax_memory_mb"] < 4.1

        @jax.tree_util.register_pytree_node_class
        class State:
            def __init__(self, value):
                self.value = value
            def tree_flatten(self):
                return (self.value,), None
            @classmethod
            def tree_unflatten(cls, _, children):
                return cls(*children)

        work = jax.jit(lambda x: x @ x @ x)
        with monitor.measure("result") as span:
            state = span.wait_for(State(work(x)))
        assert state.value.is_ready()
        with monitor.measure("all", wait=True):
            y = work(x)
        assert y.is_ready() and monitor.measure("decorated", wait=True)(work)(x).is_ready()
        assert jax.jit(monitor.measure("traced", wait=True)(lambda x: x + 1))(1) == 2
        assert not {"torch", "mlx"} & sys.modules.keys()
        """)
