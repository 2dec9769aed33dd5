"""Names for modules and parameters that are the same in two runs, whatever wraps the model in each."""

from __future__ import annotations

import gc
import weakref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

WRAPPERS = {
    "OptimizedModule": "_orig_mod",
    "DistributedDataParallel": "module",
    "DataParallel": "module",
    "FullyShardedDataParallel": "_fsdp_wrapped_module",
    "ActivationWrapper": "_checkpoint_wrapped_module",
    "_FabricModule": "_forward_module",
    "DeepSpeedEngine": "module",
}


def children(module: Any) -> dict[str, Any]:
    """A scripted module's table is no dict."""
    return dict((vars(module).get("_modules") or {}).items())


def unwrap(module: Any) -> Any:
    for kind in type(module).__mro__:
        if kind.__name__ in WRAPPERS and (inner := children(module).get(WRAPPERS[kind.__name__])) is not None:
            return unwrap(inner)
    return module


def is_compiled(module: Any) -> bool:
    own = vars(module)
    return own.get("_compiled_call_impl") is not None or "_orig_mod" in own.get("_modules", ())


def walk(module: Any, path: str = "", seen: set[int] | None = None) -> Iterator[tuple[str, Any]]:
    """Like named_modules(), without the wrappers."""
    module, seen = unwrap(module), set() if seen is None else seen
    if id(module) not in seen:
        seen.add(id(module))
        yield path, module
        for name, child in children(module).items():
            if child is not None:
                yield from walk(child, f"{path}.{name}" if path else name, seen)


def own_tensors(module: Any, table: str) -> Iterator[tuple[str, Any]]:
    return ((name, tensor) for name, tensor in (vars(module).get(table) or {}).items() if tensor is not None)


class Model:
    """A module that is part of no other. The first has plain names; a later one's start with its class."""

    def __init__(self, root: Any, prefix: str) -> None:
        self.root, self.prefix, self.is_new = weakref.ref(root), prefix, True

    def modules(self) -> Iterator[tuple[str, Any]]:
        root = self.root()
        for path, module in walk(root) if root is not None else ():
            yield f"{self.prefix}:{path}" if self.prefix else path, module

    def tensors(self, table: str) -> Iterator[tuple[str, str, str, Any]]:
        """The module's name and class, and the tensor's name, for each of "_parameters" or "_buffers"."""
        seen = set()
        for path, module in self.modules():
            for name, tensor in own_tensors(module, table):
                if id(tensor) not in seen:
                    seen.add(id(tensor))
                    yield path, type(module).__name__, name, tensor


class Names:
    def __init__(self, module_type: type) -> None:
        self.models: list[Model] = []
        self._module_type = module_type
        self._known: dict[int, tuple[weakref.ref[Any], str, Model]] = {}

    def _all_modules(self) -> list[Any]:
        frozen = gc.get_freeze_count()
        if frozen:  # the collector does not list what is frozen
            gc.unfreeze()
        found = [thing for thing in gc.get_objects() if issubclass(type(thing), self._module_type)]
        if frozen:
            gc.freeze()
        return found

    def adopt(self, wanted: list[Any]) -> None:
        """Names the models that hold these modules or parameters, in that order."""
        modules = self._all_modules()
        held = {
            id(unwrap(child)) for m in modules if unwrap(m) is m for child in children(m).values() if child is not None
        }
        trees = [[part for _, part in walk(m)] for m in modules if unwrap(m) is m and id(m) not in held]
        named = {id(model.root()) for model in self.models}
        owners: dict[int, Any] = {}
        for tree in sorted(trees, key=lambda tree: (id(tree[0]) in named, len(tree))):  # the last claim stands
            for part in tree:
                owners[id(part)] = tree[0]
                owners.update((id(tensor), tree[0]) for _, tensor in own_tensors(part, "_parameters"))
        for root in (owners.get(id(thing)) for thing in wanted):
            if root is not None and id(root) not in named:
                named.add(id(root))
                kind = type(root).__name__
                alike = sum(model.prefix.partition("#")[0] == kind for model in self.models)
                self.models.append(Model(root, "" if not self.models else f"{kind}#{alike + 1}" if alike else kind))

    def _look_up(self, module: Any) -> tuple[str, Model] | None:
        known = self._known.get(id(module))
        return known[1:] if known and known[0]() is module else None

    def _refresh(self) -> None:
        for model in reversed(self.models):
            self._known.update((id(module), (weakref.ref(module), name, model)) for name, module in model.modules())

    def of(self, module: Any) -> tuple[str, Model | None]:
        """A module that stands alone and has no parameters, such as a loss, goes by its class."""
        if not self._look_up(module):
            self._refresh()
        if not self._look_up(module) and next(module.parameters(), None) is not None:
            self.adopt([module])
            self._refresh()
        return self._look_up(module) or (f"{type(module).__name__}:", None)
