"""One process's recording. The recorder calls the `on_` methods, and switches off if one raises."""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib
import os
import sys

import stepscope
from stepscope import _native, _origin
from stepscope._recorder import device_events, libraries, patching, signals
from stepscope._recorder.environments import Environments
from stepscope._recorder.notes import Notes
from stepscope._recorder.parts import Parts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stepscope._recorder.imports import Imports
    from stepscope._recorder.periods import Periods
    from stepscope._recorder.pytorch import PyTorch
    from stepscope._recorder.recording import Recording

MOST_UNREAD_LOSSES = 16_384
SURVEYED_STEP = 3
GIVEN_BY_SCRIPT = 4  # SC_LOSS_MARKER, in src/capture/format.h


def _monitor() -> Any:
    """The native part of stepscope.monitor, if the script has imported that."""
    return getattr(sys.modules.get("stepscope.monitor._core"), "native", None)


class Session:
    _is_ready = _has_signals = False

    def __init__(self, control_path: str, is_hosted: bool = False) -> None:
        """A hosted one begins in a live interpreter, and is closed again."""
        about: dict[str, object] = {
            "executable": sys.executable,
            "version": sys.version.split()[0],
            **_origin.LIBRARIES,
            "rank": os.environ.get("RANK"),
            "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        }
        seed, self._sampling, self._inspects, self._warmup_steps, instrument = _native.start(control_path, about, self)
        self.notes = Notes()
        self._patcher = patching.Patcher()
        self._environments = Environments(self._patcher, self.notes)
        self._has_run_forward = False
        self._parts = Parts(self._patcher, self.notes)
        self.torch: PyTorch | None = None
        self._unread_losses: list[tuple[Any, int, int]] = []
        self._marked_device: object = None
        self._training = self._has_begun_window = False
        self._recording: Recording | None = None
        self._periods: Periods | None = None
        self._imports: Imports | None = None
        self._seeks_periods = instrument not in ("recording", "memory")
        self.step = _native.shielded(self._step)

        if not is_hosted:
            _origin.tell_children()
        if self._sampling or not is_hosted:  # a block samples only on the main thread, which alone may set handlers
            self._has_signals = True
            signals.install(self._patcher, self._sampling)
        if is_hosted:
            _native.spare_wakeup_fd()  # an event loop may have set one already
        if seed is not None:
            self._seed_generators(seed)
        self._patcher.when_imported("torch", self._hook_torch)
        libraries.install(self._patcher, self.notes)
        self._patcher.patch(gc, "collect", "forced_gc")
        if not is_hosted:
            atexit.register(_native.shielded(self._on_exit))
        patching.after_fork(self._forked)
        stepscope._session = self
        sys.modules["td_hook"] = stepscope  # where train_doctor.step() looks for a recorder
        if instrument == "recording":
            from stepscope._recorder.recording import Recording

            self._recording = Recording(self.notes)
            self._is_ready = True
            return
        self._patcher.when_imported("tempfile", self._hook_temporaries)
        if instrument:
            importlib.import_module(f"stepscope._recorder.{instrument}").install(self._patcher, self.notes)
        if imports_path := os.environ.pop("STEPSCOPE_IMPORTS", None):
            from stepscope._recorder.imports import Imports

            self._imports = Imports(self._patcher, imports_path)

    def _hook_temporaries(self, tempfile: object) -> None:
        """The overlay cannot tell a random name from a chosen one."""
        for name in ("mkdtemp", "_mkstemp_inner"):
            self._patcher.patch(tempfile, name, "temporary")

    def _seed_generators(self, seed: int) -> None:
        rank = os.environ.get("RANK", "")
        seed += int(rank) if rank.isdigit() else 0
        self._patcher.when_imported("random", lambda random: random.seed(seed))
        self._patcher.when_imported("numpy.random", lambda random: random.seed(seed % 2**32))
        self._patcher.when_imported("torch", lambda torch: torch.manual_seed(seed))

    def _hook_torch(self, torch: Any) -> None:
        from stepscope._recorder.pytorch import PyTorch

        _origin.use_torch(torch.__file__)
        self.torch = PyTorch(torch, self._patcher, self.notes, self._inspects)
        self.torch.loaders.on_new = self._parts.look_into

    def _forked(self) -> None:
        _native.never_free(self._unread_losses)  # they may be on a device
        self._unread_losses = []
        self._marked_device = self._imports = None
        self._training = self._has_begun_window = False

    def _step(self, samples: Any, loss: object, device: object) -> None:
        if device is not None and device is not self._marked_device:
            self._marked_device = device
            self.notes.set("marker", {"device": str(device).partition(":")[0]})
            if self.torch is not None:
                self.torch.devices.use_named(str(device))
        try:
            count = -1 if samples is None else min(int(samples), 2**40)
        except (TypeError, ValueError, OverflowError):
            self.notes.set("bad_marker", {"samples": type(samples).__name__})
            count = -1
        _native.mark(count, loss)

    def keep_loss(self, loss: Any, at_ns: int, flags: int) -> None:
        """Reading a loss on a device would wait for it. A copy is kept, since the script may change the original."""
        if len(self._unread_losses) >= MOST_UNREAD_LOSSES or (self.torch and self.torch.devices.is_capturing()):
            return
        # A loss that cannot be had must not cost the timings.
        with contextlib.suppress(Exception), patching.without_dispatch_modes():
            loss = getattr(loss, "_local_tensor", loss)  # reading a whole DTensor would be a collective
            if self.torch is not None and self.torch.has_own_operators(loss) and not flags & GIVEN_BY_SCRIPT:
                return
            if self._recording is not None:
                self._recording.keep_loss(loss, at_ns, flags)
            elif not hasattr(loss, "detach"):
                self._unread_losses.append((loss, at_ns, flags))
            elif loss.numel() == 1:
                self._unread_losses.append((loss.detach().clone(), at_ns, flags))

    def _read_losses(self) -> None:
        if self.torch and self.torch.devices.is_capturing():
            return
        unread, self._unread_losses = self._unread_losses, []
        with patching.without_dispatch_modes():
            if self._recording is not None:
                self._recording.pass_on_losses()
            for loss, at_ns, flags in unread:
                with contextlib.suppress(Exception):
                    _native.write_loss(float(loss), at_ns, flags)

    def on_forward(self, module: Any, args: tuple[Any, ...], kwargs: Any) -> None:
        if not self._has_run_forward:
            self._has_run_forward = True
            self._environments.find()
        if self.torch is not None:
            self.torch.on_forward(module, args, kwargs)

    def on_inner_forward(self) -> None:
        if self.torch is not None:
            self.torch.on_inner_forward()

    def on_new_thread(self, _steps: int) -> None:
        self.notes.set("thread", {"is_main": False})

    def _begin_training(self) -> None:
        self._training = True
        self._environments.find()
        self._parts.note()
        if self._imports is not None:
            self._imports.save()
        if _native.on_collection not in gc.callbacks:
            gc.callbacks.append(_native.on_collection)
            streams = sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__
            ids = tuple(map(id, streams))
            for kind in set(map(type, streams)):
                self._patcher.patch(kind, "write", "write", ids)
                self._patcher.patch(kind, "flush", "flush", ids)
        self.notes.set("unhooked", {"parts": self._patcher.missing})

    def on_early_step(self, steps: int) -> None:
        if not self._training:
            self._begin_training()
        torch = self.torch
        if torch is not None:
            torch.survey.finish()
            torch.note_settings()
            _native.show_forwards(steps < SURVEYED_STEP)
        if self._seeks_periods and steps > 1:  # the first step is closed in hindsight, elsewhere in the loop
            from stepscope._recorder.periods import Periods

            self._periods = self._periods or Periods(self.notes)
            self._periods.look(torch.loaders.passes() if torch is not None else ())
        self.notes.flush()
        # Dynamo would compile the tracer, so a compiled run is not surveyed.
        wanted = self._sampling and steps == SURVEYED_STEP - 1 and self._warmup_steps >= SURVEYED_STEP
        if wanted and self._recording is None and torch is not None and not torch.compiler.used:
            torch.survey.start(torch.loaders.rows, finds_source=not torch.loaders.any_used)

    def synchronise(self, _steps: int) -> None:
        if self.torch is not None:
            self.torch.devices.synchronise()
        if self._unread_losses and not hasattr(self._unread_losses[-1][0], "detach"):
            with contextlib.suppress(Exception):  # in a lazy framework, the way to wait is to ask for the result
                float(self._unread_losses[-1][0])

    def _note_state(self) -> None:
        self._read_losses()
        if self.torch is not None:
            self.torch.note_memory()
        self.notes.set("hook_cost", {"step_ns": _native.hook_cost_ns()})
        self.notes.flush()

    def on_window_start(self, _steps: int) -> None:
        if self.torch is not None:
            self.torch.survey.finish()
            self.torch.note_settings()
            self.torch.note_memory("device_memory_at_start")
            if not self._has_begun_window:
                device_events.start(self.torch.devices, self.notes, may_wait=self._recording is None)
        self._has_begun_window = True
        _native.show_forwards(False)
        self._note_state()
        if monitor := _monitor():  # last, since what is done at an edge of the window belongs to no step
            monitor.cross_window(False)

    def reserves(self) -> tuple[int, int, bool]:
        """An sc_reserves, in src/recorder/steps/settling.h."""
        if self.torch is None:
            return 0, 0, False
        return self.torch.devices.allocated(), *self.torch.loaders.workers()

    def on_hold(self, _steps: int) -> None:
        self._note_state()

    def on_window_end(self, _steps: int) -> None:
        if monitor := _monitor():
            monitor.cross_window(True)
        self._note_state()
        for stream in (sys.stdout, sys.stderr):  # the process is about to be killed
            with contextlib.suppress(Exception):
                stream.flush()

    def on_traced_step(self, done: int, wanted: int, captures: str) -> None:
        _native.set_tracing(self.torch is not None and self.torch.follow(done, wanted, captures))

    def _on_exit(self) -> None:
        self._finish(getattr(sys, "last_value", None))

    def close(self) -> None:
        try:
            if self._is_ready:
                _native.shielded(self._finish)(None)
        finally:
            stepscope._session = None
            sys.modules.pop("td_hook", None)
            patching.forget_forks()
            if _native.on_collection in gc.callbacks:
                gc.callbacks.remove(_native.on_collection)
            if self._has_signals:
                signals.remove_after(_native.stop)
            else:
                _native.stop()
            self.torch = self._recording = None

    def _finish(self, error: BaseException | None) -> None:
        if self.torch is not None:
            self.torch.stop_following()
            self.torch.survey.abandon()
        if monitor := _monitor():
            monitor.publish()
        _native.finish()
        if self._recording is not None:
            self._recording.finish(error)
        if self._training:
            with contextlib.suppress(Exception):  # the device may be why the script is ending
                self._note_state()
