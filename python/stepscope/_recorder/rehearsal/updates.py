"""Backward passes, clipping, optimizer steps, and what the parameters hold at each."""

from __future__ import annotations

import contextlib
import math

from stepscope import _native
from stepscope._native import rehearsal
from stepscope._recorder.rehearsal import acts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stepscope._recorder.patching import Patcher
    from stepscope._recorder.rehearsal.calls import Calls
    from stepscope._recorder.rehearsal.models import Models
    from stepscope._recorder.rehearsal.operators import Operators
    from stepscope._recorder.rehearsal.reading import Reader
    from stepscope._recorder.rehearsal.schedulers import Schedulers

SEARCHED_PASSES = 4  # for parameters that are in no module
MOST_VALUES_OF_A_METRIC = 16
EXCHANGES = "allreduce allgather _allgather_base all_gather_single broadcast reduce_scatter _reduce_scatter_base send"


def _number(value: Any) -> float:
    with contextlib.suppress(Exception):
        return float(value)
    return math.nan


class Updates:
    def __init__(
        self,
        torch: Any,
        patcher: Patcher,
        reader: Reader,
        models: Models,
        calls: Calls,
        operators: Operators,
        schedulers: Schedulers,
    ) -> None:
        self._reader = reader
        self._models, self._calls, self._operators, self._schedulers = models, calls, operators, schedulers
        self._backwards = self._steps = self._open_steps = 0
        self._unscaled_loss: list[Any] | None = None
        self._has_exchanged = False
        self._around_step = self._step_begins, self._step_ends

        patch = patcher.patch
        patch(torch, "_C._ImperativeEngine.run_backward", "surround", (self._backward_begins, self._backward_ends))
        patch(torch, "optim.Optimizer.profile_hook_step", "observe", self._step_made)
        patch(torch, "amp.GradScaler.scale", "observe", self._scaled)
        patch(torch, "amp.GradScaler.unscale_", "observe", self._unscaled)
        patch(torch, "amp.GradScaler.step", "surround", (self._scaler_begins, self._scaler_ends))
        cleared, clipped, exchanged = self._cleared, self._clipped, self._exchanged
        for owner in ("optim.Optimizer", "nn.Module"):
            patch(torch, f"{owner}.zero_grad", "observe", cleared)
        for name in ("clip_grad_norm_", "clip_grad_value_"):
            patch(torch, f"nn.utils.{name}", "observe", clipped)
        for name in EXCHANGES.split():
            patch(torch, f"distributed.ProcessGroup.{name}", "observe", exchanged)

    def _cleared(self, *_: object) -> None:
        if self._reader.follows():
            rehearsal.note(acts.CLEAR)

    def _note(self, kind: int, subject: int, flags: int, parameters: list[Any], value: float = 0) -> None:
        """The origin of a gradient that is not finite comes first."""
        states = self._reader.states(parameters, kind != acts.BACKWARD_END) if parameters else []
        spoilt = (each for (_, each), state in zip(parameters, states, strict=True) if not math.isfinite(state[4]))
        if kind != acts.BACKWARD and (first := next(spoilt, None)) is not None:
            self._reader.trace(first.grad)
        rehearsal.note(kind, subject, flags, value=value)
        rehearsal.note_states(states)
        if kind == acts.STEP and any(math.isnan(state[5]) for state in states):
            rehearsal.end()

    def _backward_begins(self, args: tuple[Any, ...], kwargs: Any) -> object:
        calls = self._calls
        if not (kwargs or {}).get("accumulate_grad", True) or calls.in_backward or not self._reader.follows():
            return None
        calls.settle(forgets_modes=True)
        self._operators.begin()
        self._backwards += 1
        roots = _native.batch_tensors(args[1])
        losses, self._unscaled_loss = self._unscaled_loss, None
        flags = acts.IS_SCALED * (losses is not None)
        flags |= acts.NOT_FINITE * any(loss.numel() == 1 and self._reader.trace(loss) for loss in losses or roots)
        if self._backwards <= SEARCHED_PASSES:
            self._models.find_leaves(roots)
        parameters = self._models.census() if rehearsal.watches() else []
        self._schedulers.describe()
        self._note(acts.BACKWARD, 0, flags, parameters)
        self._has_exchanged, calls.in_backward = False, True
        return True

    def _backward_ends(self, _token: object, _failure: object) -> None:
        self._calls.in_backward = False
        self._operators.end_pass()
        rehearsal.watch_origins()
        self._note(acts.BACKWARD_END, 0, 0, self._models.last_census() if rehearsal.watches() else [])
        rehearsal.pause_scanning(self._open_steps > 0)

    def _step_made(self, step: object, _args: object, _kwargs: object) -> None:
        _native.hook(step, "surround", self._around_step)

    def _step_begins(self, args: tuple[Any, ...], kwargs: Any) -> object:
        """A hook of a device's backward pass may step on autograd's thread."""
        if not args or not (self._calls.in_backward or self._reader.follows()):
            return None
        self._open_steps += 1
        has_closure = callable(args[1] if len(args) > 1 else (kwargs or {}).get("closure"))
        rehearsal.pause_scanning(not has_closure)
        return (args[0],)

    def _step_ends(self, token: tuple[Any], failure: object) -> None:
        (optimizer,) = token
        self._open_steps -= 1
        rehearsal.pause_scanning(False)
        if failure is None:
            self._steps += 1
            self._note_step(optimizer, is_skipped=_number(vars(optimizer).get("found_inf", 0)) > 0)

    def _note_step(self, optimizer: Any, is_skipped: bool) -> None:
        models, groups = self._models, vars(optimizer).get("param_groups", ())
        self._calls.settle(forgets_modes=True)
        if not models.has_described(optimizer):
            models.census()
        rates = [_number(group.get("lr")) for group in groups]
        parameters = models.held_by(optimizer) if rehearsal.watches() else []
        number = models.optimizer_number(optimizer)
        self._note(acts.STEP, number, acts.IS_SKIPPED * is_skipped, parameters, max(rates, default=math.nan))

    def _scaled(self, _result: object, args: tuple[Any, ...], _kwargs: object) -> None:
        self._unscaled_loss = _native.batch_tensors(args[1:]) if args[0].is_enabled() else None

    def _unscaled(self, _result: object, args: tuple[Any, ...], _kwargs: object) -> None:
        if args[0].is_enabled() and self._reader.follows():
            rehearsal.note(acts.UNSCALE, value=_number(args[0].get_scale()))

    def _scaler_begins(self, args: tuple[Any, ...], kwargs: Any) -> object:
        """A fused optimizer unscales within its step."""
        if not args[0].is_enabled() or not self._reader.follows():
            return None
        self._unscaled(None, args, None)
        return args[1] if len(args) > 1 else (kwargs or {}).get("optimizer"), self._steps

    def _scaler_ends(self, token: tuple[Any, int], failure: object) -> None:
        optimizer, steps = token
        if failure is None and steps == self._steps and "param_groups" in vars(optimizer):
            self._note_step(optimizer, is_skipped=True)

    def _clipped(self, _result: object, args: tuple[Any, ...], kwargs: Any) -> None:
        limit = args[1] if len(args) > 1 else (kwargs or {}).get("max_norm", (kwargs or {}).get("clip_value"))
        if self._reader.follows():
            rehearsal.note(acts.CLIP, value=_number(limit))

    def _exchanged(self, _result: object, args: tuple[Any, ...], _kwargs: object) -> None:
        is_large = any(tensor.numel() > MOST_VALUES_OF_A_METRIC for tensor in _native.batch_tensors(args[1:]))
        if is_large and not self._has_exchanged and self._backwards:
            self._has_exchanged = True
            rehearsal.note(acts.EXCHANGE)
