"""Finds the calls that copy a loader's first batches to a device and wait for it, so that `fix` can edit them."""

from __future__ import annotations

import itertools
import sys

from stepscope._origin import is_user_file
from stepscope._recorder.frames import callers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from stepscope._recorder.notes import Notes
    from stepscope._recorder.patching import Patcher

MOST_COPIES = 32
COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<genexpr>")


class BatchCopies:
    def __init__(self, torch: Any, patcher: Patcher, notes: Notes) -> None:
        self._torch, self._patcher, self._notes = torch, patcher, notes
        self._observers: list[object] = []
        self._is_over = False
        self._latest: dict[int, set[int]] = {}  # the ids of the tensors in each loader's last batch
        self._found: dict[str, tuple[CodeType, dict[str, object]]] = {}

    def on_batch(self, loader: int, tensors: list[Any]) -> None:
        if self._is_over:
            return
        self._latest[loader] = set(map(id, tensors))
        if not self._observers:
            self._observers.append(self._copied)
            for name in ("to", "cuda"):
                self._patcher.patch(self._torch.Tensor, name, "observe_while", self._observers)

    def stop(self) -> None:
        self._is_over = True
        self._observers.clear()
        self._found.clear()

    def _is_on_side_stream(self, device: Any) -> bool:
        """There, it is the wait that makes the copy safe to use."""
        cuda = self._torch.cuda
        return bool(device.type == "cuda" and cuda.current_stream(device) != cuda.default_stream(device))

    def _copied(self, result: Any, args: tuple[Any, ...], kwargs: Any) -> None:
        source = args[0]
        loaders = [
            number for number, ids in self._latest.copy().items() if id(source) in ids or id(source._base) in ids
        ]
        has_chosen = "non_blocking" in (kwargs or ()) or bool in map(type, args)
        if not loaders or has_chosen or not source.is_cpu or not isinstance(result, self._torch.Tensor):
            return
        frame = sys._getframe(1)
        code = frame.f_code
        if result.is_cpu or result.is_meta or self._is_on_side_stream(result.device):
            return
        _, line, _, column = next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None), (None,) * 4)
        if not column or not is_user_file(code.co_filename, code.co_qualname) or len(self._found) >= MOST_COPIES:
            return
        key = f"{code.co_filename}:{line}:{column}"
        while frame.f_code.co_name in COMPREHENSIONS and frame.f_back is not None:
            frame = frame.f_back
        place = {"file": code.co_filename, "line": line, "end_column": column, "function": frame.f_code.co_qualname}
        if key not in self._found:
            self._found[key] = frame.f_code, {"id": key, "loader": loaders[0], **place}
            self._notes.set("batch_copy", self._found[key][1])

    def on_forward(self) -> None:
        """A function that has returned by now is a helper, which may also be asked to copy to the host."""
        for frame in callers() if self._found else ():
            for code, fact in list(self._found.values()):
                if code is frame.f_code:
                    self._notes.set("batch_copy", {**fact, "is_in_loop": True})
