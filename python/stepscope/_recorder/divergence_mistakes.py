"""The facts that src/diverge/mistakes.c reads: each module's mode, and a forward pass that the ranks do not average."""

from __future__ import annotations

import time

from stepscope import _native
from stepscope._recorder.averaging import Averaging
from stepscope._recorder.modes import Switches, depends_on_mode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stepscope._recorder.patching import Patcher

MOST_CHANGES = 4096


class Mistakes:
    def __init__(self, torch: Any, patcher: Patcher) -> None:
        self._torch = torch
        self._switches, self._averaging = Switches(torch, patcher), Averaging(torch, patcher)
        self._modes: dict[str, bool] = {}
        self._changes = 0
        self._unaveraged: tuple[bool, int] | None = None  # of the last forward pass: whether it bypasses, and its stack
        self._has_noted_averaging = False

    def on_call(self, called: Any, module: Any, name: str, is_outermost: bool) -> None:
        training = bool(vars(module).get("training", True))
        if (
            self._modes.get(name, True) != training
            and self._changes < MOST_CHANGES
            and depends_on_mode(self._torch, module)
        ):
            self._modes[name] = training
            self._changes += 1
            switch = self._switches.last(module)
            fact = {"id": self._changes, "name": name, "training": training}
            _native.write_fact("module_mode", fact, switch.stack if switch else 0, time.monotonic_ns())
        if is_outermost and self._torch.is_grad_enabled() and next(module.parameters(), None) is not None:
            bypasses = self._averaging.is_bypassed(called)
            self._unaveraged = (
                (bypasses, _native.stack()) if bypasses or self._averaging.is_switched_off(called) else None
            )

    def on_step(self) -> None:
        if self._unaveraged is not None and not self._has_noted_averaging:
            self._has_noted_averaging = True
            bypasses, stack = self._unaveraged
            _native.write_fact("unaveraged", {"bypasses": bypasses}, stack, time.monotonic_ns())
