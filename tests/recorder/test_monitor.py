"""stepscope.monitor on its own. Times are checked against each other and against lower bounds, never upper ones."""

import asyncio
import concurrent.futures
import contextlib
import copy
import gc
import inspect
import json
import math
import mmap
import pickle
import random
import subprocess
import sys
import threading
import time
import weakref

import pytest
from stepscope import monitor as module
from stepscope.monitor import (
    MemoryMonitor,
    PerformanceAlert,
    PerformanceCategory,
    PerformanceMonitor,
    Timer,
    benchmark_function,
    get_memory_stats,
    monitor_performance,
    time_it,
)
from support import ROOT, script, wait_until

NAP = 0.002
QUIET = dict.fromkeys(("slow_operation_ms", "memory_usage_mb", "memory_growth_rate", "bottleneck_share"), math.inf) | {
    "throughput_drop_ratio": 0
}


def only(on_alert=None, **thresholds):
    """A monitor with all other alerts switched off."""
    return PerformanceMonitor(QUIET | thresholds, on_alert)


def record(monitor, name, values):
    for value in values:
        monitor.record_metric(name, value)


def exactly(seconds):
    return pytest.approx(seconds, rel=1e-7, abs=1e-9)


def test_nested_time_is_counted_once():
    monitor = only()
    with monitor.measure("outer", PerformanceCategory.TRAINING):
        time.sleep(NAP)
        for _ in range(2):
            with monitor.measure("inner", "environment"):
                time.sleep(NAP)
    outer, inner, summary = monitor.metrics["outer"], monitor.metrics["inner"], monitor.get_summary()
    assert inner.total_time == inner.self_time >= 2 * NAP and inner.category is PerformanceCategory.ENVIRONMENT
    assert outer.self_time == exactly(outer.total_time - inner.total_time) and outer.self_time >= NAP
    assert summary["total_measured_time"] == exactly(outer.total_time)
    assert summary["categories"]["training"] == {
        "total_time": exactly(outer.self_time),
        "call_count": 1,
        "operations": ["outer"],
    }
    assert summary["total_operations"] == 3 and summary["top_bottleneck"] == "outer" and summary["num_bottlenecks"] == 2
    assert summary["overhead_ratio"] == pytest.approx(1 - outer.total_time / summary["total_runtime_seconds"], abs=1e-6)


def test_recursion_is_counted_once():
    monitor = only()

    @monitor.measure("walk")
    def walk(depth):
        with monitor.measure("visit"):
            return depth and walk(depth - 1)

    walk(4)
    metrics = monitor.metrics
    assert metrics["walk"].call_count == 5 and metrics["walk"].total_time == exactly(metrics["walk"].max_time)
    assert metrics["walk"].self_time + metrics["visit"].self_time == exactly(metrics["walk"].total_time)


def test_a_block_that_raises_is_counted_and_not_waited_for():
    monitor = only()
    with pytest.raises(KeyError), monitor.measure("a", wait=pytest.fail) as span:
        raise KeyError
    with pytest.raises(ZeroDivisionError), monitor.measure("a", wait=lambda: 1 / 0):
        pass
    with contextlib.ExitStack() as stack:
        stack.enter_context(monitor.measure("a"))
    assert monitor.metrics["a"].call_count == 3 and monitor.metrics["a"].recent_times[0] == span.seconds


def test_statistics_agree_with_the_sorted_values():
    chance, monitor = random.Random(0), only()
    values = [chance.lognormvariate(-6, 2) for _ in range(20_000)]
    record(monitor, "a", [*values, math.nan, math.inf])
    a, ordered = monitor.metrics["a"], sorted(values)
    assert (a.call_count, a.non_finite_count, a.min_time, a.max_time) == (20_000, 2, ordered[0], ordered[-1])
    assert a.avg_time == exactly(sum(values) / 20_000) and a.recent_times == values[-100:]
    assert a.recent_avg_time == exactly(sum(values[-100:]) / 100) == 1 / a.calls_per_second
    for percent in (50, 90, 95, 99):
        assert getattr(a, f"p{percent}_time") == pytest.approx(ordered[200 * percent - 1], rel=0.016)
    kept = pickle.loads(pickle.dumps(a))
    record(monitor, "a", [1])
    assert (a.call_count, kept.call_count) == (20_001, 20_000) and json.dumps(a.to_dict(), allow_nan=False)


def test_memory_is_bounded():
    monitor, timer = only(slow_operation_ms=100), Timer()
    for i in range(5000):
        monitor.record_metric(f"step {i}", 1)
    assert len(monitor.metrics) == 4097 and monitor.metrics["(other names)"].call_count == 5000 - 4096
    assert len(monitor.alerts) == 256 and monitor.alerts[-1].metric_name == "(other names)"
    monitor.reset()
    before = get_memory_stats()["python_memory_mb"]
    for _ in range(300_000):
        with monitor.measure("a"), timer.time("b"):
            pass
    assert get_memory_stats()["python_memory_mb"] - before < 2 and list(monitor.metrics) == ["a"]


def test_threads_nest_apart():
    monitor, all_inside = only(), threading.Barrier(4)

    def work(number):
        with monitor.measure(f"outer {number}"):
            with monitor.measure(f"inner {number}"):
                all_inside.wait()
            for _ in range(2000):
                monitor.record_metric("shared", 0)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    metrics, summary = monitor.metrics, monitor.get_summary()
    assert metrics["shared"].call_count == 8000 and summary["total_measured_time"] <= summary["total_runtime_seconds"]
    for number in range(4):
        outer, inner = metrics[f"outer {number}"], metrics[f"inner {number}"]
        assert inner.self_time == inner.total_time and outer.self_time == exactly(outer.total_time - inner.total_time)


def test_tasks_nest_apart():
    monitor = only()

    @monitor.measure("episode")
    async def episode(number):
        for _ in range(3):
            with monitor.measure("step"):
                await asyncio.sleep(NAP)
        return number

    async def main():
        return await asyncio.gather(*map(episode, range(100)))

    assert inspect.iscoroutinefunction(episode) and asyncio.run(main()) == list(range(100))
    outer, inner = monitor.metrics["episode"], monitor.metrics["step"]
    assert (outer.call_count, inner.call_count) == (100, 300) and inner.self_time == inner.total_time >= 250 * NAP
    assert outer.self_time == pytest.approx(outer.total_time - inner.total_time, abs=1e-6)


def test_a_forked_child_drops_the_spans_of_other_threads():
    command = script("""
        import os, threading, time
        from stepscope.monitor import PerformanceMonitor
        monitor, inside = PerformanceMonitor(), threading.Event()
        def stay():
            with monitor.measure("elsewhere"):
                inside.set()
                time.sleep(600)
        threading.Thread(target=stay, daemon=True).start()
        inside.wait()
        with monitor.measure("fork"):
            child = os.fork()
        if not child:
            measured = [monitor.get_summary()["total_measured_time"] for _ in range(2)]
            os._exit(0 if measured[0] == measured[1] and list(monitor.metrics) == ["fork"] else 1)
        assert os.waitpid(child, 0)[1] == 0
        """)
    subprocess.run(command, check=True)


def test_decorated_methods_keep_their_nature():
    monitor = only()

    class Agent:
        @monitor_performance("act", PerformanceCategory.POLICY, monitor)
        def act(self, x, *, scale=1):
            """Acts."""
            return self, x * scale

        @monitor.measure("make")
        @classmethod
        def make(cls):
            return cls()

    agent = Agent.make()
    assert agent.act(2, scale=3) == (agent, 6) and (Agent.act.__name__, Agent.act.__doc__) == ("act", "Acts.")
    assert str(inspect.signature(agent.act)) == "(x, *, scale=1)" and list(monitor.metrics) == ["act", "make"]
    assert monitor.metrics["act"].category is PerformanceCategory.POLICY


def test_a_decorated_generator_is_timed_without_its_consumer():
    monitor, closed = only(), []

    @monitor.measure("batches")
    def batches():
        try:
            yield (yield 1)
        except KeyError:
            yield "caught"
        finally:
            closed.append(True)

    @monitor.measure("stream")
    async def stream():
        for item in range(3):
            await asyncio.sleep(0)
            yield item

    async def collect():
        return [item async for item in stream()]

    source = batches()
    assert (next(source), source.send(5), source.throw(KeyError())) == (1, 5, "caught")
    assert monitor.get_summary()["total_measured_time"] == exactly(monitor.metrics["batches"].total_time)
    source.close()
    assert closed and monitor.metrics["batches"].call_count == 3
    assert asyncio.run(collect()) == [0, 1, 2] and monitor.metrics["stream"].call_count == 4


def test_a_span_waits_for_asynchronous_work():
    monitor = only()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:

        def launch():
            return {"parts": [pool.submit(time.sleep, 5 * NAP)]}

        with monitor.measure("a") as span:
            results = [span.wait_for(launch())]
        assert results[-1]["parts"][0].done()
        with monitor.measure("a", wait=lambda: results[-1]):
            results.append(launch())
        assert results[-1]["parts"][0].done() and monitor.measure("a", wait=True)(launch)()["parts"][0].done()
        assert benchmark_function(launch, iterations=2, warmup=0)["min"] >= 5 * NAP
    assert monitor.metrics["a"].call_count == 3 and monitor.metrics["a"].min_time >= 5 * NAP


def test_a_slow_episode_raises_one_alert():
    heard = []
    monitor = only(heard.append, slow_operation_ms=10)
    record(monitor, "a", [0.001, 0.02, 0.02] + [0.0099, 0.0101] * 50)
    (alert,) = heard
    assert (alert.alert_type, alert.metric_name, alert.value, alert.threshold) == (
        PerformanceAlert.SLOW_OPERATION,
        "a",
        20,
        10,
    )
    assert "20.0 ms" in alert.message and alert.timestamp == pytest.approx(time.time(), abs=600)
    record(monitor, "a", [0.001] * 3 + [0.03] * 5 + [0.009] * 20 + [0.04])
    assert [alert.value for alert in heard] == [20, 30, 40] and monitor.alerts == heard
    monitor.clear_alerts(older_than_seconds=3600)
    assert monitor.get_summary()["num_alerts"] == 3
    monitor.clear_alerts()
    record(monitor, "a", [0.04])
    assert monitor.alerts == []


def test_a_drop_in_throughput_raises_one_alert():
    monitor = only(throughput_drop_ratio=0.7)
    record(monitor, "a", [0.001] * 1000 + [0.5] + [0.001] * 2000)
    assert monitor.alerts == []
    record(monitor, "a", [0.003] * 300)
    (alert,) = monitor.alerts
    assert alert.alert_type is PerformanceAlert.THROUGHPUT_DROP and 0.65 < alert.value < alert.threshold == 0.7
    record(monitor, "a", [0.001] * 200 + [0.003] * 200)
    assert len(monitor.alerts) == 2


def test_a_bottleneck_raises_one_alert():
    monitor = only(bottleneck_share=0.5)
    for slow, turns in (("environment", 20), ("policy", 200)):
        for _ in range(turns):
            for name in ("environment", "policy", "learn"):
                monitor.record_metric(name, 800 if name == slow else 100)
    assert [alert.metric_name for alert in monitor.alerts] == ["environment", "policy"]
    assert {alert.alert_type for alert in monitor.alerts} == {PerformanceAlert.BOTTLENECK_DETECTED}


def test_high_memory_raises_one_alert():
    monitor = only()
    for limit, alerts in ((1, 1), (1, 1), (1e9, 1), (1, 2)):
        monitor.thresholds["memory_usage_mb"] = limit
        with monitor.measure("a"):
            pass
        assert [alert.metric_name for alert in monitor.alerts].count("python_memory_mb") == alerts
    assert (monitor.alerts[0].alert_type, monitor.alerts[0].metric_name) == (
        PerformanceAlert.MEMORY_HIGH,
        "python_memory_mb",
    )


def test_a_leak_raises_an_alert():
    monitor, kept = only(memory_growth_rate=1), []

    def leak():
        with monitor.measure("a"):
            kept.append(mmap_touched(256 << 10))
        return monitor.alerts

    (alert,) = wait_until(leak)
    assert alert.alert_type is PerformanceAlert.MEMORY_GROWTH and alert.value > 1


def mmap_touched(size):
    """Pages that are new to the process, whatever malloc has in store."""
    pages = mmap.mmap(-1, size)
    pages.write(b"x" * size)
    return pages


def test_memory_figures(capsys):
    monitor, watcher = only(), MemoryMonitor(alert_threshold_mb=1)
    gc.collect()
    with monitor.measure("a", track_memory=True):
        pages = mmap_touched(64 << 20)
    assert monitor.metrics["a"].memory_usage["python_memory_mb"] == pytest.approx(64, abs=8)
    high = watcher.check_memory(step=7)
    pages.close()
    module.clear_memory()
    assert watcher.check_memory(8)["python_memory_mb"] < high["python_memory_mb"] < high["python_virtual_mb"]
    assert watcher.get_peak_stats()["peak_python_mb"] == high["python_memory_mb"]
    assert capsys.readouterr().err.count("stepscope: step 7: Resident memory is") == 1
    watcher.reset_peaks()
    assert not any(watcher.get_peak_stats().values())


def test_a_callback_may_use_the_monitor_or_fail(monkeypatch):
    failures = []
    monkeypatch.setattr(sys, "unraisablehook", lambda raised: failures.append(raised.exc_type))

    def on_alert(alert):
        monitor.reset()
        if alert.metric_name == "first":
            monitor.record_metric("second", 1)
        raise SystemExit if alert.metric_name == "last" else KeyError

    monitor = only(on_alert, slow_operation_ms=0)
    with monitor.measure("first", track_memory=True):
        time.sleep(NAP)
    assert failures == [KeyError, KeyError]
    with pytest.raises(SystemExit):
        monitor.record_metric("last", 1)


def test_a_monitor_is_freed_and_copied():
    class Trainer:
        def __init__(self):
            self.monitor = PerformanceMonitor({"slow_operation_ms": 5}, self.on_alert)

        def on_alert(self, alert):
            pass

    trainer = Trainer()
    trainer.monitor.record_metric("a", 1)
    twin = copy.deepcopy(trainer)
    assert twin.monitor.thresholds["slow_operation_ms"] == 5 and twin.monitor.metrics == {}
    assert twin.monitor.on_alert.__self__ is twin
    reference = weakref.ref(trainer)
    del trainer
    gc.collect()
    assert reference() is None


def test_timers_overlap_and_cross_threads():
    timer = Timer()
    timer.start("a")
    timer.start("b")
    time.sleep(NAP)
    first = timer.stop("a")
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        second = pool.submit(timer.stop, "b").result()
    with time_it("c", timer):
        pass
    assert timer.get_stats("a")["total"] == first >= NAP and timer.get_stats("b")["mean"] == second >= NAP
    assert list(timer.get_all_stats()) == ["a", "b", "c"] and "calls" in str(timer)
    with pytest.raises(RuntimeError, match="'a' was not started"):
        timer.stop("a")
    timer.reset("a")
    assert not any(timer.get_stats("a").values()) and list(timer.get_all_stats()) == ["b", "c"]
    timer.start()
    timer.reset()
    with pytest.raises(RuntimeError):
        timer.stop()


def test_benchmark_function_passes_its_arguments():
    calls = []
    stats = benchmark_function(lambda *args, **kwargs: calls.append((args, kwargs)), 1, iterations=5, warmup=2, k=3)
    assert stats["count"] == 5 and calls == [((1,), {"k": 3})] * 7


def test_advice_and_tables(capsys):
    monitor = only()
    assert monitor.get_optimization_recommendations() == [] and monitor.get_summary()["top_bottleneck"] is None
    monitor.record_metric("tiny", 1e-9)
    assert "of the time is measured" in monitor.get_optimization_recommendations()[0]
    monitor.record_metric("rollout", 900, PerformanceCategory.ENVIRONMENT)
    monitor.record_metric("act", 0.02, PerformanceCategory.POLICY)
    record(monitor, "learn\x1b[2J", [0.01, 0.04] * 5)
    vectorise, batch, varies = monitor.get_optimization_recommendations()
    assert "`rollout`" in vectorise and "`act`" in batch and "from 10.0 ms to 40.0 ms" in varies
    assert [name for name, _ in monitor.get_bottlenecks(min_time_ms=21)] == ["rollout", "learn\x1b[2J"]
    monitor.print_summary()
    shown = capsys.readouterr().out
    assert "tiny" in shown and "Vectorise" in shown and "\x1b" not in shown
    monitor.print_bottlenecks(top_n=1)
    shown = capsys.readouterr().out
    assert "rollout" in shown and "learn" not in shown


def test_the_shared_monitor_and_timer(capsys):
    with monitor_performance("shared", "environment"), time_it("shared"):
        time.sleep(0.011)
    module.print_performance_summary(detailed=False)
    assert module.get_performance_summary()["top_bottleneck"] == "shared" and "environment" in capsys.readouterr().out
    assert "shared" in module.get_optimization_recommendations()[0] and module.global_timer.get_stats("shared")["count"]
    module.global_monitor.reset()


@pytest.mark.parametrize(
    ("use", "error", "words"),
    [
        (lambda m: m.measure(3), TypeError, "must be a string"),
        (lambda m: m.measure("a" * 2000), ValueError, "at most 1024 bytes"),
        (lambda m: m.measure("a\0b"), ValueError, "NUL"),
        (lambda m: m.measure("a", "physics"), ValueError, "choose from environment, policy"),
        (lambda m: m.measure("a")(3), TypeError, "decorates a function"),
        (lambda m: m.measure("a").wait_for(3), RuntimeError, "not open"),
        (lambda m: m.measure("a").__enter__().__enter__(), RuntimeError, "already open"),
        (lambda m: m.record_metric("a", "3"), TypeError, "real number"),
        (lambda m: PerformanceMonitor({"slow_operation_ms": -1}), ValueError, "0 or more"),
        (lambda m: PerformanceMonitor({"slow_ms": 1}), ValueError, "choose from slow_operation_ms"),
        (lambda m: PerformanceMonitor(on_alert=3), TypeError, "on_alert"),
        (lambda m: benchmark_function(int, iterations=0), ValueError, "iterations"),
    ],
)
def test_mistakes_are_named(use, error, words):
    monitor = only()
    with pytest.raises(error, match=words):
        use(monitor)
    assert monitor.metrics == {}


def test_no_framework_is_imported():
    command = script("""
        import sys
        from stepscope import monitor
        with monitor.monitor_performance("a", track_memory=True, wait=True) as span:
            span.wait_for([1])
        monitor.clear_memory()
        assert list(monitor.get_memory_stats()) == ["python_memory_mb", "python_virtual_mb"]
        assert not {"torch", "mlx", "jax", "numpy"} & sys.modules.keys()
        """)
    subprocess.run(command, check=True)


def test_the_example():
    done = subprocess.run([sys.executable, ROOT / "examples/monitor/rollouts.py"], capture_output=True, text=True)
    assert done.returncode == 0 and "Vectorise" in done.stdout, done.stderr
