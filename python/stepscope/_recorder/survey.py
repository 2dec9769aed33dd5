"""Follows one warm-up step line by line, for what a stack sample cannot tell.

It finds the user's lines that build the autograd graph (the model's real work), loops that walk over the batch, and the
function that makes the batches where there is no DataLoader.
"""

from __future__ import annotations

import sys

from stepscope import _native
from stepscope._origin import is_user_file
from stepscope._recorder import batch_loops
from stepscope._recorder.frames import callers, only_users
from stepscope._recorder.patching import after_fork

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

    from stepscope._recorder.notes import Notes

MOST_LINE_EVENTS = 2_000_000
SMALLEST_BATCH = 4
LOOP_HITS = 50


class _FrameTracer:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._hits: dict[int, int] = {}
        self._line = 0
        self._entered_at = self._line_at = survey.nodes_built()

    def __call__(self, frame: FrameType, event: str, value: object) -> None:
        """Returning None keeps the frame's tracer as it is."""
        survey, file = self._survey, frame.f_code.co_filename
        try:
            built = survey.nodes_built()
            if built != self._line_at and self._line:
                survey.graph_lines.setdefault(file, set()).add(self._line)
            self._line_at = built
            if event == "line":
                self._line = line = frame.f_lineno
                self._hits[line] = hits = self._hits.get(line, 0) + 1
                survey.on_line(frame, hits)
            elif event == "return" and built == self._entered_at:
                survey.on_return(frame.f_code, value)
        except Exception:  # it would be raised in the user's code
            survey.abandon()


class Survey:
    def __init__(self, torch: Any, notes: Notes) -> None:
        self.running = False
        self.nodes_built = getattr(torch.autograd, "_get_sequence_nr", None) or int
        self.graph_lines: dict[str, set[int]] = {}
        self._torch, self._notes = torch, notes
        self._loop_lines: dict[str, set[int]] = {}
        self._batch_sizes: set[int] = set()
        self._input: tuple[int, ...] | None = None
        self._returned: dict[CodeType, set[tuple[int, ...]]] = {}
        self._checked: set[tuple[CodeType, int, int]] = set()
        self._events = 0
        self._finds_source = False
        after_fork(self.abandon)

    def start(self, batch_sizes: set[int], finds_source: bool) -> None:
        if sys.gettrace() is not None or self.nodes_built is int:  # a debugger, or coverage
            return
        self._batch_sizes = {size for size in self._batch_sizes | batch_sizes if size >= SMALLEST_BATCH}
        self._finds_source, self.running = finds_source, True
        self._trace_open_frames(True)
        sys.settrace(_native.shielded(self._on_call))

    def _new_tracer(self) -> Any:
        return _native.shielded(_FrameTracer(self))

    def _trace_open_frames(self, on: bool) -> None:
        for frame in only_users(callers()):
            frame.f_trace = self._new_tracer() if on else None

    def abandon(self) -> None:
        if self.running:
            self.running = False
            sys.settrace(None)
            self._trace_open_frames(False)

    def finish(self) -> None:
        if not self.running:
            return
        self.abandon()
        for file in self.graph_lines.keys() | self._loop_lines.keys():
            lines = {"graph": sorted(self.graph_lines.get(file, ())), "loop": sorted(self._loop_lines.get(file, ()))}
            self._notes.set("surveyed_file", {"id": file, **lines})
        for code, shapes in self._returned.items():
            if self._input in shapes:
                self._notes.event("batch_source", {"file": code.co_filename, "function": code.co_qualname})
        self._notes.set("survey", {})

    def _on_call(self, frame: FrameType, _event: str, _value: object) -> Any:
        code, caller = frame.f_code, frame.f_back
        if not self.running or _native.phase() == "data":
            return None
        if is_user_file(code.co_filename, code.co_qualname):
            return self._new_tracer()
        if self._finds_source and code.co_name == "__next__" and caller and is_user_file(caller.f_code.co_filename):
            frame.f_trace_lines = False  # another library's iterator
            return self._new_tracer()
        return None

    def on_forward(self, inputs: list[Any]) -> None:
        if inputs and inputs[0].dim() and not inputs[0].is_nested:
            self._input = self._input or tuple(inputs[0].shape)
            if not self.running:
                self._batch_sizes.add(len(inputs[0]))

    def on_line(self, frame: FrameType, hits: int) -> None:
        self._events += 1
        if self._events > MOST_LINE_EVENTS:
            self.abandon()
        if hits == LOOP_HITS:
            self._loop_lines.setdefault(frame.f_code.co_filename, set()).add(frame.f_lineno)
        if hits not in self._batch_sizes or (frame.f_code, frame.f_lineno, hits) in self._checked:
            return
        self._checked.add((frame.f_code, frame.f_lineno, hits))
        loop = batch_loops.find(frame, hits, self._torch.Tensor)
        if loop is not None:
            file = frame.f_code.co_filename
            place = {"file": file, "line": loop[0], "last_line": loop[1], "function": frame.f_code.co_qualname}
            self._notes.set("batch_loop", {"id": f"{file}:{loop[0]}", "rows": hits, **place})

    def on_return(self, code: CodeType, value: object) -> None:
        if self._finds_source and _native.phase() == "other":
            shapes = {tuple(tensor.shape) for tensor in _native.batch_tensors(value) if not tensor.is_nested}
            self._returned.setdefault(code, set()).update(shapes)
