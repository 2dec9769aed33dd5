"""Observes as `divergence` does, with dropout switched off, so that arms which draw their masks in different ways can
be compared."""

from __future__ import annotations

from stepscope._recorder import divergence

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stepscope._recorder.notes import Notes
    from stepscope._recorder.patching import Patcher

RATES = {  # the keyword, and the position
    "dropout": ("p", 1),
    "scaled_dot_product_attention": ("dropout_p", 4),
    "multi_head_attention_forward": ("dropout_p", 10),
}


def install(patcher: Patcher, notes: Notes) -> None:
    divergence.install(patcher, notes)
    patcher.when_imported("torch", _switch_off_dropout)


def _switch_off_dropout(torch: Any) -> None:
    class NoDropout(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, _types: object, args: Any = (), kwargs: Any = None) -> object:
            keyword, position = RATES.get(getattr(function, "__name__", ""), ("", 0))
            if keyword and position < len(args):
                args = (*args[:position], 0.0, *args[position + 1 :])
            elif keyword:
                kwargs = {**(kwargs or {}), keyword: 0.0}
            return function(*args, **(kwargs or {}))

    NoDropout().__enter__()
