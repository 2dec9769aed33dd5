"""The random generators that a dataset draws from, around the first batch of each epoch, in workers too."""

from __future__ import annotations

import contextlib
import itertools
import pickle
import random
import sys
import types
import weakref
import zlib

from stepscope._native import rehearsal
from stepscope._origin import is_user_file
from stepscope._recorder.rehearsal import acts
from stepscope._recorder.rehearsal.reading import digest_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from stepscope._recorder.patching import Patcher
    from stepscope._recorder.rehearsal.reading import Reader

MOST_OBJECTS, MOST_MEMBERS, MOST_GENERATORS = 4000, 256, 32


def _members(thing: Any) -> Iterator[Any]:
    """None of the script's code runs. The user's functions lead to the variables that they name."""
    kind = type(thing)
    if kind in (list, tuple):
        yield from thing[:16]
    elif kind is types.MethodType:
        yield from (thing.__self__, thing.__func__)
    elif kind is types.FunctionType and is_user_file(thing.__code__.co_filename):
        yield from (thing.__globals__.get(name) for name in thing.__code__.co_names)
        for cell in thing.__closure__ or ():
            with contextlib.suppress(ValueError):
                yield cell.cell_contents
    elif kind.__dictoffset__ and not issubclass(kind, type | types.ModuleType | types.FunctionType):
        yield from itertools.islice(object.__getattribute__(thing, "__dict__").values(), MOST_MEMBERS)
        yield from (value for value in vars(kind).values() if type(value) is types.FunctionType)


class Generators:
    def __init__(self, torch: Any, patcher: Patcher, reader: Reader) -> None:
        self.loader = 0  # that is being asked for a batch
        self._torch, self._reader = torch, reader
        self._fetchers: weakref.WeakSet[Any] = weakref.WeakSet()
        patcher.patch(
            torch.utils.data, "_utils.fetch._MapDatasetFetcher.fetch", "surround", (self._before, self._after)
        )

    def find(self, *roots: object) -> list[Any]:
        """The three global ones come first, as in sc_drawn."""
        numpy = sys.modules.get("numpy.random")
        kinds = (self._torch.Generator, random.Random, *((numpy.Generator, numpy.RandomState) if numpy else ()))
        found = [self._torch.default_generator, vars(random)["_inst"], numpy.mtrand._rand if numpy else None]
        queue, seen = list(roots), set(map(id, found))
        for thing in itertools.islice(queue, MOST_OBJECTS):  # it grows meanwhile
            if id(thing) in seen or issubclass(type(thing), self._torch.Tensor | random.SystemRandom):
                continue
            seen.add(id(thing))
            if issubclass(type(thing), kinds):
                found.append(thing)
                continue
            with contextlib.suppress(AttributeError):
                queue += _members(thing)
        return found[:MOST_GENERATORS]

    def _state_of(self, generator: Any) -> Any:
        if hasattr(generator, "bit_generator"):
            return generator.bit_generator.state
        return generator and (generator.getstate() if isinstance(generator, random.Random) else generator.get_state())

    def digests(self, generators: list[Any]) -> list[int]:
        return [
            digest_of(self._reader.hash_rows([state], 1))
            if isinstance(state, self._torch.Tensor)
            else zlib.crc32(pickle.dumps(state))
            for state in map(self._state_of, generators)
        ]

    def _before(self, args: tuple[Any, ...], _kwargs: object) -> object:
        fetcher = args[0]
        if fetcher in self._fetchers or not rehearsal.is_followed():
            return None
        self._fetchers.add(fetcher)
        generators = self.find(fetcher.dataset, fetcher.collate_fn)
        return generators, self.digests(generators)

    def _after(self, token: tuple[list[Any], list[int]], _failure: object) -> None:
        generators, states = token
        loader = self.loader if self._torch.utils.data.get_worker_info() is None else 0
        for number, (before, after) in enumerate(zip(states, self.digests(generators), strict=True)):
            if before != after:
                rehearsal.note(acts.DRAW, loader, other=number, digest=before, value=after)
