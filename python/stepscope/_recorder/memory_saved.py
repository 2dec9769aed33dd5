"""An autograd graph, and the tensors that its nodes have saved. Nothing is unpacked, so nothing is recomputed."""

from __future__ import annotations

import contextlib
from collections import Counter

from stepscope import _native
from stepscope._recorder.memory_calls import kept_bytes
from stepscope._recorder.memory_holders import storage_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

MOST_NODES = 200_000
MOST_INPUTS = 3
NO_SEQUENCE = 2**63  # a leaf's node has a number above this


def _checkpoint_of(unpack_hook: Any) -> Any:
    """One that is not reentrant keeps its inputs outside the graph, in this object."""
    for cell in getattr(unpack_hook, "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # an empty cell
            if type(cell.cell_contents).__name__ == "_CheckpointFrame":
                return cell.cell_contents
    return None


class Graph:
    """It keeps the nodes alive, so it must be gone before the backward pass begins."""

    def __init__(self, torch: Any, outputs: Iterable[Any], is_measured: Callable[[Any], bool]) -> None:
        self.nodes = list({tensor.grad_fn: None for tensor in outputs if getattr(tensor, "grad_fn", None)})
        self.saves: list[tuple[int, int, int, int, int]] = []  # node, storage, address, bytes, elements
        self.weights: set[int] = set()  # the storages of parameters
        self._torch, self._is_measured = torch, is_measured
        self._indices = {node: index for index, node in enumerate(self.nodes)}
        self._known_slots: dict[type, list[str]] = {}
        self._checkpoints: dict[Any, list[int]] = {}  # the nodes in each
        self._uses = Counter(range(len(self.nodes)))
        for index, node in enumerate(self.nodes):  # which grows meanwhile
            if index == MOST_NODES:
                raise OverflowError(f"the autograd graph has more than {MOST_NODES:,} nodes")
            self._follow(node)
            self._read(index)
        for checkpoint, indices in self._checkpoints.items():
            first = min(indices, key=lambda index: self.nodes[index]._sequence_nr())
            for saved in self._only_saved(getattr(checkpoint, "saved_args", ())):
                self._add_saves(first, saved.data, is_operand=False)
        self.saves.sort(key=lambda save: save[0])

    def _follow(self, node: Any) -> None:
        for earlier, _ in node.next_functions:
            if earlier is not None:
                if earlier not in self._indices:
                    self._indices[earlier] = len(self.nodes)
                    self.nodes.append(earlier)
                self._uses[self._indices[earlier]] += 1

    def _slots(self, node: Any) -> list[str]:
        kind = type(node)
        if kind not in self._known_slots:
            self._known_slots[kind] = [name for name in dir(kind) if name.startswith("_raw_saved_")]
        return self._known_slots[kind]

    def _read(self, index: int) -> None:
        node = self.nodes[index]
        for slot in self._slots(node):
            with contextlib.suppress(RuntimeError):  # an earlier backward pass has freed them
                for saved in self._only_saved(getattr(node, slot)):
                    self._add_saves(index, saved.data)
                    if (checkpoint := _checkpoint_of(saved.unpack_hook)) is not None:
                        self._checkpoints.setdefault(checkpoint, []).append(index)
        for attribute in getattr(node, "__dict__", {}).values():  # of a function's `ctx`
            self._add_saves(index, attribute)

    def _only_saved(self, held: Any) -> list[Any]:
        items = held if isinstance(held, tuple | list) else (held,)
        return [item for item in items if type(item) is self._torch._C._autograd.SavedTensor]

    def _add_saves(self, node: int, held: object, is_operand: bool = True) -> None:
        """`held` is a tensor, or what a hook has packed one into."""
        for tensor in _native.batch_tensors(held):
            storage = storage_of(tensor)
            if not self._is_measured(storage):
                continue
            if isinstance(tensor if tensor._base is None else tensor._base, self._torch.nn.Parameter):
                self.weights.add(storage._cdata)
            elements = tensor.numel() if is_operand else 0
            self.saves.append((node, storage._cdata, storage.data_ptr(), kept_bytes(tensor, storage), elements))

    def kept_bytes(self) -> int:
        return sum({storage: size for _, storage, _, size, _ in self.saves if storage not in self.weights}.values())

    def first_sequence(self) -> int:
        return min((node._sequence_nr() for node in self.nodes), default=NO_SEQUENCE)

    def describe(self, index: int) -> dict[str, object]:
        node = self.nodes[index]
        inputs = [self._indices.get(earlier, -1) for earlier, _ in node.next_functions[:MOST_INPUTS]]
        facts = {"name": type(node).__name__, "inputs": inputs, "uses": self._uses[index]}
        if (sequence := node._sequence_nr()) < NO_SEQUENCE:
            facts["sequence"] = sequence
        if "_raw_saved_result" in self._slots(node) and isinstance(dim := getattr(node, "_saved_dim", None), int):
            dimensions = len(node._input_metadata[0].shape)
            facts.update(dimensions=dimensions, is_over_last_dim=dim in (2**64 - 1, -1, dimensions - 1))
        return facts
