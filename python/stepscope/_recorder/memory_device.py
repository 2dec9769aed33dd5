"""An accelerator's memory, from PyTorch's counters. The script's own peak is never reset."""

from __future__ import annotations

import contextlib
import os

from stepscope._origin import is_user_file
from stepscope._recorder.devices import BACKENDS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Container
    from typing import Any

    Line = tuple[str, int, str]
    Write = Callable[[str, dict[str, object]], None]

MOST_SITES = 100
UNKNOWN = -1


def _place(write: Write, line: Line) -> dict[str, object]:
    """It also becomes a fact, so that the line's text is kept."""
    place: dict[str, object] = dict(zip(("file", "line", "function"), line, strict=True))
    write("memory_line", {"id": f"{line[0]}:{line[1]}", **place})
    return place


class Device:
    @staticmethod
    def of(torch: Any, parameters: list[Any]) -> Device | None:
        device = next((parameter.device for parameter in parameters if parameter.device.type in BACKENDS), None)
        return None if device is None else Device(getattr(torch, device.type), device)

    def __init__(self, backend: Any, device: Any) -> None:
        self.type: str = device.type
        self._backend, self._device = backend, device
        self._highest = 0
        self._has_stacks = False
        if self.type == "cuda":
            with contextlib.suppress(Exception):  # only the native allocator keeps stacks
                backend.memory._record_memory_history(enabled="state", context="state", stacks="python")
                self._has_stacks = True

    def describe(self) -> dict[str, object]:
        settings = os.environ.get("PYTORCH_ALLOC_CONF", "") + os.environ.get("PYTORCH_CUDA_ALLOC_CONF", "")
        _, total = self._free_and_total() or (UNKNOWN, UNKNOWN)
        return {"device": self.type, "has_stacks": self._has_stacks, "allocator_settings": settings, "total": total}

    def _is_capturing(self) -> bool:
        return self.type == "cuda" and bool(self._backend.is_current_stream_capturing())

    def _free_and_total(self) -> tuple[int, int] | None:
        if self.type == "mps":
            total = self._backend.recommended_max_memory()
            return total - self._backend.driver_allocated_memory(), total
        try:
            return None if self._is_capturing() else tuple(self._backend.mem_get_info(self._device))
        except RuntimeError:  # not every Intel GPU can say
            return None

    def read(self) -> tuple[int, int, int, int]:
        backend, device = self._backend, self._device
        if self.type == "mps":  # it has no peak counter
            peak = allocated = backend.current_allocated_memory()
            reserved = backend.driver_allocated_memory()
        else:
            allocated, reserved = backend.memory_allocated(device), backend.memory_reserved(device)
            peak = backend.max_memory_allocated(device)
        self._highest = max(self._highest, peak)
        memory = self._free_and_total()
        return allocated, reserved, self._highest, memory[1] - memory[0] if memory else UNKNOWN

    def room(self) -> int:
        """How much higher the peak could be."""
        memory = self._free_and_total()
        _, reserved, peak, _ = self.read()
        return max(0, memory[0] + reserved - peak) if memory else UNKNOWN

    def keep_events(self, most: int) -> None:
        if not self._has_stacks:
            raise NotImplementedError("this device's allocator keeps no history")
        self._backend.memory._record_memory_history(
            enabled="all" if most else "state", context="state", stacks="python", max_entries=max(1, most)
        )

    def count_events(self) -> tuple[int, int]:
        """How many there have been, and the bytes that the live blocks were asked for."""
        counters = self._backend.memory_stats_as_nested_dict(self._device)
        blocks = counters["allocation"]["all"]
        return blocks["allocated"] + blocks["freed"], counters["requested_bytes"]["all"]["current"]

    def events(self) -> list[tuple[int, int]]:
        """Oldest first: an address, and the bytes that it gained."""
        signs = {"alloc": 1, "free_requested": -1}
        trace = self._backend.memory._snapshot()["device_traces"][self._device.index]
        return [(entry["addr"], signs[entry["action"]] * entry["size"]) for entry in trace if entry["action"] in signs]

    def _blocks(self) -> list[dict[str, Any]]:
        if not self._has_stacks or self._is_capturing():
            return []
        segments = [part for part in self._backend.memory_snapshot() if part["device"] == self._device.index]
        return [block for part in segments for block in part["blocks"] if block["state"] == "active_allocated"]

    def _lines(self, addresses: Container[int] | None) -> dict[Line, list[dict[str, Any]]]:
        """The live blocks, by the user's innermost line."""
        lines: dict[Line, list[dict[str, Any]]] = {}
        for block in self._blocks():
            frame = next((frame for frame in block.get("frames", ()) if is_user_file(frame["filename"])), None)
            if frame is not None and (addresses is None or block.get("address") in addresses):
                lines.setdefault((frame["filename"], frame["line"], frame["name"]), []).append(block)
        return lines

    def sites(self, write: Write, addresses: Container[int] | None = None) -> list[dict[str, object]]:
        sizes = {line: [block["size"] for block in blocks] for line, blocks in self._lines(addresses).items()}
        largest = sorted(sizes, key=lambda line: -sum(sizes[line]))[:MOST_SITES]
        return [{**_place(write, line), "bytes": sum(sizes[line]), "count": len(sizes[line])} for line in largest]

    def origins(self, write: Write, addresses: Container[int]) -> dict[int, dict[str, object]]:
        places = [(_place(write, line), blocks) for line, blocks in self._lines(addresses).items()]
        return {block["address"]: place for place, blocks in places for block in blocks}
