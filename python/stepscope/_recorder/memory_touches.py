"""Which of the tensors that the script held after its first steps no operator has been given since.

PyTorch's profiler tells the storage of every operator's inputs and, unlike a dispatch mode, changes no kernel. It runs
in short rounds, and only while a large holder has gone untouched. It does not see other threads and processes,
compiled kernels or the replay of a graph.
"""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time

from stepscope import _native
from stepscope._native import allocations
from stepscope._recorder.frames import only_users, outwards
from stepscope._recorder.patching import after_fork

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from stepscope._recorder.patching import Patcher

LONGEST_ROUND_S = 0.5
MOST_READING_S = 20
MARK = "stepscope"
OTHER_PROFILERS = "profiler.profile", "profiler.emit_nvtx", "profiler.emit_itt", "profiler_legacy.profile"


def _another_thread_runs_users_code() -> bool:
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    return any(any(only_users(outwards(frame))) for frame in frames.values())


def _inputs(events: list[Any]) -> Iterator[int]:
    while events:
        event = events.pop()
        events += event.children
        for given in getattr(event.extra_fields, "inputs", ()):
            for tensor in given if type(given) is list else (given,):
                if address := getattr(tensor, "storage_data_ptr", None):
                    yield address


class Touches:
    def __init__(self, torch: Any, patcher: Patcher) -> None:
        self.steps = 0  # that were watched whole
        self.failure: str | None = None
        self.untouched: dict[str, dict[int, Any]] = {}  # weak references to storages, by holder and address
        self._torch = torch
        self._thread = 0  # on which the profiler runs
        self._began_s = self._reading_s = 0.0
        self._has_hidden_kernels = False
        patcher.patch(torch, "cuda.CUDAGraph.replay", "observe", self._hide_kernels)
        patcher.when_imported("torch._inductor.compile_fx", self._hide_kernels)
        for name in OTHER_PROFILERS:
            patcher.patch(torch, f"autograd.{name}.__init__", "observe", self._give_way)
        atexit.register(_native.shielded(self._stop))  # PyTorch crashes if it is left on
        after_fork(self._forked)

    def _hide_kernels(self, *_: object) -> None:
        self._has_hidden_kernels = True

    def _give_way(self, *_: object) -> None:
        self.failure = "the script runs a profiler of its own"
        self._stop()

    def _forked(self) -> None:
        """Stopping takes locks that the fork may have left taken, so a child only stops the recording of operators."""
        if self._thread:
            self._torch.autograd._enable_record_function(False)
        if self._began_s:
            allocations.exit_without_destructors()  # one would wait for a thread of the profiler's
        self._thread, self.untouched = 0, {}

    def sees_every_reader(self) -> bool:
        processes = sys.modules.get("multiprocessing.process")
        has_helpers = bool(getattr(processes, "_children", ())) or _another_thread_runs_users_code()
        return not has_helpers and not self._has_hidden_kernels

    def follow(self, storages: dict[str, list[Any]]) -> None:
        reference = self._torch.multiprocessing.reductions.StorageWeakRef
        self.untouched = {name: {s.data_ptr(): reference(s) for s in held} for name, held in storages.items()}
        os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or each round prints two lines
        self._start()

    def _start(self) -> None:
        autograd, profiler = self._torch.autograd, self._torch._C._profiler
        if autograd._profiler_enabled():
            self._give_way()
        if not self.untouched or self.failure or self._reading_s > MOST_READING_S:
            return
        try:
            inputs_only = True, False, False, False, False
            config = profiler.ProfilerConfig(
                profiler.ProfilerState.KINETO, *inputs_only, profiler._ExperimentalConfig()
            )
            autograd._prepare_profiler(config, {profiler.ProfilerActivity.CPU})
            autograd._enable_profiler(config, {profiler.ProfilerActivity.CPU})
            self._thread, self._began_s = threading.get_ident(), time.monotonic()
        except Exception as error:
            self.failure = f"PyTorch's profiler did not start ({error!r})"

    def _stop(self) -> Any:
        if self._thread != threading.get_ident():
            return None
        self._thread = 0
        return self._torch.autograd._disable_profiler()

    def end_round(self, ends_step: bool) -> None:
        """A holder is in use if any of its tensors is, as with a list of samples, or if it has let go of one."""
        began_s = time.monotonic()
        is_due = ends_step or (began_s - self._began_s > LONGEST_ROUND_S and not self._torch.is_grad_enabled())
        if not is_due or self._thread != threading.get_ident():
            return
        with self._torch._C._profiler._RecordFunctionFast(MARK):
            pass
        events = self._stop().experimental_event_tree()
        is_inside_a_range = not any(event.name == MARK for event in events)
        touched = set(_inputs(events))
        self.untouched = {
            name: held
            for name, held in self.untouched.items()
            if touched.isdisjoint(held) and not any(reference.expired() for reference in held.values())
        }
        self.steps += ends_step
        self._reading_s += time.monotonic() - began_s
        if is_inside_a_range:  # under another round, its end would write to this one's freed events
            self.failure = "the script's steps end inside a `record_function`"
        self._start()
