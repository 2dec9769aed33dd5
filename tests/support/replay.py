"""Stored runs, and what is expected of them. scripts/store-sample writes them."""

import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path
from typing import Any

TESTS = Path(__file__).resolve().parents[1]
SAMPLES = TESTS / "samples"
FAULTS = TESTS / "findings" / "faults"
RUNS = TESTS / "findings" / "runs"
EXPECTED = RUNS / "expected.txt"
FAULT_WINDOW = ("--steps", "30", "--seconds", "1.5", "--profiler-steps", "0")


def run_names() -> list[str]:
    return sorted(path.name.removesuffix(".tar.xz") for path in RUNS.glob("*.tar.xz"))


def copy_of(stored: Path, parent: Path = Path()) -> Path:
    """`stored` is a folder, or an archive without its suffix."""
    folder = (parent / stored.name).resolve()
    if stored.is_dir():
        return shutil.copytree(stored, folder)
    with tarfile.open(f"{stored}.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
        archive.extractall(folder)
    return folder


def answer_of(words: list[str], folder: Path, program: str = "stepscope") -> Any:
    """The JSON of a command, with RUN for `folder` in both, so that it is the same wherever the folder lies."""
    command = [program, *(word.replace("RUN", str(folder)) for word in words), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "HOME": "/nonexistent"})
    assert done.stdout, done.stderr
    return json.loads(done.stdout.replace(str(folder), "RUN"))


def diagnosed(name: str, parent: Path = Path()) -> Any:
    return answer_of(["diagnose", "RUN"], copy_of(RUNS / name, parent))


def described(answer: Any) -> list[str]:
    """A line for each finding, in order: its id, its basis, its score and its first place."""
    lines = []
    for found in answer["findings"]:
        place = "".join(f"{Path(at['file']).name}:{at['line']}  {at['source']}" for at in found["where"][:1])
        lines.append(f"  {found['id']:<35} {found['basis']:<8} {found['score']:.4f}  {place}"[:120].rstrip())
    return lines


def expected() -> dict[str, list[str]]:
    paragraphs = (paragraph.splitlines() for paragraph in EXPECTED.read_text().split("\n\n"))
    return {name: lines for name, *lines in paragraphs}
