"""What a release wrote still opens, and gives the answers that the release gave."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

import pytest
from replay import SAMPLES, answer_of, copy_of
from support import run

NAMES = sorted({path.name.split(".")[0] for path in SAMPLES.iterdir()})
RUN_NAMES = [name for name in NAMES if "-bundle-" not in name]

SAME = "The losses are the same, bit for bit."
UNSEEN = "The first step's numbers were not checked, because no PyTorch step was observed."
NO_THREADS = "Not checked, because this capture has no samples of other threads: gil_contention."

# Answers that were corrected since the release, as {sample: {"findings[0].title": new value}}. Give each
# its reason in a comment.
CHANGED: dict[str, dict[str, Any]] = {
    # A headline says which steps it is about, and that the release did not observe the first.
    "compare-v1": {"reason": f"Faster, 1.47x (95% interval 1.32 to 1.63, 4 pairs), in steps 6 to 15. {SAME} {UNSEEN}"},
    "fix-v1": {
        "headline": "Proven faster, 10.65x (95% interval 9.68 to 11.71, 4 pairs): no gc.collect() at wasteful.py:20, "
        f"mode=False at wasteful.py:9. That is in steps 6 to 25. {UNSEEN}",
        **{
            f"candidates[{index}].reason": f"Faster, {ratio}, 4 pairs), in steps 6 to 25. {SAME} {UNSEEN}"
            for index, ratio in enumerate(["2.27x (95% interval 1.87 to 2.75", "5.32x (95% interval 4.95 to 5.72"])
        },
    },
    # Neither of its limits bears on a leak of tensors.
    "memory-profile-v1": {"limits": []},
    "profile-v1": {
        # Later rules lack their evidence in it.
        "limits": [
            "No epoch end, validation or checkpoint fell inside the window, so that cost is unknown; --seconds makes "
            "it longer.",
            NO_THREADS,
            "Not checked, because this run did not look inside the model: unfused_attention, discarded_output, "
            "rebuilt_constant, needless_backward, dense_embedding_gradient, many_optimizer_groups, wide_dtype, "
            "hot_model_line.",
        ],
        # A window's usual step is now the lower median, as a recording's always was.
        "stalls.first[0].excess_ms": 144.187344,
        "stalls.first[1].excess_ms": 144.279646,
        # The line has only a part of the finding's share, and a headline says which steps it is about.
        "verdict": "Computing each sample holds training up: 56% of the time, mostly at train.py:19. That is in steps "
        "6 to 25.",
        # Samples are scaled to their phase's clock, so a line has one share in the list, the finding and the phases.
        **{
            f"lines[{index}].{key}": share
            for index, share in enumerate([0.487939863, 0.395210693, 0.0729105543, 0.0220298444, 0.00637055088])
            for key in ("share", "running_share")
        },
        "findings[0].where[0].share": 0.487939863,
        "findings[0].where[1].share": 0.0729105543,
        "lines[3].inside": "torch.Module._wrapped_call_impl",
        # A cause of nearly all of the wait for batches has the wait's own figure.
        "findings[0].score": 0.560850418,
        "findings[0].evidence": "Training waits for batches for 56% of the time (20.3 ms a step). The dataset and "
        "collate function take 316 us a sample. 49% of the time is lost at train.py:19.",
        "findings[0].numbers.own_share": 0.560850418,
        "findings[0].numbers.speedup_bound": 2.27712843,
        "findings[0].expected_effect": "Up to 2.28x if all of this time went away.",
        "findings[1].numbers.own_share": 0,
        "findings[1].expected_effect": "Up to 2.28x if all of this time went away. 100% of it is the time of "
        "cpu_bound_preprocessing, so the gains do not add up.",
    },
    # A folded recording is judged whole. The release gave the last 0.1 s's shares of lines, ranks and the processor.
    "record-v1": {
        "verdict": "Each step is slower than the last: 29% of the time, mostly at train.py:8.",
        "next_step": "Make the change under step_time_drift in a copy, and prove it with `stepscope compare`. "
        "`stepscope fix` tries the changes that are safe to automate.",
        "findings[0].evidence": "The median step climbs from 20.8 us to 133 us within 8996 steps, mostly in the phase "
        "`other`. The climb costs 29% of the time.",
        "findings[0].where[0].share": 0.250354213,
        "expected_gain.share": 0.292079915,
        "expected_gain.speedup_bound": 1.41258882,
        "limits": [
            "Other programs kept 1.7 cores busy during the window, which disturbs the timings.",
            NO_THREADS,
            "Not checked, because PyTorch's training loop was not seen: the 36 rules that need it.",
            "An earlier stepscope folded this run, and kept stacks and losses only for its latest 410 steps. So a "
            "line's share counts only its time there, and a costly line or a NaN from before is missed.",
        ],
        "lines[0].share": 0.043570741,
        "lines[0].running_share": 0.043570741,
        "lines[1].share": 0.00726179016,
        "lines[1].running_share": 0.00726179016,
        "ranks[0].step_time_ms": 0.171387484,
        "ranks[0].samples_per_s": 46677.8543,
        "recorder_overhead_share": 0.00353085816,
        "resources.n_samples": 5,
        "resources.proc_cpu_pct_mean": 32.3032705,
        "resources.sys_cpu_pct_mean": 99.6473769,
    },
}


def released(name: str) -> dict[str, Any]:
    """The release's answer to each of some commands."""
    answers = json.loads((SAMPLES / f"{name}.json").read_text())
    if name == "memory-bundle-v1":
        # It wrongly gave the private scope a second, empty row where the first private pool appeared.
        compared = next(answer for command, answer in answers.items() if "compare-points" in command)
        del compared["allocator_scopes"][2]
    if name == "record-v1":
        # Its `hot_line` had 86% of the last 0.1 s, which is 4% of the run.
        del answers["diagnose RUN"]["findings"][0]
    return answers


def ids(findings: list[dict[str, Any]]) -> list[str]:
    return [finding["id"] for finding in findings]


def gist(value: Any, key: str = "") -> Any:
    """A sentence may be reworded. Its figures, places, ids, flags and code may not change unnoticed."""
    if isinstance(value, dict):
        return {name: gist(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [gist(each, key) for each in value]
    if isinstance(value, str) and (key.endswith("title") or (" " in value and value.endswith("."))):
        return ("a sentence", *re.findall(r"`[^`]*`|--[a-z-]+|[\w.:]*[\d_][\w%]*", value))
    return value


def changes(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """The keys whose values or types differ, with their new values. An object may have gained keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            yield from changes(value, new.get(name, "(missing)"), f"{key}.{name}".lstrip("."))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        if key == "findings" and sorted(ids(old)) == sorted(ids(new)) and ids(old) != ids(new):
            yield "the order of findings", ids(new)
            new = sorted(new, key=lambda finding: ids(old).index(finding["id"]))
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from changes(*pair, f"{key}[{index}]")
    elif old != new or isinstance(old, bool) != isinstance(new, bool) or (type(old), type(new)) == (int, float):
        yield key, new


@pytest.mark.parametrize("name", NAMES)
def test_every_key_keeps_its_value(name: str) -> None:
    folder = copy_of(SAMPLES / name)
    found: dict[str, Any] = {}
    for command, answer in released(name).items():
        found.update(changes(gist(answer), gist(answer_of(shlex.split(command), folder))))
    assert found == gist(CHANGED.get(name, {}))


@pytest.mark.parametrize("name", RUN_NAMES)
def test_the_reports_are_written_again(name: str) -> None:
    folder = copy_of(SAMPLES / name)
    done = run("report", folder)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("# ") and done.stdout.strip() == (folder / "report.md").read_text().strip()
    assert (folder / "report.html").read_text().rstrip().endswith("</html>")
    written = json.loads((folder / "report.json").read_text().replace(str(folder), "RUN"))
    expected = {**released(name)["diagnose RUN"], "report": "RUN/report.md"}
    assert dict(changes(gist(expected), gist(written))) == gist(CHANGED.get(name, {}))


def test_a_lost_key_or_a_changed_type_is_noticed() -> None:
    old = {"same": 1.0, "lost": None, "rows": [{"count": 1}], "flag": True, "list": [1]}
    new = {"same": 1, "added": 2, "rows": [{"count": 1.0}], "flag": 1, "list": [1, 2]}
    assert dict(changes(old, new)) == {"lost": "(missing)", "rows[0].count": 1.0, "flag": 1, "list": [1, 2]}


def test_a_sentence_may_change_its_words_but_not_its_facts() -> None:
    old = gist({"verdict": "Loading takes 56% of the time, at train.py:19.", "decision": "no clear difference"})
    assert old == gist({"verdict": "56% goes to loading, at train.py:19.", "decision": "no clear difference"})
    new = gist({"verdict": "Loading takes 56% of the time, at train.py:20.", "decision": "no difference"})
    assert list(dict(changes(old, new))) == ["verdict", "decision"]
