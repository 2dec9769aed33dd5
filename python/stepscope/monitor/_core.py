"""Joins the native monitor to asyncio, fork and a recording."""

from __future__ import annotations

import asyncio
import atexit
import os
from typing import Any

import stepscope
from stepscope._native import monitor as native
from stepscope.monitor import _decorators, _frameworks

__all__ = ["Span", "native"]

Span = native.Span


def _follow_window(session: Any) -> None:
    """What the session does at an edge of the measured window belongs to no step, so it is kept outside."""
    start, end = session.on_window_start, session.on_window_end

    def on_window_start(steps: int) -> None:
        start(steps)
        native.cross_window(False)

    def on_window_end(steps: int) -> None:
        native.cross_window(True)
        end(steps)

    session.on_window_start, session.on_window_end = on_window_start, on_window_end


native.use_glue(_frameworks, _decorators.decorate, asyncio._get_running_loop, asyncio.current_task)
os.register_at_fork(after_in_child=native.forked)
os.register_at_fork(after_in_child=_frameworks.forked)
if stepscope._session is not None:
    _follow_window(stepscope._session)
    atexit.register(native.publish)
