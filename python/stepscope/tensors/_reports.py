"""An analysis that the native code has run, in each of its forms."""

from __future__ import annotations

import copy
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stepscope._native import analyses
from stepscope.tensors._core import TensorComparisonError, check_choice, check_count, check_tolerances, checked, encode
from stepscope.tensors._points import Store


@dataclass(frozen=True)
class TensorComparisonOptions:
    """`rtol` and `atol` default to what suits each tensor's dtype. `limit` is how many differences a report ranks."""

    mode: str = "allclose"
    rtol: float | None = None
    atol: float | None = None
    equal_nan: bool = False
    dtype_policy: str = "strict"
    layout_policy: str = "strict"
    limit: int = 20

    def __post_init__(self) -> None:
        check_choice("mode", self.mode, "allclose", "exact")
        check_choice("dtype_policy", self.dtype_policy, "strict", "promote")
        check_choice("layout_policy", self.layout_policy, "strict", "ignore")
        check_tolerances(rtol=self.rtol, atol=self.atol)
        check_count("limit", self.limit, 1)

    def _arguments(self) -> dict[str, Any]:
        return {
            "mode": self.mode,
            "rtol": None if self.rtol is None else float(self.rtol),
            "atol": None if self.atol is None else float(self.atol),
            "equal_nan": bool(self.equal_nan),
            "promote_dtypes": self.dtype_policy == "promote",
            "ignore_layout": self.layout_policy == "ignore",
            "limit": self.limit,
        }


class Report:
    """With `answer`, this is a part of a larger analysis, and is run by itself only if it is to be shown."""

    def __init__(
        self, name: str, arguments: dict[str, Any], stores: Iterable[Store], answer: dict[str, Any] | None = None
    ) -> None:
        self._name, self._arguments, self._stores = name, arguments, tuple(stores)
        self._natives: dict[bool, object] = {}
        self._answer: dict[str, Any] = answer or json.loads(analyses.render(self._native(True), "json"))
        self.warnings: tuple[str, ...] = tuple(self._answer.get("warnings", ()))
        self.verdict: str = self._answer["verdict"]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_natives": {}}

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.verdict}>"

    def __str__(self) -> str:
        return self.to_text()

    def _native(self, include_unchanged: bool) -> object:
        if include_unchanged not in self._natives:
            held = tuple(pair for store in self._stores if not store.folder for pair in store.held.items())
            arguments = encode({**self._arguments, "only_changed": not include_unchanged})
            self._natives[include_unchanged] = checked(analyses.analyse("tensors", self._name, arguments, held))
        return self._natives[include_unchanged]

    def to_dict(self) -> dict[str, Any]:
        """The JSON of the command with the same name."""
        if "kind" in self._answer:
            return copy.deepcopy(self._answer)
        return dict(json.loads(analyses.render(self._native(True), "json")))

    def to_text(self, *, include_unchanged: bool = True) -> str:
        return analyses.render(self._native(include_unchanged), "text")

    def to_html(self, *, include_unchanged: bool = True) -> str:
        return analyses.render(self._native(include_unchanged), "html")

    def write(
        self, output_dir: str | os.PathLike[str], *, include_unchanged: bool = True, overwrite: bool = False
    ) -> dict[str, Path]:
        """Writes report.txt, report.json, report.html and the CSV files, and returns their paths by name."""
        answer = checked(analyses.write_report(self._native(include_unchanged), os.fspath(output_dir), overwrite))
        return {path.name: path for path in map(Path, json.loads(answer)["written"])}


class Comparison(Report):
    def __init__(
        self,
        name: str,
        arguments: dict[str, Any],
        stores: Iterable[Store],
        options: TensorComparisonOptions | None,
        answer: dict[str, Any] | None = None,
    ) -> None:
        self.options = TensorComparisonOptions() if options is None else options
        if not isinstance(self.options, TensorComparisonOptions):
            raise TypeError(f"options is a {type(options).__name__}, not a TensorComparisonOptions")
        super().__init__(name, arguments | self.options._arguments(), stores, answer)
        self.status: str = self._answer["status"]
        self.ok: bool = self._answer["ok"]
        self.conclusive: bool = self._answer["conclusive"]
        self.matched_count: int = self._answer["matched_count"]
        self.mismatched_count: int = self._answer["mismatched_count"]
        self.inconclusive_count: int = self._answer["inconclusive_count"]

    def assert_ok(self) -> None:
        """Raises TensorComparisonError for a mismatch, and for an inconclusive result."""
        if not self.ok:
            raise TensorComparisonError(self.verdict)
