"""Under torch.compile a span does nothing: dynamo cannot trace one, and would break the graph there.

Dynamo traces a function's `_torchdynamo_inline` in its place, and calls one marked `_dynamo_marked_constant` as it
compiles. Neither needs torch to be imported, or costs anything outside compiled code.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
MOST_NAMES = 256

names: list[str] = []


def note(name: str) -> None:
    if name not in names and len(names) < MOST_NAMES:
        names.append(name)


note._dynamo_marked_constant = True  # type: ignore[attr-defined]


class IdleSpan:
    seconds = 0.0

    def wait_for(self, result: object) -> object:
        return result


def idle_span(name: str) -> Any:
    note(name)
    return contextlib.nullcontext(IdleSpan())


def traced_as(stand_in: Callable[..., object]) -> Callable[[F], F]:
    def mark(function: F) -> F:
        function._torchdynamo_inline = stand_in  # type: ignore[attr-defined]
        return function

    return mark
