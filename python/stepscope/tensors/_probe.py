"""The probe."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from stepscope._native import probes
from stepscope.tensors._actions import Action, RecordAction, new_staging
from stepscope.tensors._comparisons import TensorSnapshotComparison, compare_snapshots
from stepscope.tensors._core import (
    TensorCheckError,
    TensorDebugError,
    TensorInputError,
    TensorOwnershipError,
    call,
    check_choice,
    check_text,
)
from stepscope.tensors._observer import Observer
from stepscope.tensors._points import Store, TensorObservationKey, TensorProbeSnapshot
from stepscope.tensors._reports import TensorComparisonOptions
from stepscope.tensors._sources import HOST, is_stream_capturing, place_of

T = TypeVar("T")


@dataclass(frozen=True)
class TensorCheckStatus:
    """The first failure, or else the replays so far."""

    ok: bool
    message: str
    replay_index: int
    order: int = -1
    name: str | None = None
    invocation_index: int = -1

    @property
    def key(self) -> TensorObservationKey | None:
        return None if self.name is None else TensorObservationKey(self.name, self.invocation_index)


class TensorProbe(Observer):
    """Prints, checks or keeps the tensors that pass through it, in CUDA graphs and torch.compile too.

    Args:
        non_contiguous: "error", or "copy" to observe a contiguous copy.
        when: "capture" acts only in a CUDA graph. "always" also acts on eager calls, CPU tensors and NumPy arrays.
        device: if given, tensors on any other are refused.
        synchronize: what a query waits for: True for the device, a CUDA stream or device, or False for nothing.
    """

    def __init__(
        self,
        name: str,
        actions: Iterable[Action],
        *,
        non_contiguous: str = "error",
        when: str = "capture",
        device: object = None,
        synchronize: object = True,
    ) -> None:
        check_text("name", name)
        check_choice("when", when, "capture", "always")
        self.actions, self.when = tuple(actions), when
        if not self.actions:
            raise ValueError("a probe needs at least one action")
        if not all(isinstance(each, Action) for each in self.actions):
            raise TypeError("actions must be instances of RecordAction, PrintAction or CheckAction")
        enabled = [each for each in self.actions if each.enabled]
        super().__init__(name, non_contiguous, device, synchronize, new_staging(name, enabled))
        self._is_enabled = bool(enabled)
        self._records = any(isinstance(each, RecordAction) for each in enabled)
        self._manifest = call("open", manifest={"name": name, "complete": True})
        self._snapshot_count = 0
        self.probe_id: str = self._manifest["run_id"]

    def __call__(self, tensor: T, *, name: str | None = None) -> T:
        """Returns `tensor` itself. `name` defaults to the probe's."""
        if self._is_enabled:
            self._send(tensor, name, False)
        return tensor

    def watch_grad(self, tensor: Any, *, name: str | None = None, strict: bool = False) -> Any:
        """Probes the gradient when backward computes it. Returns the hook's handle, or None if there is none."""
        if not self._is_enabled:
            return None
        return self._watch(tensor, name, False, strict)

    def _observe(self, tensor: Any, name: str, summary_only: bool) -> None:
        if not self._is_enabled:
            return
        place = place_of(tensor)
        if place.is_capturing or self.when == "always":
            self._stage(tensor, name, summary_only, place)
        elif place.device == HOST and is_stream_capturing():
            raise TensorInputError(f"{name} is not a CUDA tensor, so a replay of this graph could not observe it")

    @property
    def replay_index(self) -> Any:
        """The replays of all its graphs, as an int64 scalar on the CPU; None if every action is disabled."""
        if not self._is_enabled:
            return None
        self._wait(None, "reading replay_index")
        count, torch = self._replays() or 0, sys.modules.get("torch")
        return torch.tensor(count, device="cpu") if torch else count

    def snapshot(self, *, synchronize: object = None) -> TensorProbeSnapshot:
        """Copies the newest values of each name."""
        if not self._records:
            raise TensorDebugError(f"{self.name} has no enabled RecordAction, so it cannot take a snapshot")
        self._wait(synchronize, "snapshot()")
        with self._lock:
            index = self._snapshot_count
            record = {"index": index, "label": f"snapshot {index}", "replay_index": self._replays() or None}
            record, held = self._read(record, None)
            if not record["observations"]:
                advice = '; outside a CUDA graph, it needs when="always"' if self.when == "capture" else ""
                raise TensorDebugError(f"{self.name} has observed nothing yet{advice}")
            self._snapshot_count += 1
        return TensorProbeSnapshot(Store(self._manifest, record, None, held))

    def compare(
        self,
        reference: TensorProbeSnapshot,
        candidate: TensorProbeSnapshot,
        *,
        options: TensorComparisonOptions | None = None,
    ) -> TensorSnapshotComparison:
        """Compares two of this probe's snapshots, in the order taken."""
        if reference.probe_id != self.probe_id or candidate.probe_id != self.probe_id:
            raise TensorOwnershipError("both snapshots must be this probe's; otherwise use compare_snapshots()")
        if reference.snapshot_index > candidate.snapshot_index:
            raise ValueError("the reference was taken after the candidate; for any order use compare_snapshots()")
        return compare_snapshots(reference, candidate, options=options)

    def check_status(self, *, synchronize: object = None) -> TensorCheckStatus:
        if self._is_enabled:
            self._wait(synchronize, "check_status()")
        with self._lock:
            failure = probes.first_failure(self._staging)
            return TensorCheckStatus(False, *failure) if failure else TensorCheckStatus(True, "", self._replays() or 0)

    def assert_check_ok(self, *, synchronize: object = None) -> None:
        status = self.check_status(synchronize=synchronize)
        if not status.ok:
            raise TensorCheckError(status.message)
