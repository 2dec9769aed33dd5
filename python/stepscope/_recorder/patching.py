"""Hooks functions, when the module that holds them is imported."""

from __future__ import annotations

import contextlib
import os
import sys

from stepscope import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from contextlib import AbstractContextManager
    from typing import Any


_after_fork: list[Callable[[], None]] = []  # Python's own list cannot be emptied


def _forked() -> None:
    for function in _after_fork:
        function()


os.register_at_fork(after_in_child=_native.shielded(_forked))


def after_fork(function: Callable[[], None]) -> None:
    _after_fork.append(function)


def forget_forks() -> None:
    _after_fork.clear()


def without_dispatch_modes() -> AbstractContextManager[object]:
    """For operators of our own, which a script's TorchDispatchMode would count, log or replay."""
    modes = sys.modules.get("torch.utils._python_dispatch")
    if modes is None or not modes._len_torch_dispatch_stack():
        return contextlib.nullcontext()
    return modes._disable_current_modes()  # type: ignore[no-any-return]


@contextlib.contextmanager
def unseen(torch: Any) -> Iterator[None]:
    """Autograd, tensor subclasses and modes, such as selective checkpointing's, must not notice."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch.no_grad():
        yield


class Patcher:
    def __init__(self) -> None:
        self.missing: list[str] = []
        self.on_each_import: Callable[[object, str], None] | None = None
        self._waiting: dict[str, list[Callable[[Any], None]]] = {}
        self.patch(sys.modules["_frozen_importlib"], "_load_unlocked", "observe", self._loaded, needed_for="imports")

    def when_imported(self, name: str, callback: Callable[[Any], None]) -> None:
        self._waiting.setdefault(name, []).append(callback)
        if name in sys.modules:
            self._imported(sys.modules[name], name)

    def _loaded(self, module: object, args: tuple[Any, ...], _kwargs: object) -> None:
        self._imported(module, args[0].name)
        if self.on_each_import is not None:
            with contextlib.suppress(Exception):  # an odd module must not cost the run
                self.on_each_import(module, args[0].name)

    def _imported(self, module: object, name: str) -> None:
        for callback in self._waiting.pop(name, ()):
            try:
                callback(module)
            except Exception as error:
                _native.fault(f"cannot instrument {name}: {error!r}")

    def patch(
        self, root: Any, path: str, role: str, callback: object = None, *, insist: bool = True, needed_for: str = ""
    ) -> None:
        """Hooks `root.<path>`. If that cannot be done, the report says what it was needed for.

        `insist` may be False for a function that is only ever called with `*args`.
        """
        function = root
        for name in path.split("."):
            function = getattr(function, name, None)
        if not _native.hook(getattr(function, "__func__", function), role, callback, insist) and needed_for:
            self.missing.append(needed_for)
