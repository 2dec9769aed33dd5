"""Searches the user's source, for lines that no stack shows."""

from __future__ import annotations

import itertools
import linecache
import re
import sys

from stepscope._origin import is_user_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

MOST_FILES = 200


def matching(pattern: str) -> Iterator[tuple[str, int]]:
    # A lazy module imports things when asked for an attribute, so its dictionary is read directly.
    modules = [module for module in list(sys.modules.values()) if type(module) is type(sys)]
    files = [file for module in modules if isinstance(file := vars(module).get("__file__"), str)]
    for file in itertools.islice(dict.fromkeys(filter(is_user_file, files)), MOST_FILES):
        for number, line in enumerate(linecache.getlines(file) if file.endswith(".py") else (), 1):
            if re.search(pattern, line.partition("#")[0]):
                yield file, number
