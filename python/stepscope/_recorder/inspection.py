"""Logs a few steps after the window, operator by operator. src/extension/inspection does so, and calls back here."""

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
from stepscope._recorder.inspected_models import InspectedModels
from stepscope._recorder.notes import Notes
from stepscope._recorder.patching import after_fork, without_dispatch_modes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from stepscope._recorder.devices import Devices
    from stepscope._recorder.patching import Patcher

VIEW, RANDOM, POINTWISE = 1, 2, 4  # SC_TRAIT_VIEW and the others, in src/capture/graph_format.h
READS = "Tensor.numpy Tensor.tolist Tensor.data_ptr Tensor.untyped_storage _C._to_dlpack _tensor_str._str"
IDLE_OPERATORS = 32
MOST_SUMMED_VALUES = 256


def _checksum(tensor: Any) -> int | None:
    is_small = tensor.is_cpu and tensor.numel() <= MOST_SUMMED_VALUES
    return hash(tuple(tensor.flatten().tolist())) if is_small else None


def _ignored_share(_scores: Any, targets: Any, _weights: Any, _reduction: int, ignored: int) -> float:
    return float((targets == ignored).sum()) / float(targets.numel())


READERS: dict[str, Callable[..., object]] = {
    "aten::lift_fresh": _checksum,
    "aten::nll_loss_forward": _ignored_share,
    "aten::nll_loss2d_forward": _ignored_share,
}


class Inspection:
    def __init__(self, torch: Any, patcher: Patcher, devices: Devices) -> None:
        self._torch, self._patcher, self._devices = torch, patcher, devices
        self.models = InspectedModels(torch, patcher)
        self.module = self.models.number
        self._mode: Any = None
        self._events: DeviceEvents | None = None
        self._functions: dict[str, int] = {}
        self._dtypes: dict[Any, int] = {}
        self._has_convolutions = False
        self._process = 0
        self._compiled: weakref.WeakSet[Any] = weakref.WeakSet()
        patcher.when_imported("torch._dynamo.eval_frame", self._watch_dynamo)
        after_fork(self._forked)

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

    def _hook(self, with_reads: bool) -> None:
        torch, patch = self._torch, self._patcher.patch
        patch(torch, "nn.Module._wrapped_call_impl", "inspected_module", insist=False)
        patch(torch, "autograd.Function.apply", "inspected_function")
        for name in ("apply", "apply_boxed"):
            patch(torch, f"autograd.function.BackwardCFunction.{name}", "inspected_node", insist=False)
        patch(torch, "_C._ImperativeEngine.run_backward", "inspected_backward")
        for function in self._compiled:
            _native.hook(function, "inspected_compiled")
        for path in READS.split() if with_reads else ():
            patch(torch, path, "inspected_read")

    def _start(self, optimizers: list[tuple[Any, int]], is_compiled: bool) -> bool:
        torch, used = self._torch, list(self._devices.used.values())
        backend = self._devices.backend_of(used[0]) if len(used) == 1 else None
        if hasattr(backend, "Event"):
            self._events = DeviceEvents(backend, used[0], Notes(), asks_utilisation=False)
        self._process = os.getpid()
        # Compiled code may guard on the methods that read a tensor.
        graph.begin(self, torch._C._current_autograd_node, self._mark if self._events else None, not is_compiled)
        self._hook(with_reads=not is_compiled)
        self.models.note(optimizers)

        # Where the step ends inside a compiled function, the mode could not be taken off again in time.
        if not any(frame.f_code.co_qualname.startswith("_TorchDynamoContext.") for frame in callers()):
            self._make_mode()
        if graph.step():
            return True
        self.finish(None)
        return False

    def _make_mode(self) -> None:
        torch = self._torch
        self._mode = torch.utils._python_dispatch.TorchDispatchMode()
        self._mode.supports_higher_order_operators = True
        self._mode.__torch_dispatch__ = types.MethodType(graph.dispatch, self._mode)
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

    def finish(self, failure: str | None) -> None:
        self.take_mode_off()
        self._mode = None
        graph.stop()
        graph.finish(failure)

    def _forked(self) -> None:
        """The events stay, since a child must not free them."""
        self.finish(None)

    def _restack(self, ours: list[Any]) -> None:
        """The script's own modes stay above ours, so each of its `with` blocks still pops its own."""
        core = self._torch._C
        theirs = [core._pop_torch_dispatch_stack(None) for _ in range(core._len_torch_dispatch_stack())]
        for mode in ours + [mode for mode in reversed(theirs) if mode is not self._mode]:
            core._push_on_torch_dispatch_stack(mode)

    def put_mode_on(self) -> None:
        if self._mode is not None:
            self._restack([self._mode])

    def take_mode_off(self) -> None:
        if self._mode is not None:
            self._restack([])

    def describe(self, operator: Any) -> tuple[object, ...] | None:
        """src/extension/inspection/operators.c names the members."""
        name, tags = operator.name().partition(".")[0], getattr(operator, "tags", ())
        if name.startswith(("profiler::", "prim::")):
            return None
        self._has_convolutions |= "conv" in name
        is_view = getattr(operator, "is_view", False) or name == "aten::_unsafe_view"
        traits = VIEW * (is_view and name not in READERS)
        traits |= RANDOM * (self._torch.Tag.nondeterministic_seeded in tags)
        traits |= POINTWISE * (self._torch.Tag.pointwise in tags)
        arguments = operator._schema.arguments if hasattr(operator, "_op") else []
        written = {at: each.name for at, each in enumerate(arguments) if each.alias_info and each.alias_info.is_write}
        kernel, positions = getattr(operator, "_op", operator), sum(1 << at for at in written)
        return operator, kernel, graph.name(name, traits), traits, positions, set(written.values()), READERS.get(name)

    def dtype(self, dtype: Any) -> tuple[int, int]:
        if dtype not in self._dtypes:
            self._dtypes[dtype] = graph.name(str(dtype).removeprefix("torch."), 0)
        return self._dtypes[dtype], dtype.itemsize

    def function(self, class_or_context: Any) -> int:
        kind = class_or_context if isinstance(class_or_context, type) else type(class_or_context)
        name = kind.__name__
        if name not in self._functions:
            self._functions[name] = graph.name(name, 0)
        return 2 * self._functions[name] + (name == "CompiledFunctionBackward")
