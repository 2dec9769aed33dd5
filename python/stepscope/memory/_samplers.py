"""Asks an allocator for its segments, and for its events since the sample before."""

from __future__ import annotations

import gc
import threading
import uuid
import weakref
from dataclasses import dataclass, field
from typing import Any, ClassVar

from stepscope._native import allocations
from stepscope._shared import describe_cuda_device, wait_for_cuda
from stepscope.memory._core import MemoryDebugError

CPU_HISTORY_ENTRIES = 1 << 20
CPU_HISTORY_MODES = (None, "state", "all")


@dataclass
class Sample:
    snapshot: dict[str, Any]
    history: dict[int, str]  # by device: "complete", or why not
    device_memory: dict[int, dict[str, int]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


class CpuSampler:
    """The process has one history. Each sample empties it into every live sampler, so none reads an event twice."""

    _live: ClassVar[weakref.WeakSet[CpuSampler]] = weakref.WeakSet()
    _lock = threading.RLock()

    def __init__(self, history: str | None) -> None:
        self._mode = history
        self._events: list[dict[str, Any]] = []
        with self._lock:
            self._live.add(self)
            self._configure(keep_events=True)

    def _configure(self, keep_events: bool) -> None:
        modes = {sampler._mode for sampler in self._live}
        entries = CPU_HISTORY_ENTRIES if keep_events and "all" in modes else 0
        if why_not := allocations.start(bool(modes - {None}), entries):
            raise MemoryDebugError(f"CPU tensors cannot be tracked here: {why_not}")

    def _drain(self) -> dict[str, Any]:
        collecting = gc.isenabled()
        gc.disable()  # a tensor freed between these calls would be missing from the history
        try:
            snapshot: dict[str, Any] = allocations.snapshot()
            self._configure(keep_events=False)
            self._configure(keep_events=True)
        finally:
            if collecting:
                gc.enable()
        return snapshot

    def sample(self, synchronize: object) -> Sample:
        with self._lock:
            snapshot = self._drain()
            for sampler in self._live:
                if sampler._mode == "all" and len(sampler._events) < CPU_HISTORY_ENTRIES:
                    sampler._events += snapshot["device_traces"][0]
            events, self._events = self._events, []
        status = "disabled" if self._mode != "all" else "complete" if len(events) < CPU_HISTORY_ENTRIES else "truncated"
        return Sample(snapshot | {"device_traces": [events if status == "complete" else []]}, {0: status})

    def describe_devices(self) -> list[dict[str, Any]]:
        return [{"index": 0, "name": "cpu"}]

    def close(self) -> None:
        with self._lock:
            self._live.discard(self)
            self._configure(keep_events=True)


class CudaSampler:
    """A snapshot leaves an entry in the history, with the thread's metadata. The next interval starts there."""

    def __init__(self, torch: Any, devices: Any) -> None:
        self._cuda = torch.cuda
        if not self._cuda.is_available():
            raise MemoryDebugError('PyTorch sees no CUDA device; for CPU tensors, pass devices="cpu"')
        if devices == "all":
            devices = list(range(self._cuda.device_count()))
        self._wanted = [
            self._index(torch, each) for each in (devices if isinstance(devices, list | tuple) else [devices])
        ]
        self._devices: list[int] = []
        self._marker: str | None = None

    def _index(self, torch: Any, device: Any) -> int | None:
        if isinstance(device, str | torch.device) and torch.device(device).type == "cuda":
            device = torch.device(device).index
        if device is None or (type(device) is int and 0 <= device < self._cuda.device_count()):
            return device
        raise ValueError(f"{device!r} is not one of this process's CUDA devices")

    def _wait(self, synchronize: Any) -> list[str]:
        if synchronize is not False and self._cuda.is_current_stream_capturing():
            return ["A point was taken during graph capture, without synchronizing."]
        wait_for_cuda(synchronize, self._devices)
        return []

    def _marked_snapshot(self) -> tuple[dict[str, Any], str | None]:
        memory, marker = self._cuda.memory, f"stepscope:memory-point:{uuid.uuid4().hex}"
        try:
            before = memory._get_memory_metadata()
            memory._set_memory_metadata(marker)
        except (AttributeError, RuntimeError):
            return memory._snapshot(), None
        try:
            return memory._snapshot(), marker
        finally:
            memory._set_memory_metadata(before)

    def _since_marker(self, trace: list[dict[str, Any]]) -> tuple[str, list[dict[str, Any]]]:
        if not trace:
            return "disabled", []
        if self._marker is None:
            return "boundary_unavailable", []
        for at in reversed(range(len(trace))):
            if trace[at].get("user_metadata") == self._marker:
                return "complete", trace[at + 1 :]
        return "truncated", []

    def sample(self, synchronize: object) -> Sample:
        self._devices = self._devices or sorted(
            {self._cuda.current_device() if each is None else each for each in self._wanted}
        )
        warnings = self._wait(synchronize)
        snapshot, marker = self._marked_snapshot()
        traces = dict(enumerate(snapshot.get("device_traces", ())))
        windows: list[list[dict[str, Any]]] = [[] for _ in range(max(self._devices, default=-1) + 1)]
        kept = {
            "segments": [each for each in snapshot["segments"] if each.get("device", 0) in self._devices],
            "device_traces": windows,
            "allocator_settings": snapshot.get("allocator_settings", {}),
        }
        sample = Sample(kept, {}, warnings=warnings)
        for device in self._devices:
            sample.history[device], windows[device] = self._since_marker(traces.get(device, []))
            try:
                free, total = self._cuda.mem_get_info(device)
                sample.device_memory[device] = {"free_bytes": free, "total_bytes": total}
            except RuntimeError as error:
                warnings.append(f"The memory of device {device} could not be read: {error}")
        self._marker = marker
        return sample

    def describe_devices(self) -> list[dict[str, Any]]:
        return [describe_cuda_device(index) for index in self._devices]

    def close(self) -> None:
        """History is the user's to turn on and off."""


def open_sampler(devices: object, cpu_history: str | None) -> CpuSampler | CudaSampler:
    import torch

    if cpu_history not in CPU_HISTORY_MODES:
        raise ValueError(f"cpu_history is {cpu_history!r}, not one of {CPU_HISTORY_MODES}")
    if str(devices) == "cpu" or (devices is None and not torch.cuda.is_available()):
        return CpuSampler(cpu_history)
    return CudaSampler(torch, devices)
