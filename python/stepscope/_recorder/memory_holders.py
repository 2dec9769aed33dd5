"""Names the variables and attributes that hold tensors, autograd graphs and arrays.

The walk starts at the variables of the user's own frames and modules, and goes breadth first, so that an object gets
its shortest name. What they do not reach is then looked for from the objects of the framework that runs the loop.
Whatever is inside a container counts for that container. No property or `__getattr__` is run.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections import deque
from types import FunctionType, ModuleType

from stepscope._origin import is_user_file, owner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any

MOST_OBJECTS = 300_000
MOST_ITEMS = 20_000  # of one container
MOST_GRAPH_NODES = 1_000_000
MOST_HOLDERS = 150
LONGEST_NAME = 120
PLAIN = frozenset({int, float, bool, str, type(None), FunctionType, ModuleType})
SEQUENCES = (list, tuple, deque, set, frozenset)
CO_OPTIMIZED = 1


def variables_of(frame: FrameType) -> dict[str, Any]:
    """Before Python 3.13, reading f_locals leaves a copy on the frame, which would keep its tensors alive."""
    kept = frame.f_locals
    variables = dict(kept)
    is_only_ours = sys.getrefcount(kept) <= 3  # the frame's, `kept` and the argument: the script has no locals()
    if type(kept) is dict and frame.f_code.co_flags & CO_OPTIMIZED and is_only_ours and frame.f_trace is None:
        for name in (*frame.f_code.co_varnames, *frame.f_code.co_cellvars, *frame.f_code.co_freevars):
            kept.pop(name, None)
    return variables


def _attributes(value: Any) -> dict[str, Any]:
    try:
        return dict(vars(value) if issubclass(type(value), type) else object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        return {}


def _roots() -> Iterator[tuple[str, Any]]:
    frames, frame = [], sys._getframe().f_back
    while frame is not None:
        if is_user_file(frame.f_code.co_filename) or frame.f_globals.get("__name__") == "__main__":
            frames.append(frame)
        frame = frame.f_back
    for frame in reversed(frames):
        yield from variables_of(frame).items()
    for name, module in list(sys.modules.items()):
        variables = _attributes(module)
        if type(variables.get("__file__")) is str and is_user_file(variables["__file__"]):
            yield from ((key if name == "__main__" else f"{name}.{key}", value) for key, value in variables.items())


def _framework_roots() -> Iterator[tuple[str, Any]]:
    frame = sys._getframe().f_back
    while frame is not None:
        code = frame.f_code
        if code.co_varnames[:1] == ("self",) and owner(code.co_filename) != "stepscope":
            holder = variables_of(frame).get("self")
            yield type(holder).__name__, holder
        frame = frame.f_back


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


class _Census:
    def __init__(self, torch: Any) -> None:
        self.holders: dict[str, dict[str, int]] = {}
        self._tensor, self._module = torch.Tensor, torch.nn.Module
        self._array = getattr(sys.modules.get("numpy"), "ndarray", bytes)
        self._names_by_class = False
        self._seen: dict[int, Any] = {}
        self._nodes: set[Any] = set()
        self._queue: deque[tuple[str, Any, bool]] = deque()

    def _add(self, name: str, value: Any, contained: bool) -> None:
        if type(value) not in PLAIN and id(value) not in self._seen and len(self._seen) < MOST_OBJECTS:
            self._seen[id(value)] = value
            self._queue.append((name, value, contained))

    def walk(self, roots: Iterator[tuple[str, Any]], names_by_class: bool) -> None:
        self._names_by_class = names_by_class
        for name, value in roots:
            if not str(name).rpartition(".")[2].startswith("__"):
                self._add(str(name), value, False)
        while self._queue:
            with contextlib.suppress(Exception):  # one odd object must not cost the others
                self._visit(*self._queue.popleft())

    def _visit(self, name: str, value: Any, contained: bool) -> None:
        kind = type(value)
        if issubclass(kind, self._tensor):
            self._count(name, value.numel() * value.element_size(), self._new_nodes(value.grad_fn))
        elif kind in (bytes, bytearray, self._array):
            self._count(name, len(value) if kind in (bytes, bytearray) else value.nbytes, 0)
        elif (items := _items(value)) is not None:
            for item in items:
                self._add(name, item, True)
        elif not issubclass(kind, type) or _is_users_class(value):
            if self._names_by_class and _is_users_class(kind):  # the framework's path to it would mean little
                name, contained = kind.__name__, False
            attributes = _attributes(value)
            if issubclass(kind, self._module):
                attributes.update(attributes.pop("_modules"))
            for key, item in attributes.items():
                self._add(name if contained else f"{name}.{key}", item, contained)

    def _new_nodes(self, root: Any) -> int:
        before, waiting = len(self._nodes), [root]
        while waiting and len(self._nodes) < MOST_GRAPH_NODES:
            node = waiting.pop()
            if node is not None and node not in self._nodes:
                self._nodes.add(node)
                waiting.extend(following for following, _ in node.next_functions)
        return len(self._nodes) - before

    def _count(self, name: str, size: int, nodes: int) -> None:
        holder = self.holders.setdefault(name[:LONGEST_NAME], {"count": 0, "bytes": 0, "nodes": 0})
        holder["count"] += 1
        holder["bytes"] += size
        holder["nodes"] += nodes


def find(torch: Any) -> dict[str, dict[str, int]]:
    """By name: how many tensors and arrays it holds, their bytes, and the autograd nodes that they keep alive."""
    census = _Census(torch)
    census.walk(_roots(), names_by_class=False)
    census.walk(_framework_roots(), names_by_class=True)
    kept = {}
    for measure in ("nodes", "bytes", "count"):
        ranked = sorted(((holder[measure], name) for name, holder in census.holders.items()), reverse=True)
        kept.update({name: census.holders[name] for _, name in ranked[: MOST_HOLDERS // 3]})
    return kept
