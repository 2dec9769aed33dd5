from typing import TypeAlias

from stepscope._native.tensors import Answer

View: TypeAlias = tuple[str, tuple[int, ...], int]
"""The dtype, shape and address of a contiguous tensor, which the caller keeps alive."""

Check: TypeAlias = tuple[list[tuple[str | None, int, View]] | None, float, float, bool, bool]
"""Expected tensors, by name and invocation or by None and order; rtol, atol, equal_nan, allow_inf."""

def create(name: str, every_call: bool, prints: list[tuple[int, int, bool]], checks: list[Check], /) -> object: ...
def close_probe(probe: object, /) -> None: ...
def sweep() -> None:
    """Frees the pinned memory that nothing uses any more. Never during capture."""

def item_bytes(dtype: str, /) -> int:
    """0 for a dtype that is not supported."""

def is_capturing(device: int, stream: int, /) -> Answer: ...
def observe(
    probe: object,
    name: str,
    values: View,
    strides: tuple[int, ...],
    source_device: str,
    summary_only: bool,
    cuda_device: int,
    stream: int,
    /,
) -> Answer:
    """`cuda_device` is -1 for host memory."""

def restart(probe: object, /) -> None: ...
def replays(probe: object, /) -> int | None:
    """None if it was never captured."""

def first_failure(probe: object, /) -> tuple[str, int, int, str, int] | None: ...
def record(probe: object, record: str, folder: str | None, /) -> Answer:
    """The value is the record, completed, and without a folder a list of each observation's bytes or None."""
