"""Notes what the script's running functions call a model and the optimizers, so that `fix` can write of them."""

from __future__ import annotations

import itertools

from stepscope._recorder.frames import callers, only_users
from stepscope._recorder.variables import variables_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

MOST_FRAMES = 16


def _names(frame: FrameType) -> dict[int, str]:
    """By the id of what each stands for. A plain name comes before one of `self`."""
    variables = variables_of(frame)
    known = {name: frame.f_globals[name] for name in frame.f_code.co_names if name in frame.f_globals} | variables
    try:
        own = object.__getattribute__(variables["self"], "__dict__")
    except (KeyError, AttributeError):
        own = {}
    known |= {f"self.{name}": value for name, value in (*own.items(), *(own.get("_modules") or {}).items())}
    return {id(value): name for name, value in reversed(known.items()) if isinstance(name, str) and name.isascii()}


def describe(model: Any, optimizers: list[Any]) -> dict[str, object]:
    held = {id(each) for optimizer in optimizers for group in optimizer.param_groups for each in group["params"]}
    parameters = [each for part in model.modules() for each in part._parameters.values() if each is not None]
    learning = [id(each) in held for each in parameters if each.requires_grad]
    scopes = []
    for frame in itertools.islice(only_users(callers()), MOST_FRAMES):
        names = _names(frame)
        named = [names.get(id(optimizer)) for optimizer in optimizers]
        place = {"file": frame.f_code.co_filename, "line": frame.f_lineno}
        scopes.append({**place, "model": names.get(id(model)), "optimizers": named if all(named) else []})
    return {"scopes": scopes, "tensors": len(learning), "idle_tensors": learning.count(False)}
