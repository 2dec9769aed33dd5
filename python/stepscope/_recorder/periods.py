"""Finds what a script is set to do every so many steps, so that the window can be made to hold it."""

from __future__ import annotations

import ast
import contextlib
import math

from stepscope import _native
from stepscope._recorder.frames import callers, only_users
from stepscope._recorder.variables import loops_around, value_of, variables_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from types import FrameType
    from typing import Any

    from stepscope._recorder.notes import Notes

    Setting = tuple[str, float]  # what happens, and every how many steps
    Counter = tuple[tuple[str, int, int], int]  # its file, line and limit; and its value

EPOCH_END, EVALUATION, CHECKPOINT = "an epoch's end", "the evaluation", "the checkpoint"


def _hugging_face(variables: dict[str, Any]) -> Iterator[Setting]:
    args, state = variables["self"].args, variables["self"].state
    for what, kind in ((EVALUATION, "eval"), (CHECKPOINT, "save"), ("the logging", "logging")):
        if getattr(args, f"{kind}_strategy") == "steps":
            yield what, getattr(state, f"{kind}_steps")
    if state.epoch and not state.epoch.is_integer():
        yield EPOCH_END, round(state.global_step / state.epoch)


def _lightning(variables: dict[str, Any]) -> Iterator[Setting]:
    trainer = variables["self"]
    epoch = trainer.num_training_batches / trainer.accumulate_grad_batches
    if trainer.enable_validation and trainer.val_check_batch:
        within = trainer.val_check_batch / trainer.accumulate_grad_batches
        yield EVALUATION, within if within != epoch else epoch * (trainer.check_val_every_n_epoch or 1)
    for callback in trainer.checkpoint_callbacks:
        yield (
            CHECKPOINT,
            getattr(callback, "_every_n_train_steps", 0) or epoch * getattr(callback, "_every_n_epochs", 0),
        )
    yield EPOCH_END, epoch


def _stable_baselines(variables: dict[str, Any]) -> Iterator[Setting]:
    model = variables["self"]
    if hasattr(model, "rollout_buffer"):
        calls, rows = model.n_steps, model.n_steps * model.n_envs
        steps = getattr(model, "n_epochs", 1) * -(-rows // getattr(model, "batch_size", rows))
    else:
        calls = model.train_freq.frequency
        steps = model.gradient_steps if model.gradient_steps >= 0 else calls * model.n_envs
    yield "the rollout", steps
    for callback in getattr(variables["callback"], "callbacks", [variables["callback"]]):
        for what, name in ((EVALUATION, "eval_freq"), (CHECKPOINT, "save_freq")):
            yield what, getattr(callback, name, 0) * steps / calls


# By the module and function of a frame that is on the stack during a step.
FRAMEWORKS: dict[tuple[str, str], Callable[[dict[str, Any]], Iterator[Setting]]] = {
    ("transformers.trainer", "train"): _hugging_face,
    ("lightning.pytorch.trainer.trainer", "fit"): _lightning,
    ("pytorch_lightning.trainer.trainer", "fit"): _lightning,
    ("stable_baselines3.common.on_policy_algorithm", "learn"): _stable_baselines,
    ("stable_baselines3.common.off_policy_algorithm", "learn"): _stable_baselines,
}


def _remainders(frame: FrameType) -> Iterator[Counter]:
    """Each `counter % limit` that a condition tests, in the loop that the frame is in."""
    inside = (node for loop in loops_around(frame)[:1] for node in ast.walk(loop))
    tests = [node for node in inside if isinstance(node, ast.Compare | ast.UnaryOp)]
    scopes = (variables_of(frame), frame.f_globals) if tests else ()
    for node in (test.left if isinstance(test, ast.Compare) else test.operand for test in tests):
        if not isinstance(node, ast.BinOp) or not isinstance(node.op, ast.Mod):
            continue
        counter = node.left
        if isinstance(counter, ast.BinOp) and isinstance(counter.op, ast.Add | ast.Sub):
            counter = counter.left
        value = value_of(counter, scopes)
        if type(value) is int and type(limit := value_of(node.right, scopes)) is int:
            yield (frame.f_code.co_filename, node.lineno, limit), value


class Periods:
    """It is shown two steps in a row. How far a counter has moved between them turns its limit into steps."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._noted: set[int] = set()
        self._earlier: dict[tuple[str, int, int], int] | None = None

    def look(self, passes: Iterable[tuple[int, int, int]]) -> None:
        counters = {("", number, length): given for number, length, given in passes}
        for frame in only_users(callers()):
            with contextlib.suppress(Exception):  # an odd object must not cost the run
                counters.update(_remainders(frame))
        earlier, self._earlier = self._earlier, counters
        if earlier is None:
            return
        for frame in callers():
            if read := FRAMEWORKS.get((frame.f_globals.get("__name__", ""), frame.f_code.co_name)):
                with contextlib.suppress(Exception):  # another version's names
                    for what, steps in read(variables_of(frame)):
                        self._note(steps, {"what": what})
        for (file, line, limit), value in counters.items():
            if (stride := value - earlier.get((file, line, limit), value)) > 0:
                self._note(limit / stride, {"file": file, "line": line} if file else {"what": EPOCH_END})

    def _note(self, steps: float, about: dict[str, object]) -> None:
        if 1 < steps < 2**40 and (whole := math.ceil(steps)) not in self._noted:
            self._noted.add(whole)
            _native.expect_period(whole)
            self._notes.set("period", {"id": whole, "steps": whole, **about})
