"""The dispatch mode, which stays on: it logs the step graph of the first backward passes, and then only shows each
operator to src/extension/inspection/values.c."""

from __future__ import annotations

import re

from stepscope._native import graph, rehearsal
from stepscope._recorder.graph_log import GraphLog

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stepscope._recorder.patching import Patcher
    from stepscope._recorder.rehearsal.models import Models

LOGGED_PASSES = 8
IS_VIEW, IS_UNSET, WRITES_FIRST, IS_LOSS, COMPARES = 1, 2, 4, 8, 16  # as in values.c

# Their results hold no values yet, or none that has arrived.
UNSET = r"aten::(new_)?empty|aten::(set|resize)_|.*c10d|fsdp::|profiler::|prim::|aten::record_stream"
LOSSES = r"aten::(\w*_loss(2d|_nd)?(_forward)?|binary_cross_entropy\w*|kl_div)$"


def _are_both_expanded(left: Any, right: Any, *_: object) -> bool:
    def is_expanded(tensor: Any) -> bool:
        return any(size > 1 and not stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))

    return is_expanded(left) and is_expanded(right)


def _describe(operator: Any) -> tuple[str, int] | None:
    if not hasattr(operator, "_op"):
        return None
    name, arguments = operator.name().partition(".")[0], operator._schema.arguments
    first = arguments[0].alias_info if arguments else None
    traits = IS_VIEW * (operator.is_view or name == "aten::_unsafe_view") | IS_UNSET * bool(re.match(UNSET, name))
    traits |= WRITES_FIRST * bool(first and first.is_write) | IS_LOSS * bool(re.match(LOSSES, name))
    return name, traits | COMPARES * (operator.name() == "aten::eq.Tensor")


class Operators(GraphLog):
    readers = dict.fromkeys(
        ("aten::mse_loss", "aten::smooth_l1_loss", "aten::huber_loss", "aten::sub"), _are_both_expanded
    )

    def __init__(self, torch: Any, patcher: Patcher, models: Models) -> None:
        super().__init__(torch, patcher)
        patcher.patch(torch, "nn.Softmax.__init__", "observe", self.models.was_built)
        self._known = models
        self._passes = 0
        self._has_begun = False

    def begin(self) -> None:
        """A context that restores the thread's dispatch keys may have switched the mode off, so it is put on again."""
        if not self._has_begun:
            self._has_begun = True
            rehearsal.start(_describe, self._torch._C._current_autograd_node, self._torch.float32)
            self._begin(self._known.optimizers(), None, with_reads=False)
            self._make_mode()
            graph.step()
        self.put_mode_on()

    def end_pass(self) -> None:
        self._passes += 1
        if self._passes <= LOGGED_PASSES:
            graph.step()
        if self._passes == LOGGED_PASSES:
            graph.stop()
            graph.finish(None)
