"""What a probe and a recorder share: the native staging, gradient hooks, and the way in from compiled code."""

from __future__ import annotations

import itertools
import json
import sys
import threading
import weakref
from abc import ABC, abstractmethod
from typing import Any, Self, cast

from stepscope._native import probes
from stepscope._shared import check_synchronize, wait_for_cuda
from stepscope.tensors._core import TensorDebugError, TensorInputError, check_choice, check_text, checked, encode
from stepscope.tensors._sources import HOST, Place, is_stream_capturing, is_tensor, source_of

# A compiled graph can hold a number, but not an object.
observers: weakref.WeakValueDictionary[int, Observer] = weakref.WeakValueDictionary()
_keys = itertools.count(2)  # dynamo compiles anew for 0 and 1


def _is_compiling() -> bool:
    return "torch" in sys.modules and bool(sys.modules["torch"].compiler.is_compiling())


def _dynamic(key: int) -> int:
    """Makes the key an input of a compiled graph, so that layers with a probe each can share one."""
    if "torch" not in sys.modules:
        return key
    from torch.fx.experimental import sym_node

    return cast(int, getattr(sym_node, "DynamicInt", int)(key))


def _device_name(device: Any) -> str | None:
    if device is None or str(device) == "cpu":
        return device and "cpu"
    import torch

    return f"cuda:{device}" if type(device) is int else str(torch.device(device))


class Observer(ABC):
    def __init__(self, name: str, non_contiguous: str, device: object, synchronize: object, staging: object) -> None:
        check_choice("non_contiguous", non_contiguous, "error", "copy")
        check_synchronize(synchronize)
        self.name, self.non_contiguous, self.synchronize = name, non_contiguous, synchronize
        self._device = _device_name(device)
        self._cuda_devices: set[int] = set()
        self._open_staging: object | None = staging
        self._lock = threading.RLock()
        self._hooks: list[Any] = []
        key = next(_keys)
        observers[key], self._key = self, _dynamic(key)

    def __deepcopy__(self, memo: object) -> Self:
        """A copy of a model reports to the same probe."""
        return self

    @abstractmethod
    def _observe(self, tensor: Any, name: str, summary_only: bool) -> None:
        """Stages the tensor, if now is the time. It is never traced."""

    @property
    def _staging(self) -> object:
        if self._open_staging is None:
            raise TensorDebugError(f"{self.name} is closed")
        return self._open_staging

    def _send(self, tensor: Any, name: str | None, summary_only: bool) -> None:
        """None is the observer's own name, which a compiled graph then does not depend on."""
        if name is not None:
            check_text("name", name)
        if _is_compiling():
            # Dynamo runs an import for real, so the operator exists by the time that the call is traced.
            from stepscope.tensors._operator import observe

            observe(tensor, self._key, name, summary_only)
        else:
            self._observe(tensor, name or self.name, summary_only)

    def _watch(self, tensor: Any, name: str | None, summary_only: bool, strict: bool) -> Any:
        if name is not None:
            check_text("name", name)
        if not is_tensor(tensor):
            raise TypeError(f"{name or self.name} is a {type(tensor).__name__}, not a torch.Tensor")
        if not tensor.requires_grad:
            if strict:
                raise TensorInputError(f"{name or self.name} does not require grad")
            return None
        if _is_compiling():
            from stepscope.tensors._operator import watch

            return watch(tensor, self._key, name, summary_only)

        def hook(gradient: Any) -> None:
            if gradient is not None:
                self._send(gradient, name, summary_only)

        with self._lock:
            self._staging  # noqa: B018
            if len(self._hooks) % 256 == 255:
                self._hooks = [each for each in self._hooks if each.id in (each.hooks_dict_ref() or ())]
            self._hooks.append(tensor.register_hook(hook))
            return self._hooks[-1]

    def _stage(self, tensor: Any, name: str, summary_only: bool, place: Place) -> None:
        source = source_of(tensor, name, self.non_contiguous == "copy", place.device)
        if self._device not in (None, source.device, source.device.partition(":")[0]):
            raise TensorInputError(f"{name} is on {source.device}, but {self.name} is for {self._device}")
        with self._lock:
            if place.device != HOST:
                self._cuda_devices.add(place.device)
            described = (name, source.view, source.strides, source.device, summary_only)
            checked(probes.observe(self._staging, *described, place.device, place.stream))

    def _wait(self, synchronize: object, doing: str) -> None:
        synchronize = self.synchronize if synchronize is None else synchronize
        check_synchronize(synchronize)
        if is_stream_capturing():
            raise TensorDebugError(f"{doing} is not possible during CUDA graph capture")
        wait_for_cuda(synchronize, tuple(self._cuda_devices))
        if synchronize is True and self._cuda_devices:
            probes.sweep()

    def _replays(self) -> int | None:
        with self._lock:
            return probes.replays(self._staging)

    def _read(self, record: dict[str, Any], folder: str | None) -> tuple[dict[str, Any], dict[str, bytes]]:
        """Returns the record with its observations, and the payloads that went to no folder, by digest."""
        with self._lock:
            text, copies = checked(probes.record(self._staging, encode(record), folder))
        record = json.loads(text)
        pairs = zip(record["observations"], copies or (), strict=False)
        return record, {observation["sha256"]: copy for observation, copy in pairs if copy is not None}

    def _release(self) -> None:
        with self._lock:
            for hook in self._hooks:
                hook.remove()
            if self._open_staging is not None:
                probes.close_probe(self._open_staging)
            self._hooks, self._open_staging = [], None

    def close(self, *, synchronize: object = None) -> None:
        """Removes the gradient hooks, and frees the staging. What a graph still uses is kept until it is destroyed."""
        if self._open_staging is not None:
            self._wait(synchronize, "close()")
            self._release()
            if self._cuda_devices and (self.synchronize if synchronize is None else synchronize) is True:
                probes.sweep()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        if raised is None:
            self.close()
        else:
            self._release()  # waiting for the device could fail, and hide the first error
