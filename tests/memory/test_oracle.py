"""torch-cudagraph-debug records a random workload, and both tools analyse its bundle."""

import random

import pytest
from allocator_support import MIB, Allocator
from stepscope import memory

pytestmark = pytest.mark.full

LIFECYCLE = "new_segment_bytes", "removed_segment_bytes", "newly_active_bytes", "became_inactive_bytes"
PEAKS = "peak_active_bytes", "peak_block_count", "event_owner_peak_bytes", "event_unreusable_peak_bytes"


@pytest.fixture(params=range(4))
def runs(request):
    oracle = pytest.importorskip("torch_cudagraph_debug.memory_debug")
    chance, allocator, live = random.Random(request.param), Allocator(), []
    recorder = oracle.MemoryRecorder._from_snapshot_provider(
        allocator.marked_snapshot, device_memory_provider=allocator.memory_info, bundle_dir="theirs", devices=0
    )
    for point in range(5):
        for _ in range(60):
            if live and chance.random() < 0.5:
                address, complete = chance.choice(live), chance.random() < 0.7
                allocator.free(address, complete=complete)
                if complete:
                    live.remove(address)
            else:
                where = chance.randint(1, 6), chance.choice([(0, 0), (1, 0), (0, 2)]), chance.choice([0, 7])
                live.append(allocator.allocate(chance.randint(1, 3 * MIB), *where, expandable=chance.random() < 0.3))
        allocator.empty_cache()
        recorder.record_point(f"p{point}")
    return oracle, recorder.finish(), memory.MemoryRun.load("theirs")


def test_statistics_and_lifecycle(runs):
    _, theirs, ours = runs
    ours.validate_payloads()  # our statistics of each state, against the ones in their manifest
    expected = {pool.candidate_key.pool_id: pool for pool in theirs.compare("p1", "p4").pool_comparisons}
    found = ours.compare("p1", "p4").pools
    assert {row.candidate_pool_id for row in found} == set(expected)
    for row in found:
        pool = expected[row.candidate_pool_id]
        assert [row[key] for key in LIFECYCLE] == [getattr(pool.lifecycle, key) for key in LIFECYCLE]
        for key in "inactive_bytes", "awaiting_free_bytes", "internal_fragmentation_bytes":
            assert row[f"delta_{key}"] == getattr(pool.delta, key)


@pytest.mark.parametrize("asked", [(), ("stacks",), ("events", "lifetimes")], ids="+".join)
def test_attribution_status(runs, asked):
    def status(package, run):
        options = package.MemoryAttributionOptions(**dict.fromkeys(asked, True))
        return run.compare("p1", "p4", attribution=options).to_dict()["attribution_status"]

    oracle, theirs, ours = runs
    assert status(memory, ours) == status(oracle, theirs)


@pytest.mark.parametrize(
    "selection", [("all",), ("active_at", "p1"), ("born_between", "p1", "p3")], ids=lambda each: each[0]
)
def test_lifetimes(runs, selection):
    def peaks(package, run):
        cohorts = run.lifetimes(getattr(package.MemoryLifetimeSelection, selection[0])(*selection[1:])).cohorts
        return {(each.pool_id, each.stack_frames[0]["line"]): [getattr(each, key) for key in PEAKS] for each in cohorts}

    oracle, theirs, ours = runs
    assert peaks(memory, ours) == peaks(oracle, theirs) != {}
