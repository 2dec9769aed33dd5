"""Observations, and the points and snapshots that hold them."""

from __future__ import annotations

import copy
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

from stepscope._native import tensors
from stepscope.tensors._core import TensorPayloadUnavailableError, checked, encode


class TensorObservationKey(NamedTuple):
    name: str
    invocation_index: int = 0


@dataclass(frozen=True)
class TensorValueSummary:
    """The statistics are of the finite elements, and None if there is none or they overflow."""

    numel: int
    finite_count: int
    nan_count: int
    pos_inf_count: int
    neg_inf_count: int
    zero_count: int
    minimum: float | None
    maximum: float | None
    mean: float | None
    std: float | None
    l2_norm: float | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, value: dict[str, Any]) -> Self:
        return cls(**{field.name: value[field.name] for field in fields(cls)})


@dataclass(frozen=True, eq=False)
class Store:
    """One point's record, and where its payloads are. It refers to no observation, so that none is in a cycle."""

    manifest: dict[str, Any]
    record: dict[str, Any]
    folder: str | None
    held: dict[str, bytes]  # by digest: all of the payloads if there is no folder, else those that are cached
    caches: bool = False

    def source(self) -> dict[str, Any]:
        return {"manifest": {**self.manifest, "points": [self.record]}, "folder": self.folder}


class TensorObservation:
    """One tensor, as it was at one call."""

    def __init__(self, store: Store, record: dict[str, Any]) -> None:
        self._store, self._record = store, record
        self.order: int = record["order"]
        self.name: str = record["name"]
        self.invocation_index: int = record["invocation_index"]
        self.key = TensorObservationKey(self.name, self.invocation_index)
        self.shape: tuple[int, ...] = tuple(record["shape"])
        self.stride: tuple[int, ...] = tuple(record["stride"])
        self.dtype_name: str = record["dtype"]
        self.source_device: str = record["source_device"]
        self.nbytes: int = record["nbytes"]
        self.payload: str = record["payload"]
        self.has_payload = self.payload == "full"
        self.sha256: str = record["sha256"]
        self.summary = TensorValueSummary.from_dict(record["summary"])

    def __repr__(self) -> str:
        return f"<TensorObservation {self.name!r} #{self.invocation_index} {self.dtype_name} {list(self.shape)}>"

    @property
    def dtype(self) -> Any:
        """PyTorch's. `dtype_name` needs no PyTorch."""
        import torch

        return getattr(torch, self.dtype_name)

    def descriptor(self) -> dict[str, Any]:
        return copy.deepcopy(self._record)

    def _bytes(self) -> bytearray:
        if not self.has_payload:
            raise TensorPayloadUnavailableError(
                f'only a summary of {self.name} was kept; record it with payload="full"'
            )
        if self.sha256 in self._store.held:
            return bytearray(self._store.held[self.sha256])
        content = bytearray(self.nbytes)
        request = self._store.source() | {"name": self.name, "invocation_index": self.invocation_index}
        checked(tensors.call("read", encode(request), content))
        if self._store.caches:
            self._store.held[self.sha256] = bytes(content)
        return content

    def tensor(self) -> Any:
        """A new, contiguous CPU tensor. What comes from a bundle is checked against its digest."""
        import torch

        if content := self._bytes():
            return torch.frombuffer(content, dtype=self.dtype).reshape(self.shape)
        return torch.empty(self.shape, dtype=self.dtype, device="cpu")

    def numpy(self) -> Any:
        """The same as a NumPy array. For bfloat16 and fp8, import ml_dtypes first."""
        import numpy

        return numpy.frombuffer(self._bytes(), self.dtype_name).reshape(self.shape)


class Observed:
    """What a point and a snapshot have in common."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.timestamp: float = store.record["timestamp"]

    @cached_property
    def observations(self) -> tuple[TensorObservation, ...]:
        return tuple(TensorObservation(self._store, each) for each in self._store.record["observations"])

    @cached_property
    def by_key(self) -> dict[TensorObservationKey, TensorObservation]:
        return {each.key: each for each in self.observations}

    def observation(self, name: str, invocation_index: int = 0) -> TensorObservation:
        if found := self.by_key.get(TensorObservationKey(name, invocation_index)):
            return found
        raise KeyError(f"{self._store.record['label']} has no invocation {invocation_index} of {name!r}")

    def _describe(self, *keys: str) -> dict[str, Any]:
        return copy.deepcopy({key: getattr(self, key) for key in keys})


class TensorPoint(Observed):
    """The observations made inside one `record_point`."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.run_id: str = store.manifest["run_id"]
        self.index: int = store.record["index"]
        self.label: str = store.record["label"]
        self.metadata: dict[str, Any] = store.record["metadata"]
        self.replay_index: int | None = store.record["replay_index"]

    def __repr__(self) -> str:
        return f"<TensorPoint {self.index} {self.label!r}>"

    def descriptor(self) -> dict[str, Any]:
        return self._describe("run_id", "index", "label", "timestamp", "metadata", "replay_index")


class TensorProbeSnapshot(Observed):
    """A copy of a probe's slots, which later calls and replays leave alone."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.probe_id: str = store.manifest["run_id"]
        self.probe_name: str = store.manifest["name"]
        self.snapshot_index: int = store.record["index"]
        self.replay_index: int = store.record["replay_index"] or 0
        self.eager_overwrite_counts: dict[str, int] = store.record.get("eager_overwrites", {})
        self.eager_overwrites = tuple(self.eager_overwrite_counts.items())

    def __repr__(self) -> str:
        return f"<TensorProbeSnapshot {self.snapshot_index} of {self.probe_name!r}, replay {self.replay_index}>"

    def observation(self, name: str | None = None, invocation_index: int = 0) -> TensorObservation:
        """`name` defaults to the probe's."""
        return super().observation(self.probe_name if name is None else name, invocation_index)

    def tensor(self, name: str | None = None, invocation_index: int = 0) -> Any:
        return self.observation(name, invocation_index).tensor()

    def descriptor(self) -> dict[str, Any]:
        return self._describe("probe_id", "probe_name", "snapshot_index", "replay_index", "timestamp")
