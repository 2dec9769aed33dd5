"""The monitor's results, as Python values."""

from __future__ import annotations

import dataclasses
import enum
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stepscope._native.monitor import Monitor


class PerformanceCategory(enum.Enum):
    ENVIRONMENT = "environment"
    POLICY = "policy"
    TRAINING = "training"
    DATA_LOADING = "data_loading"
    LOGGING = "logging"
    MEMORY = "memory"
    OVERALL = "overall"


class PerformanceAlert(enum.Enum):
    SLOW_OPERATION = "slow_operation"
    MEMORY_HIGH = "memory_high"
    MEMORY_GROWTH = "memory_growth"
    THROUGHPUT_DROP = "throughput_drop"
    BOTTLENECK_DETECTED = "bottleneck_detected"


@dataclasses.dataclass(frozen=True)
class Alert:
    """The start of an episode. `value` is in the unit of `threshold`, and `timestamp` is as from `time.time()`."""

    alert_type: PerformanceAlert
    message: str
    metric_name: str
    value: float
    threshold: float
    timestamp: float = dataclasses.field(default_factory=time.time)


def alert_from(fields: tuple[str, str, str, float, float, float]) -> Alert:
    return Alert(PerformanceAlert(fields[0]), *fields[1:])


def send_alerts(core: Monitor, on_alert: Callable[[Alert], object] | None) -> None:
    if on_alert is not None and not callable(on_alert):
        raise TypeError(f"on_alert must be a function that takes an alert, not {on_alert!r}")
    core.set_callback(None if on_alert is None else lambda fields: on_alert(alert_from(fields)))


class PerformanceMetrics:
    """A live view of one name's statistics, in seconds. A copy or a pickle keeps them as they are."""

    category: PerformanceCategory
    call_count: int
    non_finite_count: int
    total_time: float
    self_time: float
    avg_time: float
    min_time: float
    max_time: float
    p50_time: float
    p90_time: float
    p95_time: float
    p99_time: float
    recent_times: list[float]
    recent_avg_time: float
    calls_per_second: float
    memory_usage: dict[str, float]

    def __init__(self, name: str, source: Monitor | dict[str, Any]) -> None:
        self.name, self._source = name, source

    def to_dict(self) -> dict[str, Any]:
        """Every figure at one moment, ready for JSON."""
        source = self._source
        return {"name": self.name, **(source if isinstance(source, dict) else source.statistics(self.name))}

    def __getattr__(self, key: str) -> Any:
        if key not in PerformanceMetrics.__annotations__:
            raise AttributeError(f"PerformanceMetrics has no attribute {key!r}")
        value = self.to_dict()[key]
        return PerformanceCategory(value) if key == "category" else value

    def __reduce__(self) -> tuple[Any, ...]:
        return PerformanceMetrics, (self.name, self.to_dict())

    def __repr__(self) -> str:
        shown = ("name", "category", "call_count", "total_time", "self_time", "avg_time", "p99_time")
        figures = self.to_dict()
        return f"PerformanceMetrics({', '.join(f'{key}={figures[key]!r}' for key in shown)})"


class Thresholds(dict[str, float]):
    """A change takes effect at once."""

    def __init__(self, core: Monitor) -> None:
        super().__init__(core.thresholds())
        self._core = core

    def __setitem__(self, name: str, value: float) -> None:
        self._core.set_threshold(name, value)
        super().__setitem__(name, value)

    def update(self, *args: Any, **kwargs: Any) -> None:
        for name, value in dict(*args, **kwargs).items():
            self[name] = value

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
