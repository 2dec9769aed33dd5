"""`with stepscope.profile()`: the recorder, started and stopped inside the user's own interpreter."""

from __future__ import annotations

import json
import os
import sys
import threading
from typing import Any

import stepscope
from stepscope import _native, _notebook
from stepscope._native import blocks
from stepscope._recorder import earlier
from stepscope._recorder.session import Session

ALREADY = "This block was not profiled by itself, because stepscope is already recording this process."


class Profile:
    """The training inside one `with` block. In a notebook, it shows its report.

    Attributes:
        result: once the block has ended, the JSON of `stepscope profile` as a dict; until then, None.
    """

    def __init__(self, out: str | os.PathLike[str], label: str | None, show: bool) -> None:
        self.result: dict[str, Any] | None = None
        self._out, self._label, self._shows = os.fsencode(out), label, show
        self._text = "stepscope.profile(): its block has not ended yet."
        self._html: str | None = None
        self._open: tuple[int, object, Session] | None = None

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str | None:
        return self._html

    def __enter__(self) -> Profile:
        if self._open is not None:
            raise RuntimeError("this profile is already running; call stepscope.profile() for another")
        if stepscope._session is None:
            self._begin()
        return self

    def _begin(self) -> None:
        block, control = blocks.begin(self._out, self._label, threading.current_thread() is threading.main_thread())
        _native.remember_hooks()
        session = Session.__new__(Session)  # so that one which fails half-way can still be closed
        self._open = os.getpid(), block, session
        try:
            Session.__init__(session, os.fsdecode(control), is_hosted=True)
            earlier.adopt(session)
        except BaseException:
            self._end()
            raise

    def _end(self) -> None:
        if self._open is None:
            self._give_up(ALREADY)
            return
        (_, block, session), self._open = self._open, None
        try:
            session.close()
        finally:
            try:
                result, self._text, self._html = blocks.end(block)
                self.result = json.loads(result)
            except OSError as error:
                self._give_up(f"There is no report: {error}")

    def _give_up(self, why: str) -> None:
        self.result = {"kind": "profile", "schema": 1, "verdict": why, "findings": [], "limits": [why]}
        self._text, self._html = why, None
        print(f"stepscope: {why}", file=sys.stderr)

    def __exit__(self, *_: object) -> None:
        if self._open is not None and self._open[0] != os.getpid():  # a forked child is leaving its parent's block
            return
        self._end()
        if self._shows and self._html is not None:
            _notebook.show(self)
