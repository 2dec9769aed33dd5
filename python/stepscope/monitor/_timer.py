"""Timers: spans without categories or alerts, which can also be started and stopped by name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from stepscope.monitor import _compiled
from stepscope.monitor._compiled import traced_as
from stepscope.monitor._core import Span, native

_KEYS = {
    "mean": "avg_time",
    "min": "min_time",
    "max": "max_time",
    "total": "total_time",
    "count": "call_count",
    "self": "self_time",
    "p50": "p50_time",
    "p90": "p90_time",
    "p95": "p95_time",
    "p99": "p99_time",
}


def _stats(core: native.Monitor, name: str) -> dict[str, float]:
    statistics = core.statistics(name)
    return {key: statistics[source] for key, source in _KEYS.items()}


class Timer:
    """Any number of named timers. They may nest and overlap, in any thread or asyncio task."""

    def __init__(self) -> None:
        self._core = native.Monitor(False, True)

    def __del__(self) -> None:
        self._core.drop_started()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has no measurements."""
        return type(self), ()

    @traced_as(lambda self, name="default", wait=None: _compiled.idle_span(name))
    def time(self, name: str = "default", wait: object = None) -> Span:
        """A span, as from `PerformanceMonitor.measure`."""
        return self._core.span(name, "overall", False, wait)

    @traced_as(lambda self, name="default", wait=None: _compiled.note(name))
    def start(self, name: str = "default", wait: object = None) -> None:
        self._core.start(self._core.span(name, "overall", False, wait))

    @traced_as(lambda self, name="default": 0.0)
    def stop(self, name: str = "default") -> float:
        """The seconds since the name's latest start. Raises RuntimeError if it is not running."""
        return self._core.stop(name)

    def get_stats(self, name: str = "default") -> dict[str, float]:
        """In seconds; all zero for a name that has not been timed."""
        return _stats(self._core, name)

    def get_all_stats(self) -> dict[str, dict[str, float]]:
        return {name: self.get_stats(name) for name in self._core.names()}

    def reset(self, name: str | None = None) -> None:
        """Forget one name's measurements; or those of all, and every start that has not been stopped."""
        if name is None:
            self._core.drop_started()
        self._core.reset(name)

    def __str__(self) -> str:
        return self._core.report("timer", []).rstrip("\n")


global_timer = Timer()


def time_it(name: str, timer: Timer | None = None, wait: object = None) -> Span:
    """`time` on `timer`, or else on `global_timer`: a context manager, and a decorator."""
    return (global_timer if timer is None else timer).time(name, wait)


def benchmark_function(
    func: Callable[..., object], *args: Any, iterations: int = 100, warmup: int = 10, **kwargs: Any
) -> dict[str, float]:
    """`Timer.get_stats` for calls of `func(*args, **kwargs)`, each with the wait for its result."""
    if iterations < 1 or warmup < 0:
        raise ValueError(f"iterations must be 1 or more and warmup 0 or more, not {iterations} and {warmup}")
    core = native.Monitor(False, False)
    for name, calls in (("warmup", warmup), ("timed", iterations)):
        for _ in range(calls):
            with core.span(name, "overall", False, None) as span:
                span.wait_for(func(*args, **kwargs))
    return _stats(core, "timed")
