"""Named spans, timers, memory figures and alerts, cheap enough to leave in a training loop for good.

It works alone. Under `stepscope profile` or `stepscope record`, spans and alerts also appear in the run's report.
"""

from stepscope.monitor._core import Span
from stepscope.monitor._memory import MemoryMonitor, clear_memory, get_memory_stats
from stepscope.monitor._performance import (
    PerformanceMonitor,
    get_optimization_recommendations,
    get_performance_summary,
    global_monitor,
    monitor_performance,
    print_performance_summary,
)
from stepscope.monitor._timer import Timer, benchmark_function, global_timer, time_it
from stepscope.monitor._values import Alert, PerformanceAlert, PerformanceCategory, PerformanceMetrics

__all__ = [
    "Alert",
    "MemoryMonitor",
    "PerformanceAlert",
    "PerformanceCategory",
    "PerformanceMetrics",
    "PerformanceMonitor",
    "Span",
    "Timer",
    "benchmark_function",
    "clear_memory",
    "get_memory_stats",
    "get_optimization_recommendations",
    "get_performance_summary",
    "global_monitor",
    "global_timer",
    "monitor_performance",
    "print_performance_summary",
    "time_it",
]
