"""Hands snapshots to TensorBoard, which is not imported here."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from stepscope.tensors._points import TensorProbeSnapshot

__all__ = ["TensorBoardWriter", "export_snapshots_to_tensorboard"]


class TensorBoardWriter(Protocol):
    def add_scalar(self, tag: str, scalar_value: float, global_step: int, /) -> object: ...

    def add_histogram(self, tag: str, values: Any, global_step: int, /) -> object: ...


_SCALARS = {"numel": "numel", "mean": "mean", "std": "std", "min": "minimum", "max": "maximum", "l2_norm": "l2_norm"}


def export_snapshots_to_tensorboard(
    writer: TensorBoardWriter,
    snapshots: Iterable[TensorProbeSnapshot],
    *,
    tag_prefix: str = "",
    step: int | Callable[[TensorProbeSnapshot], int] | None = None,
    write_scalars: bool = True,
    write_histograms: bool = False,
) -> None:
    """`step` defaults to the replay index, which is 0 for all eager snapshots. Histograms are of the finite values."""
    for snapshot in snapshots:
        at = snapshot.replay_index if step is None else step(snapshot) if callable(step) else step
        repeated = {each.name for each in snapshot.observations if each.invocation_index}
        for each in snapshot.observations:
            tag = tag_prefix + each.name + (f"/invocation_{each.invocation_index}" if each.name in repeated else "")
            for suffix, statistic in _SCALARS.items():
                if write_scalars and (value := getattr(each.summary, statistic)) is not None:
                    writer.add_scalar(f"{tag}/{suffix}", value, at)
            if write_histograms and each.has_payload:
                values = each.tensor().float()
                if (finite := values[values.isfinite()]).numel():
                    writer.add_histogram(f"{tag}/hist", finite, at)
