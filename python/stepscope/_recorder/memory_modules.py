"""Logs the largest graph that a backward pass was given, with the module calls that built it.
evidence/memory/graph.h describes the log."""

from __future__ import annotations

import itertools
import threading

from stepscope import _native
from stepscope._origin import is_user_file
from stepscope._recorder.memory_calls import MOST_CALLS, ROUNDS, Calls
from stepscope._recorder.memory_holders import storage_of
from stepscope._recorder.memory_saved import Graph
from stepscope._recorder.module_names import Names, own_tensors
from stepscope._recorder.patching import after_fork

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from stepscope._recorder.memory_calls import Call
    from stepscope._recorder.patching import Patcher

    Place = dict[str, object]

ITEMS_IN_A_FACT, LONGEST_NAME = 50, 250  # so that a fact fits in a record
MOST_LOGGED_ITEMS = 2_000_000
MOST_MODELS = 64
LARGER = 1.05
STATISTICS = ("running_mean", "num_batches_tracked", "_u", "min_val")  # of normalisation and quantisation


class Modules:
    def __init__(
        self,
        torch: Any,
        patcher: Patcher,
        write: Callable[[str, dict[str, object]], None],
        is_measured: Callable[[Any], bool],
        origins: Callable[[set[int]], dict[int, Place]],
    ) -> None:
        self._torch, self._write, self._is_measured, self._origins = torch, write, is_measured, origins
        self._names = Names(torch.nn.Module)
        self._has_given_up = False
        self._start()
        after_fork(self._start)
        patcher.patch(torch, "nn.Module._call_impl", "surround", (self._enter, self._leave), insist=False)
        patcher.patch(torch, "_C._ImperativeEngine.run_backward", "surround", (self._before_backward, None))

    def _start(self) -> None:
        self._builders: set[int] = set()  # the threads on which modules have built nodes
        self._calls = Calls(self._torch, self._builders)
        self._input_bytes = self._logged_items = 0
        self._looks_due = 2 * ROUNDS
        self._kept_bytes = -1  # in the graph that was logged
        self._has_had_backward = False  # in this step
        self._has_failed = False  # the log is of a forward pass that raised

    def _give_up(self, why: str) -> None:
        self._has_given_up = True
        if not self._logged_items:
            self._write("memory_graph", {"begins": True, "items": 0, "unknown": why})

    def after_step(self) -> None:
        """The calls must not pile up, or they would look like a leak."""
        if not self._has_had_backward:
            self._calls.end_round()
        self._has_had_backward = False

    def _enter(self, args: tuple[Any, ...], kwargs: object) -> Call | None:
        try:
            return None if self._has_given_up else self._calls.enter(args[0], (args[1:], kwargs))
        except Exception as error:  # the rest of the profile does not depend on it
            self._give_up(f"a module's call could not be followed ({error!r})")
            return None

    def _leave(self, call: Call, failed_with: object) -> None:
        """A forward pass that runs out of memory gets no backward pass, but the inputs lead to what it has built."""
        if failed_with is not None and not self._has_given_up and not self._has_failed:
            self._has_failed = self._look(_native.batch_tensors(failed_with), is_partial=True)
        self._calls.leave(call)

    def _before_backward(self, args: tuple[Any, ...], _kwargs: object) -> None:
        if self._has_given_up or self._torch._C._current_graph_task_id() >= 0:
            return
        creates_graph = len(args) > 4 and args[4]
        if creates_graph:  # the forward pass goes on
            if not all(getattr(output, "is_cpu", True) for output in args[1]):
                self._give_up("the GPU backend builds the graph of a gradient on another thread")
            return
        self._has_had_backward = True
        input_bytes = self._calls.input_bytes()
        if input_bytes > LARGER * self._input_bytes:
            self._input_bytes, self._looks_due = input_bytes, max(self._looks_due, ROUNDS)
        if self._has_failed or self._looks_due > 0:
            self._looks_due -= 1
            self._look(args[1], is_partial=False)
            self._has_failed = False
        self._calls.end_round()

    def _obstacle(self) -> str | None:
        if not hasattr(self._torch._C._autograd.SavedTensor, "unpack_hook"):
            return "this version of PyTorch does not show what autograd has saved"
        if self._builders - {threading.get_ident()}:
            return "modules build autograd graphs on several threads"
        if self._calls.has_overflowed:
            return f"there are more than {MOST_CALLS:,} module calls before a backward pass"
        return None

    def _look(self, outputs: Iterable[Any], is_partial: bool) -> bool:
        """Returns whether it has logged the graph. A script may catch a failure, and go on with smaller batches."""
        if self._logged_items > MOST_LOGGED_ITEMS:
            return False
        if obstacle := self._obstacle():
            self._give_up(obstacle)
            return False
        try:
            graph = Graph(self._torch, outputs, self._is_measured)
            if graph.nodes and (self._has_failed or graph.kept_bytes() > LARGER * self._kept_bytes):
                self._kept_bytes = graph.kept_bytes()
                self._log(graph, list(self._calls.since(graph.first_sequence())), is_partial)
                return True
        except OverflowError as error:
            self._give_up(str(error))
        except Exception as error:
            self._give_up(f"the autograd graph could not be read ({error!r})")
        return False

    def _named_modules(self, calls: list[Call]) -> dict[int, tuple[str, Any]]:
        """By id. The largest model has the plain names."""
        outermost = {id(module): module for call in calls if not call.caller and (module := call.module()) is not None}
        largest_first = sorted(outermost.values(), key=lambda module: -sum(1 for _ in module.parameters()))
        self._names.adopt(largest_first[:MOST_MODELS])
        return {id(module): (name, module) for model in self._names.models[::-1] for name, module in model.modules()}

    def _describe(self, name: str, module: Any) -> dict[str, object]:
        kind = type(module)
        forward = next((vars(base)["forward"] for base in kind.__mro__ if "forward" in vars(base)), None)
        facts: dict[str, object] = {"name": name[:LONGEST_NAME], "type": kind.__name__[:LONGEST_NAME]}
        if (code := getattr(forward, "__code__", None)) and is_user_file(code.co_filename):
            facts.update(file=code.co_filename[: 2 * LONGEST_NAME], line=code.co_firstlineno)
        flags = {
            "keeps_statistics": any(name.endswith(STATISTICS) for name, _ in module.named_buffers()),
            "is_multihead": isinstance(module, self._torch.nn.MultiheadAttention),
            "is_hugging_face": str(getattr(forward, "__module__", "")).startswith("transformers."),
            "offers_sdpa": getattr(kind, "_supports_sdpa", None) is True,
            "offers_checkpointing": getattr(kind, "supports_gradient_checkpointing", None) is True,
        }
        return facts | {flag: True for flag, is_set in flags.items() if is_set}

    def _log(self, graph: Graph, calls: list[Call], is_partial: bool) -> None:
        named = self._named_modules(calls)
        own = (t for _, m in named.values() for table in ("_parameters", "_buffers") for _, t in own_tensors(m, table))
        weights = graph.weights | {storage._cdata for storage in map(storage_of, own) if storage is not None}
        modules = {key: index for index, key in enumerate(named)}
        indices: dict[Call | None, int] = {call: index for index, call in enumerate(calls)}
        origins = self._origins({address for _, _, address, _, _ in graph.saves})
        lists: dict[str, Iterable[dict[str, object]]] = {
            "modules": itertools.starmap(self._describe, named.values()),
            "calls": (
                {
                    "module": modules.get(id(call.module()), -1),
                    "caller": indices.get(call.caller, -1),
                    "first": call.first,
                    "end": call.end,
                }
                for call in calls
            ),
            "inputs": (
                {"call": index, "storage": reference.cdata, "bytes": size}
                for index, call in enumerate(calls)
                for reference, size in call.inputs
                if reference.cdata not in weights
            ),
            "nodes": map(graph.describe, range(len(graph.nodes))),
            "saves": (
                {"node": node, "is_weight": True}
                if storage in weights
                else {"node": node, "storage": storage, "bytes": size, "elements": count, "site": origins.get(address)}
                for node, storage, address, size, count in graph.saves
            ),
        }
        self._write("memory_graph", {"begins": True})
        items = 0
        for key, rest in zip(lists, map(iter, lists.values()), strict=True):
            while part := list(itertools.islice(rest, ITEMS_IN_A_FACT)):
                self._write("memory_graph", {key: part})
                items += len(part)
        self._write("memory_graph", {"items": items, "is_partial": is_partial})
        self._logged_items += items
