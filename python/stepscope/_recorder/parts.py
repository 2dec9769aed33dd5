"""Where the script builds a library's transforms, datasets, collators, callbacks, loggers and metrics.

A library calls these for the script, so no line of the user's is near them on a stack. Their constructors are watched
until training begins.
"""

from __future__ import annotations

import contextlib
import gc
import weakref

from stepscope import _native, _origin

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stepscope._recorder.notes import Notes
    from stepscope._recorder.patching import Patcher

MODULE_WORDS = ("transforms", "augment", "dataset", "collat", "callback", "logger", "metric", "timm.data")
MOST_CALLS = 20_000
MOST_NOTED = 256
MOST_WALKED = 5_000
LONGEST_CONTAINER = 100  # a longer one holds samples


def _reachable(root: object) -> set[int]:
    """The ids of the objects that `root` holds. None of their code is run."""
    seen, found = {id(root)}, [root]
    for holder in found:
        kind = type(holder)
        if kind in (list, tuple, dict):
            is_opened = len(holder) <= LONGEST_CONTAINER  # type: ignore[arg-type]
        else:
            is_opened = kind.__module__ != "builtins" and not issubclass(kind, type)
        held = gc.get_referents(holder) if is_opened else []
        if len(held) <= 2 * LONGEST_CONTAINER and len(found) < MOST_WALKED:
            found += [each for each in held if id(each) not in seen]
            seen.update(map(id, held))
    return seen


class Parts:
    def __init__(self, patcher: Patcher, notes: Notes) -> None:
        self._notes = notes
        self._classes: set[int] = set()
        self._built: dict[int, tuple[weakref.ref[Any], int, set[int]]] = {}  # with its stack and its loaders
        self._calls = 0
        self._observers = [self._constructed]  # emptied to stop
        patcher.on_each_import = self._hook

    def _hook(self, module: object, name: str) -> None:
        is_wanted = any(word in name for word in MODULE_WORDS)
        if not self._observers or name.startswith("torch.") or not (is_wanted or name.endswith("_trainer")):
            return
        members = getattr(module, "__dict__", {})
        if _origin.owner(members.get("__file__") or "<none>") != "library":
            return
        for kind in list(members.values()):
            is_own = issubclass(type(kind), type) and vars(kind).get("__module__") == name
            if is_own and (is_wanted or "Collator" in kind.__name__) and not kind.__name__.startswith("_"):
                self._classes.add(id(kind))
                if type(constructor := vars(kind).get("__init__")) is type(_reachable):
                    _native.hook(constructor, "observe_while", self._observers, False)

    def _constructed(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        self._calls += 1
        if self._calls > MOST_CALLS:
            self._observers.clear()
        if args and _native.phase() != "data":
            with contextlib.suppress(TypeError):  # it takes no weak reference
                self._built[id(args[0])] = weakref.ref(args[0]), _native.stack(), set()

    def look_into(self, number: int, loader: object) -> None:
        for key in self._built.keys() & _reachable(loader) if self._built else ():
            self._built[key][2].add(number)

    def note(self) -> None:
        """Stops watching, and notes the latest of those that are still alive."""
        self._observers.clear()
        built, self._built = self._built, {}
        alike: dict[tuple[type, int], set[int]] = {}
        for reference, stack, loaders in built.values():
            if (part := reference()) is not None:
                alike.setdefault((type(part), stack), set()).update(loaders)
        for number, ((kind, stack), holders) in enumerate(list(alike.items())[-MOST_NOTED:]):
            classes = [base.__name__ for base in kind.__mro__ if base is kind or id(base) in self._classes]
            self._notes.set("part", {"id": number, "classes": classes, "loaders": sorted(holders)}, stack)
