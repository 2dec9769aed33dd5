"""PerformanceMonitor, and the one that the whole program may share."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from stepscope.monitor import _compiled
from stepscope.monitor._compiled import traced_as
from stepscope.monitor._core import Span, native
from stepscope.monitor._values import (
    Alert,
    PerformanceCategory,
    PerformanceMetrics,
    Thresholds,
    alert_from,
    send_alerts,
)

OVERALL = PerformanceCategory.OVERALL


def _columns() -> int:
    try:
        return os.get_terminal_size(sys.stdout.fileno()).columns
    except (AttributeError, OSError, ValueError):
        return 0


class PerformanceMonitor:
    """Times named spans, and raises alerts. Any thread or asyncio task may use it.

    Args:
        alert_thresholds: changes to the defaults in `thresholds`.
        on_alert: called with each new `Alert`, by the thread whose span raised it.
    """

    def __init__(
        self, alert_thresholds: Mapping[str, float] | None = None, on_alert: Callable[[Alert], object] | None = None
    ) -> None:
        self._core = native.Monitor(True, True)
        self._thresholds = Thresholds(self._core)
        self.thresholds = alert_thresholds or {}
        self.on_alert = on_alert

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, such as a spawned worker gets, has the same settings and no measurements."""
        return type(self), (dict(self._thresholds), self._on_alert)

    @traced_as(lambda self, name, category=None, track_memory=False, wait=None: _compiled.idle_span(name))
    def measure(
        self, name: str, category: PerformanceCategory | str = OVERALL, track_memory: bool = False, wait: object = None
    ) -> Span:
        """A span, for a `with` statement or as a decorator. It is counted even if the block raises.

        Args:
            name: spans with the same name are counted together.
            category: the one that a name is first used with stays.
            track_memory: keep the change in each memory figure, as the metric's `memory_usage`.
            wait: True, to wait for the devices at both ends, and for a decorated function's result. Or what to wait
                for at the end, or a function that returns it. See also `Span.wait_for`.
        """
        return self._core.span(name, category, track_memory, wait)

    @traced_as(lambda self, name, value, category=None: _compiled.note(name))
    def record_metric(self, name: str, value: float, category: PerformanceCategory | str = OVERALL) -> None:
        """Count a value as if it were a duration in seconds. NaN and infinities only raise `non_finite_count`."""
        self._core.record(name, value, category)

    @property
    def thresholds(self) -> dict[str, float]:
        return self._thresholds

    @thresholds.setter
    def thresholds(self, changes: Mapping[str, float]) -> None:
        self._thresholds.update(changes)

    @property
    def on_alert(self) -> Callable[[Alert], object] | None:
        return self._on_alert

    @on_alert.setter
    def on_alert(self, callback: Callable[[Alert], object] | None) -> None:
        send_alerts(self._core, callback)
        self._on_alert = callback

    @property
    def metrics(self) -> dict[str, PerformanceMetrics]:
        return {name: PerformanceMetrics(name, self._core) for name in self._core.names()}

    @property
    def alerts(self) -> list[Alert]:
        """The latest 256, oldest first."""
        return [alert_from(fields) for fields in self._core.alerts()]

    def get_bottlenecks(self, min_time_ms: float = 1.0) -> list[tuple[str, PerformanceMetrics]]:
        """The names whose mean time reaches the bound, by total time."""
        return [(name, PerformanceMetrics(name, self._core)) for name in self._core.names(min_time_ms)]

    def get_summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = json.loads(self._core.report("json", _compiled.names))
        return summary

    def get_optimization_recommendations(self) -> list[str]:
        return self._core.report("advice", _compiled.names)

    def print_summary(self, detailed: bool = True) -> None:
        print(self._core.report("summary", _compiled.names, bool(detailed), _columns()), end="")

    def print_bottlenecks(self, top_n: int = 10) -> None:
        print(self._core.report("bottlenecks", _compiled.names, top_n, _columns()), end="")

    def clear_alerts(self, older_than_seconds: float | None = None) -> None:
        """An episode that is under way raises no new alert."""
        self._core.clear_alerts(older_than_seconds or 0)

    def reset(self) -> None:
        """Forget all measurements and alerts. A span that is open is counted when it ends."""
        self._core.reset(None)


global_monitor = PerformanceMonitor()


def monitor_performance(
    name: str,
    category: PerformanceCategory | str = OVERALL,
    monitor: PerformanceMonitor | None = None,
    track_memory: bool = False,
    wait: object = None,
) -> Span:
    """`measure` on `monitor`, or else on `global_monitor`: a context manager, and a decorator."""
    return (global_monitor if monitor is None else monitor).measure(name, category, track_memory, wait)


def get_performance_summary() -> dict[str, Any]:
    return global_monitor.get_summary()


def print_performance_summary(detailed: bool = True) -> None:
    global_monitor.print_summary(detailed)


def get_optimization_recommendations() -> list[str]:
    return global_monitor.get_optimization_recommendations()
