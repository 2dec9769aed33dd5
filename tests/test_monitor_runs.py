"""stepscope.monitor in a run that stepscope records."""

import html
import json
from pathlib import Path

import pytest
from support import profile, run, script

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
    assert "span (window)" in shown and "alert: `download` took" in shown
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
