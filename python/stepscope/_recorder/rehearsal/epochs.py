"""Follows each pass over a DataLoader, and ends it early where the script would take that for the end of an epoch."""

from __future__ import annotations

import inspect
import itertools
import linecache
import re
import weakref

from stepscope import _native
from stepscope._native import rehearsal
from stepscope._recorder import libraries
from stepscope._recorder.frames import callers
from stepscope._recorder.rehearsal import acts
from stepscope._recorder.rehearsal.frameworks import Frameworks
from stepscope._recorder.rehearsal.generators import Generators
from stepscope._recorder.rehearsal.reading import digest_of
from stepscope._recorder.rehearsal.samples import Samples

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import FrameType
    from typing import Any

    from stepscope._recorder.notes import Notes
    from stepscope._recorder.patching import Patcher
    from stepscope._recorder.rehearsal.calls import Calls
    from stepscope._recorder.rehearsal.reading import Reader

MOST_HASHED_BATCHES, BATCHES_WITH_MODES, DEEPEST_CONSUMER, DEEPEST_HELPER = 64, 4, 16, 1


def _expects_end(frames: Iterable[FrameType]) -> bool:
    """A loop does, and so does `next` with a handler. A bare `next` would crash, as with a sampler that never ends."""
    helpers = 0
    for frame in itertools.islice(frames, DEEPEST_CONSUMER):
        code = frame.f_code
        line = linecache.getline(code.co_filename, frame.f_lineno or 0)
        is_by_hand = bool(re.search(r"\b(next|__next__)\(", line)) if line else "next" in code.co_names
        is_ready = "StopIteration" in code.co_names or not (is_by_hand or helpers)
        if code.co_flags & inspect.CO_GENERATOR:
            if not is_ready:
                return False
        elif code.co_name != "__next__":
            if is_ready or helpers == DEEPEST_HELPER:
                return is_ready
            helpers += 1
    return False


class Pass:
    def __init__(self) -> None:
        self.number = 0
        self.is_cut = self.must_go_on = False
        self.orders: list[int] = []  # a hash of each batch's indices, if they were shuffled


class Epochs:
    def __init__(self, torch: Any, patcher: Patcher, notes: Notes, reader: Reader, calls: Calls) -> None:
        self._torch, self._notes, self._reader, self._calls = torch, notes, reader, calls
        self._passes: weakref.WeakKeyDictionary[Any, Pass] = weakref.WeakKeyDictionary()
        self._latest: dict[int, Pass] = {}  # by the loader's number
        self._frameworks = Frameworks(patcher)
        self._generators = Generators(torch, patcher, reader)
        self._samples = Samples(torch, patcher, reader, self._generators)

        iterator, patch = "utils.data.dataloader._BaseDataLoaderIter", patcher.patch
        patch(torch, f"{iterator}.__init__", "observe", self._made)
        patch(torch, f"{iterator}._reset", "observe", self._restarted)
        patch(torch, f"{iterator}._next_index", "observe", self._drawn)
        patch(torch, f"{iterator}.__next__", "observe", self._taken)
        patch(torch, f"{iterator}.__next__", "surround", (lambda args, _: args[:1], self._asked))
        patch(torch, f"{iterator}.__next__", "end_early", self._is_over, needed_for="short epochs")
        self._on_save = lambda *_: rehearsal.note(acts.SAVE)
        patch(torch, "save", "observe", self._on_save)
        for name, roles in libraries.HOOKS.items():
            for path in (path for path, role in roles.items() if role == "save"):
                self._watch_save(patcher, name, path)

    def _watch_save(self, patcher: Patcher, name: str, path: str) -> None:
        patcher.when_imported(name, lambda module: patcher.patch(module, path, "observe", self._on_save))

    def _made(self, _result: None, args: tuple[Any, ...], kwargs: Any) -> None:
        self._passes[args[0]] = Pass()
        if self._reader.follows():
            self._samples.survey(_native.loader_of(args[0]), args[1] if len(args) > 1 else kwargs["loader"])

    def _restarted(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        if (state := self._passes.get(args[0])) is not None:
            state.orders = []

    def _drawn(self, indices: object, args: tuple[Any, ...], _kwargs: object) -> None:
        if (state := self._passes.get(args[0])) is not None and len(state.orders) < MOST_HASHED_BATCHES:
            plain = indices if type(indices) is list and all(type(index) is int for index in indices) else []
            state.orders.append(digest_of(repr(plain).encode()) if plain != sorted(plain) else 0)

    def _followed(self, iterator: Any) -> Pass | None:
        return self._passes.get(iterator) if self._reader.follows() else None

    def _begin(self, iterator: Any, state: Pass) -> None:
        state.number, state.is_cut, state.must_go_on = _native.loader_of(iterator), False, False
        self._latest[state.number] = state
        rehearsal.note(acts.PASS, state.number)
        self._notes.flush()

    def _is_over(self, iterator: Any) -> bool:
        state = self._followed(iterator)
        if state is None:
            return False
        taken = iterator._num_yielded
        self._calls.settle(forgets_modes=taken < BATCHES_WITH_MODES)
        if not taken or (self._latest.get(state.number) is not state and not state.is_cut):
            self._begin(iterator, state)
        self._generators.loader = state.number
        if state.is_cut or state.must_go_on:
            return state.is_cut
        most = self._frameworks.epoch_batches()
        if not (rehearsal.epoch_is_over(state.number) if most is None else 0 < most <= taken):
            return False
        state.is_cut = self._has_more(iterator) and _expects_end(callers())
        state.must_go_on = not state.is_cut
        if state.is_cut:
            rehearsal.note(acts.PASS_END, state.number, acts.IS_CUT)
        return state.is_cut

    def _has_more(self, iterator: Any) -> bool:
        try:
            is_stream = isinstance(iterator._dataset, self._torch.utils.data.IterableDataset)
            return bool(is_stream or iterator._num_yielded < len(iterator))
        except Exception:  # it has no length
            return True

    def _taken(self, batch: object, args: tuple[Any, ...], _kwargs: object) -> None:
        if (state := self._followed(args[0])) is not None:
            taken = args[0]._num_yielded
            is_wanted = taken <= MOST_HASHED_BATCHES and rehearsal.watches()
            order = state.orders[taken - 1] if 0 < taken <= len(state.orders) else 0
            hashes = bytes(self._reader.samples_in(batch)) if is_wanted else b""
            rehearsal.note(acts.BATCH, state.number, value=order, digest=digest_of(hashes), tail=hashes[:32_768])

    def _asked(self, token: tuple[Any], failure: object) -> None:
        if failure is not None and (state := self._followed(token[0])) is not None:
            rehearsal.note(acts.PASS_END, state.number)
