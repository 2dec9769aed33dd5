"""Observe tensors in eager code, torch.compile and CUDA graphs, and compare them. Importing this imports no PyTorch."""

from stepscope._shared import CudaGraphDebugError
from stepscope.tensors._actions import CheckAction, PrintAction, RecordAction
from stepscope.tensors._comparisons import (
    TensorObservationComparison,
    TensorPointComparison,
    TensorSnapshotComparison,
    compare_points,
    compare_snapshots,
)
from stepscope.tensors._core import (
    LiveTensorDebugUnavailableError,
    NativeExtensionUnavailableError,
    TensorBundleError,
    TensorCheckError,
    TensorComparisonError,
    TensorDebugError,
    TensorInputError,
    TensorOwnershipError,
    TensorPayloadUnavailableError,
)
from stepscope.tensors._groups import (
    TensorRankPointSummary,
    TensorRankRunComparison,
    TensorRunGroup,
    TensorRunGroupComparison,
    TensorRunGroupSummary,
    compare_run_groups,
)
from stepscope.tensors._points import (
    TensorObservation,
    TensorObservationKey,
    TensorPoint,
    TensorProbeSnapshot,
    TensorValueSummary,
)
from stepscope.tensors._probe import TensorCheckStatus, TensorProbe
from stepscope.tensors._recorder import TensorRecorder
from stepscope.tensors._reports import TensorComparisonOptions
from stepscope.tensors._runs import (
    TensorPointSeriesComparison,
    TensorRun,
    TensorRunComparison,
    compare_point_series,
    compare_runs,
)
from stepscope.tensors.postprocess import export_snapshots_to_tensorboard

__all__ = [
    "CheckAction",
    "CudaGraphDebugError",
    "LiveTensorDebugUnavailableError",
    "NativeExtensionUnavailableError",
    "PrintAction",
    "RecordAction",
    "TensorBundleError",
    "TensorCheckError",
    "TensorCheckStatus",
    "TensorComparisonError",
    "TensorComparisonOptions",
    "TensorDebugError",
    "TensorInputError",
    "TensorObservation",
    "TensorObservationComparison",
    "TensorObservationKey",
    "TensorOwnershipError",
    "TensorPayloadUnavailableError",
    "TensorPoint",
    "TensorPointComparison",
    "TensorPointSeriesComparison",
    "TensorProbe",
    "TensorProbeSnapshot",
    "TensorRankPointSummary",
    "TensorRankRunComparison",
    "TensorRecorder",
    "TensorRun",
    "TensorRunComparison",
    "TensorRunGroup",
    "TensorRunGroupComparison",
    "TensorRunGroupSummary",
    "TensorSnapshotComparison",
    "TensorValueSummary",
    "compare_point_series",
    "compare_points",
    "compare_run_groups",
    "compare_runs",
    "compare_snapshots",
    "export_snapshots_to_tensorboard",
    "tensor_debug_mode",
]


def tensor_debug_mode() -> str:
    """Always "full": there is no build without live collection."""
    return "full"
