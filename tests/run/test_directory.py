"""A run directory gives the same answer later, elsewhere, and after damage as far as that is possible."""

import hashlib
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT, ask, finding, profile, run, script

SLEEPY = """
import time, stepscope
while True:
    time.sleep(0.02)  # <b>slow</b>
    stepscope.step(samples=4, loss=1.5)
"""


@pytest.fixture
def answer():
    return profile(script(SLEEPY), "--steps", 30, "--seconds", 0)


def test_the_terminal_leads_with_the_verdict_and_fits_a_screen(answer):
    lines = run("diagnose").stdout.splitlines()
    assert lines[0] == answer["verdict"] and "train.py:4" in lines[0] and len(lines) <= 24
    assert "recording cost about" in "".join(lines) and 0 < answer["recorder_overhead_share"] < 0.2


def test_a_report_outlives_edits_and_moves(answer):
    Path("train.py").write_text("\n" * 10)
    shutil.move(answer["run_dir"], "elsewhere")
    again = ask("diagnose", "elsewhere")
    assert again["findings"] == answer["findings"]
    assert finding(again, "hot_line")["where"][0]["source"] == "time.sleep(0.02)  # <b>slow</b>"


def test_reports_say_what_ran_and_hide_the_home_folder(monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    command = script(SLEEPY)
    for arguments in ("init -q", "add .", "-c user.name=test -c user.email=test@localhost commit -qm start"):
        subprocess.run(["git", *arguments.split()], check=True)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    folder = Path(profile(command)["run_dir"])
    digest = hashlib.sha256(Path("train.py").read_bytes()).hexdigest()
    for name in ("report.md", "report.json", "report.html"):
        text = (folder / name).read_text()
        assert commit in text and digest in text and str(Path.cwd()) not in text
    saved = json.loads((folder / "report.json").read_text())
    assert saved["run_dir"].startswith("~/") and saved["machine"]["cores_usable"] >= 1
    assert saved["run"]["provenance"]["git_dirty"] is False and saved["stepscope"] and saved["config"]["python"]


def test_report_writes_the_same_files_again_and_a_trace(answer):
    reports = {path: path.read_bytes() for path in Path(answer["run_dir"]).glob("report.*")}
    for path in reports:
        path.unlink()
    assert run("report").stdout.strip() == Path(answer["report"]).read_text().strip()
    assert len(reports) == 3 and all(path.read_bytes() == content for path, content in reports.items())
    events = json.loads(Path(ask("report", "--trace")["trace"]).read_text())["traceEvents"]
    assert sum(event["name"] in ("step", "warm-up step") for event in events) == answer["steps"]["total"]


def trainer_capture(answer):
    return next(path for path in Path(answer["run_dir"], "captures").iterdir() if "launcher" not in path.name)


def test_a_cut_capture_gives_what_it_holds(answer):
    capture = trainer_capture(answer)
    capture.write_bytes(capture.read_bytes()[: capture.stat().st_size * 3 // 4 | 5])
    again = ask("diagnose")
    assert 0 < again["steps"]["total"] < answer["steps"]["total"]
    assert any("cut short" in limit for limit in again["limits"])


def newer_capture(answer):
    with trainer_capture(answer).open("r+b") as capture:
        capture.seek(8)
        capture.write((3).to_bytes(4, "little"))


@pytest.mark.parametrize(
    "damage, message",
    [
        (newer_capture, "newer stepscope (format 3); upgrade"),
        (lambda answer: trainer_capture(answer).write_text("something else"), "not a stepscope capture"),
        (lambda answer: shutil.rmtree(Path(answer["run_dir"], "captures")), "captures is missing"),
        (lambda answer: Path(answer["run_dir"], "run.json").write_text('{"form'), "damaged"),
        (lambda answer: Path(answer["run_dir"], "run.json").write_text('{"format": 2}'), "newer stepscope (format 2)"),
        (lambda answer: Path(answer["run_dir"], "run.json").unlink(), "no run in .stepscope/runs"),
    ],
)
def test_an_unreadable_run_is_explained(answer, damage, message):
    damage(answer)
    done = run("diagnose")
    assert done.returncode == 2 and message in done.stderr


def test_a_run_in_format_1_opens_whole():
    answer = ask("diagnose", ROOT / "tests/samples/profile-v1")
    assert (answer["steps"]["total"], answer["per_step"]["samples"], answer["config"]["params"]) == (25, 64, 42_236)
    first = answer["findings"][0]
    assert first["id"] == "cpu_bound_preprocessing" and "crc32" in first["where"][0]["source"]
    assert not any("damaged" in limit for limit in answer["limits"])


def test_every_key_of_the_answer_is_documented(answer):
    documented = set(re.findall(r"`(\w+)", (ROOT / "docs/reference/json.md").read_text()))
    assert set(answer) <= documented
