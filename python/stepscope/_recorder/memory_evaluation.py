"""Forward passes in eval mode that build a graph which no backward pass uses.

Eval mode alone proves nothing: a frozen loss network or an adversarial attack differentiates through it. A graph counts
as unused if the module is back in training mode by the next backward pass, or no backward pass comes.
"""

from __future__ import annotations

import weakref

from stepscope import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Evaluation:
    def __init__(self, torch: Any, allocated: Callable[[], int], write: Callable[..., None]) -> None:
        self._torch, self._allocated, self._write = torch, allocated, write
        self._nodes_built = getattr(torch.autograd, "_get_sequence_nr", None) or int
        self._trained: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._began: tuple[Any, int, int] | None = None
        self._module: Callable[[], Any] | None = None
        self._passes = self._bytes = self._stack = 0
        self._proven = False
        self._resting: Callable[[], Any] = type(None)

    def before_forward(self, module: Any) -> tuple[bool, bool, bool, bool]:
        """Whether gradients are on, it is a model and not just a loss, it is in training mode, and it ever trained."""
        gradients = self._torch.is_grad_enabled()
        if module is None:  # a compiled graph
            return gradients, True, gradients, False
        is_model = next(module.parameters(), None) is not None
        if gradients and module.training:
            self._trained[id(module)] = module
        elif gradients and not self._proven:
            self._began = module, self._nodes_built(), self._allocated()
        if is_model and not module.training:
            self._resting = weakref.ref(module)
        return gradients, is_model, module.training, id(module) in self._trained

    def has_ended(self) -> bool:
        """Whether the last model that ran in eval mode has left it since."""
        module, self._resting = self._resting(), type(None)
        return bool(getattr(module, "training", False))

    def after_forward(self) -> None:
        if self._began is None:
            return
        (module, nodes, allocated), self._began = self._began, None
        if nodes == self._nodes_built():
            return
        self._passes += 1
        added = self._allocated() - allocated
        if self._module is None or added > self._bytes:
            self._module, self._bytes, self._stack = weakref.ref(module), added, _native.stack()
        self._note()

    def before_backward(self) -> None:
        if self._module is None or self._proven:
            return
        self._proven = bool(getattr(self._module(), "training", False))
        if not self._proven:
            self._module, self._passes, self._bytes = None, 0, 0
        self._note()

    def _note(self) -> None:
        module = self._module() if self._module else None
        facts = {"passes": self._passes, "bytes": self._bytes, "module": type(module).__name__}
        facts.update(proven=self._proven, was_trained=id(module) in self._trained)
        self._write("memory_evaluation", facts, self._stack)
