"""The way into the native code, and its failures as exceptions."""

from __future__ import annotations

import json
import math
from typing import Any, Literal

from stepscope._native import tensors
from stepscope._shared import CudaGraphDebugError


class TensorDebugError(CudaGraphDebugError):
    """The base of this package's errors."""


class NativeExtensionUnavailableError(CudaGraphDebugError):
    """Native code that is needed cannot be used."""


class LiveTensorDebugUnavailableError(TensorDebugError, NativeExtensionUnavailableError):
    """The device's driver cannot serve a probe."""


class TensorInputError(TensorDebugError, ValueError):
    """A tensor cannot be observed: its dtype, layout or device, or it is not of the form that a check expects."""


class TensorCheckError(TensorDebugError, AssertionError):
    """A CheckAction has failed."""


class TensorComparisonError(TensorDebugError, AssertionError):
    """A comparison did not match."""


class TensorBundleError(TensorDebugError):
    """A bundle is damaged, or cannot be read or written; or runs are not one group."""


class TensorOwnershipError(TensorDebugError):
    """A point or snapshot belongs to another run or probe."""


class TensorPayloadUnavailableError(TensorDebugError):
    """Only a summary of the tensor was kept."""


_ERRORS: dict[str, type[Exception]] = {
    "usage": ValueError,
    "exists": FileExistsError,
    "refused": TensorInputError,
    "driver": LiveTensorDebugUnavailableError,
    "staging": TensorDebugError,
}


def checked(answer: tuple[str | None, Any]) -> Any:
    cause, value = answer
    if cause:
        raise _ERRORS.get(cause, TensorBundleError)(value)
    return value


def encode(request: Any) -> str:
    return json.dumps(request, allow_nan=False)


def call(operation: Literal["open", "finish", "load"], **request: Any) -> Any:
    return json.loads(checked(tensors.call(operation, encode(request))))


def check_text(what: str, value: object) -> None:
    if not isinstance(value, str):
        raise TypeError(f"{what} is {value!r}, not a string")
    if not value or "\0" in value:
        raise ValueError(f"{what} is {value!r}; it must be non-empty, with no NUL")


def check_choice(what: str, value: object, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{what} is {value!r}, not {' or '.join(map(repr, choices))}")


def check_count(what: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{what} is {value!r}, not an int")
    if value < least:
        raise ValueError(f"{what} is {value}, but must be at least {least}")


def check_tolerances(**given: float | None) -> None:
    for what, value in given.items():
        if value is not None and not (math.isfinite(value) and value >= 0):
            raise ValueError(f"{what} is {value}, but must be finite and not negative")
