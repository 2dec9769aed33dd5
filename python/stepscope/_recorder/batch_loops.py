"""Tells from the source whether a loop that is running walks over the first dimension of a batch."""

from __future__ import annotations

import ast

from stepscope._recorder.variables import loops_around, value_of, variables_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any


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


def find(frame: FrameType, rows: int, tensor_type: Any) -> tuple[int, int] | None:
    """The first and last line of the innermost loop around the frame's line, if it walks over `rows` rows."""
    around = [loop for loop in loops_around(frame) if not isinstance(loop, ast.While)]
    scopes = [variables_of(frame), frame.f_globals]
    if frame.f_code.co_name.startswith("<") and frame.f_back is not None:  # a comprehension has its own frame
        scopes.insert(1, variables_of(frame.f_back))
    for loop in sorted(around, key=lambda node: -node.lineno)[:2]:
        header = loop if isinstance(loop, ast.For) else loop.generators[0]
        for expression in (*_iterated(header.iter), *_indexed(loop, header.target)):
            value = value_of(expression, scopes)
            if not isinstance(value, tensor_type) or value.is_nested or value.shape[:1] != (rows,):
                continue
            # With as many time steps as samples, a sequence model's loop over time would look the same.
            if value.dim() < 3 or value.shape[1] != rows:
                return loop.lineno, loop.end_lineno or loop.lineno
    return None
