"""Memory figures on their own."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable

from stepscope.monitor import _frameworks
from stepscope.monitor._core import native
from stepscope.monitor._values import Alert, alert_from, send_alerts


def get_memory_stats() -> dict[str, float]:
    """In MiB: the process's resident and virtual memory, and the figures of each framework that is in use."""
    return native.memory()


def clear_memory() -> None:
    """Collect garbage, and empty the device caches of the frameworks that are in use."""
    gc.collect()
    _frameworks.empty_caches()


class MemoryMonitor:
    """Keeps the peak of each memory figure, and raises the alerts for high and for growing memory.

    Args:
        alert_threshold_mb: for resident memory, and for each framework's.
        on_alert: called with each new `Alert`. Left out, the alert is printed on stderr.
    """

    def __init__(self, alert_threshold_mb: float = 8000, on_alert: Callable[[Alert], object] | None = None) -> None:
        self._core = native.Monitor(True, True)
        self._step: int | None = None
        self.alert_threshold_mb = alert_threshold_mb
        send_alerts(self._core, self._warn if on_alert is None else on_alert)

    def _warn(self, alert: Alert) -> None:
        print(f"stepscope: {'' if self._step is None else f'step {self._step}: '}{alert.message}", file=sys.stderr)

    @property
    def alert_threshold_mb(self) -> float:
        return self._core.thresholds()["memory_usage_mb"]

    @alert_threshold_mb.setter
    def alert_threshold_mb(self, mib: float) -> None:
        self._core.set_threshold("memory_usage_mb", mib)

    @property
    def alerts(self) -> list[Alert]:
        return [alert_from(fields) for fields in self._core.alerts()]

    def check_memory(self, step: int | None = None) -> dict[str, float]:
        """Returns `get_memory_stats()`. `step` is named in a printed alert."""
        self._step = step
        return self._core.look()

    def get_peak_stats(self) -> dict[str, float]:
        """The most that a check has seen: `peak_python_mb`, `peak_torch_mb`, `peak_mlx_mb` and `peak_jax_mb`."""
        peaks = self._core.peaks()
        return {f"peak_{name}_mb": peaks.get(f"{name}_memory_mb", 0.0) for name in ("python", "torch", "mlx", "jax")}

    def reset_peaks(self) -> None:
        self._core.reset_peaks()

    clear_memory = staticmethod(clear_memory)
