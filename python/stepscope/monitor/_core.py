"""Joins the native monitor to asyncio and fork."""

from __future__ import annotations

import asyncio
import os

from stepscope._native import monitor as native
from stepscope.monitor import _decorators, _frameworks

__all__ = ["Span", "native"]

Span = native.Span

native.use_glue(_frameworks, _decorators.decorate, asyncio._get_running_loop, asyncio.current_task)
os.register_at_fork(after_in_child=native.forked)
os.register_at_fork(after_in_child=_frameworks.forked)
