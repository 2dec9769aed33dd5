"""Logs of real training runs, replayed."""

import pytest
from support import RECORDINGS, needs_recordings, profile


@needs_recordings
@pytest.mark.parametrize(
    "log, steps, first, last",
    [
        ("hf_trainer_tqdm.log", 16, 2.5586, 2.3369),
        ("keras_fit.log", 30, 0.722, None),
        ("megatron_deepspeed.log", 5, 11.00492, 9.927882),
        ("modded_nanogpt.log", 5100, 16.0268, None),
    ],
)
def test_every_training_loss_is_found(log, steps, first, last):
    answer = profile(["cat", RECORDINGS / "logs" / log], "--steps", 10_000)
    assert (answer["source"], answer["steps"]["total"], answer["loss"]["first"]) == ("log_lines", steps, first)
    assert last is None or answer["loss"]["last"] == last
