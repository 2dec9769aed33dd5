"""Which modules depend on their mode, and which call of `train` or `eval` gave each the mode that it has."""

from __future__ import annotations

import weakref

from stepscope import _native
from stepscope._recorder.module_names import unwrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from stepscope._recorder.patching import Patcher

RATES = ("dropout", "drop_prob", "attention_dropout")  # of modules that drop without a Dropout of their own


def keeps_statistics(torch: Any, module: Any) -> bool:
    return isinstance(module, torch.nn.modules.batchnorm._NormBase) and bool(vars(module).get("track_running_stats"))


def depends_on_mode(torch: Any, module: Any) -> bool:
    own = vars(module)
    if isinstance(module, torch.nn.RNNBase) and own.get("num_layers") == 1:
        return False
    drops = isinstance(module, torch.nn.modules.dropout._DropoutNd) or type(module).__name__ == "StochasticDepth"
    rates = (own.get(name) for name in (("p",) if drops else RATES))
    return keeps_statistics(torch, module) or any(type(rate) is float and rate > 0 for rate in rates)


class Switch:
    """An outermost call, which answers for every module that it changes."""

    def __init__(self, module: Any, to_train: bool, time: int) -> None:
        self.module, self.stack = weakref.ref(module), _native.stack()
        self.to_train, self.time = to_train, time


class Switches:
    def __init__(self, torch: Any, patcher: Patcher, clock: Callable[[], int] = int) -> None:
        self._clock = clock
        self._open: Switch | None = None
        self._last: dict[int, tuple[weakref.ref[Any], Switch]] = {}
        patcher.patch(torch, "nn.Module.train", "surround", (self._begins, self._ends))

    def last(self, module: Any) -> Switch | None:
        held, switch = self._last.get(id(module), (type(None), None))
        return switch if held() is module else None

    def _begins(self, args: tuple[Any, ...], kwargs: Any) -> object:
        module, mode = args[0], bool(args[1] if len(args) > 1 else (kwargs or {}).get("mode", True))
        switch, is_outermost = self._open, self._open is None
        if switch is None:
            switch = self._open = Switch(unwrap(module), mode, self._clock())
        last = self.last(module)
        if vars(module).get("training") != mode or (last is not None and last.module() is switch.module()):
            self._last[id(module)] = weakref.ref(module), switch
        return is_outermost or None

    def _ends(self, _token: object, _failure: object) -> None:
        self._open = None
