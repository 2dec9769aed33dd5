"""Logs a few steps after the window, operator by operator, with their times on the device and its peak."""

from __future__ import annotations

import os
import types
import warnings
import weakref

from stepscope import _native
from stepscope._native import graph
from stepscope._recorder import peak
from stepscope._recorder.device_events import DeviceEvents
from stepscope._recorder.frames import callers
from stepscope._recorder.graph_log import GraphLog
from stepscope._recorder.notes import Notes
from stepscope._recorder.patching import without_dispatch_modes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stepscope._recorder.devices import Devices
    from stepscope._recorder.patching import Patcher

IDLE_OPERATORS = 32


class Inspection(GraphLog):
    def __init__(self, torch: Any, patcher: Patcher, devices: Devices) -> None:
        super().__init__(torch, patcher)
        self._devices = devices
        self._events: DeviceEvents | None = None
        self._process = 0
        self._compiled: weakref.WeakSet[Any] = weakref.WeakSet()
        patcher.when_imported("torch._dynamo.eval_frame", self._watch_dynamo)

    def _watch_dynamo(self, module: Any) -> None:
        self._patcher.patch(module, "_TorchDynamoContext.__call__", "observe", self._was_compiled)

    def _was_compiled(self, result: Any, _args: object, _kwargs: object) -> None:
        if not isinstance(result, types.FunctionType):
            return
        self._compiled.add(result)
        if self._mode is not None:
            _native.hook(result, "inspected_compiled")

    def advance(self, is_first: bool, optimizers: list[tuple[Any, int]], is_compiled: bool) -> bool:
        """Called at the window's end and after each later step. Returns whether another step is wanted."""
        failure = None
        try:
            with warnings.catch_warnings(action="ignore"):
                if is_first:
                    return self._start(optimizers, is_compiled)
                if self._process == os.getpid() and graph.step():
                    return True
                self._measure()
        except Exception as error:
            failure = f"logging it raised {error!r}"
        self.finish(failure)
        return False

    def _start(self, optimizers: list[tuple[Any, int]], is_compiled: bool) -> bool:
        used = list(self._devices.used.values())
        backend = self._devices.backend_of(used[0]) if len(used) == 1 else None
        if hasattr(backend, "Event"):
            self._events = DeviceEvents(backend, used[0], Notes(), asks_utilisation=False)
        self._process = os.getpid()
        # Compiled code may guard on the methods that read a tensor.
        self._begin(optimizers, self._mark if self._events else None, with_reads=not is_compiled)
        for function in self._compiled:
            _native.hook(function, "inspected_compiled")

        # Where the step ends inside a compiled function, the mode could not be taken off again in time.
        if not any(frame.f_code.co_qualname.startswith("_TorchDynamoContext.") for frame in callers()):
            self._make_mode()
            self._run_idle_operators()
        if graph.step():
            return True
        self.finish(None)
        return False

    def _run_idle_operators(self) -> None:
        torch = self._torch
        with without_dispatch_modes():
            idle = torch.zeros(1, dtype=torch.float32, device=self._device())
            self.put_mode_on()
            for _ in range(IDLE_OPERATORS):
                torch.neg(idle)
            self.take_mode_off()
        self.put_mode_on()

    def _device(self) -> Any:
        return next(iter(self._devices.used.values()), self._torch.device("cpu"))

    def _mark(self) -> bool:
        return self._events is not None and self._events.look(True, True, False) is not None

    def _measure(self) -> None:
        self.take_mode_off()
        graph.stop()
        if self._process != os.getpid() or self._devices.is_capturing():
            return
        self._devices.synchronise()
        if self._events is not None:
            graph.add_marks(self._events.look(False, False, True) or [])
        with without_dispatch_modes():
            meter = peak.Meter(self._torch, self._device(), self._devices.synchronise)
            for dtype, per_s in meter.measure(list(self._dtypes), self._has_convolutions):
                graph.add_peak(self.dtype(dtype)[0] if dtype is not None else 0, per_s)
