"""The module calls that led up to a backward pass, each with the sequence numbers of the autograd nodes that it built.

Nothing here keeps a module or a tensor alive.
"""

from __future__ import annotations

import threading
import weakref
from collections import deque

from stepscope import _native
from stepscope._recorder.memory_holders import storage_of
from stepscope._recorder.module_names import is_compiled, unwrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

MOST_CALLS = 100_000
ROUNDS = 3  # a GAN's generator runs two backward passes before its own


def kept_bytes(tensor: Any, storage: Any) -> int:
    """A view keeps its whole base. But one without a gradient may be a batch, whose dataset is there in any case."""
    whole = int(storage.nbytes())
    return whole if tensor.requires_grad else min(whole, int(tensor.nbytes))


class Call:
    __slots__ = ("caller", "end", "first", "index", "inputs", "is_compiled", "module")

    def __init__(self, module: Any, caller: Call | None, index: int, first: int) -> None:
        self.module, self.is_compiled = weakref.ref(unwrap(module)), is_compiled(module)
        self.caller, self.index = caller, index
        self.first, self.end = first, first
        self.inputs: list[tuple[Any, int]] = []  # a weak reference to the storage, and bytes


class Calls(threading.local):
    """Each thread numbers its own nodes. A round is what it called between two backward passes."""

    def __init__(self, torch: Any, builders: set[int]) -> None:
        self.has_overflowed = False
        self._torch, self._builders = torch, builders
        self._rounds: deque[list[Call]] = deque([[]], ROUNDS)
        self._open: Call | None = None

    def enter(self, module: Any, given: object) -> Call | None:
        torch, caller, calls = self._torch, self._open, self._rounds[-1]
        if caller.is_compiled if caller else not torch.is_grad_enabled():
            return None
        if torch._C._current_graph_task_id() >= 0 or torch._C._is_tracing() or _native.phase() == "compile":
            return None
        if len(calls) >= MOST_CALLS:
            self.has_overflowed = True
            return None
        call = self._open = Call(module, caller, len(calls), torch.autograd._get_sequence_nr())
        calls.append(call)
        for tensor in _native.batch_tensors(given):
            if type(tensor) is torch.Tensor and (storage := storage_of(tensor)) is not None:
                reference = torch.multiprocessing.reductions.StorageWeakRef(storage)
                call.inputs.append((reference, kept_bytes(tensor, storage)))
        return call

    def leave(self, call: Call) -> None:
        self._open, call.end = call.caller, self._torch.autograd._get_sequence_nr()
        if call.caller is not None:
            return
        if call.end > call.first:
            self._builders.add(threading.get_ident())
        elif call in self._rounds[-1][call.index : call.index + 1]:  # such as a loader's transform
            del self._rounds[-1][call.index :]

    def input_bytes(self) -> int:
        """Of the latest round. It grows with the batch."""
        return sum(size for call in self._rounds[-1] for _, size in call.inputs)

    def since(self, sequence: int) -> Iterator[Call]:
        """The rounds that built this node or later ones. Calls that are under way count up to now."""
        call = self._open
        while call is not None:
            call.end, call = self._torch.autograd._get_sequence_nr(), call.caller
        for calls in self._rounds:
            if any(call.end > sequence for call in calls):
                yield from calls

    def end_round(self) -> None:
        if self._open is None or len(self._rounds[-1]) >= MOST_CALLS:
            self._rounds.append([])
            self.has_overflowed = False
