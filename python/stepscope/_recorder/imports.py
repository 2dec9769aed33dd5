"""Lists a script's imports of libraries, for as long as they would go the same way in a parent that ran none of it.

src/compare/preload.c chooses from the list.
"""

from __future__ import annotations

import _thread
import builtins
import gc
import os
import sys
import time
import types

from stepscope import _origin
from stepscope._native import forks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stepscope._recorder.patching import Patcher


def _state() -> dict[str, Any]:
    """What an import may depend on, by the words for a change to it."""
    default_type = _members(sys.modules.get("torch")).get("get_default_dtype")
    return {
        "sets": forks.variables(),
        "changes its working folder": os.stat(".")[1:3],
        "changes its CPU affinity": os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None,
        "changes how modules are loaded": ([*sys.meta_path], builtins.__import__, sys.getdlopenflags()),
        "freezes the garbage collector": gc.get_freeze_count() > 0,
        "changes PyTorch's default type": default_type and default_type(),
    }


def _members(module: object) -> dict[str, Any]:
    """Without waking a module that loads on first use."""
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), types.ModuleType) else {}


def _home(value: Any) -> object:
    """The module that defined a function or a class. None of the value's own code is run."""
    if issubclass(type(value), types.FunctionType):
        return value.__globals__.get("__name__")
    return type.__getattribute__(value, "__dict__").get("__module__") if issubclass(type(value), type) else None


def _top_level_files() -> dict[str, str]:
    """Empty for a module that has no file."""
    modules = {name: module for name, module in list(sys.modules.items()) if "." not in name}
    return {name: str(_members(module).get("__file__") or "") for name, module in modules.items()}


class Imports:
    def __init__(self, patcher: Patcher, path: str) -> None:
        self._path, self._thread, self._arguments = path, _thread.get_ident(), sys.argv[:]
        self._imports: list[dict[str, Any]] = []
        self._current: dict[str, Any] = {}
        self._depth = 0  # of imports, from the outermost library's
        self._stopped = ""
        self._users = {"__main__"}
        self._state = _state()
        patcher.patch(sys.modules["_frozen_importlib"], "_load_unlocked", "around", (self._begin, self._end))
        patcher.patch(builtins, "open", "observe", self._opened)
        patcher.when_imported("ctypes", lambda it: patcher.patch(it, "CDLL.__init__", "observe", self._native_loaded))

    def _is_listing(self) -> bool:
        return not self._stopped and _thread.get_ident() == self._thread

    def _begin(self, args: tuple[Any, ...]) -> None:
        name, file = args[0].name, args[0].origin
        owner = _origin.owner(file) if args[0].has_location else "unknown"
        if owner == "user":
            self._users.add(name)
        if not self._is_listing() or not (self._depth or owner == "library"):
            return
        if not self._depth:
            self._current = {"module": name, "seconds": time.monotonic(), "modules": [], "packages": [], "opened": []}
            if change := self._find_change():
                self._stopped = f"the script {change} before it imports {name}"
        elif owner == "user":
            self._stopped = f"{self._current['module']} imports {file}, which is not an installed library's"
        self._depth += 1
        if owner == "library":
            self._current["modules"].append(name)
            if "." not in name:
                self._current["packages"].append(name)

    def _find_change(self) -> str:
        now = _state()
        if variables := now["sets"] ^ self._state["sets"]:
            return f"sets {min(variables).partition('=')[0]}"
        return next((words for words, value in now.items() if value != self._state[words]), "")

    def _end(self, succeeded: bool) -> None:
        if not self._is_listing() or not self._depth:
            return
        self._depth -= 1
        if self._depth:
            return
        if succeeded:
            self._imports.append({**self._current, "seconds": time.monotonic() - self._current["seconds"]})
            self._state = _state()
        else:
            self._stopped = f"importing {self._current['module']} fails"

    def _opened(self, _file: object, args: tuple[Any, ...], _kwargs: object) -> None:
        """A library that formats its stack, as PyTorch does, has tokenize open the script."""
        is_input = self._depth and self._is_listing() and sys._getframe(1).f_globals.get("__name__") != "tokenize"
        if is_input and args and isinstance(args[0], str | os.PathLike):
            self._current["opened"].append(os.path.realpath(args[0]))

    def _native_loaded(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        if not self._depth and self._is_listing() and args[0]._name:
            self._stopped = f"the script loads {args[0]._name} before its other imports"

    def _replaced(self) -> str:
        """A library that is imported later may take the script's version, and would not in a parent."""
        for name in (name for each in self._imports for name in each["modules"]):
            for key, value in list(_members(sys.modules.get(name)).items()):
                if _home(value) in self._users:
                    return f"the script replaces {name}.{key}"
        return ""

    def save(self) -> None:
        if replaced := self._replaced():
            self._stopped, self._imports = replaced, []
        listed = {"stopped": self._stopped or None, "imports": self._imports, "files": _top_level_files()}
        forks.save(self._path, {"command": sys.orig_argv, "arguments": self._arguments, **listed})
        self._stopped = "training has begun"
