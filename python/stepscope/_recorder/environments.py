"""Reinforcement learning's environments. They share no code, only a convention, so their classes are searched for."""

from __future__ import annotations

import types

from stepscope import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stepscope._recorder.notes import Notes
    from stepscope._recorder.patching import Patcher

SHORT_FOR_ACTION = {"a", "act", "acts", "move"}


def _all_classes() -> list[type]:
    found: dict[int, type] = {}
    waiting: list[type] = [object]
    while waiting:
        subclasses: list[type] = type.__subclasses__(waiting.pop())
        for kind in subclasses:
            if id(kind) not in found:
                found[id(kind)] = kind
                waiting.append(kind)
    return list(found.values())


def _method(kind: type, name: str) -> Any:
    function = type.__getattribute__(kind, "__dict__").get(name)
    return function if issubclass(type(function), types.FunctionType) else None


def _is_environment(kind: type) -> bool:
    """It has `step(self, action)`, or has a `step` and is some kind of `Env`."""
    step = _method(kind, "step")
    if step is None or step.__code__.co_argcount < 2:
        return False
    given: str = step.__code__.co_varnames[1]
    if given.startswith("action") or (given in SHORT_FOR_ACTION and _method(kind, "reset")):
        return True
    return any(base.__name__.endswith(("Env", "Environment")) for base in kind.__mro__)


class Environments:
    def __init__(self, patcher: Patcher, notes: Notes) -> None:
        self._notes = notes
        self._made_at = 0
        self._functions: set[str] = set()
        for library in ("gymnasium", "gym"):
            patcher.when_imported(
                f"{library}.envs.registration", lambda module: patcher.patch(module, "make", "observe", self._made)
            )

    def _made(self, *_: object) -> None:
        self._made_at = self._made_at or _native.stack()

    def find(self) -> None:
        for kind in filter(_is_environment, _all_classes()):
            for name in ("step", "reset"):
                function = _method(kind, name)
                if function is not None and _native.hook(function, f"environment_{name}"):
                    self._functions.add(function.__code__.co_qualname)
        if self._functions:
            self._notes.set("simulation", {"functions": sorted(self._functions)}, self._made_at)
