"""Trainers that count an epoch's batches themselves, or evaluate every so many steps, are told of the short epochs."""

from __future__ import annotations

from stepscope import _native
from stepscope._native import rehearsal
from stepscope._recorder.rehearsal import acts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stepscope._recorder.patching import Patcher


class Frameworks:
    def __init__(self, patcher: Patcher) -> None:
        self._accumulated = 0  # by Hugging Face's Trainer, which fetches a step's batches before it uses any
        self._ends_epochs_itself = False

        def watch(module: str, path: str, callback: object) -> None:
            patcher.when_imported(module, lambda it: patcher.patch(it, path, "observe", callback))

        watch("transformers.trainer_callback", "TrainerState.compute_steps", self._hugging_face)
        for package in ("lightning.pytorch", "pytorch_lightning"):
            watch(f"{package}.loops.fit_loop", "_FitLoop.setup_data", self._lightning)

    def epoch_batches(self) -> int | None:
        """For the loader that is being read: 0 for all of them, or None if no framework has a say."""
        if not (self._accumulated or self._ends_epochs_itself) or _native.phase() == "evaluation":
            return None
        return 0 if self._ends_epochs_itself else rehearsal.epoch_batches(self._accumulated)

    def _hugging_face(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        state = args[0]
        self._accumulated = args[1].gradient_accumulation_steps if len(args) > 1 else 1
        steps = rehearsal.epoch_batches(self._accumulated) // self._accumulated
        for name in ("logging_steps", "eval_steps", "save_steps") if steps else ():
            if (getattr(state, name, None) or 0) > steps // 2:
                setattr(state, name, max(1, steps // 2))

    def _lightning(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        """It validates when its own count of the batches is full, and not when a loader ends."""
        loop, trainer = args[0], args[0].trainer
        most = rehearsal.epoch_batches(trainer.accumulate_grad_batches)
        self._ends_epochs_itself = True
        if most and loop.max_batches > most and loop._data_fetcher is not None:
            rehearsal.note(acts.PASS_END, 0, acts.IS_CUT)
            loop.max_batches = loop._data_fetcher.length = most
            loop._combined_loader.limits = [min(limit, most) for limit in loop._combined_loader.limits]
        if most and (trainer.val_check_batch or 0) > loop.max_batches:
            trainer.val_check_batch = loop.max_batches
