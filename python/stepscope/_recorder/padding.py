"""Finds the lines of the user's code that pad sequences to a fixed length."""

from __future__ import annotations

import itertools

from stepscope._recorder import user_lines

MOST_LINES = 3
PADS = r"""(?ix) padding\s*=\s*["']max_length | pad_to_max_length | \bpad\( | \[\s*(0|[\w.]*pad[\w.]*)\s*\]\s*\*\s*\(
           | \b(zeros|full)\(.*max_?(seq_?)?len"""


def padding_lines() -> list[dict[str, object]]:
    """Padding is often done once, before training, so no stack shows it and the source has to be searched."""
    return [{"file": file, "line": line} for file, line in itertools.islice(user_lines.matching(PADS), MOST_LINES)]
