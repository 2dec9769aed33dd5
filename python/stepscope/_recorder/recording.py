"""What `record` does otherwise than a bounded run: it never waits for a device, and it does not see stderr."""

from __future__ import annotations

import contextlib
import sys

from stepscope import _native
from stepscope._origin import is_user_file
from stepscope._recorder.patching import after_fork

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stepscope._recorder.notes import Notes

    Loss = tuple[Any, int, int]

MOST_WAITING_LOSSES = 1024  # past this, each new one replaces the one before


class Recording:
    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._forget()
        after_fork(self._forked)

    def _forked(self) -> None:
        """Freeing an event or a pinned tensor calls the driver, which a forked child must not."""
        _native.never_free(vars(self).copy())
        self._forget()

    def _forget(self) -> None:
        self._tensors: list[Loss] = []  # on a device, to be copied together
        self._arrays: list[Loss] = []  # JAX's, which say when they are ready
        self._latest: list[Loss] = []  # of a kind that cannot be read without waiting
        self._copying: tuple[Any, Any, list[Loss]] | None = None  # an event, host tensors by dtype, and the losses

    def keep_loss(self, loss: Any, at_ns: int, flags: int) -> None:
        if hasattr(loss, "detach"):
            local = loss.detach()
            if local.is_cpu:
                _native.write_loss(float(local), at_ns, flags)
            elif local.numel() == 1:
                self._tensors[MOST_WAITING_LOSSES:] = [(local.clone(), at_ns, flags)]
        elif type(loss).__module__ == "numpy":
            _native.write_loss(float(loss), at_ns, flags)
        elif not hasattr(loss, "is_ready"):
            self._keep_only((loss, at_ns, flags))
        else:
            self._arrays[MOST_WAITING_LOSSES:] = [(loss, at_ns, flags)]

    def _keep_only(self, loss: Loss) -> None:
        if not self._latest:
            self._notes.set("only_last_loss", {})
        self._latest = [loss]

    def _copy_tensors(self) -> None:
        """Queues copies behind the work that is already on the device. An event says when they have arrived.

        No kernel may run here, not even `cat` or a cast: CUDA loads each at its first use, and waits to do so.
        """
        losses, self._tensors = self._tensors, []
        if not losses:
            return
        try:
            self._copying = self._queue_copy(losses)
        except Exception:  # a back end without streams, events or pinned memory
            self._keep_only(losses[-1])

    def _queue_copy(self, losses: list[Loss]) -> tuple[Any, Any, list[Loss]]:
        torch, device = sys.modules["torch"], losses[0][0].device
        backend = torch.get_device_module(device)
        event, stream = backend.Event(), backend.current_stream(device)
        dtypes = {loss.dtype for loss, _, _ in losses}
        slots = {dtype: torch.empty(len(losses), dtype=dtype, device=device) for dtype in dtypes}
        for index, (loss, _, _) in enumerate(losses):
            slots[loss.dtype][index].copy_(loss.reshape(()))
        on_host = {dtype: together.to("cpu", non_blocking=True) for dtype, together in slots.items()}
        event.record(stream)
        return event, on_host, losses

    def _take_copy(self, wait: bool) -> None:
        if self._copying is None or not (wait or self._copying[0].query()):
            return
        (event, on_host, losses), self._copying = self._copying, None
        if wait:
            event.synchronize()
        values = {dtype: together.tolist() for dtype, together in on_host.items()}
        for index, (loss, at_ns, flags) in enumerate(losses):
            _native.write_loss(values[loss.dtype][index], at_ns, flags)

    def pass_on_losses(self) -> None:
        """Writes those that can be had without waiting. One that cannot be had must not cost the timings."""
        with contextlib.suppress(Exception):
            self._take_copy(wait=False)
            if self._copying is None:
                self._copy_tensors()
        arrays, self._arrays = self._arrays, []
        for loss, at_ns, flags in arrays:
            with contextlib.suppress(Exception):
                if loss.is_ready():
                    _native.write_loss(float(loss), at_ns, flags)
                else:
                    self._arrays.append((loss, at_ns, flags))

    def _note_exception(self, error: BaseException) -> None:
        note: dict[str, object] = {"type": type(error).__name__, "message": str(error)}
        at = error.__traceback__
        while at is not None:
            code = at.tb_frame.f_code
            if is_user_file(code.co_filename, code.co_qualname):
                note.update(file=code.co_filename, line=at.tb_lineno, function=code.co_qualname)
            at = at.tb_next
        self._notes.set("exception", note)
        self._notes.flush()

    def finish(self, error: BaseException | None) -> None:
        """Training is over, so the last losses may be waited for, unless the device is why it is over."""
        with contextlib.suppress(Exception):
            if error is not None:
                self._note_exception(error)
            else:
                self._take_copy(wait=True)
                for loss, at_ns, flags in self._latest + self._tensors + self._arrays:
                    _native.write_loss(float(loss), at_ns, flags)
        self._forget()
