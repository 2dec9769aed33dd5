"""Finds the token sequences in a batch, and the lines of the user's code that pad them to a fixed length."""

from __future__ import annotations

import itertools
import linecache
import re
import sys

from stepscope._origin import is_user_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

SHORTEST_SEQUENCE = 8
MOST_FILES, MOST_LINES = 200, 3
PADS = r"""(?ix) padding\s*=\s*["']max_length | pad_to_max_length | \bpad\( | \[\s*(0|[\w.]*pad[\w.]*)\s*\]\s*\*\s*\(
           | \b(zeros|full)\(.*max_?(seq_?)?len"""


def sequence_lengths(torch: Any, batch: Any, first: Any) -> tuple[list[int], int] | None:
    """Each row's number of real tokens, and the rows' width. None if the batch does not hold token sequences."""
    fields = batch if isinstance(batch, dict) else getattr(batch, "__dict__", {})
    fields = fields["data"] if isinstance(fields.get("data"), dict) else fields  # a UserDict
    mask = fields.get("attention_mask")
    has_mask = type(mask) is torch.Tensor
    tokens: Any = mask if has_mask else first
    if not tokens.is_cpu or tokens.layout != torch.strided or tokens.dim() != 2 or not tokens.numel():
        return None
    width = tokens.shape[1]
    if has_mask:
        return (tokens != 0).sum(1).tolist(), width
    if width < SHORTEST_SEQUENCE or tokens.dtype not in (torch.int64, torch.int32):
        return None
    # Without a mask, padding is a run, at the end of a row, of the value that most rows end in.
    padding = (tokens == tokens[:, -1].mode().values).flip(1).cumprod(1).sum(1)
    is_padded = 2 * int((padding > 1).sum()) >= len(tokens)
    return (width - padding * is_padded).tolist(), width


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
