"""Comparisons of two snapshots, or of two points."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Generic, TypeVar

from stepscope.tensors._core import check_count
from stepscope.tensors._points import (
    Observed,
    TensorObservation,
    TensorObservationKey,
    TensorPoint,
    TensorProbeSnapshot,
)
from stepscope.tensors._reports import Comparison, TensorComparisonOptions

Side = TypeVar("Side", bound=Observed)


@dataclass(frozen=True)
class TensorObservationComparison:
    """One name and invocation. The figures are None where the elements were not compared, or are not finite."""

    name: str
    invocation_index: int
    status: str
    kind: str
    reason: str
    reference: TensorObservation | None
    candidate: TensorObservation | None
    total_count: int | None
    mismatch_count: int | None
    mismatch_fraction: float | None
    max_abs_error: float | None
    max_relative_error: float | None
    mean_abs_error: float | None
    relative_l2_error: float | None
    rtol: float | None
    atol: float | None
    first_mismatch_index: tuple[int, ...] | None
    reference_value: float | None
    candidate_value: float | None
    _row: dict[str, Any] = field(repr=False, compare=False)

    @property
    def key(self) -> TensorObservationKey:
        return TensorObservationKey(self.name, self.invocation_index)

    @property
    def changed(self) -> bool:
        return self.status != "match"

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self._row)


def _from_row(row: dict[str, Any], reference: Observed, candidate: Observed) -> TensorObservationComparison:
    given: dict[str, Any] = {each.name: row.get(each.name) for each in fields(TensorObservationComparison)}
    key = TensorObservationKey(row["name"], row["invocation_index"])
    given.update(reference=reference.by_key.get(key), candidate=candidate.by_key.get(key), _row=row)
    if row["first_mismatch_index"] is not None:
        given["first_mismatch_index"] = tuple(row["first_mismatch_index"])
    for side in ("reference_value", "candidate_value"):  # JSON has "nan" and "inf" as text
        given[side] = float(row[side]) if isinstance(row[side], str) else row[side]
    return TensorObservationComparison(**given)


class _PairComparison(Comparison, Generic[Side]):
    def __init__(
        self,
        reference: Side,
        candidate: Side,
        options: TensorComparisonOptions | None,
        answer: dict[str, Any] | None = None,
    ) -> None:
        self.reference, self.candidate = reference, candidate
        sources = {"reference": reference._store.source(), "candidate": candidate._store.source()}
        super().__init__("compare-points", sources, (reference._store, candidate._store), options, answer)

    @cached_property
    def observation_comparisons(self) -> tuple[TensorObservationComparison, ...]:
        """In the reference's order, and then what only the candidate has."""
        return tuple(_from_row(row, self.reference, self.candidate) for row in self._answer["observation_comparisons"])

    @property
    def first_issue(self) -> TensorObservationComparison | None:
        issue = self._answer["first_issue"] or {}
        key = issue.get("name"), issue.get("invocation_index")
        return next((each for each in self.observation_comparisons if each.key == key), None)

    def worst_observation_comparisons(self, *, limit: int | None = None) -> tuple[TensorObservationComparison, ...]:
        """The value mismatches, worst first. `limit` defaults to the options'."""
        limit = self.options.limit if limit is None else limit
        check_count("limit", limit, 1)
        return tuple(self.observation_comparisons[index] for index in self._answer["worst_order"][:limit])


class TensorPointComparison(_PairComparison[TensorPoint]):
    """The result of `compare_points`."""


class TensorSnapshotComparison(_PairComparison[TensorProbeSnapshot]):
    """The result of `compare_snapshots`."""


def compare_snapshots(
    reference: TensorProbeSnapshot, candidate: TensorProbeSnapshot, *, options: TensorComparisonOptions | None = None
) -> TensorSnapshotComparison:
    """Compares snapshots of any probes, name by name."""
    return TensorSnapshotComparison(reference, candidate, options)


def compare_points(
    reference: TensorPoint, candidate: TensorPoint, *, options: TensorComparisonOptions | None = None
) -> TensorPointComparison:
    """Compares points of any runs, name by name."""
    return TensorPointComparison(reference, candidate, options)
