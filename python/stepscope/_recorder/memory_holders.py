"""Names the variables and attributes that hold tensors, autograd graphs and arrays.

The walk starts at the variables of the user's own frames and modules, and goes breadth first, so that an object gets
its shortest name. What they do not reach is then looked for from the objects of the framework that runs the loop.
Whatever is inside a container counts for that container, and a view counts as its whole base. No property or
`__getattr__` is run.
"""

from __future__ import annotations

import contextlib
import itertools
import re
import sys
from collections import deque
from types import FunctionType, ModuleType

from stepscope._origin import is_user_file, owner
from stepscope._recorder import user_lines
from stepscope._recorder.frames import callers
from stepscope._recorder.variables import variables_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from types import FrameType
    from typing import Any

MOST_OBJECTS = 300_000
MOST_ITEMS = 20_000  # of one container
MOST_GRAPH_NODES = 1_000_000
MOST_HOLDERS = 150
LONGEST_NAME = 120
MOST_STORING_LINES = 2
PLAIN = frozenset({int, float, bool, str, type(None), FunctionType, ModuleType})
SEQUENCES = (list, tuple, deque, set, frozenset)
CO_OPTIMIZED = 1
STORES = r"""(?x) {name} (\[.*\])? (\.(append|appendleft|extend|add|insert|update|setdefault)\( | \s*\+=)
             | {name} \[.*\] \s*=[^=] | {name} \s*=[^=].* {name} \b"""


def _attributes(value: Any) -> dict[str, Any]:
    try:
        return dict(vars(value) if issubclass(type(value), type) else object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        return {}


def _user_frames() -> list[FrameType]:
    return [at for at in callers() if is_user_file(at.f_code.co_filename) or at.f_globals.get("__name__") == "__main__"]


def _roots() -> Iterator[tuple[str, Any]]:
    for frame in reversed(_user_frames()):
        yield from variables_of(frame).items()
    for name, module in list(sys.modules.items()):
        variables = _attributes(module)
        if type(variables.get("__file__")) is str and is_user_file(variables["__file__"]):
            yield from ((key if name == "__main__" else f"{name}.{key}", value) for key, value in variables.items())


def _framework_roots() -> Iterator[tuple[str, Any]]:
    for frame in callers():
        code = frame.f_code
        if code.co_varnames[:1] == ("self",) and owner(code.co_filename) != "stepscope":
            holder = variables_of(frame).get("self")
            yield type(holder).__name__, holder


def _is_users_class(kind: type) -> bool:
    file = _attributes(sys.modules.get(str(vars(kind).get("__module__")))).get("__file__")
    return type(file) is str and is_user_file(file)


def _items(value: Any) -> list[Any] | None:
    """Read through the base class, so that no subclass's code runs. None if it is no container."""
    kind = type(value)
    base: Any = next((base for base in (dict, *SEQUENCES) if issubclass(kind, base)), None)
    if base is None:
        return None
    return list(itertools.islice(dict.values(value) if base is dict else base.__iter__(value), MOST_ITEMS))


def _is_state_dict(value: Any) -> bool:
    keys = itertools.islice(dict.keys(value), MOST_ITEMS) if issubclass(type(value), dict) else ()
    return any(type(key) is str and key.endswith((".weight", "exp_avg")) for key in keys)


def storage_of(tensor: Any) -> Any:
    """A sharded tensor counts as this rank's shard. None if it has no memory of its own: sparse, lazy or fake."""
    with contextlib.suppress(RuntimeError, ValueError, NotImplementedError):
        storage = getattr(tensor, "_local_tensor", tensor).untyped_storage()
        return storage if storage.data_ptr() else None
    return None


class Census:
    """It keeps all that it met alive, so it must not outlast the moment at which it is taken."""

    def __init__(self, torch: Any, trained: Iterable[Any] = ()) -> None:
        self.holders: dict[str, dict[str, int]] = {}
        self.storages: dict[str, list[Any]] = {}  # by holder; a module that is not trained is one holder
        self.checkpoints: set[str] = set()  # the holders that have a state dict
        self.datasets: list[Any] = []
        self.shared_with_numpy: set[int] = set()  # addresses
        self._tensor, self._module, self._dataset = torch.Tensor, torch.nn.Module, torch.utils.data.Dataset
        self._array = getattr(sys.modules.get("numpy"), "ndarray", bytes)
        self._trained = set(map(id, trained))
        self._names_by_class = False
        self._seen: dict[int, Any] = {}
        self._bases: set[int] = set()
        self._nodes: set[Any] = set()
        self._queue: deque[tuple[str, Any, bool, str | None]] = deque()

    def _add(self, name: str, value: Any, contained: bool, module: str | None) -> None:
        if type(value) not in PLAIN and id(value) not in self._seen and len(self._seen) < MOST_OBJECTS:
            self._seen[id(value)] = value
            self._queue.append((name, value, contained, module))

    def walk(self, roots: Iterable[tuple[str, Any]], names_by_class: bool = False) -> Census:
        self._names_by_class = names_by_class
        for name, value in roots:
            if not str(name).rpartition(".")[2].startswith("__"):
                self._add(str(name), value, False, None)
        while self._queue:
            with contextlib.suppress(Exception):  # one odd object must not cost the others
                self._visit(*self._queue.popleft())
        return self

    def walk_script(self) -> Census:
        return self.walk(_roots()).walk(_framework_roots(), names_by_class=True)

    def _visit(self, name: str, value: Any, contained: bool, module: str | None) -> None:
        kind = type(value)
        if issubclass(kind, self._tensor):
            own = value.numel() * value.element_size()
            self._count(name, own, self._new_bytes(value, module or name, own), self._new_nodes(value.grad_fn))
        elif kind in (bytes, bytearray):
            self._count(name, len(value), len(value), 0)
        elif kind is self._array:
            self._count(name, value.nbytes, self._new_array_bytes(value, name), 0)
        elif (items := _items(value)) is not None:
            if _is_state_dict(value):
                self.checkpoints.add(name)
            for item in items:
                self._add(name, item, True, module)
        elif not issubclass(kind, type) or _is_users_class(value):
            if self._names_by_class and _is_users_class(kind):  # the framework's path to it would mean little
                name, contained = kind.__name__, False
            attributes = _attributes(value)
            if issubclass(kind, self._dataset):
                self.datasets.append(value)
            if issubclass(kind, self._module):
                attributes.update(attributes.pop("_modules"))
                if not module and self._trained.isdisjoint(map(id, self._module.parameters(value))):
                    module = name
            for key, item in attributes.items():
                self._add(name if contained else f"{name}.{key}", item, contained, module)

    def _is_new(self, base: int) -> bool:
        is_new = base not in self._bases
        self._bases.add(base)
        return is_new

    def _new_bytes(self, tensor: Any, holder: str, otherwise: int) -> int:
        storage = storage_of(tensor)
        if storage is None:
            return otherwise
        if not self._is_new(storage.data_ptr()):
            return 0
        self.storages.setdefault(holder[:LONGEST_NAME], []).append(storage)
        return int(storage.nbytes())

    def _new_array_bytes(self, array: Any, holder: str) -> int:
        while type(array.base) is self._array:
            array = array.base
        if issubclass(type(array.base), self._tensor):
            self.shared_with_numpy.add(storage_of(array.base).data_ptr())
            return self._new_bytes(array.base, holder, 0)
        return int(array.nbytes) * self._is_new(array.__array_interface__["data"][0])

    def _new_nodes(self, root: Any) -> int:
        before, waiting = len(self._nodes), [root]
        while waiting and len(self._nodes) < MOST_GRAPH_NODES:
            node = waiting.pop()
            if node is not None and node not in self._nodes:
                self._nodes.add(node)
                waiting.extend(following for following, _ in node.next_functions)
        return len(self._nodes) - before

    def _count(self, name: str, viewed: int, size: int, nodes: int) -> None:
        holder = self.holders.setdefault(name[:LONGEST_NAME], {"count": 0, "bytes": 0, "viewed": 0, "nodes": 0})
        holder["count"] += 1
        holder["bytes"] += size
        holder["viewed"] += viewed
        holder["nodes"] += nodes

    def largest(self) -> dict[str, dict[str, int]]:
        """By name: how many tensors and arrays it holds, the bytes and autograd nodes that they keep alive, and the
        bytes that they show."""
        kept = {}
        for measure in ("nodes", "bytes", "count"):
            ranked = sorted(((holder[measure], name) for name, holder in self.holders.items()), reverse=True)
            kept.update({name: self.holders[name] for _, name in ranked[: MOST_HOLDERS // 3]})
        return kept


def storing_lines(holder: str) -> list[tuple[str, int]]:
    """The lines that add to a holder, which need not allocate anything. There are none if it could be many."""
    _, dot, name = holder.rpartition(".")
    found = list(user_lines.matching(STORES.format(name=(r"\." if dot else r"(?<![\w.])") + re.escape(name))))
    code = None if dot else next((frame.f_code for frame in _user_frames()[::-1] if name in variables_of(frame)), None)
    if code is not None and code.co_flags & CO_OPTIMIZED:  # a function's own variable
        scope = {(code.co_filename, line) for *_, line in code.co_lines()}
        found = [place for place in found if place in scope]
    return found if len(found) <= MOST_STORING_LINES else []
