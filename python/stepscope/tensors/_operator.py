"""The operator that stands for a probe in a compiled graph. Imported only while something is being compiled.

It returns nothing, so the model's own data flow is untouched. Being registered as an ordered effect is what keeps
AOTAutograd and inductor from removing it, or moving it past another.
"""

from __future__ import annotations

from typing import Any

import torch
from torch._higher_order_ops.effects import _EffectType, _register_effectful_op

from stepscope.tensors._observer import observers


def _run(tensor: Any, key: int, name: str | None, summary_only: bool) -> None:
    observer = observers.get(key)
    if observer is not None:
        observer._observe(tensor, name or observer.name, summary_only)


def _run_on_gradient(tensor: Any, key: int, name: str | None, summary_only: bool) -> None:
    """A hook in a graph cannot be removed, so closing silences it."""
    observer = observers.get(key)
    if observer is not None and observer._open_staging is not None:
        observer._observe(tensor, name or observer.name, summary_only)


_library = torch.library.Library("stepscope", "FRAGMENT")
_tags = (getattr(torch.Tag, "needs_exact_strides", torch.Tag.needs_fixed_stride_order),)
for _name, _kernel in {"observe": _run, "observe_gradient": _run_on_gradient}.items():
    _library.define(f"{_name}(Tensor tensor, SymInt key, str? name, bool summary_only) -> ()", tags=_tags)
    _library.impl(_name, _kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(f"stepscope::{_name}", lambda *arguments: None, lib=_library)
    _register_effectful_op(getattr(torch.ops.stepscope, _name).default, _EffectType.ORDERED)


def _plain(value: Any) -> Any:
    """Dynamo traces NumPy arrays as tensors."""
    tensor = value if isinstance(value, torch.Tensor) else torch.from_numpy(value)
    return (tensor.to_local() if hasattr(type(tensor), "to_local") else tensor).detach()


def observe(tensor: Any, key: int, name: str | None, summary_only: bool) -> None:
    torch.ops.stepscope.observe(_plain(tensor), key, name, summary_only)


def watch(tensor: Any, key: int, name: str | None, summary_only: bool) -> Any:
    def hook(gradient: Any) -> Any:
        if gradient is not None:
            torch.ops.stepscope.observe_gradient(_plain(gradient), key, name, summary_only)
        return gradient

    return tensor.register_hook(hook)
