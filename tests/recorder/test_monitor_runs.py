"""stepscope.monitor in a run that stepscope records."""

import html
import json
from pathlib import Path

import pytest
from support import ask, profile, run, script

PRELUDE = """\
import asyncio, itertools, os, time
import stepscope
from stepscope.monitor import PerformanceMonitor, time_it
monitor = PerformanceMonitor({"slow_operation_ms": 600_000, "bottleneck_share": 2, "throughput_drop_ratio": 0})
"""


def by_name(answer):
    return {span["name"]: span for span in answer["spans"]}


def timeline():
    done = run("report", "--trace")
    assert done.returncode == 0, done.stderr
    return json.loads(next(Path(".stepscope/runs").glob("*/trace.json")).read_text())["traceEvents"]


def test_a_profile_shows_the_window():
    text = """
        async def actor():
            with monitor.measure("actor"):
                await asyncio.sleep(0.001)
        async def actors():
            await asyncio.gather(actor(), actor())
        with monitor.measure("start-up"):
            monitor.record_metric("download", 900)
        with monitor.measure("epoch"):
            for step in itertools.count():
                with monitor.measure("step", "training"):
                    with monitor.measure('<b>"rollout"', "environment"):
                        time.sleep(0.001)
                    with time_it("actors"):
                        asyncio.run(actors())
                    stepscope.step(8)
                if step == 8:
                    monitor.reset()
        """
    answer = profile(script(text, prelude=PRELUDE))
    spans = by_name(answer)
    calls = {name: span["calls"] for name, span in spans.items()}
    assert calls == {"epoch": 0, "step": 12, '<b>"rollout"': 12, "actors": 12, "actor": 24}
    assert {(span["period"], span["rank"]) for span in answer["spans"]} == {("window", 0)}
    assert spans["step"]["self_s"] == pytest.approx(
        spans["step"]["total_s"] - spans['<b>"rollout"']["total_s"], abs=1e-6
    )
    assert spans["epoch"]["total_s"] == pytest.approx(spans["epoch"]["self_s"] + spans["step"]["total_s"], abs=1e-6)
    assert spans["epoch"]["p50_ms"] is None and spans['<b>"rollout"']["min_ms"] >= 1
    (alert,) = answer["alerts"]
    assert (alert["type"], alert["metric"], alert["value"], alert["threshold"]) == (
        "slow_operation",
        "download",
        9e5,
        6e5,
    )

    shown, page = run("diagnose").stdout, Path(answer["run_dir"], "report.html").read_text()
    assert "span (measured steps)" in shown and "alert: `download` took" in shown
    assert '<b>"rollout"' in html.unescape(page) and '<b>"rollout' not in page

    events = timeline()
    assert [event["args"]["type"] for event in events if event["name"] == "alert"] == ["slow_operation"]
    slices = [event for event in events if "cat" in event]
    assert sum(event["name"] == '<b>"rollout"' and event["cat"] == "environment" for event in slices) >= 16
    ends = {}
    for event in sorted(slices, key=lambda event: (event["ts"], -event["dur"])):
        still_open = [end for end in ends.get(event["tid"], []) if end > event["ts"]]
        assert all(event["ts"] + event["dur"] <= end + 1e-3 for end in still_open), "spans on a track nest"
        ends[event["tid"]] = [*still_open, event["ts"] + event["dur"]]


def test_a_recording_counts_every_call_and_keeps_few_of_them():
    text = """
        with monitor.measure("before the fork"):
            pass
        if not os.fork():
            for _ in range(5):
                with monitor.measure("child"):
                    pass
            os._exit(0)
        os.wait()
        began = time.monotonic()
        for _ in range(20):
            for _ in range(5000):
                with monitor.measure("tiny"):
                    pass
            stepscope.step(8)
        with monitor.measure("long"):
            time.sleep(0.011)
        for number in range(100):
            monitor.record_metric(f"slow {number}", 900)
        print(time.monotonic() - began)
        """
    done = run("record", "--", *script(text, prelude=PRELUDE))
    assert done.returncode == 0, done.stderr
    answer = ask("diagnose")
    spans = by_name(answer)
    assert len(spans) == len(answer["spans"]) and (spans["tiny"]["calls"], spans["tiny"]["period"]) == (100_000, "run")
    assert (spans["child"]["calls"], spans["child"]["rank"]) == (5, None)
    assert [alert["metric"] for alert in answer["alerts"]] == [f"slow {number}" for number in range(36, 100)]
    names = [event["name"] for event in timeline()]
    assert 1000 < names.count("tiny") <= 40_000 + 200 * float(done.stdout)
    assert (names.count("long"), names.count("child")) == (1, 5)


def test_a_killed_run_without_steps_keeps_its_spans():
    text = """
        for _ in range(1000):
            with monitor.measure("a"):
                pass
        os.kill(os.getpid(), 9)
        """
    assert run("record", "--", *script(text, prelude=PRELUDE)).returncode == 137
    assert by_name(ask("diagnose"))["a"]["calls"] == 1000 == sum(event["name"] == "a" for event in timeline())
