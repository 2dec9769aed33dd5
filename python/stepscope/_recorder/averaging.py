"""Whether DistributedDataParallel will average the gradients of a forward pass."""

from __future__ import annotations

import weakref

from stepscope._recorder.module_names import unwrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stepscope._recorder.patching import Patcher


class Averaging:
    def __init__(self, torch: Any, patcher: Patcher) -> None:
        self._wrappers: dict[int, tuple[weakref.ref[Any], weakref.ref[Any]]] = {}  # by the id of a module inside
        patcher.patch(torch, "nn.parallel.DistributedDataParallel.__init__", "observe", self._built)

    def _built(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        for module in args[0].module.modules():
            self._wrappers[id(module)] = weakref.ref(module), weakref.ref(args[0])

    def _wrapper_of(self, module: Any) -> Any:
        held, wrapper = self._wrappers.get(id(module), (type(None), type(None)))
        return wrapper() if held() is module else None

    def is_bypassed(self, outermost: Any) -> bool:
        return self._wrapper_of(outermost) is not None

    def is_switched_off(self, outermost: Any) -> bool:
        """By `no_sync`."""
        wrapper = self._wrapper_of(unwrap(outermost))
        return wrapper is not None and not wrapper.require_backward_grad_sync
