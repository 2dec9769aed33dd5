"""What the step graph needs to know of the modules and optimizers: their names, their tensors, and who set them up."""

from __future__ import annotations

import weakref

from stepscope import _native
from stepscope._native import graph
from stepscope._recorder.module_names import Names, is_compiled, own_tensors, unwrap, walk

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stepscope._recorder.patching import Patcher

PARAMETER, BUFFER, OPTIMIZED = 1, 2, 4  # SC_HELD_AS_PARAMETER and the others, in src/capture/graph_format.h
MOST_BUILT = 16_384


def _settings(group: dict[str, Any]) -> object:
    """A value that is not plain makes its group unlike any other, but a name is no setting."""

    def plain(value: object) -> object:
        if isinstance(value, tuple | list):
            return tuple(map(plain, value))
        return value if isinstance(value, int | float | str | None) else id(value)

    return frozenset((key, plain(value)) for key, value in group.items() if key != "params" and "name" not in str(key))


class InspectedModels:
    def __init__(self, torch: Any, patcher: Patcher) -> None:
        self._torch = torch
        self._names = Names(torch.nn.Module)
        self._built: dict[int, tuple[weakref.ref[Any], int]] = {}
        self._widened = 0
        self._numbers: dict[tuple[str, type], int] = {}
        self._parents: dict[str, int] = {}
        self._called: dict[int, tuple[weakref.ref[Any], int]] = {}

        built, converted = self.was_built, self._was_converted
        for kind in ("Embedding", "EmbeddingBag"):
            patcher.patch(torch.nn, f"{kind}.__init__", "observe", built)
        patcher.when_imported(
            "transformers.modeling_utils", lambda it: patcher.patch(it, "PreTrainedModel.__init__", "observe", built)
        )
        for method in ("double", "to", "type"):
            patcher.patch(torch.nn.Module, method, "observe", converted)
        patcher.patch(torch, "set_default_dtype", "observe", converted)

    def was_built(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        if len(self._built) < MOST_BUILT:
            self._built[id(args[0])] = weakref.ref(args[0]), _native.stack()

    def _was_converted(self, module: Any, args: tuple[Any, ...], _kwargs: object) -> None:
        """The first line counts, since a later `to(device)` keeps the dtype."""
        if self._widened:
            return
        parts = walk(module) if module is not None else ()
        dtypes = (tensor.dtype for _, part in parts for _, tensor in own_tensors(part, "_parameters"))
        self._widened = _native.stack() if next(dtypes, args[0] if args else None) is self._torch.float64 else 0

    def note(self, optimizers: list[tuple[Any, int]]) -> None:
        trained = []
        for optimizer, stack in optimizers:
            groups = optimizer.param_groups
            parameters = [parameter for group in groups for parameter in group["params"]]
            graph.add_optimizer(stack, len(groups), len(set(map(_settings, groups))), len(parameters))
            trained += parameters
        for parameter in trained:
            self._hold(parameter, 0, OPTIMIZED)
        self._names.adopt(trained)  # so that what is trained has the plain names
        for model in self._names.models:
            self._add_all(model)
        if self._widened:
            graph.add_widening(self._widened)

    def _hold(self, tensor: Any, module: int, how: int) -> None:
        graph.add_holder(getattr(tensor, "_local_tensor", tensor), module, how)

    def _add(self, name: str, module: Any, is_loose: bool = False) -> int:
        if (name, type(module)) not in self._numbers:
            prefix, colon, path = name.rpartition(":")
            parent = self._parents.get(prefix + colon + path.rpartition(".")[0], 0) if path else 0
            built, stack = self._built.get(id(module), (type(None), 0))
            stack = stack if built() is module else 0
            number = graph.add_module(name.removesuffix(":"), type(module).__name__, parent, stack, is_loose)
            self._numbers[name, type(module)] = self._parents[name] = number
            for _, parameter in own_tensors(module, "_parameters"):
                self._hold(parameter, number, PARAMETER)
            for value in (*vars(module).values(), *(each for _, each in own_tensors(module, "_buffers"))):
                if type(value) is self._torch.Tensor:
                    self._hold(value, number, BUFFER)
        return self._numbers[name, type(module)]

    def _add_all(self, model: Any) -> None:
        if model.is_new:
            model.is_new = False
            for name, module in model.modules():
                self._add(name, module)

    def number(self, module: Any) -> int:
        """Twice its number, and one more if it is compiled. A wrapper has the number of what it wraps."""
        known = self._called.get(id(module))
        if known is None or known[0]() is not module:
            inner = unwrap(module)
            name, model = self._names.of(inner)
            if model is not None:
                self._add_all(model)
            known = self._called[id(module)] = (
                weakref.ref(module),
                2 * self._add(name, inner, model is None) + is_compiled(module),
            )
        return known[1]
