"""IPython: showing a report, and the cell magic `%%stepscope`."""

from __future__ import annotations

import ast
import sys
from typing import Any

import stepscope


def running_shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython is not None else None


def show(report: object) -> None:
    if running_shell() is not None:
        sys.modules["IPython.core.display_functions"].display(report)


def _current_number(shell: Any) -> int:
    """IPython has cached the cell as a call of the magic, under the number that the user sees."""
    frame: Any = sys._getframe()
    numbers = shell.compile._filename_map
    while frame is not None and frame.f_code.co_filename not in numbers:
        frame = frame.f_back
    return int(shell.execution_count if frame is None else numbers[frame.f_code.co_filename])


def run_cell(shell: Any, line: str, cell: str) -> object:
    name = line.strip()
    if name and not name.isidentifier():
        raise sys.modules["IPython.core.error"].UsageError(
            f"%%stepscope takes nothing but a name to keep the profile in, such as `run`, not {name!r}"
        )
    body = shell.transform_cell(cell)
    # The magic's own line counts, and so do the empty ones that IPython drops.
    skipped = 1 + next((at for at, text in enumerate(cell.splitlines()) if text.strip()), 0)
    source = "\n" * skipped + body
    file = shell.compile.cache(source, _current_number(shell), raw_code=source)
    tree = shell.transform_ast(shell.compile.ast_parse(source, filename=file))
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    statements = shell.compile(tree, file, "exec")
    value = shell.compile(ast.Expression(last.value), file, "eval") if last else None
    with stepscope.profile() as run:
        if name:
            shell.user_ns[name] = run
        exec(statements, shell.user_global_ns, shell.user_ns)
        return eval(value, shell.user_global_ns, shell.user_ns) if value else None


def register(shell: Any) -> None:
    def magic(line: str, cell: str) -> object:
        """Run the cell, and show where its training spends its time. `%%stepscope run` also keeps that as `run`."""
        return run_cell(shell, line, cell)

    shell.register_magic_function(magic, "cell", "stepscope")
