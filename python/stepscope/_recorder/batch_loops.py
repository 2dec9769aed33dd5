"""Tells from the source whether a loop that is running walks over the first dimension of a batch."""

from __future__ import annotations

import ast
import functools
import linecache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any

Comprehension = ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp


@functools.lru_cache(maxsize=32)
def _loops(file: str) -> list[ast.For | Comprehension]:
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):  # edited since it was imported
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.For | Comprehension)]


def _iterated(source: ast.expr) -> Iterator[ast.expr]:
    """What `for ... in source` takes rows from: x, enumerate(x), zip(x, y), x.unbind(), x.split(1)."""
    if not isinstance(source, ast.Call):
        yield source
    elif isinstance(source.func, ast.Name) and source.func.id in ("enumerate", "zip"):
        for argument in source.args:
            yield from _iterated(argument)
    elif isinstance(source.func, ast.Attribute):
        arguments = [ast.unparse(argument) for argument in source.args + [k.value for k in source.keywords]]
        if (source.func.attr, *arguments) in (("unbind",), ("unbind", "0"), ("split", "1"), ("split", "1", "0")):
            yield source.func.value


def _indexed(loop: ast.AST, target: ast.expr) -> Iterator[ast.expr]:
    """What the loop's variable indexes first: x[i], x[i, :], x[i:i + 1]."""
    counters = {node.id for node in ast.walk(target) if isinstance(node, ast.Name)}
    for node in ast.walk(loop):
        if isinstance(node, ast.Subscript):
            index = node.slice.elts[0] if isinstance(node.slice, ast.Tuple) and node.slice.elts else node.slice
            start = index.lower if isinstance(index, ast.Slice) else index
            if isinstance(start, ast.Name) and start.id in counters:
                yield node.value


def _value(expression: ast.expr, frame: FrameType) -> Any:
    """The value of `name` or `name["key"]`, found without running any of the user's code."""
    if isinstance(expression, ast.Subscript) and isinstance(expression.slice, ast.Constant):
        holder = _value(expression.value, frame)
        return holder.get(expression.slice.value) if type(holder) is dict else None
    if not isinstance(expression, ast.Name):
        return None
    scopes = [frame.f_locals]
    if frame.f_code.co_name.startswith("<") and frame.f_back is not None:  # a comprehension has its own frame
        scopes.append(frame.f_back.f_locals)
    return next((scope[expression.id] for scope in (*scopes, frame.f_globals) if expression.id in scope), None)


def find(frame: FrameType, rows: int, tensor_type: Any) -> tuple[int, int] | None:
    """The first and last line of the innermost loop around the frame's line, if it walks over `rows` rows."""
    around = [n for n in _loops(frame.f_code.co_filename) if n.lineno <= frame.f_lineno <= (n.end_lineno or 0)]
    for loop in sorted(around, key=lambda node: -node.lineno)[:2]:
        header = loop if isinstance(loop, ast.For) else loop.generators[0]
        for expression in (*_iterated(header.iter), *_indexed(loop, header.target)):
            value = _value(expression, frame)
            if not isinstance(value, tensor_type) or value.is_nested or value.shape[:1] != (rows,):
                continue
            # With as many time steps as samples, a sequence model's loop over time would look the same.
            if value.dim() < 3 or value.shape[1] != rows:
                return loop.lineno, loop.end_lineno or loop.lineno
    return None
