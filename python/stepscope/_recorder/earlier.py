"""What was made before the recorder started in a live interpreter, and so was seen by no hook."""

from __future__ import annotations

import gc
import linecache
import sys
from typing import TYPE_CHECKING, Any

from stepscope import _native, _notebook
from stepscope._recorder import libraries

if TYPE_CHECKING:
    from stepscope._recorder.notes import Notes
    from stepscope._recorder.pytorch import PyTorch
    from stepscope._recorder.session import Session

MOST_CELLS = 1000


def _note_cells(notes: Notes) -> None:
    numbers = getattr(getattr(_notebook.running_shell(), "compile", None), "_filename_map", {})
    for file, number in sorted(numbers.items(), key=lambda cell: cell[1])[-MOST_CELLS:]:
        libraries.note_cell(notes, file, number, "".join(linecache.getlines(file)))


def _subclasses(kind: type) -> list[type]:
    subclasses: list[type] = type.__subclasses__(kind)
    return [kind, *(below for subclass in subclasses for below in _subclasses(subclass))]


def _adopt_loaders(torch: Any, recorder: PyTorch) -> None:
    """A pass that is under way, or whose workers persist, has an iterator that knows its sampler but not its loader."""
    data = torch.utils.data
    kinds = {id(kind) for base in (data.DataLoader, data.dataloader._BaseDataLoaderIter) for kind in _subclasses(base)}
    found = [each for each in gc.get_objects() if id(type(each)) in kinds and "_dataset_kind" in vars(each)]
    loaders = {id(each._index_sampler): each for each in found if isinstance(each, data.DataLoader)}
    for each in found:
        if not isinstance(each, data.DataLoader) and (loader := loaders.get(id(each._index_sampler))) is not None:
            recorder.loaders.adopt(loader, each)


def _adopt_graphs(recorder: PyTorch) -> None:
    """Dynamo leaves each compiled graph among the globals of the function that it came from."""
    for module in list(sys.modules.values()) if "torch._dynamo" in sys.modules else ():
        members = object.__getattribute__(module, "__dict__") if isinstance(module, type(sys)) else {}
        for name in [name for name in list(members) if isinstance(name, str) and name.startswith("__compiled_fn")]:
            recorder.compiler.used |= _native.hook(members[name], "graph", None, False)


def adopt(session: Session) -> None:
    _note_cells(session.notes)
    recorder = session.torch
    if recorder is None:
        return
    torch = sys.modules["torch"]
    steps = [vars(kind).get("step") for kind in _subclasses(torch.optim.Optimizer)]
    recorder.adopt([step for step in steps if getattr(step, "hooked", False)])
    _adopt_loaders(torch, recorder)
    _adopt_graphs(recorder)
