"""What a probe does with each tensor."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stepscope._native import probes
from stepscope.tensors._core import check_count, check_text, check_tolerances
from stepscope.tensors._sources import is_array, is_tensor, source_of


@dataclass(frozen=True)
class RecordAction:
    """Keeps the newest values, for `TensorProbe.snapshot`."""

    enabled: bool = True


@dataclass(frozen=True)
class PrintAction:
    """Writes a line for each tensor to the process's stderr, on every `every`-th replay or eager call."""

    max_items: int = 16
    every: int = 1
    summary: bool = True
    enabled: bool = True

    def __post_init__(self) -> None:
        check_count("max_items", self.max_items, 0)
        check_count("every", self.every, 1)


@dataclass(frozen=True, eq=False)
class CheckAction:
    """Checks each tensor, and keeps the first failure for `TensorProbe.check_status`.

    Args:
        expected: a tensor or array for the first call, a sequence of them in call order, or a mapping from
            (name, invocation) or name. They are copied when the probe is made. With None, the check is that there is
            no NaN, and no infinity unless `allow_inf`.
        rtol, atol: None suits the dtype.
    """

    expected: Any = None
    rtol: float | None = None
    atol: float | None = None
    equal_nan: bool = False
    enabled: bool = True
    allow_inf: bool = False

    def __post_init__(self) -> None:
        check_tolerances(rtol=self.rtol, atol=self.atol)
        if self.allow_inf if self.expected is not None else self.equal_nan or (self.rtol, self.atol) != (None, None):
            raise ValueError("rtol, atol and equal_nan need expected tensors, and allow_inf is for a check without")


Action = RecordAction | PrintAction | CheckAction


def _entries(expected: Any) -> list[tuple[str | None, int, Any]]:
    if is_tensor(expected) or is_array(expected):
        return [(None, 0, expected)]
    if isinstance(expected, Sequence):
        return [(None, order, value) for order, value in enumerate(expected)]
    if not isinstance(expected, Mapping):
        raise TypeError(f"expected is a {type(expected).__name__}, not a tensor, an array, a sequence or a mapping")
    entries: list[tuple[str | None, int, Any]] = []
    for key, value in expected.items():
        name, invocation = key if isinstance(key, tuple) else (key, 0)
        check_text("an expected tensor's name", name)
        check_count("an expected tensor's invocation", invocation, 0)
        entries.append((name, invocation, value))
    return entries


def new_staging(name: str, actions: Sequence[Action]) -> object:
    """For actions that are enabled."""
    prints = [(min(a.max_items, sys.maxsize), a.every, a.summary) for a in actions if isinstance(a, PrintAction)]
    checks: list[Any] = []
    sources = []  # alive until they are copied
    for action in actions:
        if isinstance(action, CheckAction):
            expected = []
            for key, index, value in [] if action.expected is None else _entries(action.expected):
                sources.append(source_of(value, "an expected value", may_copy=True))
                expected.append((key, index, sources[-1].view))
            tolerances = (-1 if each is None else each for each in (action.rtol, action.atol))
            entries = None if action.expected is None else expected
            checks.append((entries, *tolerances, action.equal_nan, action.allow_inf))
    return probes.create(name, False, prints, checks)
