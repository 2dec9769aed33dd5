"""The commands that read allocator snapshots and bundles."""

import csv
import gzip
import html
import json
import pickle
import shutil
import sys
from pathlib import Path

import pytest
from allocator_support import CONTEXT_BYTES, MIB, Allocator, play
from stepscope.memory import MemoryRecorder
from support import RECORDINGS, ROOT, ask, needs_recordings, run

PHASE = (
    "--baseline-start",
    "start",
    "--baseline-end",
    "graph",
    "--candidate-start",
    "start",
    "--candidate-end",
    "graph",
)


@pytest.fixture
def record(monkeypatch):
    def record(folder, allocator=None, rank=None, **scene):
        allocator = allocator or Allocator()
        monkeypatch.setitem(sys.modules, "torch", allocator.as_torch())
        with MemoryRecorder(
            bundle_dir=folder, rank=rank, world_size=None if rank is None else 3, group_id="job"
        ) as recorder:
            play(allocator, recorder, **scene)
        return folder

    return record


def dump(snapshot, name="snapshot.pickle", protocol=4):
    Path(name).write_bytes(pickle.dumps(snapshot, protocol))
    return name


def refusal(*args):
    done = run("memory", *args)
    assert done.returncode == 2, done.stdout
    return " ".join(done.stderr.split())


def one(rows, **wanted):
    (row,) = (row for row in rows if all(row.get(key) == value for key, value in wanted.items()))
    return row


@needs_recordings
def test_real_snapshots():
    expected = json.loads((RECORDINGS / "expected.json").read_text())
    names = [name for name in expected if name.startswith("snapshots/")]
    assert names
    for name in names:
        answer = ask("memory", "summary", RECORDINGS / name)
        for group, figures in expected[name].items():
            assert {key: answer[group][key] for key in figures} == figures, name
        peak = answer["history"]["peak_requested_bytes"]
        assert sum(row["size_bytes"] for row in answer["peak_stacks"]) == (peak or 0)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_the_peak_counts_what_was_there_before_the_history(protocol):
    allocator = Allocator()
    early = allocator.allocate(5 * MIB, line=1)
    allocator.allocate(MIB, line=2)
    allocator.trace.clear()
    for _ in range(700):  # more entries than a pickler puts in one batch
        allocator.free(allocator.allocate(8 * MIB, line=3))
    allocator.free(early)
    answer = ask("memory", "summary", dump(allocator.snapshot(), protocol=protocol))
    assert answer["history"]["entries"] == 2103
    assert answer["history"]["peak_requested_bytes"] == 14 * MIB
    assert answer["peak_stacks"][0]["where"] == "train.py:3 step"
    assert (answer["totals"]["allocated_bytes"], answer["findings"]) == (MIB, [])


def test_a_bare_list_of_segments_may_be_gzipped():
    allocator = Allocator()
    allocator.allocate(1000)
    Path("list.gz").write_bytes(gzip.compress(pickle.dumps(allocator.snapshot()["segments"])))
    totals = ask("memory", "summary", "list.gz")["totals"]
    assert (totals["allocated_bytes"], totals["internal_fragmentation_bytes"]) == (1024, 24)


@pytest.mark.parametrize("request_mib, findings", [(4, ["fragmentation"]), (400, [])])
def test_fragmentation_is_blamed_only_if_the_free_memory_would_have_done(request_mib, findings):
    allocator = Allocator()
    for address in [allocator.allocate(MIB) for _ in range(20)][::2]:
        allocator.free(address)
    allocator.trace.append({"action": "oom", "device_free": 0, "size": request_mib * MIB, "stream": 0})
    answer = ask("memory", "summary", dump(allocator.snapshot()))
    assert [finding["id"] for finding in answer["findings"]] == findings
    assert answer["out_of_memory"][0]["requested_bytes"] == request_mib * MIB


class Creates:
    def __reduce__(self):
        return open, ("created", "w")


@pytest.mark.parametrize(
    "content, cause",
    [
        (pickle.dumps({"segments": [Creates()]}), "more than plain data"),
        (pickle.dumps({"segments": []})[:-3], "cut short"),
        (b"", "not a pickle"),
        (pickle.dumps({"weights": 1}), "no list of segments"),
        (pickle.dumps([{"total_size": -1}]), "negative"),
        (pickle.dumps([{"total_size": 8, "blocks": [{"size": 4, "state": "inactive"}]}]), "do not add up"),
        (pickle.dumps([{"total_size": 0, "blocks": [{"size": 0}] * 2000}] * 2000), "millions of times"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_pickles(content, cause):
    Path("bad.pickle").write_bytes(content)
    message = refusal("summary", "bad.pickle")
    assert cause in message and "bad.pickle" in message
    assert not Path("created").exists()


def test_timeline(record):
    answer = ask("memory", "timeline", record("a"))
    assert "delta_reserved_bytes" not in one(answer["allocator_scopes"], point="start", scope="all")
    stream = one(answer["observations"], point="step", stream=7)
    assert (stream["awaiting_free_bytes"], stream["expandable_inactive_bytes"]) == (3 * MIB, MIB)
    gone = one(answer["observations"], point="graph", stream=7)
    assert (gone["reserved_bytes"], gone["delta_reserved_bytes"]) == (0, -4 * MIB)
    assert one(answer["allocator_scopes"], point="graph", scope="private")["inactive_bytes"] == MIB
    assert {row["residual_bytes"] for row in answer["devices"]} == {CONTEXT_BYTES}


@pytest.mark.parametrize("names_pools, confidence", [(True, "reported"), (False, "matched")])
def test_two_points_of_one_run(record, names_pools, confidence):
    points = "--reference-point", "step", "--candidate-point", "graph"
    answer = ask(
        "memory", "compare-points", record("a", Allocator(names_pools=names_pools)), *points, "--stacks", "--events"
    )
    whole = one(answer["allocator_scopes"], scope="all")
    assert (whole["new_segment_bytes"], whole["removed_segment_bytes"]) == (2 * MIB, 4 * MIB)
    assert (whole["newly_active_bytes"], whole["became_inactive_bytes"]) == (MIB, 3 * MIB)
    assert one(answer["allocation_stack_comparisons"], where="train.py:50 step")["delta_size_bytes"] == MIB
    event = one(answer["events"], action="alloc")
    assert (event["pool_id"], event["pool_confidence"]) == ([1, 0], confidence)


def test_lifetimes(record):
    answer = ask("memory", "allocation-lifetimes", "--born-between", "start", "step", record("a"))
    assert [row["where"] for row in answer["cohorts"]] == [f"train.py:{line} step" for line in (30, 20, 40)]
    kept, temporary, late = answer["cohorts"]
    assert kept["end_active_bytes"] == 1024
    assert (temporary["peak_active_bytes"], temporary["event_owner_peak_bytes"]) == (0, 8 * MIB)
    waiting = one(answer["cohort_points"], cohort_id=late["cohort_id"])
    assert (waiting["label"], waiting["owner_active_bytes"], waiting["awaiting_free_bytes"]) == ("step", 0, 3 * MIB)
    answer = ask("memory", "allocation-lifetimes", "a", "--active-at", "start")
    assert [(row["where"], row["origin"]) for row in answer["birth_stacks"]] == [("train.py:10 step", "range_boundary")]
    assert "order" in refusal("allocation-lifetimes", "a", "--born-between", "step", "start")


def test_private_pools_pair_across_runs_only_by_a_map(record):
    request = (
        "compare-points",
        record("a"),
        record("b", graph_pool=(0, 5)),
        "--reference-point",
        "graph",
        "--candidate-point",
        "graph",
    )
    assert [row["match"] for row in ask("memory", *request)["pools"]] == ["default", "reference_only", "candidate_only"]
    answer = ask("memory", *request, "--pool-map", "0:1,0=0:0,5", "--stacks")
    assert one(answer["pools"], match="mapped")["delta_reserved_bytes"] == 0
    assert not any(row["changed"] for row in answer["allocation_stack_comparisons"])
    assert "not there" in refusal(*request, "--pool-map", "0:1,0=0:0,6")
    assert "not of the form" in refusal(*request, "--pool-map", "0:1=0:0")
    assert "two runs" in refusal(*request, "--events")


def test_phases(record):
    answer = ask("memory", "compare-phases", record("a"), record("b", extra=MIB), *PHASE, "--stacks", "--events")
    row = one(answer["allocator_scope_decomposition"], scope="all", metric="allocated_bytes")
    assert (row["start_gap_bytes"], row["change_gap_bytes"], row["end_gap_bytes"]) == (MIB, 2 * MIB, 3 * MIB)


def test_a_scope_has_one_row_when_the_first_private_pool_comes_during_the_phase(record):
    for rank in range(2):
        record(f"a/{rank}", rank=rank)
        record(f"b/{rank}", rank=rank, extra=MIB)
    answer = ask("memory", "compare-points", "a/0", "--reference-point", "start", "--candidate-point", "graph")
    assert [row["scope"] for row in answer["allocator_scopes"]] == ["all", "default", "private"]
    private = {"scope": "private", "metric": "reserved_bytes"}
    row = one(ask("memory", "compare-phases", "a/0", "b/0", *PHASE)["allocator_scope_decomposition"], **private)
    assert (row["baseline_change_bytes"], row["candidate_change_bytes"], row["end_gap_bytes"]) == (2 * MIB, 2 * MIB, 0)
    rows = ask("memory", "compare-run-group-phases", "a", "b", *PHASE)["phase_aggregates"]
    assert one(rows, **private, quantity="baseline_change")["minimum_bytes"] == 2 * MIB
    assert one(rows, **private, quantity="end_gap")["maximum_bytes"] == 0


def test_groups_never_sum_and_survive_a_crashed_rank(record):
    for rank in range(2):
        record(f"a/{rank}", rank=rank)
        record(f"b/{rank}", rank=rank, extra=(rank + 1) * MIB)
    answer = ask("memory", "group-summary", "b")
    row = one(answer["point_aggregates"], point="start", scope="all", metric="allocated_bytes")
    assert (row["minimum_bytes"], row["maximum_bytes"], row["maximum_rank"]) == (5 * MIB, 6 * MIB, 1)
    assert answer["group"]["missing_ranks"] == [2]

    def largest_gap():
        answer = ask("memory", "compare-run-group-phases", "a", "b", *PHASE)
        row = one(answer["phase_aggregates"], scope="all", metric="allocated_bytes", quantity="change_gap")
        return row["maximum_bytes"], any("Rank 1 is left out" in warning for warning in answer["warnings"])

    assert largest_gap() == (4 * MIB, False)
    edit("b/1/manifest.json", '"complete": true', '"complete": false')
    Path("b/1/points.jsonl").write_text(Path("b/1/points.jsonl").read_text()[:-20])
    assert largest_gap() == (2 * MIB, True)
    record("b/again", rank=0)
    assert "same rank" in refusal("group-summary", "b")


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


@pytest.mark.parametrize(
    "file, old, new, cause",
    [
        ("manifest.json", '"format_version": 1', '"format_version": 2', "upgrade"),
        ("manifest.json", '"point_count": 3', '"point_count": 4', "all the points"),
        ("points.jsonl", "states/0002", "../outside/0002", "outside the bundle"),
        ("points.jsonl", "states/0002", "link/0002", "outside the bundle"),
        ("points.jsonl", "states/0002", "states/0001", "SHA-256"),
        ("points.jsonl", '"segment_count":1', '"segment_count":2', "disagree"),
        ("points.jsonl", '"label":"step"', '"label":"start"', "two points"),
    ],
)
def test_damaged_bundles(record, file, old, new, cause):
    shutil.copytree(record("a") + "/states", "outside")
    Path("a/link").symlink_to("../outside")
    edit(f"a/{file}", old, new)
    assert cause in refusal("summary", "a")


def test_reports_keep_text_as_text_and_other_files_alone(record):
    label = '=SUM(1,"<script>")'
    edit(record("a") + "/points.jsonl", '"graph"', json.dumps(label))
    ask("memory", "timeline", "a", "--events", "--output", "out")
    page = Path("out/report.html").read_text()
    assert "<svg" in page and "<script>" not in page and label in html.unescape(page)
    with open("out/observations.csv", newline="") as table:
        row = one(csv.DictReader(table), point="'" + label, stream="7")
    assert row["delta_reserved_bytes"] == str(-4 * MIB)
    Path("out/notes.csv").write_text("mine")
    assert "not empty" in refusal("timeline", "a", "--output", "out")
    assert Path("out/events.csv").exists()
    ask("memory", "timeline", "a", "--output", "out", "--overwrite")
    assert Path("out/notes.csv").read_text() == "mine" and not Path("out/events.csv").exists()


def test_the_stored_first_format_still_opens():
    answer = ask("memory", "allocation-lifetimes", ROOT / "tests" / "samples" / "memory-bundle-v1")
    assert [row["end_active_bytes"] for row in answer["cohorts"]] == [4 * MIB, MIB, 1024, 0, 0]
