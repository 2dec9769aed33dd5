"""Puts wrappers in place, when the module that holds them is imported."""

from __future__ import annotations

import functools
import os
import sys

from stepscope import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

STDLIB = os.path.dirname(os.__file__)
PACKAGE = os.path.dirname(os.path.dirname(__file__))


def is_user_file(path: str) -> bool:
    return not (path.startswith((STDLIB + os.sep, PACKAGE + os.sep, "<")) or "-packages" + os.sep in path)


def is_tracing() -> bool:
    """Replaced by torch's own test, which dynamo folds to True."""
    return False


def hide_from_dynamo(original: Any, wrapped: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo cannot trace a C wrapper, and would break the graph. It traces this, and finds only the original."""

    @functools.wraps(original)
    def hook(*args: Any, **kwargs: Any) -> Any:
        if is_tracing():
            return original(*args, **kwargs)
        return wrapped(*args, **kwargs)

    return hook


class Patcher:
    """An import finder that finds nothing itself, and calls back once a module has been run."""

    def __init__(self) -> None:
        self.missing: list[str] = []
        self._waiting: dict[str, list[Callable[[Any], None]]] = {}
        sys.meta_path.insert(0, self)

    def when_imported(self, name: str, callback: Callable[[Any], None]) -> None:
        self._waiting.setdefault(name, []).append(callback)
        if name in sys.modules:
            self._imported(sys.modules[name], name)

    def _imported(self, module: ModuleType, name: str) -> None:
        for callback in self._waiting.pop(name, ()):
            try:
                callback(module)
            except Exception as error:
                _native.fault(f"cannot hook {name}: {error!r}")

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        callbacks = self._waiting.pop(name, None)  # so that another finder of this kind, asking us back, gets None
        if callbacks is None:
            return None
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._waiting[name] = callbacks
        loader: Any = spec and spec.loader
        if isinstance(loader, type) or not hasattr(loader, "exec_module") or not hasattr(loader, "__dict__"):
            return spec
        run = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            vars(loader).pop("exec_module", None)
            run(module)
            self._imported(sys.modules.get(name, module), name)

        loader.exec_module = exec_module
        return spec

    def patch(
        self,
        root: Any,
        path: str,
        role: str,
        callback: Callable[..., object] | None = None,
        *,
        traceable: bool = True,
        needed_for: str = "",
    ) -> Any:
        """Wraps `root.<path>` and returns the wrapper. If it is not there, the report says what was lost.

        A function is `traceable` if it may be called from code that dynamo compiles.
        """
        *owners, name = path.split(".")
        try:
            owner = functools.reduce(getattr, owners, root)
            original = getattr(owner, name)
            wrapper = _native.wrap(original, role, callback)
            if traceable:
                wrapper = hide_from_dynamo(original, wrapper)
            setattr(owner, name, wrapper)
        except (AttributeError, TypeError):
            if needed_for:
                self.missing.append(needed_for)
            return None
        return wrapper
