"""stepscope: why a training run is slow, which line is to blame, and proof of the fix.

PyTorch scripts need nothing from this package: run them under `stepscope profile -- python train.py`.
"""

from __future__ import annotations

TYPE_CHECKING = False  # typing itself is not imported: this module is loaded into every Python process of a run
if TYPE_CHECKING:
    from typing import SupportsFloat, SupportsInt

    from stepscope._recorder.session import Session

__all__ = ["step"]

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
