"""The way into the native analysis, and its failures as exceptions."""

from __future__ import annotations

import json
from typing import Any

from stepscope._native import snapshots
from stepscope._shared import CudaGraphDebugError


class MemoryDebugError(CudaGraphDebugError):
    """The base of this package's errors."""


class MemoryBundleError(MemoryDebugError):
    """A bundle or snapshot is damaged, or cannot be read or written."""


class MemoryOwnershipError(MemoryDebugError):
    """A point or snapshot belongs to another run or probe."""


class MemoryHistoryError(MemoryDebugError):
    """The history lacks what an analysis needs."""


class MemoryHistoryDisabledError(MemoryHistoryError):
    """History was off."""


class MemoryHistoryBoundaryError(MemoryHistoryError):
    """A point could not be marked in the history."""


class MemoryHistoryTruncatedError(MemoryHistoryError):
    """The history overflowed, or began too late."""


class MemoryReconciliationError(MemoryDebugError):
    """The events contradict the segments."""


_ERRORS: dict[str, type[Exception]] = {
    "usage": ValueError,
    "exists": FileExistsError,
    "disabled": MemoryHistoryDisabledError,
    "boundary_unavailable": MemoryHistoryBoundaryError,
    "truncated": MemoryHistoryTruncatedError,
    "invalid_boundary_order": MemoryReconciliationError,
    "contradiction": MemoryReconciliationError,
}


def checked(answer: tuple[str | None, Any]) -> Any:
    cause, value = answer
    if cause:
        raise _ERRORS.get(cause, MemoryBundleError)(value)
    return value


def call(operation: str, request: dict[str, Any], pickled: bytes = b"") -> Any:
    return json.loads(checked(snapshots.call(operation, json.dumps(request, allow_nan=False), pickled)))
