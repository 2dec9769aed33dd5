"""Reads a running script's source and variables, without running any of its code."""

from __future__ import annotations

import ast
import functools
import linecache
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import FrameType
    from typing import Any

CO_OPTIMIZED = 1

Comprehension = ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp
Loop = ast.For | ast.While | Comprehension


def tree_of(file: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):  # edited since it was imported
        return ast.parse("")


@functools.lru_cache(maxsize=32)
def _loops(file: str) -> list[Loop]:
    return [node for node in ast.walk(tree_of(file)) if isinstance(node, Loop)]


def loops_around(frame: FrameType) -> list[Loop]:
    """The outermost comes first."""
    return [n for n in _loops(frame.f_code.co_filename) if n.lineno <= frame.f_lineno <= (n.end_lineno or 0)]


def variables_of(frame: FrameType) -> dict[str, Any]:
    """Before Python 3.13, reading f_locals leaves a copy on the frame, which would keep its tensors alive."""
    kept = frame.f_locals
    variables = dict(kept)
    is_only_ours = sys.getrefcount(kept) <= 3  # the frame's, `kept` and the argument: the script has no locals()
    if type(kept) is dict and frame.f_code.co_flags & CO_OPTIMIZED and is_only_ours and frame.f_trace is None:
        for name in (*frame.f_code.co_varnames, *frame.f_code.co_cellvars, *frame.f_code.co_freevars):
            kept.pop(name, None)
    return variables


def _member(holder: object, name: Any) -> Any:
    if isinstance(holder, dict):
        return dict.get(holder, name)
    try:
        own = object.__getattribute__(holder, "__dict__")
    except AttributeError:
        return None
    if type(holder).__module__.startswith("omegaconf.") and isinstance(own.get("_content"), dict):  # Hydra's
        node = own["_content"].get(name)
        return getattr(node, "__dict__", {}).get("_val", node)
    return next((scope[name] for scope in (own, *map(vars, type(holder).__mro__)) if name in scope), None)


def value_of(expression: ast.expr, scopes: Sequence[dict[str, Any]]) -> Any:
    """Of a constant, `name`, `name.member` or `name["key"]`; else None."""
    if isinstance(expression, ast.Constant):
        return expression.value
    if isinstance(expression, ast.Name):
        return next((scope[expression.id] for scope in scopes if expression.id in scope), None)
    if isinstance(expression, ast.Attribute):
        return _member(value_of(expression.value, scopes), expression.attr)
    if isinstance(expression, ast.Subscript) and isinstance(expression.slice, ast.Constant):
        return _member(value_of(expression.value, scopes), expression.slice.value)
    return None
