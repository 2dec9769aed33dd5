"""Record the allocator at points of your choice, and compare them. Only recording needs PyTorch."""

from stepscope._shared import CudaGraphDebugError
from stepscope.memory._core import (
    MemoryBundleError,
    MemoryDebugError,
    MemoryHistoryBoundaryError,
    MemoryHistoryDisabledError,
    MemoryHistoryError,
    MemoryHistoryTruncatedError,
    MemoryOwnershipError,
    MemoryReconciliationError,
)
from stepscope.memory._recording import MemoryProbe, MemoryProbeSnapshot, MemoryRecorder, compare_snapshots
from stepscope.memory._reports import (
    MemoryAttributionOptions,
    MemoryDisplayOptions,
    MemoryLifetimeOptions,
    MemoryObservationKey,
    MemoryPoolKey,
    MemoryReport,
)
from stepscope.memory._runs import (
    MemoryLifetimeSelection,
    MemoryPoint,
    MemoryRange,
    MemoryRun,
    MemoryRunGroup,
    compare_phases,
    compare_points,
    compare_run_group_phases,
)

__all__ = [
    "CudaGraphDebugError",
    "MemoryAttributionOptions",
    "MemoryBundleError",
    "MemoryDebugError",
    "MemoryDisplayOptions",
    "MemoryHistoryBoundaryError",
    "MemoryHistoryDisabledError",
    "MemoryHistoryError",
    "MemoryHistoryTruncatedError",
    "MemoryLifetimeOptions",
    "MemoryLifetimeSelection",
    "MemoryObservationKey",
    "MemoryOwnershipError",
    "MemoryPoint",
    "MemoryPoolKey",
    "MemoryProbe",
    "MemoryProbeSnapshot",
    "MemoryRange",
    "MemoryReconciliationError",
    "MemoryRecorder",
    "MemoryReport",
    "MemoryRun",
    "MemoryRunGroup",
    "compare_phases",
    "compare_points",
    "compare_run_group_phases",
    "compare_snapshots",
]
