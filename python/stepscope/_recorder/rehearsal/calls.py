"""Calls of modules, and the mode that dropout and batch normalisation run in."""

from __future__ import annotations

from stepscope._native import rehearsal
from stepscope._recorder.averaging import Averaging
from stepscope._recorder.modes import Switches, depends_on_mode, keeps_statistics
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


class Calls:
    def __init__(self, torch: Any, patcher: Patcher, reader: Reader, models: Models, operators: Operators) -> None:
        self.in_backward = False
        self._torch, self._reader, self._models, self._operators = torch, reader, models, operators
        self._open: list[tuple[About, bool]] = []  # and whether it depends on its mode
        self._noted: set[tuple[int, int]] = set()
        self._awaits_use: About | None = None
        self._switches, self._averaging = Switches(torch, patcher, rehearsal.evaluated), Averaging(torch, patcher)

        patcher.patch(torch, "nn.Module._call_impl", "surround", (self._enter, self._leave), insist=False)
        dropped = self._dropped
        for name in DROPOUTS:
            patcher.patch(torch, name, "observe", dropped)
            patcher.patch(torch, f"{name}_", "observe", dropped)

    def _note_mode(self, about: About, flags: int, is_on: bool, given: object) -> None:
        module = about.module()
        switch = self._switches.last(module)
        flags |= acts.IS_ON * is_on | acts.WITH_GRAD * self._torch.is_grad_enabled()
        flags |= acts.IN_TRAIN_MODE * bool(getattr(module, "training", False))
        flags |= acts.GETS_GRADIENT * (isinstance(given, self._torch.Tensor) and given.requires_grad)
        if (about.number, flags) in self._noted or not rehearsal.watches():
            return
        self._noted.add((about.number, flags))
        if switch is None or (asked := switch.module()) is None:
            rehearsal.note(acts.MODE, about.number, flags)
            return
        flags |= acts.BY_TRAIN * switch.to_train
        other = self._models.about(asked).number
        rehearsal.note(acts.MODE, about.number, flags, other=other, other_frame=switch.stack, digest=switch.time)

    def _dropped(self, _result: object, args: tuple[Any, ...], _kwargs: object) -> None:
        """Outside any module, as in Lightning's `validation_step`, it goes by the model that has just run."""
        owner, depends = self._open[-1] if self._open else (self._awaits_use, False)
        drops = len(args) == 3 and isinstance(args[1], float) and args[1] > 0
        if not owner or depends or not drops or not self._reader.follows():
            return
        if self._open or (args[2] and not self._torch.is_grad_enabled()):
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
        flags |= acts.BYPASSES * self._averaging.is_bypassed(called)
        flags |= acts.IS_UNSYNCED * self._averaging.is_switched_off(called)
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
        if about is None or (not self._open and next(called.parameters(), None) is None):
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
        depends = depends_on_mode(self._torch, module)
        if depends:
            kind = acts.OF_STATISTICS * keeps_statistics(self._torch, module)
            self._note_mode(about, kind, bool(module.training), args[1] if len(args) > 1 else None)
        self._open.append((about, depends))
        return True

    def _leave(self, _token: object, _failure: object) -> None:
        self._open.pop()
        if not self._open:
            self._models.in_forward = False
            rehearsal.set_in_module(False)
