"""The script's signal handlers, and the sampler's. src/extension/signals.c says why the script's need a guard."""

from __future__ import annotations

import sys

from stepscope import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from stepscope._recorder.patching import Patcher


def _handlers() -> dict[int, object]:
    signals = sys.modules["_signal"]
    return {number: signals.getsignal(number) for number in range(1, signals.NSIG)}


def _register(handlers: dict[int, object], also: int = 0) -> None:
    for number, handler in handlers.items():
        if callable(handler) or number == also:  # Python's own for Ctrl-C, at least
            _native.swap_handler(sys.modules["_signal"].signal, number, handler)


def install(patcher: Patcher, sampling: bool) -> None:
    """For the main thread."""
    signals, handlers = sys.modules["_signal"], _handlers()
    if sampling and not callable(handlers[signals.SIGURG]):
        _native.swap_handler(signals.signal, signals.SIGURG, _native.sampler_handler())
        _native.prepare_sampler()
    patcher.patch(signals, "signal", "set_handler", handlers[signals.SIGURG])
    patcher.patch(signals, "getsignal", "get_handler", handlers[signals.SIGURG])
    patcher.patch(signals, "set_wakeup_fd", "set_wakeup_fd")
    _register(handlers)


def remove_after(unhook: Callable[[], None]) -> None:
    """While the hooks are on, they show each handler as the script knows it."""
    signals, handlers = sys.modules["_signal"], _handlers()
    unhook()
    if handlers[signals.SIGURG] is None:  # a native one
        handlers[signals.SIGURG] = signals.SIG_DFL
    _register(handlers, also=signals.SIGURG)
