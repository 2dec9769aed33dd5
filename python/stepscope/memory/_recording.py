"""The probe and the recorder."""

from __future__ import annotations

import os
import pickle
import time
import uuid
from collections.abc import Mapping
from typing import Any, Self

from stepscope._shared import check_synchronize, place_in_job, plain_copy, provenance
from stepscope.memory._core import MemoryDebugError, MemoryOwnershipError, call
from stepscope.memory._reports import (
    DeviceMapping,
    MemoryAttributionOptions,
    MemoryReport,
    PoolMapping,
    attribution_arguments,
)
from stepscope.memory._runs import MemoryPoint, MemoryRun, compare_points
from stepscope.memory._samplers import open_sampler


class _Collector:
    """Turns samples into the records of one run."""

    def __init__(self, name: str, devices: object, synchronize: object, cpu_history: str | None) -> None:
        if not name or not isinstance(name, str):
            raise ValueError("name must be a non-empty string")
        check_synchronize(synchronize)
        self.manifest: dict[str, Any] = {**call("format", {}), "run_id": uuid.uuid4().hex, "name": name}
        self.sampler = open_sampler(devices, cpu_history)
        self._synchronize = synchronize
        self._count = 0
        self._lost_events = False

    def collect(self, label: str | None, metadata: Any, synchronize: object, folder: str | None) -> tuple[Any, Any]:
        """Returns the record, and the snapshot that it was made from."""
        synchronize = self._synchronize if synchronize is None else synchronize
        check_synchronize(synchronize)
        lost, self._lost_events = self._lost_events, True  # a point that fails takes its interval's events with it
        sample = self.sampler.sample(synchronize)
        if not self._count:
            sample.snapshot["device_traces"], sample.history = [], {}
        record = {
            "index": self._count,
            "label": label or f"snapshot {self._count}",
            "timestamp": time.time(),
            "metadata": metadata,
            "history": [
                {"device_index": device, "status": "truncated" if lost else status}
                for device, status in sample.history.items()
            ],
            "device_memory": sample.device_memory,
            "warnings": sample.warnings,
        }
        record = call("record", {"record": record, "folder": folder}, pickle.dumps(sample.snapshot, protocol=4))
        self._count += 1
        self._lost_events = False
        return record, sample.snapshot


class MemoryProbeSnapshot(MemoryPoint):
    """Holds on to the probe's later snapshots, for the events in between. Earlier ones are freed when you drop them."""

    def __init__(self, manifest: dict[str, Any], record: dict[str, Any], raw: dict[str, Any]) -> None:
        super().__init__(manifest, None, record)
        self.probe_id, self.probe_name, self.snapshot_index = self.run_id, manifest["name"], self.index
        self._raw = raw
        self._next: MemoryProbeSnapshot | None = None

    def raw_snapshot(self) -> dict[str, Any]:
        """PyTorch's own segments of the chosen devices, and the events since the probe's previous snapshot."""
        return self._raw


class MemoryProbe:
    """Takes snapshots to compare in this process. It writes nothing.

    Args:
        devices: a CUDA device, a list of them, "all" or "cpu". By default the current CUDA device, or else the CPU.
        synchronize: True, False, or the CUDA stream or device to wait for.
        cpu_history: "all", "state" or None. CUDA's history is yours to turn on.
    """

    def __init__(
        self,
        name: str = "memory",
        *,
        devices: object = None,
        synchronize: object = True,
        cpu_history: str | None = "all",
    ) -> None:
        self._collector = _Collector(name, devices, synchronize, cpu_history)
        self._collector.manifest["complete"] = True
        self._latest: MemoryProbeSnapshot | None = None
        self.name, self.probe_id = name, self._collector.manifest["run_id"]

    def snapshot(self, *, synchronize: object = None) -> MemoryProbeSnapshot:
        taken = MemoryProbeSnapshot(self._collector.manifest, *self._collector.collect(None, {}, synchronize, None))
        if self._latest:
            self._latest._next = taken
        self._latest = taken
        return taken

    def compare(
        self,
        reference: MemoryProbeSnapshot,
        candidate: MemoryProbeSnapshot,
        *,
        attribution: MemoryAttributionOptions | None = None,
    ) -> MemoryReport:
        if reference.run_id != self.probe_id or candidate.run_id != self.probe_id:
            raise MemoryOwnershipError("both snapshots must be this probe's; otherwise use compare_snapshots()")
        return compare_snapshots(reference, candidate, attribution=attribution)


def compare_snapshots(
    reference: MemoryProbeSnapshot,
    candidate: MemoryProbeSnapshot,
    *,
    pool_mapping: PoolMapping | None = None,
    device_mapping: DeviceMapping | None = None,
    attribution: MemoryAttributionOptions | None = None,
) -> MemoryReport:
    """Compares snapshots of two probes, or two of one probe in the order taken."""
    if reference.run_id != candidate.run_id:
        return compare_points(
            reference, candidate, pool_mapping=pool_mapping, device_mapping=device_mapping, attribution=attribution
        )
    if pool_mapping or device_mapping or reference.index > candidate.index:
        raise ValueError("one probe's snapshots are compared in the order taken, and without mappings")
    chain = [reference]
    while chain[-1].index < candidate.index and chain[-1]._next:
        chain.append(chain[-1]._next)
    labels = {"reference_point": reference.label, "candidate_point": candidate.label}
    return MemoryReport(
        "compare-points", reference=reference._source(chain), **labels, **attribution_arguments(attribution)
    )


class MemoryRecorder:
    """Records labelled points, in memory or into `bundle_dir`, which must be missing or empty.

    `rank` and `world_size` default to the environment's or torch.distributed's. For the rest, see MemoryProbe.
    """

    def __init__(
        self,
        *,
        name: str = "run",
        bundle_dir: str | os.PathLike[str] | None = None,
        rank: int | None = None,
        devices: object = None,
        synchronize: object = True,
        group_id: str | None = None,
        world_size: int | None = None,
        run_metadata: Mapping[str, Any] | None = None,
        cpu_history: str | None = "all",
    ) -> None:
        rank, world_size = place_in_job(rank, world_size)
        self._collector = _Collector(name, devices, synchronize, cpu_history)
        self._manifest = self._collector.manifest
        self._manifest.update(rank=rank, group_id=group_id, world_size=world_size, created_at=time.time())
        self._manifest.update(
            finished_at=None, complete=False, provenance=provenance(), run_metadata=plain_copy(run_metadata)
        )
        self._folder = None if bundle_dir is None else os.path.abspath(bundle_dir)
        self._points: dict[str, MemoryPoint] = {}
        self._result: MemoryRun | None = None
        self._in_block = False
        if self._folder:
            call("create", {"folder": self._folder, "manifest": self._manifest})

    def record_point(
        self, label: str, *, metadata: Mapping[str, Any] | None = None, synchronize: object = None
    ) -> MemoryPoint:
        if self._result is not None:
            raise MemoryDebugError("the recorder has finished")
        if not isinstance(label, str) or not label or "\0" in label or label in self._points:
            raise ValueError(f"the label {label!r} is empty, not text, or already used")
        record, _ = self._collector.collect(label, plain_copy(metadata), synchronize, self._folder)
        self._points[label] = MemoryPoint(self._manifest, self._folder, record)
        return self._points[label]

    def preview(self) -> MemoryRun:
        """The run so far."""
        return MemoryRun(dict(self._manifest), self._folder, list(self._points.values()))

    def _close(self, complete: bool) -> MemoryRun:
        if self._result is None:
            self._manifest.update(finished_at=time.time(), complete=complete, point_count=len(self._points))
            self._manifest["provenance"]["devices"] = self._collector.sampler.describe_devices()
            self._collector.sampler.close()
            if self._folder:
                call("write_manifest", {"folder": self._folder, "manifest": self._manifest})
            self._result = self.preview()
        return self._result

    def finish(self) -> MemoryRun:
        if self._in_block:
            raise MemoryDebugError("finish() was called inside the with block, which finishes by itself")
        return self._close(complete=True)

    @property
    def result(self) -> MemoryRun:
        if self._result is None:
            raise MemoryDebugError("the recorder has not finished; see preview()")
        return self._result

    def __enter__(self) -> Self:
        self._in_block = True
        return self

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        self._in_block = False
        try:
            self._close(complete=raised is None)
        except Exception as error:
            if raised is None:
                raise
            raised.add_note(f"The memory bundle could not be closed either: {error}")
