"""The step graph's dispatch mode and hooks. src/extension/inspection does the logging, and calls back here."""

from __future__ import annotations

import types

from stepscope._native import graph
from stepscope._recorder.inspected_models import InspectedModels
from stepscope._recorder.patching import after_fork

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from stepscope._recorder.patching import Patcher

VIEW, RANDOM, POINTWISE = 1, 2, 4  # SC_TRAIT_VIEW and the others, in src/capture/graph_format.h
READS = "Tensor.numpy Tensor.tolist Tensor.data_ptr Tensor.untyped_storage _C._to_dlpack _tensor_str._str"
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


class GraphLog:
    readers = READERS

    def __init__(self, torch: Any, patcher: Patcher) -> None:
        self._torch, self._patcher = torch, patcher
        self.models = InspectedModels(torch, patcher)
        self.module = self.models.number
        self._mode: Any = None
        self._functions: dict[str, int] = {}
        self._dtypes: dict[Any, int] = {}
        self._has_convolutions = False
        after_fork(self._forked)

    def _begin(self, optimizers: list[tuple[Any, int]], mark: Callable[[], bool] | None, with_reads: bool) -> None:
        graph.begin(self, self._torch._C._current_autograd_node, mark, with_reads)
        self._hook(with_reads)
        self.models.note(optimizers)

    def _hook(self, with_reads: bool) -> None:
        torch, patch = self._torch, self._patcher.patch
        patch(torch, "nn.Module._wrapped_call_impl", "inspected_module", insist=False)
        patch(torch, "autograd.Function.apply", "inspected_function")
        for name in ("apply", "apply_boxed"):
            patch(torch, f"autograd.function.BackwardCFunction.{name}", "inspected_node", insist=False)
        patch(torch, "_C._ImperativeEngine.run_backward", "inspected_backward")
        for path in READS.split() if with_reads else ():
            patch(torch, path, "inspected_read")

    def _make_mode(self) -> None:
        self._mode = self._torch.utils._python_dispatch.TorchDispatchMode()
        self._mode.supports_higher_order_operators = True
        self._mode.__torch_dispatch__ = types.MethodType(graph.dispatch, self._mode)

    def finish(self, failure: str | None) -> None:
        self.take_mode_off()
        self._mode = None
        graph.stop()
        graph.finish(failure)

    def _forked(self) -> None:
        """Timing events stay, since a child must not free them."""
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
        traits = VIEW * (is_view and name not in self.readers)
        traits |= RANDOM * (self._torch.Tag.nondeterministic_seeded in tags)
        traits |= POINTWISE * (self._torch.Tag.pointwise in tags)
        arguments = operator._schema.arguments if hasattr(operator, "_op") else []
        written = {at: each.name for at, each in enumerate(arguments) if each.alias_info and each.alias_info.is_write}
        kernel, positions = getattr(operator, "_op", operator), sum(1 << at for at in written)
        return (
            operator,
            kernel,
            graph.name(name, traits),
            traits,
            positions,
            set(written.values()),
            self.readers.get(name),
        )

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
