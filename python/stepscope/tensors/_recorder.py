"""The recorder."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self, TypeVar

from stepscope._native import probes
from stepscope._shared import check_synchronize, describe_cuda_device, place_in_job, plain_copy, provenance
from stepscope.tensors._core import TensorDebugError, TensorInputError, call, check_choice, check_text
from stepscope.tensors._observer import Observer
from stepscope.tensors._points import Store, TensorPoint
from stepscope.tensors._runs import TensorRun
from stepscope.tensors._sources import HOST, is_stream_capturing, place_of

T = TypeVar("T")


class TensorRecorder(Observer):
    """Records labelled points, in memory or into `bundle_dir`, which must be missing or empty.

    Args:
        execution: "eager" observes inside a point. "cuda_graph" observes during capture, and a point wraps a replay.
        payload: "full", or "summary" to keep only statistics and a digest.
        strict_scope: makes an `observe` at any other time an error.
        rank, world_size: default to the environment's or torch.distributed's.

    For the rest, see TensorProbe.
    """

    def __init__(
        self,
        *,
        execution: str,
        name: str = "run",
        bundle_dir: str | os.PathLike[str] | None = None,
        device: object = None,
        payload: str = "full",
        non_contiguous: str = "error",
        strict_scope: bool = False,
        synchronize: object = True,
        rank: int | None = None,
        group_id: str | None = None,
        world_size: int | None = None,
        run_metadata: Mapping[str, Any] | None = None,
    ) -> None:
        check_text("name", name)
        check_choice("execution", execution, "eager", "cuda_graph")
        check_choice("payload", payload, "full", "summary")
        if group_id is not None:
            check_text("group_id", group_id)
        rank, world_size = place_in_job(rank, world_size)
        super().__init__(name, non_contiguous, device, synchronize, probes.create(name, True, [], []))
        self.execution, self.payload, self.strict_scope = execution, payload, strict_scope
        self._folder = None if bundle_dir is None else os.path.abspath(bundle_dir)
        manifest = {"name": name, "execution": execution, "default_payload": payload, "provenance": provenance()}
        job = {"rank": rank, "group_id": group_id, "world_size": world_size, "run_metadata": plain_copy(run_metadata)}
        self._manifest: dict[str, Any] = call("open", manifest={**manifest, **job}, folder=self._folder)
        self._points: dict[str, TensorPoint] = {}
        self._result: TensorRun | None = None
        self._in_block = self._in_point = False

    def _is_summary(self, payload: str | None) -> bool:
        chosen = self.payload if payload is None else payload
        check_choice("payload", chosen, "full", "summary")
        return chosen == "summary"

    def observe(self, tensor: T, *, name: str, payload: str | None = None) -> T:
        """Returns `tensor` itself. A name that repeats gets the next invocation index."""
        self._send(tensor, name, self._is_summary(payload))
        return tensor

    def watch_grad(self, tensor: Any, *, name: str, payload: str | None = None, strict: bool = False) -> Any:
        """Observes the gradient when backward computes it. Returns the hook's handle, or None if there is none."""
        return self._watch(tensor, name, self._is_summary(payload), strict)

    def _observe(self, tensor: Any, name: str, summary_only: bool) -> None:
        is_eager = self.execution == "eager"
        if self._in_point if is_eager else self._result is None and self._open_staging is not None:
            place = place_of(tensor)
            if is_eager and place.is_capturing:
                raise TensorDebugError(f'{name} is being captured in a graph, which needs execution="cuda_graph"')
            if is_eager or place.is_capturing:
                return self._stage(tensor, name, summary_only, place)
            if place.device == HOST and is_stream_capturing():
                raise TensorInputError(f"{name} is not a CUDA tensor, so a replay of this graph could not observe it")
        if self.strict_scope:
            raise TensorDebugError(f"{name} was observed outside {'record_point()' if is_eager else 'graph capture'}")

    @contextmanager
    def record_point(
        self, label: str, *, metadata: Mapping[str, Any] | None = None, synchronize: object = None
    ) -> Iterator[None]:
        """Adds a point with what is observed or replayed in the block, unless the block raises."""
        check_text("label", label)
        if label in self._points:
            raise ValueError(f"the label {label!r} is already used")
        if self._result is not None or self._in_point:
            raise TensorDebugError("points cannot be nested" if self._in_point else "the recorder has finished")
        if synchronize is not None:
            check_synchronize(synchronize)
        record: dict[str, Any] = {"index": len(self._points), "label": label, "metadata": plain_copy(metadata)}
        in_graph = self.execution == "cuda_graph"
        self._wait(synchronize if in_graph else False, "record_point()")  # earlier replays are not this point's
        with self._lock:
            probes.restart(self._staging)
            replays_before = self._replays() or 0
        self._in_point = True
        try:
            yield
        finally:
            self._in_point = False
        self._wait(synchronize, "ending a point")
        if in_graph:
            record["replay_index"] = self._replays()
            if record["replay_index"] is None:
                raise TensorDebugError(f"{label}: nothing was captured; call observe() during CUDA graph capture")
            if record["replay_index"] == replays_before:
                raise TensorDebugError(f"{label}: no graph that this recorder observes was replayed inside the point")
        record, held = self._read(record, self._folder)
        self._points[label] = TensorPoint(Store(self._manifest, record, self._folder, held))

    def preview(self) -> TensorRun:
        """The run so far."""
        return TensorRun(self._manifest, self._folder, self._points.values())

    def _finish(self, complete: bool) -> TensorRun:
        if self._result is None:
            if self._cuda_devices:
                self._manifest["provenance"]["device"] = describe_cuda_device(min(self._cuda_devices))
            ending = {"point_count": len(self._points), "complete": complete}
            self._manifest.update(call("finish", manifest=self._manifest, folder=self._folder, **ending))
            self._result = self.preview()
        return self._result

    def finish(self) -> TensorRun:
        """Marks the run complete. The staging stays until `close`."""
        if self._in_block:
            raise TensorDebugError("finish() was called inside the with block, which finishes by itself")
        if self._in_point:
            raise TensorDebugError("finish() was called inside a point")
        return self._finish(complete=True)

    def close(self, *, synchronize: object = None) -> None:
        if self._in_point:
            raise TensorDebugError("close() was called inside a point")
        super().close(synchronize=synchronize)

    @property
    def result(self) -> TensorRun:
        if self._result is None:
            raise TensorDebugError("the recorder has not finished; see preview()")
        return self._result

    def __enter__(self) -> Self:
        self._in_block = True
        return self

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        self._in_block = False
        try:
            self._finish(complete=raised is None)
        except Exception as error:
            if raised is None:
                raise
            raised.add_note(f"The tensor bundle could not be closed either: {error}")
        finally:
            super().__exit__(kind, raised, traceback)
