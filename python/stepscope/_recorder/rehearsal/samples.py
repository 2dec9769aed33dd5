"""Which samples each loader can give. A short epoch draws too few for two loaders to meet by chance."""

from __future__ import annotations

import array
import contextlib
import math
import os
import select
import signal
import time
import warnings
from collections.abc import Mapping

from stepscope import _native
from stepscope._native import rehearsal
from stepscope._recorder.patching import unseen
from stepscope._recorder.rehearsal import acts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import Any

    from stepscope._recorder.patching import Patcher
    from stepscope._recorder.rehearsal.generators import Generators
    from stepscope._recorder.rehearsal.reading import Reader

MOST_LOADERS, MOST_KEYS, MOST_SUBSETS = 8, 2**20, 4096
SECONDS_APART, SECONDS_IN_ONE_DATASET, SECONDS_OF_GRACE = 1.0, 0.25, 2.0
TRIED_FIRST, FEWEST_RICH_VALUES = 4, 8
WHOLE_SAMPLERS = ("RandomSampler", "SequentialSampler", "DistributedSampler", "SeedableRandomSampler")


def _listed(indices: Any) -> Sequence[int]:
    return indices.tolist() if hasattr(indices, "tolist") else indices  # type: ignore[no-any-return]


def _spread(places: Sequence[int]) -> Iterator[int]:
    """Each once, in an order of which any beginning covers the whole evenly."""
    count = len(places)
    stride = round(count * 0.618)
    while math.gcd(stride, count) > 1:
        stride += 1
    return (places[at * stride % count] for at in range(min(count, MOST_KEYS)))


def _in_a_child(work: Callable[[], bytes], seconds: float) -> bytes:
    """As in a loader's worker, whatever the dataset opens, counts or draws is then gone again."""
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if not child:
        try:
            with open(writing, "wb") as pipe:
                pipe.write(work())
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        waiting = select.poll()
        waiting.register(pipe)
        answer = pipe.read() if waiting.poll(1000 * seconds) else b""
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    return answer


def _is_rich(item: Any) -> bool:
    if isinstance(item, Mapping):
        return any(map(_is_rich, item.values()))
    values = item.reshape(-1)[:4096].tolist() if hasattr(item, "reshape") else item
    if not isinstance(values, list | tuple | str):
        return False
    if all(isinstance(value, int | float) for value in values) or isinstance(values, str):
        return len(set(values)) >= FEWEST_RICH_VALUES
    return any(map(_is_rich, values))


class Samples:
    def __init__(self, torch: Any, patcher: Patcher, reader: Reader, generators: Generators) -> None:
        self._torch, self._reader, self._generators = torch, reader, generators
        self._loaders: dict[int, tuple[Any, Sequence[int], int] | None] = {}
        self._noted: set[int] = set()
        self._subsets: dict[int, int] = {}  # the stack that made each, by its id
        patcher.patch(torch.utils.data, "Subset.__init__", "observe", self._picked)

    def _picked(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        if len(self._subsets) < MOST_SUBSETS:
            self._subsets[id(args[0])] = _native.stack()

    def _resolve(self, loader: Any) -> tuple[Any, Sequence[int], int] | None:
        """The dataset behind any subsets, the places in it, and the stack that picked them."""
        data, dataset = self._torch.utils.data, loader.dataset
        sampler = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
        while inner := [getattr(sampler, name) for name in ("batch_sampler", "sampler") if hasattr(sampler, name)]:
            sampler = inner[0]
        if isinstance(dataset, data.IterableDataset):
            return None
        if type(sampler).__name__ in WHOLE_SAMPLERS:
            places: Sequence[int] = range(len(getattr(sampler, "data_source", dataset)))
        elif type(sampler) is data.SubsetRandomSampler:
            places = _listed(sampler.indices)
        else:
            return None
        stack = self._subsets.get(id(dataset), 0) if type(dataset) is data.Subset else 0
        while type(dataset) is data.Subset and len(places) <= 16 * MOST_KEYS:
            indices, dataset = _listed(dataset.indices), dataset.dataset
            places = indices if places == range(len(indices)) else [indices[at] for at in places]
        return dataset, places, stack

    def _key(self, item: Any) -> object:
        if isinstance(item, self._torch.Tensor):
            return bytes(self._reader.hash_rows([item], 1))
        if isinstance(item, Mapping | list | tuple):
            return tuple(map(self._key, item.values() if isinstance(item, Mapping) else item))
        return item if isinstance(item, int | float | str | bytes | None) else item.tobytes()

    def _read(self, dataset: Any, places: Sequence[int], seconds: float) -> bytes:
        """A byte of flags, and then the keys. A dataset that augments is known by its files or its raw data."""
        deadline, generators = time.monotonic() + seconds, self._generators.find(dataset)
        own = getattr(dataset, "__dict__", {})
        raw: list[Any] = [own.get(name) for name in ("samples", "data")]
        raw = [each for each in raw if hasattr(each, "__len__") and len(each) == len(dataset)]
        source = raw[0] if raw and ("transform" in own or "transforms" in own) else dataset
        before, keys = self._generators.digests(generators), array.array("q")
        for place in _spread(places):
            keys.append(hash(self._key(source[place])))
            if len(keys) == TRIED_FIRST and self._generators.digests(generators) != before:
                return b""
            if time.monotonic() > deadline:
                break
        return bytes([acts.ARE_RICH * _is_rich(source[places[0]])]) + keys.tobytes()

    def _note(self, number: int, dataset: Any, places: Sequence[int], stack: int, seconds: float) -> None:
        def note(flags: int, keys: bytes) -> None:
            rehearsal.note(
                acts.SAMPLES, number, flags, other_frame=stack, digest=id(dataset), value=len(places), tail=keys
            )

        def read_alone() -> bytes:
            self._torch.set_num_threads(1)
            return self._read(dataset, places, seconds)

        note(acts.BY_INDEX, array.array("q", _spread(places)).tobytes())
        is_plain = type(dataset) in (list, tuple, self._torch.utils.data.TensorDataset)  # and perhaps on a device
        found = (
            self._read(dataset, places, seconds) if is_plain else _in_a_child(read_alone, seconds + SECONDS_OF_GRACE)
        )
        if found:
            note(found[0], found[1:])

    def survey(self, number: int, loader: Any) -> None:
        """Nothing is read until there are two loaders to compare."""
        if number in self._loaders or len(self._loaders) == MOST_LOADERS:
            return
        self._loaders[number] = None
        with contextlib.suppress(Exception):  # the script will meet it too
            self._loaders[number] = self._resolve(loader)
        known = {each: found for each, found in self._loaders.items() if found}
        are_apart = len({id(dataset) for dataset, _, _ in known.values()}) > 1
        for each in sorted(known.keys() - self._noted) if len(known) > 1 else ():
            self._noted.add(each)
            with contextlib.suppress(Exception), unseen(self._torch):
                self._note(each, *known[each], SECONDS_APART if are_apart else SECONDS_IN_ONE_DATASET)
