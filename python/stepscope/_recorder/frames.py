"""Walks the stack. A function that keeps its own frame in a variable makes a cycle, which keeps every frame above it,
and so the script's tensors, alive until the next garbage collection. These never give the frame that asks."""

from __future__ import annotations

import sys

from stepscope._origin import is_user_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from types import FrameType


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def callers() -> Iterator[FrameType]:
    """The innermost comes first."""
    return outwards(sys._getframe(1).f_back)


def only_users(frames: Iterable[FrameType]) -> Iterator[FrameType]:
    return (frame for frame in frames if is_user_file(frame.f_code.co_filename))
