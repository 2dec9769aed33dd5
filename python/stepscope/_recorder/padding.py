"""Finds the lines of the user's code that pad sequences to a fixed length."""

from __future__ import annotations

import itertools
import linecache
import re
import sys

from stepscope._origin import is_user_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

MOST_FILES, MOST_LINES = 200, 3
PADS = r"""(?ix) padding\s*=\s*["']max_length | pad_to_max_length | \bpad\( | \[\s*(0|[\w.]*pad[\w.]*)\s*\]\s*\*\s*\(
           | \b(zeros|full)\(.*max_?(seq_?)?len"""


def _matching_lines() -> Iterator[dict[str, object]]:
    # A lazy module imports things when asked for an attribute, so its dictionary is read directly.
    modules = [module for module in list(sys.modules.values()) if type(module) is type(sys)]
    files = [file for module in modules if isinstance(file := vars(module).get("__file__"), str)]
    for file in itertools.islice(dict.fromkeys(filter(is_user_file, files)), MOST_FILES):
        for number, line in enumerate(linecache.getlines(file) if file.endswith(".py") else (), 1):
            if re.search(PADS, line.partition("#")[0]):
                yield {"file": file, "line": number}


def padding_lines() -> list[dict[str, object]]:
    """Padding is often done once, before training, so no stack shows it and the source has to be searched."""
    return list(itertools.islice(_matching_lines(), MOST_LINES))
