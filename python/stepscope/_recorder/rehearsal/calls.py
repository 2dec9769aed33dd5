"""Calls of modules, and the mode that dropout and batch normalisation run in."""

from __future__ import annotations

from stepscope import _native
from stepscope._native import rehearsal
from stepscope._recorder.module_names import unwrap
from stepscope._recorder.rehearsal import acts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stepscope._recorder.patching import Patcher
    from stepscope._recorder.rehearsal.models import About, Models
    from stepscope._recorder.rehearsal.operators import Operators
    from stepscope._recorder.rehearsal.reading import Reader

DROPOUTS = ("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")
RATES = ("dropout", "drop_prob", "attention_dropout")  # of modules that drop without a Dropout of their own


class Calls:
    def __init__(self, torch: Any, patcher: Patcher, reader: Reader, models: Models, operators: Operators) -> None:
        self.in_backward = False
        self._torch, self._reader, self._models, self._operators = torch, reader, models, operators
        self._open: list[tuple[About, int | None]] = []  # with its flags, if it depends on its mode
        self._noted: set[tuple[int, int]] = set()
        self._awaits_use: About | None = None
        self._switching: list[tuple[About, int, int, int]] = []

        patcher.patch(torch, "nn.Module._call_impl", "surround", (self._enter, self._leave), insist=False)
        patcher.patch(torch, "nn.Module.train", "surround", (self._switch, self._switched))
        dropped = self._dropped
        for name in DROPOUTS:
            patcher.patch(torch, name, "observe", dropped)
            patcher.patch(torch, f"{name}_", "observe", dropped)

    def _switch(self, args: tuple[Any, ...], kwargs: Any) -> object:
        """The outermost call answers for every module that it changes."""
        if not rehearsal.is_followed():
            return None
        module, mode = args[0], args[1] if len(args) > 1 else (kwargs or {}).get("mode", True)
        about, is_outermost = self._models.about(module), not self._switching
        if is_outermost:
            asked = self._models.about(unwrap(module))
            flags = acts.BY_TRAIN * bool(mode) | acts.AFTER_TRAIN * asked.was_asked_to_train
            asked.was_asked_to_train |= bool(mode)
            self._switching.append((asked, _native.stack(), flags, rehearsal.evaluations()))
        switch = self._switching[0]
        if vars(module).get("training") != mode or (about.switch and about.switch[0] is switch[0]):
            about.switch = switch
        return is_outermost or None

    def _switched(self, _token: object, _failure: object) -> None:
        self._switching.clear()

    def _dependence(self, module: Any) -> int | None:
        modules, own = self._torch.nn.modules, vars(module)
        if isinstance(module, modules.batchnorm._NormBase):
            return acts.OF_STATISTICS if own.get("track_running_stats") else None
        if isinstance(module, modules.rnn.RNNBase) and own.get("num_layers") == 1:
            return None
        drops = isinstance(module, modules.dropout._DropoutNd) or type(module).__name__ == "StochasticDepth"
        return (
            0 if any(type(own.get(name)) is float and own[name] > 0 for name in (("p",) if drops else RATES)) else None
        )

    def _note_mode(self, about: About, flags: int, is_on: bool, given: object) -> None:
        asked, stack, how, evaluations = about.switch or (None, 0, 0, 0)
        flags |= how | acts.IS_ON * is_on | acts.WITH_GRAD * self._torch.is_grad_enabled()
        flags |= acts.IN_TRAIN_MODE * bool(getattr(about.module(), "training", False))
        flags |= acts.GETS_GRADIENT * (isinstance(given, self._torch.Tensor) and given.requires_grad)
        if (about.number, flags) not in self._noted and rehearsal.watches():
            self._noted.add((about.number, flags))
            other = asked.number if asked else 0
            rehearsal.note(acts.MODE, about.number, flags, other=other, other_frame=stack, digest=evaluations)

    def _dropped(self, _result: object, args: tuple[Any, ...], _kwargs: object) -> None:
        """Outside any module, as in Lightning's `validation_step`, it goes by the model that has just run."""
        owner, dependence = self._open[-1] if self._open else (self._awaits_use, None)
        if owner and dependence is None and len(args) == 3 and isinstance(args[1], float) and args[1] > 0:
            if self._reader.follows() and (self._open or (args[2] and not self._torch.is_grad_enabled())):
                self._note_mode(owner, acts.IS_FUNCTION, bool(args[2]), args[0])

    def settle(self, forgets_modes: bool) -> None:
        """Something other than a call comes next."""
        if self._awaits_use:
            self._awaits_use = None
            rehearsal.note(acts.USE)
        if forgets_modes:
            self._noted.clear()

    def _note_call(self, called: Any, about: About, flags: int, given: object) -> None:
        self.settle(forgets_modes=False)
        flags |= acts.WAS_TRAINED * about.was_trained
        about.was_trained |= bool(flags & acts.WITH_GRAD and flags & acts.IN_TRAIN_MODE)
        if (wrapper := about.wrapper and about.wrapper()) is not None:
            flags |= acts.BYPASSES * (self._models.about(called).wrapper is not None)
            flags |= acts.IS_UNSYNCED * (not wrapper.require_backward_grad_sync)
        rehearsal.note(
            acts.CALL, about.number, flags, digest=rehearsal.watches() and self._reader.digest_of_data(given)
        )
        self._awaits_use = about
        self._models.in_forward = True
        rehearsal.set_in_module(True)
        rehearsal.pause_scanning(False)

    def _enter(self, args: tuple[Any, ...], kwargs: Any) -> object:
        if self.in_backward or not self._reader.follows():
            return None
        called, with_grad = args[0], self._torch.is_grad_enabled()
        about = self._models.meet(called)
        if about is None or (not about.wrapper and not self._open and next(called.parameters(), None) is None):
            return None
        module = unwrap(called)
        flags = acts.WITH_GRAD * with_grad | acts.IN_TRAIN_MODE * bool(module.training)
        if not self._open:
            if with_grad:
                self._operators.begin()
            self._note_call(called, about, flags, (args[1:], kwargs))
        state = args[2] if len(args) > 2 else (kwargs or {}).get("hx")
        run = flags | acts.CARRIES_STATE * (isinstance(module, self._torch.nn.RNNBase) and state is not None)
        if run not in about.runs:
            about.runs.add(run)
            rehearsal.note(acts.RAN, about.number, run)
        dependence = self._dependence(module)
        if dependence is not None:
            self._note_mode(about, dependence, bool(module.training), args[1] if len(args) > 1 else None)
        self._open.append((about, dependence))
        return True

    def _leave(self, _token: object, _failure: object) -> None:
        self._open.pop()
        if not self._open:
            self._models.in_forward = False
            rehearsal.set_in_module(False)
