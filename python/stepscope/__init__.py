"""stepscope: why a training run is slow, which line is to blame, and proof of the fix.

PyTorch scripts need nothing from this package: run them under `stepscope profile -- python train.py`.
"""

from __future__ import annotations

TYPE_CHECKING = False  # typing itself is not imported: this module is loaded into every Python process of a run
if TYPE_CHECKING:
    from collections.abc import Callable
    from os import PathLike
    from typing import Any, SupportsFloat, SupportsInt

    from stepscope._block import Profile
    from stepscope._recorder.session import Session

__all__ = ["metrics", "profile", "profile_model", "step"]

_session: Session | None = None


def step(samples: SupportsInt | None = None, loss: SupportsFloat | None = None, device: object = None) -> None:
    """Mark the end of one training step, in any framework. Does nothing unless stepscope is running the script.

    After the first call, optimizer steps no longer end a step.

    Args:
        samples: how many samples this process trained on in the step. Left out, they are counted as usual.
        loss: a number, or a scalar on any device. It is not read until the device has to be waited for anyway.
        device: the device to wait for at both ends of the measured window, such as "cuda".
    """
    if _session is not None:
        _session.step(samples, loss, device)


def metrics() -> dict[str, float]:
    """This process's step time, phases, device time and alerts, as means over the steps since the last call.

    It is meant for a tracker: `wandb.log(stepscope.metrics())`. It is empty unless stepscope is recording the script.
    """
    if _session is None:
        return {}
    from stepscope import _native

    return _native.metrics()


def profile(out: str | PathLike[str] = ".stepscope/runs", label: str | None = None, show: bool = True) -> Profile:
    """Record the training inside a `with` block, in this process. Afterwards, `run.result` is the report as a dict.

    It is your real training: nothing is stopped, and its files are really written.

    Args:
        out: the folder that holds the run directories.
        label: a name for the run's directory and report.
        show: whether a notebook shows the report when the block ends.
    """
    from stepscope._block import Profile

    return Profile(out, label, show)


def load_ipython_extension(shell: object) -> None:
    """`%load_ext stepscope` gives the cell magic `%%stepscope`."""
    from stepscope import _notebook

    _notebook.register(shell)


def profile_model(
    model: Any, input_generator: Callable[[], object], steps: int = 50, device: object = None, warmup_steps: int = 5
) -> dict[str, Any]:
    """Diagnose a PyTorch model's forward pass in this process, and print a summary.

    The model's mode, weights, buffers and gradients are left as they were, and so is PyTorch's random state.

    Args:
        model: a `torch.nn.Module`. It runs in the mode that it is in.
        input_generator: returns one batch: a tensor, a tuple or list of arguments, or a dict of keyword arguments.
        steps: how many forward passes are timed.
        device: where to run, such as "cuda". Left out, where the model is. A model that has to move is copied.
        warmup_steps: forward passes before the timed ones.

    Returns:
        A dict with `findings`, `limits`, and `diagnosis`, which holds `bottlenecks` (the findings' ids, ranked),
        `primary_bottleneck` (an id or None) and `dominant` ("compute", "memory" or "overhead").
    """
    from stepscope import _model

    return _model.profile(model, input_generator, steps, device, warmup_steps)
