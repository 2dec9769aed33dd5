"""What `check` observes in PyTorch. src/recorder/rehearsal.c says when to look closely, and when an epoch ends."""

from __future__ import annotations

from stepscope._recorder.rehearsal.calls import Calls
from stepscope._recorder.rehearsal.epochs import Epochs
from stepscope._recorder.rehearsal.models import Models
from stepscope._recorder.rehearsal.operators import Operators
from stepscope._recorder.rehearsal.reading import Reader
from stepscope._recorder.rehearsal.schedulers import Schedulers
from stepscope._recorder.rehearsal.updates import Updates

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stepscope._recorder.notes import Notes
    from stepscope._recorder.patching import Patcher


def _run_eagerly(dynamo: Any) -> None:
    """Compiling could take the whole budget, and would hide the operators."""
    if hasattr(dynamo, "set_stance"):
        dynamo.set_stance("force_eager")
    else:
        dynamo.config.disable = True


def install(patcher: Patcher, notes: Notes) -> None:
    def hook(torch: Any) -> None:
        reader, models = Reader(torch), Models(torch, patcher)
        operators = Operators(torch, patcher, models)
        calls = Calls(torch, patcher, reader, models, operators)
        Updates(torch, patcher, reader, models, calls, operators, Schedulers(torch, patcher, models))
        Epochs(torch, patcher, notes, reader, calls)

    patcher.when_imported("torch", hook)
    patcher.when_imported("torch._dynamo", _run_eagerly)
