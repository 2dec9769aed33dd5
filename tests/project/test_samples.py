"""What a release wrote still opens, and gives the answers that the release gave."""

import json
import shlex
from collections.abc import Iterator
from typing import Any

import pytest
from replay import SAMPLES, answer_of, copy_of
from support import run

NAMES = sorted({path.name.split(".")[0] for path in SAMPLES.iterdir()})
RUN_NAMES = [name for name in NAMES if "-bundle-" not in name]

# Answers that were corrected or reworded since the release, as {sample: {"findings[0].title": new value}}. Give each
# its reason in a comment.
CHANGED: dict[str, dict[str, Any]] = {}


def released(name: str) -> dict[str, Any]:
    """The release's answer to each of some commands."""
    return json.loads((SAMPLES / f"{name}.json").read_text())


def changes(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """The keys whose values or types differ, with their new values. An object may have gained keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            yield from changes(value, new.get(name, "(missing)"), f"{key}.{name}".lstrip("."))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from changes(*pair, f"{key}[{index}]")
    elif old != new or isinstance(old, bool) != isinstance(new, bool) or (type(old), type(new)) == (int, float):
        yield key, new


@pytest.mark.parametrize("name", NAMES)
def test_every_key_keeps_its_value(name: str) -> None:
    folder = copy_of(SAMPLES / name)
    found: dict[str, Any] = {}
    for command, answer in released(name).items():
        found.update(changes(answer, answer_of(shlex.split(command), folder)))
    assert found == CHANGED.get(name, {})


@pytest.mark.parametrize("name", RUN_NAMES)
def test_the_reports_are_written_again(name: str) -> None:
    folder = copy_of(SAMPLES / name)
    done = run("report", folder)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("# ") and done.stdout.strip() == (folder / "report.md").read_text().strip()
    assert (folder / "report.html").read_text().rstrip().endswith("</html>")
    written = json.loads((folder / "report.json").read_text().replace(str(folder), "RUN"))
    expected = {**released(name)["diagnose RUN"], "report": "RUN/report.md"}
    assert dict(changes(expected, written)) == CHANGED.get(name, {})


def test_a_lost_key_or_a_changed_type_is_noticed() -> None:
    old = {"same": 1.0, "lost": None, "rows": [{"count": 1}], "flag": True, "list": [1]}
    new = {"same": 1, "added": 2, "rows": [{"count": 1.0}], "flag": 1, "list": [1, 2]}
    assert dict(changes(old, new)) == {"lost": "(missing)", "rows[0].count": 1.0, "flag": 1, "list": [1, 2]}
