"""The runs of one job, one for each rank."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from stepscope.tensors._core import TensorBundleError
from stepscope.tensors._reports import Comparison, Report, TensorComparisonOptions
from stepscope.tensors._runs import TensorRun, TensorRunComparison


@dataclass(frozen=True)
class TensorRankPointSummary:
    rank: int
    point_index: int
    point_label: str
    observation_count: int
    full_payload_count: int
    summary_payload_count: int
    total_bytes: int
    nan_count: int
    inf_count: int

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class TensorRunGroupSummary(Report):
    """What each rank has at each point."""

    def __init__(self, run_group: TensorRunGroup, answer: dict[str, Any]) -> None:
        super().__init__("group-summary", {"group": run_group._sources}, (), answer)
        self.run_group = run_group
        self.rank_points = tuple(
            TensorRankPointSummary(**{field.name: row[field.name] for field in fields(TensorRankPointSummary)})
            for row in answer["rank_points"]
        )


class TensorRunGroup:
    """Runs that cannot be one job's are an error. Missing and crashed ranks are `warnings`."""

    def __init__(self, runs: Iterable[TensorRun], root: str | os.PathLike[str] | None = None) -> None:
        members = list(runs)
        self._sources = [run._source() for run in members]
        self._answer = Report("group-summary", {"group": self._sources}, ())._answer
        by_rank = {run.rank: run for run in members}
        self.ranks: tuple[int, ...] = tuple(self._answer["ranks"])
        self.runs = {rank: by_rank[rank] for rank in self.ranks}
        self.missing_ranks: tuple[int, ...] = tuple(self._answer["missing_ranks"])
        self.world_size: int | None = self._answer["world_size"]
        self.complete: bool = self._answer["complete"]
        self.warnings: tuple[str, ...] = tuple(self._answer["warnings"])
        self.name, self.execution = members[0].name, members[0].execution
        self.group_id = next((run.group_id for run in members if run.group_id), None)
        self.point_labels = tuple(point.label for point in max((run.points for run in members), key=len))
        self.root = None if root is None else Path(root)

    @classmethod
    def from_runs(cls, runs: Iterable[TensorRun], *, root: str | os.PathLike[str] | None = None) -> Self:
        return cls(runs, root)

    @classmethod
    def load(cls, root: str | os.PathLike[str], *, cache_tensors: bool = False) -> Self:
        """Takes each direct child of `root` that is a bundle."""
        folders = sorted(manifest.parent for manifest in Path(root).glob("*/manifest.json"))
        if not folders:
            raise TensorBundleError(f"{root} has no folder with a manifest.json directly inside it")
        return cls((TensorRun.load(folder, cache_tensors=cache_tensors) for folder in folders), root)

    def __len__(self) -> int:
        return len(self.runs)

    def __getitem__(self, rank: int) -> TensorRun:
        return self.runs[rank]

    def descriptor(self) -> dict[str, Any]:
        keys = ("name", "execution", "group_id", "world_size", "ranks", "missing_ranks", "point_labels", "complete")
        return {key: getattr(self, key) for key in keys}

    def summary(self) -> TensorRunGroupSummary:
        return TensorRunGroupSummary(self, self._answer)


@dataclass(frozen=True)
class TensorRankRunComparison:
    rank: int
    comparison: TensorRunComparison

    @property
    def status(self) -> str:
        return self.comparison.status

    def to_dict(self) -> dict[str, Any]:
        return {"rank": self.rank, **self.comparison.to_dict()}


class TensorRunGroupComparison(Comparison):
    """The result of `compare_run_groups`."""

    def __init__(
        self,
        reference: TensorRunGroup,
        candidate: TensorRunGroup,
        point_mapping: Mapping[str, str] | None,
        options: TensorComparisonOptions | None,
    ) -> None:
        self.reference_group, self.candidate_group = reference, candidate
        self._mapping = dict(point_mapping or {})
        arguments = {"reference": reference._sources, "candidate": candidate._sources, "point_map": self._mapping}
        stores = (store for group in (reference, candidate) for run in group.runs.values() for store in run._stores)
        super().__init__("compare-run-groups", arguments, stores, options)
        self.reference_only_ranks: tuple[int, ...] = tuple(self._answer["reference_only_ranks"])
        self.candidate_only_ranks: tuple[int, ...] = tuple(self._answer["candidate_only_ranks"])

    @cached_property
    def rank_comparisons(self) -> tuple[TensorRankRunComparison, ...]:
        found = []
        for each in self._answer["rank_comparisons"]:
            rank = each["rank"]
            runs = self.reference_group[rank], self.candidate_group[rank]
            found.append(TensorRankRunComparison(rank, TensorRunComparison(*runs, self._mapping, self.options, each)))
        return tuple(found)


def compare_run_groups(
    reference: TensorRunGroup,
    candidate: TensorRunGroup,
    *,
    point_mapping: Mapping[str, str] | None = None,
    options: TensorComparisonOptions | None = None,
) -> TensorRunGroupComparison:
    """`compare_runs` for each rank, against the same rank."""
    return TensorRunGroupComparison(reference, candidate, point_mapping, options)
