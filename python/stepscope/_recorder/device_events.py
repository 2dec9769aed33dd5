"""Timing events in a device's queue. src/recorder/device_marks.c decides when, and what they mean."""

from __future__ import annotations

from collections import deque

from stepscope import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stepscope._recorder.devices import Devices
    from stepscope._recorder.notes import Notes

DRAINED_BY_READING = ("mps",)  # elapsed_time() waits for the whole queue, even between events that have passed


class DeviceEvents:
    """The extension keeps it for good, so a forked child never calls the driver to free an event."""

    def __init__(self, backend: Any, device: Any, notes: Notes, asks_utilisation: bool) -> None:
        self._backend, self._device, self._notes = backend, device, notes
        self._asks_utilisation = asks_utilisation
        self._is_capturing = getattr(backend, "is_current_stream_capturing", bool)
        self._stream: tuple[Any, ...] = ()
        self._spare: list[Any] = []
        self._waiting: deque[Any] = deque()
        self._passed: Any = None
        self._has_failed = False

    def look(self, records: bool, follows: bool, reads: bool) -> list[float] | None:
        """`look_at_device`, in src/recorder/language.h."""
        try:
            if self._has_failed or self._is_capturing():
                return None
            if follows and hasattr(self._backend, "current_stream"):
                self._stream = (self._backend.current_stream(self._device),)
            if records:
                event = self._spare.pop() if self._spare else self._backend.Event(enable_timing=True)
                event.record(*self._stream)
                self._waiting.append(event)
            elapsed_ms = []
            while reads and self._waiting and self._waiting[0].query():
                before, self._passed = self._passed, self._waiting.popleft()
                elapsed_ms.append(0.0 if before is None else float(before.elapsed_time(self._passed)))
                if before is not None:
                    self._spare.append(before)
            return elapsed_ms
        except BaseException as error:  # the host's timings are still worth having
            self._has_failed = True
            self._notes.set("untimed_device", {"why": f"its events raised {error!r}"})
            if not isinstance(error, Exception):  # another thread has thrown it, for the script
                raise
            return None

    def utilisation(self) -> float | None:
        try:
            return float(self._backend.utilization(self._device)) / 100 if self._asks_utilisation else None
        except Exception:  # it has no such function, or lacks the library behind it
            return None


def start(devices: Devices, notes: Notes, may_wait: bool) -> None:
    """`may_wait` says that the run waits for the device at the window's end."""
    used = list(devices.used.values())
    if not used:
        return
    backend = devices.backend_of(used[0])
    reading_waits = used[0].type in DRAINED_BY_READING
    if len(used) > 1:
        notes.set("untimed_device", {"why": "one process trains on several GPUs"})
    elif not hasattr(backend, "Event"):
        notes.set("untimed_device", {"why": "its back end has no timing events"})
    elif reading_waits and not may_wait:
        notes.set("untimed_device", {"why": "reading its events means waiting for it, which `record` never does"})
    else:
        # The launcher reads NVIDIA's from outside, and Intel's sleeps for 100 ms.
        asks_utilisation = used[0].type != "xpu" and not devices.is_nvidias
        _native.time_device(DeviceEvents(backend, used[0], notes, asks_utilisation), reading_waits)
