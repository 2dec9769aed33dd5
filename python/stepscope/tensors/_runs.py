"""Runs, and comparisons that span their points."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from stepscope.tensors._comparisons import TensorObservationComparison, TensorPointComparison
from stepscope.tensors._core import TensorOwnershipError, call
from stepscope.tensors._points import Store, TensorPoint
from stepscope.tensors._reports import Comparison, TensorComparisonOptions

PointName = str | int | TensorPoint


class TensorRun:
    """Labelled points of one process."""

    def __init__(self, manifest: dict[str, Any], folder: str | None, points: Iterable[TensorPoint]) -> None:
        self._manifest, self._folder = copy.deepcopy(manifest), folder
        self.points = tuple(points)
        self._by_label = {point.label: point for point in self.points}
        self.bundle_dir = Path(folder) if folder else None
        self.run_id: str = manifest["run_id"]
        self.name: str = manifest.get("name", "run")
        self.execution: str = manifest.get("execution", "eager")
        self.default_payload: str = manifest.get("default_payload", "full")
        self.rank: int | None = manifest.get("rank")
        self.group_id: str | None = manifest.get("group_id")
        self.world_size: int | None = manifest.get("world_size")
        self.created_at: float | None = manifest.get("created_at")
        self.finished_at: float | None = manifest.get("finished_at")
        self.complete: bool = manifest.get("complete", False)
        self.provenance: dict[str, Any] = self._manifest.get("provenance", {})
        self.run_metadata: dict[str, Any] = self._manifest.get("run_metadata", {})

    @classmethod
    def load(cls, bundle_dir: str | os.PathLike[str], *, cache_tensors: bool = False) -> Self:
        """Opens a bundle, ours or torch-cudagraph-debug's. Payloads are read when they are needed."""
        folder = os.path.abspath(bundle_dir)
        found = call("load", folder=folder)
        manifest = {key: value for key, value in found["manifest"].items() if key != "points"}
        stores = (Store(manifest, record, folder, {}, cache_tensors) for record in found["points"])
        return cls(manifest, folder, map(TensorPoint, stores))

    def __repr__(self) -> str:
        return f"<TensorRun {self.name!r}, {len(self.points)} points{'' if self.complete else ', incomplete'}>"

    @property
    def _stores(self) -> list[Store]:
        return [point._store for point in self.points]

    def _source(self) -> dict[str, Any]:
        records = [store.record for store in self._stores]
        return {"manifest": {**self._manifest, "points": records}, "folder": self._folder}

    def descriptor(self) -> dict[str, Any]:
        return copy.deepcopy(self._manifest)

    def point(self, name: PointName) -> TensorPoint:
        if isinstance(name, int):
            return self.points[name]
        if isinstance(name, TensorPoint) and name.run_id != self.run_id:
            raise TensorOwnershipError(f"the point {name.label!r} belongs to another run")
        label = name.label if isinstance(name, TensorPoint) else name
        if label not in self._by_label:
            raise KeyError(f"{self.name} has no point {label!r}")
        return self._by_label[label]

    __getitem__ = point

    def compare(
        self, reference: PointName, candidate: PointName, *, options: TensorComparisonOptions | None = None
    ) -> TensorPointComparison:
        return TensorPointComparison(self.point(reference), self.point(candidate), options)


class TensorRunComparison(Comparison):
    """The result of `compare_runs`."""

    def __init__(
        self,
        reference: TensorRun,
        candidate: TensorRun,
        point_mapping: Mapping[str, str] | None,
        options: TensorComparisonOptions | None,
        answer: dict[str, Any] | None = None,
    ) -> None:
        self.reference, self.candidate = reference, candidate
        sources = {"reference": reference._source(), "candidate": candidate._source()}
        arguments = {**sources, "point_map": dict(point_mapping or {})}
        super().__init__("compare-runs", arguments, reference._stores + candidate._stores, options, answer)
        self.reference_only_points: tuple[str, ...] = tuple(self._answer["reference_only_points"])
        self.candidate_only_points: tuple[str, ...] = tuple(self._answer["candidate_only_points"])

    @cached_property
    def point_comparisons(self) -> tuple[TensorPointComparison, ...]:
        return tuple(
            TensorPointComparison(
                self.reference[each["reference_point"]], self.candidate[each["candidate_point"]], self.options, each
            )
            for each in self._answer["point_comparisons"]
        )

    @property
    def first_issue(self) -> tuple[str, TensorObservationComparison | None] | None:
        """The reference's label, and the observation. A point that only one side has comes with None."""
        issue = self._answer["first_issue"]
        if issue is None:
            return None
        label = issue.get("reference_point")
        found = next((each.first_issue for each in self.point_comparisons if each.reference.label == label), None)
        return label or issue["candidate_point"], found


class TensorPointSeriesComparison(Comparison):
    """The result of `compare_point_series`."""

    def __init__(
        self, reference: TensorPoint, candidate_run: TensorRun, options: TensorComparisonOptions | None
    ) -> None:
        self.reference, self.candidate_run = reference, candidate_run
        sources = {"reference": reference._store.source(), "candidate": candidate_run._source()}
        super().__init__("compare-point-series", sources, [reference._store, *candidate_run._stores], options)

    @cached_property
    def point_comparisons(self) -> tuple[TensorPointComparison, ...]:
        return tuple(
            TensorPointComparison(self.reference, self.candidate_run[each["candidate_point"]], self.options, each)
            for each in self._answer["point_comparisons"]
        )

    @property
    def first_issue(self) -> tuple[str, TensorObservationComparison | None] | None:
        """The candidate's label, and the observation."""
        label = (self._answer["first_issue"] or {}).get("candidate_point")
        return next(
            ((label, each.first_issue) for each in self.point_comparisons if each.candidate.label == label), None
        )


def compare_runs(
    reference: TensorRun,
    candidate: TensorRun,
    *,
    point_mapping: Mapping[str, str] | None = None,
    options: TensorComparisonOptions | None = None,
) -> TensorRunComparison:
    """Compares the points that `point_mapping` pairs, and the rest by label."""
    return TensorRunComparison(reference, candidate, point_mapping, options)


def compare_point_series(
    reference: TensorPoint, candidate_run: TensorRun, *, options: TensorComparisonOptions | None = None
) -> TensorPointSeriesComparison:
    """Compares one point with every point of a run."""
    return TensorPointSeriesComparison(reference, candidate_run, options)
