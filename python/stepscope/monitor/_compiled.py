"""Under torch.compile a span does nothing: dynamo cannot trace one, and would break the graph there.

Dynamo traces a function's `_torchdynamo_inline` in its place, and calls one marked `_dynamo_marked_constant` as it
compiles. Neither needs torch to be imported, or costs anything outside compiled code.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
MOST_NAMES = 256

names: list[str] = []


def note(name: str) -> None:
    if name not in names and len(names) < MOST_NAMES:
        names.append(name)


def is_bare_with() -> bool:
    """Whether the span that dynamo is asking for goes straight into a `with` that has no `as`."""
    with contextlib.suppress(AttributeError, LookupError):
        frame = sys.modules["torch._dynamo.symbolic_convert"].InstructionTranslator.current_tx().output.current_tx
        while frame := frame.parent:
            following = [instruction.opname for instruction in frame.instructions[frame.instruction_pointer :][:2]]
            if following[0] != "RETURN_VALUE":
                return following == ["BEFORE_WITH", "POP_TOP"]
    return False


note._dynamo_marked_constant = is_bare_with._dynamo_marked_constant = True  # type: ignore[attr-defined]


class IdleSpan:
    seconds = 0.0

    def __enter__(self) -> IdleSpan:
        return self

    def __exit__(self, *raised: object) -> None:
        pass

    def wait_for(self, result: object) -> object:
        return result


def idle_span(name: str) -> Any:
    """Dynamo can resume after a graph break inside a nullcontext, but only inside one that gives no value."""
    note(name)
    return contextlib.nullcontext() if is_bare_with() else IdleSpan()


def traced_as(stand_in: Callable[..., object]) -> Callable[[F], F]:
    def mark(function: F) -> F:
        function._torchdynamo_inline = stand_in  # type: ignore[attr-defined]
        return function

    return mark
