"""Points, the runs that hold them, groups of runs, and the analyses of each."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from stepscope.memory._core import MemoryOwnershipError, call
from stepscope.memory._reports import (
    DeviceMapping,
    MemoryAttributionOptions,
    MemoryLifetimeOptions,
    MemoryObservationKey,
    MemoryPoolKey,
    MemoryReport,
    PoolMapping,
    Row,
    attribution_arguments,
    map_arguments,
)


class MemoryPoint:
    """The allocator at one moment."""

    def __init__(self, manifest: dict[str, Any], folder: str | None, record: dict[str, Any]) -> None:
        self._manifest, self._folder, self._record = manifest, folder, record
        self.run_id: str = manifest["run_id"]
        self.index: int = record["index"]
        self.label: str = record["label"]
        self.timestamp: float = record.get("timestamp", 0.0)
        self.metadata: dict[str, Any] = record.get("metadata", {})
        self.warnings: tuple[str, ...] = tuple(record.get("warnings", ()))

    def _source(self, points: Iterable[MemoryPoint] | None = None) -> dict[str, Any]:
        records = [point._record for point in points or [self]]
        return {"manifest": {**self._manifest, "points": records}, "folder": self._folder}

    @cached_property
    def _tables(self) -> MemoryReport:
        return MemoryReport("timeline", bundle=self._source())

    @property
    def observations(self) -> tuple[Row, ...]:
        return tuple(self._tables.observations)

    @property
    def by_key(self) -> dict[MemoryObservationKey, Row]:
        return {MemoryObservationKey(row.device_index, row.pool_id, row.stream): row for row in self.observations}

    observation_stats = by_key

    def observation(self, device_index: int, pool_id: tuple[int, int], stream: int) -> Row:
        return self.by_key[MemoryObservationKey(device_index, pool_id, stream)]

    @property
    def pool_stats(self) -> dict[MemoryPoolKey, Row]:
        return {MemoryPoolKey(row.device_index, row.pool_id): row for row in self._tables.pools}

    @property
    def allocator_scope_stats(self) -> dict[str, Row]:
        """By "all", "default" and "private"."""
        return {row.scope: row for row in self._tables.allocator_scopes}

    @property
    def device_memory(self) -> dict[int, Row]:
        """`free_bytes`, `total_bytes`, `used_bytes` and `residual_bytes` of each device that was sampled."""
        samples = self._record.get("device_memory", {})
        sampled = (row for row in self._tables.devices if "used_bytes" in row)
        return {row.device_index: Row(row | samples[str(row.device_index)]) for row in sampled}

    @property
    def allocator_settings(self) -> dict[str, Any]:
        return dict(self.allocator_state()["allocator_settings"])

    def allocator_state(self) -> dict[str, Any]:
        """The segments and blocks, in PyTorch's layout."""
        return dict(call("state", self._source()))

    def descriptor(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("run_id", "index", "label", "timestamp", "metadata")}


PointName = str | int | MemoryPoint


class MemoryRange(NamedTuple):
    run: MemoryRun
    start: MemoryPoint
    end: MemoryPoint


@dataclass(frozen=True)
class MemoryLifetimeSelection:
    """Which allocations `MemoryRun.lifetimes` follows."""

    _points: tuple[tuple[str, PointName], ...] = ()

    @classmethod
    def all(cls) -> Self:
        return cls()

    @classmethod
    def active_at(cls, point: PointName) -> Self:
        return cls((("active_at", point),))

    @classmethod
    def born_between(cls, start: PointName, end: PointName) -> Self:
        """After `start`, up to and including `end`."""
        return cls((("born_between", start), ("born_by", end)))


class MemoryRun:
    """Labelled points of one process. The manifest's keys, such as `rank` and `complete`, are attributes."""

    def __init__(self, manifest: dict[str, Any], folder: str | None, points: Sequence[MemoryPoint]) -> None:
        self._manifest, self._folder = manifest, folder
        self.points = tuple(points)
        self.bundle_dir = Path(folder) if folder else None

    @classmethod
    def load(cls, bundle_dir: str | os.PathLike[str], *, cache_snapshots: bool = True) -> Self:
        """Opens a bundle, ours or torch-cudagraph-debug's. Payloads are read when needed, and never cached."""
        folder = os.path.abspath(bundle_dir)
        found = call("load", {"folder": folder})
        return cls(
            found["manifest"], folder, [MemoryPoint(found["manifest"], folder, each) for each in found["points"]]
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._manifest:
            raise AttributeError(name)
        return self._manifest[name]

    def _source(self) -> dict[str, Any]:
        return {
            "manifest": {**self._manifest, "points": [each._record for each in self.points]},
            "folder": self._folder,
        }

    def point(self, name: PointName) -> MemoryPoint:
        if isinstance(name, int):
            return self.points[name]
        if isinstance(name, MemoryPoint) and name.run_id != self.run_id:
            raise MemoryOwnershipError(f"the point {name.label!r} belongs to another run")
        label = name if isinstance(name, str) else name.label
        for point in self.points:
            if point.label == label:
                return point
        raise KeyError(f"{self.name} has no point {label!r}")

    __getitem__ = point

    def between(self, start: PointName, end: PointName) -> MemoryRange:
        span = MemoryRange(self, self.point(start), self.point(end))
        if span.start.index >= span.end.index:
            raise ValueError(f"{span.start.label!r} does not come before {span.end.label!r}")
        return span

    def summary(self) -> MemoryReport:
        return MemoryReport("summary", bundle=self._source(), limit=5)

    def compare(
        self, reference: PointName, candidate: PointName, *, attribution: MemoryAttributionOptions | None = None
    ) -> MemoryReport:
        labels = {"reference_point": self.point(reference).label, "candidate_point": self.point(candidate).label}
        return MemoryReport("compare-points", reference=self._source(), **labels, **attribution_arguments(attribution))

    def timeline(self, attribution: MemoryAttributionOptions | None = None) -> MemoryReport:
        return MemoryReport("timeline", bundle=self._source(), **attribution_arguments(attribution))

    def lifetimes(
        self,
        selection: MemoryLifetimeSelection | None = None,
        *,
        through: PointName | None = None,
        options: MemoryLifetimeOptions | None = None,
    ) -> MemoryReport:
        named = dict(selection._points if selection else (), through=through)
        labels = {key: self.point(point).label for key, point in named.items() if point is not None}
        return MemoryReport(
            "allocation-lifetimes",
            bundle=self._source(),
            **labels,
            **vars((options or MemoryLifetimeOptions()).display),
        )

    def validate_payloads(self) -> None:
        """Raises MemoryBundleError unless every payload matches its digest and its recorded statistics."""
        for point in self.points:
            point.allocator_state()


class MemoryRunGroup:
    """One run for each rank of a job."""

    def __init__(self, runs: Iterable[MemoryRun]) -> None:
        members = list(runs)
        self._sources = [run._source() for run in members]
        self._summary = MemoryReport("group-summary", group=self._sources)
        self.runs: dict[int, MemoryRun] = {run.rank: run for run in members}
        self.ranks: tuple[int, ...] = self._summary.group.ranks
        self.missing_ranks: tuple[int, ...] = self._summary.group.missing_ranks
        self.complete: bool = self._summary.group.complete
        self.warnings: tuple[str, ...] = self._summary.warnings

    @classmethod
    def from_runs(cls, runs: Iterable[MemoryRun]) -> Self:
        return cls(runs)

    @classmethod
    def load(cls, root: str | os.PathLike[str]) -> Self:
        """Takes each direct child of `root` that is a bundle."""
        return cls(MemoryRun.load(child) for child in Path(root).iterdir() if (child / "manifest.json").exists())

    def __getitem__(self, rank: int) -> MemoryRun:
        return self.runs[rank]

    def summary(self) -> MemoryReport:
        return self._summary


def compare_points(
    reference: MemoryPoint,
    candidate: MemoryPoint,
    *,
    pool_mapping: PoolMapping | None = None,
    device_mapping: DeviceMapping | None = None,
    attribution: MemoryAttributionOptions | None = None,
) -> MemoryReport:
    """Compares points of two runs. For two points of one run, use `MemoryRun.compare`."""
    if reference.run_id == candidate.run_id:
        raise MemoryOwnershipError("both points are one run's; use that run's compare()")
    arguments = map_arguments({"": pool_mapping}, {"": device_mapping}) | attribution_arguments(attribution)
    return MemoryReport("compare-points", reference=reference._source(), candidate=candidate._source(), **arguments)


def compare_phases(
    baseline: MemoryRange,
    candidate: MemoryRange,
    *,
    pool_mapping: PoolMapping | None = None,
    device_mapping: DeviceMapping | None = None,
    attribution: MemoryAttributionOptions | None = None,
) -> MemoryReport:
    """Splits the gap at the end of a phase into what was there at its start, and what the phase made."""
    arguments = map_arguments({"": pool_mapping}, {"": device_mapping}) | attribution_arguments(attribution)
    for side, (run, start, end) in {"baseline": baseline, "candidate": candidate}.items():
        arguments |= {side: run._source(), f"{side}_start": start.label, f"{side}_end": end.label}
    return MemoryReport("compare-phases", **arguments)


def compare_run_group_phases(
    baseline: MemoryRunGroup,
    candidate: MemoryRunGroup,
    *,
    baseline_start: str,
    baseline_end: str,
    candidate_start: str,
    candidate_end: str,
    pool_mappings: Mapping[int, PoolMapping] | None = None,
    device_mappings: Mapping[int, DeviceMapping] | None = None,
    attribution: MemoryAttributionOptions | None = None,
) -> MemoryReport:
    """`compare_phases` for each rank. The mappings are keyed by rank."""
    pools = {f"{rank}@": pairs for rank, pairs in (pool_mappings or {}).items()}
    devices = {f"{rank}@": pairs for rank, pairs in (device_mappings or {}).items()}
    return MemoryReport(
        "compare-run-group-phases",
        baseline=baseline._sources,
        candidate=candidate._sources,
        baseline_start=baseline_start,
        baseline_end=baseline_end,
        candidate_start=candidate_start,
        candidate_end=candidate_end,
        **map_arguments(pools, devices),
        **attribution_arguments(attribution),
    )
