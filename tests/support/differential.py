"""Runs scripts of tests/unchanged alone, under `record` and under `profile`, and compares."""

import json
import re
import subprocess
import sys
from pathlib import Path

from support import ROOT, output_of, profile, run

SCRIPTS = ROOT / "tests" / "unchanged"


def plain(stderr):
    """Without the colours that a terminal gets, and the time and process id in PyTorch's log lines.

    Its C++ side writes the month without a leading zero.
    """
    return re.sub(r"\x1b\[[\d;]*m|W\d{3,4} [\d:.]+( \d+)?", "", stderr)


def check(names, device, steps, python=sys.executable, exit_code=0):
    """Returns what the scripts printed. They take at least this many `steps`."""
    command = ["env", "--default-signal", python, SCRIPTS / "in_turn.py", device, *names]
    alone = subprocess.run(command, capture_output=True, text=True)
    assert alone.returncode == exit_code, alone.stderr[-3000:]
    assert "loss" in alone.stdout and "weights" in alone.stdout

    recorded = run("record", "--quiet", "--", *command)
    assert recorded.stdout.splitlines() == alone.stdout.splitlines()
    assert plain(recorded.stderr) == plain(alone.stderr)
    assert recorded.returncode == exit_code
    (report,) = Path(".stepscope/runs").glob("*-record/report.json")

    profiled = profile(command, "--warmup-steps", 4, "--steps", 10_000, exit_code=int(exit_code != 0))
    assert output_of(profiled).splitlines() == alone.stdout.splitlines()
    assert plain(output_of(profiled, "stderr")) == plain(alone.stderr)
    assert (profiled["error"] or {"exit_code": 0})["exit_code"] == exit_code

    for answer in json.loads(report.read_text()), profiled:  # the recorder was at work
        assert answer["steps"]["total"] >= steps and answer["device"] == device and answer["phases"]["backward"] > 0
        assert not [limit for limit in answer["limits"] if "switched itself off" in limit or "Not recorded" in limit]
    return alone.stdout
