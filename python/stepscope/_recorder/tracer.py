"""torch.profiler, for a few steps after the measured window."""

from __future__ import annotations

import os
import time
import warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stepscope._recorder.devices import Devices
    from stepscope._recorder.notes import Notes

LONGEST_S = 20  # after which no further step is begun


class Tracer:
    """Takes no stacks: Python's tracer would slow the host, and so make the device look idle."""

    def __init__(self, torch: Any, devices: Devices, notes: Notes) -> None:
        self._torch, self._devices, self._notes = torch, devices, notes
        self._profiler: Any = None
        self._path = ""
        self._steps = self._process = 0
        self._began_s = 0.0

    def advance(self, done: int, wanted: int, captures: str) -> bool:
        """Called at the window's end and after each later step. Returns whether another step is wanted."""
        try:
            with warnings.catch_warnings(action="ignore"):
                if done == 0:
                    return self._start(wanted, os.path.join(os.path.dirname(captures), "traces"))
                self._steps = done - 1  # the first step warms the profiler up
                if self._steps < wanted and (not self._steps or time.monotonic() - self._began_s < LONGEST_S):
                    if not self._steps:
                        self._devices.synchronise()  # so that the trace holds the work of whole steps
                    self._profiler.step()
                    return True
        except Exception as error:
            self._give_up(repr(error))
        self.finish()
        return False

    def _start(self, steps: int, folder: str) -> bool:
        torch = self._torch
        if torch.autograd._profiler_enabled():
            self._give_up("the script runs a profiler of its own")
            return False
        kinds = torch.profiler.ProfilerActivity
        activities = {kinds.CPU, getattr(kinds, self._devices.name.upper(), kinds.CPU)}
        os.makedirs(folder, exist_ok=True)
        self._path, self._process = os.path.join(folder, f"{os.getpid()}.pt.trace.json"), os.getpid()
        self._profiler = torch.profiler.profile(
            activities=activities & torch.profiler.supported_activities(),
            schedule=torch.profiler.schedule(wait=0, warmup=1, active=steps, repeat=1),
        )
        self._profiler.start()
        self._began_s = time.monotonic()
        return True

    def finish(self) -> None:
        profiler, self._profiler = self._profiler, None
        if profiler is None or self._process != os.getpid():
            return
        try:
            with warnings.catch_warnings(action="ignore"):
                profiler.stop()
                if self._steps:
                    profiler.export_chrome_trace(self._path)
                    self._note({"name": os.path.basename(self._path), "steps": self._steps})
        except Exception as error:
            self._give_up(repr(error))

    def _give_up(self, why: str) -> None:
        self._steps = 0
        self._note({"failure": why})

    def _note(self, data: dict[str, object]) -> None:
        self._notes.set("trace", data)
        self._notes.flush()
