"""Which samples each loader can give. A short epoch draws too few for two loaders to meet by chance."""

from __future__ import annotations

import array
import contextlib
import math
import time
from collections.abc import Mapping

from stepscope._native import rehearsal
from stepscope._recorder.patching import unseen
from stepscope._recorder.rehearsal import acts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

    from stepscope._recorder.rehearsal.generators import Generators
    from stepscope._recorder.rehearsal.reading import Reader

MOST_LOADERS, MOST_KEYS, MOST_SECONDS, TRIED_FIRST = 8, 2**20, 1.0, 4
WHOLE_SAMPLERS = ("RandomSampler", "SequentialSampler", "DistributedSampler", "SeedableRandomSampler")


def _listed(indices: Any) -> Sequence[int]:
    return indices.tolist() if hasattr(indices, "tolist") else indices  # type: ignore[no-any-return]


def _spread(count: int) -> Iterator[int]:
    """Every place once, in an order of which any beginning covers the whole evenly."""
    stride = round(count * 0.618)
    while math.gcd(stride, count) > 1:
        stride += 1
    return (at * stride % count for at in range(min(count, MOST_KEYS)))


class Samples:
    def __init__(self, torch: Any, reader: Reader, generators: Generators) -> None:
        self._torch, self._reader, self._generators = torch, reader, generators
        self._loaders: dict[int, tuple[Any, Sequence[int], bool] | None] = {}
        self._noted: set[tuple[int, int]] = set()

    def _resolve(self, loader: Any) -> tuple[Any, Sequence[int], bool] | None:
        """The dataset behind any subsets, the places in it, and whether this process may read it."""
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
        while type(dataset) is data.Subset and len(places) <= 16 * MOST_KEYS:
            indices, dataset = _listed(dataset.indices), dataset.dataset
            places = indices if places == range(len(indices)) else [indices[at] for at in places]
        # A dataset that workers read may open its files at the first sample, which must not happen before they fork.
        is_plain = type(dataset) in (list, tuple, data.TensorDataset) or type(dataset).__module__.startswith(
            "datasets."
        )
        return dataset, places, is_plain or not loader.num_workers

    def _key(self, item: Any) -> object:
        if isinstance(item, self._torch.Tensor):
            return bytes(self._reader.hash_rows([item], 1))
        if isinstance(item, Mapping | list | tuple):
            return tuple(map(self._key, item.values() if isinstance(item, Mapping) else item))
        if isinstance(item, int | float | str | bytes | None):
            return item
        return item.tobytes()

    def _keys(self, dataset: Any, places: Sequence[int], may_read: bool) -> list[int]:
        """Nothing for a dataset that draws random numbers, unless it lists its files as ImageFolder does."""
        files = getattr(dataset, "__dict__", {}).get("samples")
        if type(files) is list and len(files) == len(dataset) and isinstance(files[0][0], str):
            return [hash(files[places[at]][0]) for at in _spread(len(places))]
        generators = self._generators.find(dataset)
        states, digests = [self._generators.state_of(each) for each in generators], self._generators.digests(generators)
        keys, deadline = [], time.monotonic() + MOST_SECONDS
        try:
            for at in _spread(len(places)) if may_read else ():
                keys.append(hash(self._key(dataset[places[at]])))
                if len(keys) == TRIED_FIRST and self._generators.digests(generators) != digests:
                    return []
                if time.monotonic() > deadline:
                    break
        finally:
            for generator, state in zip(generators, states, strict=True):
                self._generators.restore(generator, state)
        return keys

    def survey(self, number: int, loader: Any) -> None:
        if number in self._loaders or len(self._loaders) == MOST_LOADERS:
            return
        self._loaders[number] = None
        with contextlib.suppress(Exception):  # the script will meet it too
            self._loaders[number] = self._resolve(loader)
        known = {number: found for number, found in self._loaders.items() if found}
        are_apart = len({id(dataset) for dataset, _, _ in known.values()}) > 1
        for each, (dataset, places, may_read) in known.items() if len(known) > 1 else ():
            for flags in (acts.BY_INDEX, 0) if are_apart else (acts.BY_INDEX,):
                if (each, flags) in self._noted:
                    continue
                self._noted.add((each, flags))
                with contextlib.suppress(Exception), unseen(self._torch):
                    keys = (
                        [places[at] for at in _spread(len(places))] if flags else self._keys(dataset, places, may_read)
                    )
                    tail = array.array("q", keys).tobytes()
                    rehearsal.note(acts.SAMPLES, each, flags, digest=id(dataset), value=len(places), tail=tail)
