"""torch.compile: who asked for it, each compilation with its reason, graph breaks, and calls of compiled graphs."""

from __future__ import annotations

import sys
import time

from stepscope import _native
from stepscope._origin import is_user_file
from stepscope._recorder import patching

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from stepscope._recorder.notes import Notes

GRAPH_CALLS = "calls of compiled graphs"


class Compiler:
    def __init__(self, torch: Any, patcher: patching.Patcher, notes: Notes, on_compiling: Callable[[], None]) -> None:
        self.used = False
        self._torch, self._patcher, self._notes, self._on_compiling = torch, patcher, notes, on_compiling
        self._started_ns: list[int] = []
        self._reasons: list[str] = []
        self._breaks_seen = 0

        patcher.when_imported("torch._dynamo", self._hook_dynamo)
        patcher.patch(torch, "compile", "observe", self._requested)

    def _hook_dynamo(self, dynamo: Any) -> None:
        import stepscope

        # After a graph break dynamo meets the marker as a frame of its own, which it must not compile.
        dynamo.eval_frame.skip_code(stepscope.step.__code__)
        patch = self._patcher.patch
        patch(dynamo, "convert_frame._compile", "compile", self._compiling, needed_for="compile time")
        for name in ("get_and_maybe_log_recompilation_reasons", "get_and_maybe_log_recompilation_reason"):
            patch(dynamo, f"convert_frame.{name}", "observe", self._guards_failed)
        install = "output_graph.OutputGraph.install_global_unsafe"
        patch(dynamo, install, "observe", self._installed, needed_for=GRAPH_CALLS)

    def _installed(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        if len(args) < 3 or not args[1].startswith("__compiled_fn"):
            return
        # There is no need to insist, since it is called while dynamo's frame evaluator is on.
        if not _native.hook(args[2], "graph", None, False) and GRAPH_CALLS not in self._patcher.missing:
            self._patcher.missing.append(GRAPH_CALLS)
        if any(getattr(node.target, "__name__", "") == "_enter_autocast" for node in args[0].graph.nodes):
            self._notes.set("autocast", {"id": "compiled", "device": None, "dtype": None})

    def _requested(self, _result: object, args: tuple[Any, ...], kwargs: Any) -> None:
        options = kwargs or {}
        target = args[0] if args else options.get("model")
        caller = sys._getframe(1).f_code.co_filename
        # Libraries compile helpers of their own as they are imported, used or not.
        if is_user_file(caller) or isinstance(target, self._torch.nn.Module):
            backend = options.get("backend", "inductor")
            call = {"mode": options.get("mode"), "backend": backend if isinstance(backend, str) else "custom"}
            if target is not None or is_user_file(caller):
                self._notes.event("compile_call", {**call, "disabled": bool(options.get("disable"))}, _native.stack())
            self.used = True

    def _guards_failed(self, reasons: Any, _args: object, _kwargs: object) -> None:
        self._reasons = [str(reason) for reason in reasons or ()] or ["the guard is not known"]

    def _compiling(self, starting: bool, code: object) -> None:
        self.used = True
        if starting:
            self._started_ns.append(time.monotonic_ns())
            self._reasons = []
            self._on_compiling()
            return
        seconds = (time.monotonic_ns() - self._started_ns.pop()) / 1e9
        if self._started_ns:
            return
        compilation: dict[str, object] = {
            "function": getattr(code, "co_name", None),
            "file": getattr(code, "co_filename", None),
            "line": getattr(code, "co_firstlineno", None),
            "seconds": seconds,
            "guard": self._reasons[0] if self._reasons else None,
        }
        self._notes.event("compilation", compilation, _native.stack())
        self._note_graph_breaks()

    def _note_graph_breaks(self) -> None:
        breaks = getattr(self._torch._dynamo.utils, "graph_break_reasons", [])
        for found in breaks[self._breaks_seen if self._breaks_seen <= len(breaks) else 0 :]:
            frames = [frame for frame in found.user_stack if is_user_file(frame.filename)]
            place = (
                {"file": frames[-1].filename, "line": frames[-1].lineno, "function": frames[-1].name} if frames else {}
            )
            self._notes.event("graph_break", {"reason": str(found.reason).strip().partition("\n")[0], **place})
        self._breaks_seen = len(breaks)
