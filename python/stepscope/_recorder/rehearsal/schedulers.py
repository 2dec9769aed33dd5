"""Learning-rate schedulers: where each is built, when it steps, and whether the user's source could step it later."""

from __future__ import annotations

import ast
import functools
import linecache
import operator
import re
import weakref

from stepscope import _native
from stepscope._native import rehearsal
from stepscope._recorder import user_lines
from stepscope._recorder.frames import callers
from stepscope._recorder.rehearsal import acts
from stepscope._recorder.variables import tree_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stepscope._recorder.patching import Patcher
    from stepscope._recorder.rehearsal.models import Models

KINDS = ("LRScheduler", "SequentialLR", "ChainedScheduler", "ReduceLROnPlateau")
MOST_SCHEDULERS = 4096
STEP_CALL = r"([\w.\[\]()'\"]*)\.step\b"


def _waits(test: ast.AST) -> bool:
    """As `epoch > warmup` or `step % 1000 == 0` does."""
    return any(isinstance(node, ast.Lt | ast.LtE | ast.Gt | ast.GtE | ast.Mod) for node in ast.walk(test))


@functools.cache
def _calls_in_source() -> dict[str, int]:
    """The flags for each file that has a call of `step` on something that may be a scheduler."""
    found: dict[str, int] = {}
    for file, line in user_lines.matching(STEP_CALL):
        receivers = [name.lower() for name in re.findall(STEP_CALL, linecache.getline(file, line))]
        if all(re.search("opt|scaler|env", name) and "sched" not in name for name in receivers):
            continue
        branches = (node for node in ast.walk(tree_of(file)) if isinstance(node, ast.If))
        is_late = any(node.lineno <= line <= (node.end_lineno or 0) and _waits(node.test) for node in branches)
        found[file] = found.get(file, 0) | acts.HAS_CALL | acts.HAS_LATE_CALL * is_late
    return found


def _calls_near(files: set[str]) -> int:
    """Those in the files that are running count, if they have any."""
    calls = _calls_in_source()
    return functools.reduce(operator.or_, (calls[file] for file in files & calls.keys() or calls), 0)


class Schedulers:
    def __init__(self, torch: Any, patcher: Patcher, models: Models) -> None:
        self._torch, self._patcher, self._models = torch, patcher, models
        self._numbers: dict[int, tuple[weakref.ref[Any], int]] = {}
        self._new: list[tuple[Any, int]] = []  # held, since the script may have dropped one that it never steps
        self._count = 0
        self._on_step, built = self._stepped, self._built
        for kind in KINDS:
            patcher.patch(torch.optim.lr_scheduler, f"{kind}.__init__", "observe", built)

    def _built(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        if self._count + len(self._new) < MOST_SCHEDULERS:
            self._new.append((args[0], _native.stack()))
            self._patcher.patch(type(args[0]), "step", "observe", self._on_step)

    def _shares_groups(self, optimizer: Any) -> bool:
        own = set(map(id, getattr(optimizer, "param_groups", ())))
        others = (other for other, _ in self._models.optimizers() if other is not optimizer)
        return any(id(group) in own for other in others for group in vars(other).get("param_groups", ()))

    def describe(self) -> None:
        """Called once training is under way, so that the steps which set a scheduler up do not count."""
        for scheduler, stack in self._new:
            optimizer = getattr(scheduler, "optimizer", None)
            while (inner := getattr(optimizer, "__dict__", {}).get("optimizer")) is not None and inner is not optimizer:
                optimizer = inner  # Accelerate's
            if optimizer is None:
                continue
            self._count += 1
            self._numbers[id(scheduler)] = weakref.ref(scheduler), self._count
            is_cosine = type(scheduler) is self._torch.optim.lr_scheduler.CosineAnnealingLR
            rehearsal.note(
                acts.SCHEDULER,
                self._count,
                _calls_near({frame.f_code.co_filename for frame in callers()})
                | acts.SHARES_GROUPS * self._shares_groups(optimizer),
                other=self._models.optimizer_number(optimizer),
                other_frame=stack,
                value=float(scheduler.T_max) if is_cosine else 0,
                tail=acts.texts(type(scheduler).__name__),
            )
        self._new.clear()

    def _stepped(self, _result: object, args: tuple[Any, ...], _kwargs: object) -> None:
        held, number = self._numbers.get(id(args[0]), (type(None), 0))
        if held() is args[0]:
            rehearsal.note(acts.SCHEDULE, number)
