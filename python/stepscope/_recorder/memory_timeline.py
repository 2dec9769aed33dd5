"""Logs every allocation of two steps, and the sizes that tell a batch's tensors from the weights.
evidence/memory/timeline.h describes the log."""

from __future__ import annotations

import itertools
import math

from stepscope import _native
from stepscope._native import allocations
from stepscope._recorder.memory_saved import MOST_NODES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from stepscope._recorder.memory_device import Device
    from stepscope._recorder.patching import Patcher

STEPS_IN_A_LOG, MOST_LOGS = 2, 4
MOST_EVENTS, EVENTS_IN_A_FACT, MOST_SIZES = 1 << 20, 1500, 1000
RESHAPING = ("TBackward", "Transpose", "Permute", "View", "UnsafeView", "Reshape", "ToCopy", "Clone", "Alias", "Select")


class Host:
    """What a Device offers, for the CPU."""

    def keep_events(self, most: int) -> None:
        allocations.start(True, most)

    def count_events(self) -> tuple[int, int]:
        return allocations.count_events(), allocations.counters()[0]

    def events(self) -> list[tuple[int, int]]:
        return allocations.events()


class Timeline:
    def __init__(self, torch: Any, patcher: Patcher, write: Callable[[str, dict[str, object]], None]) -> None:
        self._torch, self._write = torch, write
        self._source: Host | Device | None = None  # while a log is open
        self._logs = self._steps = self._began = self._facts = self._written = 0
        self._weighed: object = None
        self._marks: list[tuple[int, str]] = []
        self._start_bytes = 0
        self._batched: set[int] = set()
        self._paired: set[int] = set()
        self._is_opaque = False
        patcher.patch(torch, "nn.Module._call_impl", "surround", (self._before_module, None), insist=False)
        patcher.patch(torch, "_C._ImperativeEngine.run_backward", "surround", (self._before_backward, None))

    def forget(self) -> None:
        """For a forked child."""
        self._source = None

    def mark(self, phase: str) -> None:
        if self._source and (not self._marks or self._marks[-1][1] != phase):
            self._marks.append((self._source.count_events()[0] - self._began, phase))

    def after_step(self, device: Device | None, weighed: object, parameters: list[Any]) -> None:
        """A log begins again if the weights' sizes change, as when a gradient scaler first lets the optimizer step."""
        try:
            if self._source:
                self._flush(self._source, parameters)
            if self._source and self._steps == STEPS_IN_A_LOG:
                self._source.keep_events(0)
                self._source = None
            if not self._source and weighed != self._weighed and self._logs < MOST_LOGS:
                self._weighed = weighed
                self._begin(device or Host())
        except Exception as error:  # the rest of the profile does not depend on it
            self._source, self._logs = None, MOST_LOGS
            self._write("memory_timeline", {"unknown": str(error) or repr(error)})

    def _begin(self, source: Host | Device) -> None:
        source.keep_events(MOST_EVENTS)
        self._began, self._start_bytes = source.count_events()
        self._source, self._logs, self._steps, self._written = source, self._logs + 1, 0, 0

    def _flush(self, source: Host | Device, parameters: list[Any]) -> None:
        count, end_bytes = source.count_events()
        count -= self._began
        kept = source.events()
        if not self._written <= count <= min(len(kept), MOST_EVENTS - 1):
            raise OverflowError("its allocations were too many, or the script keeps a history of its own")
        events = kept[len(kept) - count :]
        for (first, phase), (end, _) in itertools.pairwise([(self._written, "other"), *self._marks, (count, "")]):
            for at in range(first, max(end, first + 1), EVENTS_IN_A_FACT):
                part = events[at : min(end, at + EVENTS_IN_A_FACT)]
                self._facts += 1
                columns = {"addresses": [address for address, _ in part], "sizes": [size for _, size in part]}
                self._write("memory_events", {"id": self._facts, "log": self._logs, "phase": phase, **columns})
        facts = {"log": self._logs, "events": count, "earlier_events": self._written, "is_opaque": self._is_opaque}
        facts.update(start_bytes=self._start_bytes, end_bytes=end_bytes)
        self._marks, self._written, self._steps = [], count, self._steps + 1
        sizes = {
            "weights": {parameter.numel() for parameter in parameters},
            "batched": self._batched,
            "paired": self._paired,
        }
        largest = {name: sorted(counts)[-MOST_SIZES:] for name, counts in sizes.items()}
        self._write("memory_timeline", {**facts, **largest})

    def _before_module(self, args: tuple[Any, ...], kwargs: object) -> None:
        """A frozen or checkpointed module leaves nothing in the graph."""
        if self._source and _native.phase() != "compile":
            tensors = _native.batch_tensors((args[1:], kwargs))
            self._batched.update(tensor.numel() for tensor in tensors if type(tensor) is self._torch.Tensor)

    def _before_backward(self, args: tuple[Any, ...], _kwargs: object) -> None:
        if not self._source:
            return
        try:
            self._read_graph(getattr(tensor, "grad_fn", None) for tensor in args[1])
        except Exception:
            self._is_opaque = True

    def _is_of_weight(self, node: Any) -> bool:
        while node is not None and type(node).__name__.startswith(RESHAPING):
            node = node.next_functions[0][0]
        return isinstance(getattr(node, "variable", None), self._torch.nn.Parameter)

    def _read_graph(self, roots: Iterable[Any]) -> None:
        nodes = list(filter(None, roots))
        seen = set(nodes)
        for node in itertools.islice(nodes, MOST_NODES):  # which grows meanwhile
            earlier = [before for before, _ in node.next_functions]
            fresh = [before for before in dict.fromkeys(earlier) if before is not None and before not in seen]
            seen.update(fresh)
            nodes += fresh
            if self._is_of_weight(node):
                continue
            name, shapes = type(node).__name__, [tuple(output.shape) for output in node._input_metadata]
            self._batched.update(map(math.prod, shapes))
            self._is_opaque |= name.startswith("CompiledFunction")
            is_product = name.startswith(("MmBackward", "CdistBackward", "EuclideanDist"))
            if is_product and all(earlier) and not any(map(self._is_of_weight, earlier)):
                self._paired.update(math.prod(shape) for shape in shapes if shape[-1] == shape[-2])
