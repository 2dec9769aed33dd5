"""stepscope.memory: on real CPU tensors, and on a stand-in for CUDA's allocator."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from allocator_support import CONTEXT_BYTES, MIB, Allocator, play
from stepscope import memory
from support import ROOT, script

EVENTS = memory.MemoryAttributionOptions(events=True)


@pytest.fixture
def cuda(monkeypatch):
    allocator = Allocator()
    monkeypatch.setitem(sys.modules, "torch", allocator.as_torch())
    return allocator


def recorded(allocator, **options):
    with memory.MemoryRecorder(**options) as recorder:
        play(allocator, recorder)
    return recorder.result


@pytest.mark.full
@pytest.mark.parametrize("name", ["probe_a_step.py", "follow_lifetimes.py", "compare_phases.py", "compare_ranks.py"])
def test_examples(name):
    done = subprocess.run([sys.executable, ROOT / "examples" / "memory" / name], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_killed_recorder_leaves_a_bundle_that_loads_beside_a_probe():
    command = script("""
        import os, signal, torch
        from stepscope.memory import MemoryProbe, MemoryRecorder
        recorder, probe, kept = MemoryRecorder(bundle_dir="a", devices="cpu"), MemoryProbe(devices="cpu"), []
        for step in range(3):
            kept.append(torch.empty(1000, dtype=torch.uint8))
            probe.snapshot()
            recorder.record_point(str(step))
        os.kill(os.getpid(), signal.SIGKILL)
    """)
    assert subprocess.run(command).returncode == -signal.SIGKILL
    run = memory.MemoryRun.load("a")
    assert not run.complete
    assert [point.allocator_scope_stats["all"].allocated_bytes for point in run.points] == [1000, 2000, 3000]
    (cohort,) = run.lifetimes().cohorts
    assert (cohort.born_count, cohort.where) == (2, "train.py:6 <module>")


def test_a_run_in_memory_equals_its_bundle(cuda):
    with memory.MemoryRecorder() as in_memory, memory.MemoryRecorder(bundle_dir="a") as on_disk:
        for label in "abc":
            cuda.allocate(MIB, line=ord(label))
            in_memory.record_point(label)
            on_disk.record_point(label, metadata={"note": label})
    loaded = memory.MemoryRun.load("a")
    loaded.validate_payloads()
    assert loaded.complete and loaded["b"].metadata == {"note": "b"}
    assert len(loaded.lifetimes().cohorts) == 3
    assert in_memory.result.lifetimes().cohorts == loaded.lifetimes().cohorts
    assert loaded[-1].device_memory[0].residual_bytes == CONTEXT_BYTES
    assert loaded[-1].observation(0, (0, 0), 0).allocated_bytes == 3 * MIB
    assert loaded[0].allocator_settings == {"max_split_size": -1}
    assert loaded.timeline().write("out")["pools.csv"].exists()


def test_a_point_writes_no_more_than_the_one_before(cuda):
    recorder, sizes = memory.MemoryRecorder(bundle_dir="a"), []
    manifest = Path("a/manifest.json").stat()
    for step in range(200):
        cuda.free(cuda.allocate(MIB))
        recorder.record_point(f"{step:03}")
        sizes.append(Path(f"a/states/{step:04}.json.gz").stat().st_size)
    assert len(set(sizes[1:])) == 1
    assert Path("a/manifest.json").stat().st_mtime_ns == manifest.st_mtime_ns


def test_a_probe_has_the_events_between_any_two_snapshots(cuda):
    cuda.metadata = "the user's"
    probe = memory.MemoryProbe()
    probe.snapshot()
    first = probe.snapshot()
    for _ in range(3):
        cuda.allocate(512)
        last = probe.snapshot()
    assert [row.count for row in probe.compare(first, last, attribution=EVENTS).events if row.action == "alloc"] == [3]
    assert cuda.metadata == "the user's"
    other = memory.MemoryProbe().snapshot()
    assert memory.compare_snapshots(first, other).lifecycle_confidence == "unavailable"
    with pytest.raises(memory.MemoryOwnershipError):
        probe.compare(first, other)


@pytest.mark.parametrize(
    "harm, error",
    [
        (lambda cuda: setattr(cuda, "history", False), memory.MemoryHistoryDisabledError),
        (lambda cuda: setattr(cuda, "ring", 3), memory.MemoryHistoryTruncatedError),
        (
            lambda cuda: delattr(sys.modules["torch"].cuda.memory, "_set_memory_metadata"),
            memory.MemoryHistoryBoundaryError,
        ),
    ],
)
def test_missing_history_raises_but_statistics_stand(cuda, harm, error):
    harm(cuda)
    run = recorded(cuda)
    assert run.compare("start", "step").delta.allocated_bytes == 1024
    with pytest.raises(error):
        run.compare("start", "step", attribution=EVENTS)


def test_attribution_status_says_what_was_asked_for_and_whether_it_is_whole(cuda):
    def status(report):
        return {
            key: (each["requested"], each["available"], each["complete"])
            for key, each in report.attribution_status.items()
        }

    off, whole = (False, False, False), (True, True, True)
    run = recorded(cuda)
    everything = memory.MemoryAttributionOptions(stacks=True, events=True, lifetimes=True)
    assert status(run.compare("start", "step")) == {"stacks": off, "events": off, "lifetimes": off}
    assert status(run.compare("start", "step", attribution=EVENTS)) == {
        "stacks": off,
        "events": whole,
        "lifetimes": off,
    }
    assert status(run.timeline(everything)) == {"stacks": whole, "events": whole, "lifetimes": whole}
    cuda.allocate(MIB, line=None)
    stacks = recorded(cuda).compare("start", "step", attribution=everything).attribution_status.stacks
    assert (stacks.requested, stacks.available, stacks.complete) == (True, True, False)


def test_every_row_of_a_phase_says_that_its_gaps_add_up(cuda):
    baseline, candidate = (recorded(cuda, rank=0, world_size=1) for _ in range(2))
    report = memory.compare_phases(baseline.between("start", "graph"), candidate.between("start", "step"))
    for rows in report.allocator_scope_decomposition, report.device_decomposition, report.pool_decomposition:
        assert any(row.start_gap_bytes and row.change_gap_bytes for row in rows)
        for row in rows:
            assert row.end_gap_bytes == row.start_gap_bytes + row.candidate_change_bytes - row.baseline_change_bytes
            assert row.identity_holds is True
    groups = memory.MemoryRunGroup([baseline]), memory.MemoryRunGroup([candidate])
    report = memory.compare_run_group_phases(
        *groups, baseline_start="start", baseline_end="graph", candidate_start="start", candidate_end="step"
    )
    assert {row.identity_holds for row in report.phase_aggregates + report.rank_decomposition} == {True}


def test_a_pause_in_the_history_is_a_contradiction(cuda):
    with memory.MemoryRecorder() as recorder:
        recorder.record_point("a")
        cuda.history = False
        address = cuda.allocate(512)
        cuda.history = True
        recorder.record_point("b")
    with pytest.raises(memory.MemoryReconciliationError, match=hex(address)):
        recorder.result.lifetimes()


def test_a_point_that_cannot_be_written_harms_no_other(cuda):
    recorder = memory.MemoryRecorder(bundle_dir="a")
    recorder.record_point("a")
    Path("a/states/0001.json.gz").mkdir()
    with pytest.raises(memory.MemoryBundleError, match="cannot write"):
        recorder.record_point("b")
    Path("a/states/0001.json.gz").rmdir()
    recorder.record_point("b")
    recorder.finish()
    with pytest.raises(memory.MemoryHistoryTruncatedError):
        memory.MemoryRun.load("a").compare("a", "b", attribution=EVENTS)


def test_the_recorders_rules(cuda):
    with pytest.raises(ZeroDivisionError), memory.MemoryRecorder(bundle_dir="a") as recorder:
        recorder.record_point("a")
        with pytest.raises(ValueError, match="already used"):
            recorder.record_point("a")
        with pytest.raises(TypeError, match="synchronize"):
            recorder.record_point("b", synchronize="cuda")
        with pytest.raises(memory.MemoryDebugError, match="with block"):
            recorder.finish()
        raise ZeroDivisionError
    assert not memory.MemoryRun.load("a").complete and len(recorder.result.points) == 1
    with pytest.raises(FileExistsError):
        memory.MemoryRecorder(bundle_dir="a")
    with pytest.raises(ValueError, match="CUDA devices"):
        memory.MemoryProbe(devices=3)
