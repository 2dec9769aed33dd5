from collections.abc import Callable
from typing import Any

_Before = Callable[[Any, tuple[Any, ...], Any], object]
_After = Callable[[Any, Any, bool], None]

def start(observer: object, before: _Before, after: _After, timing_descriptor: object, /) -> object:
    """Returns the object to store as Module._compiled_call_impl, which puts each module call between the two."""

def around(original: Any, before: _Before, after: _After, subject: object = None, /) -> Callable[..., Any]:
    """`before(subject, args, kwargs)` gives a token. Unless that is None, `after(token, result, succeeded)` follows."""

def write_tensor(
    label: tuple[int, int, str, str, int, int],
    tensor: str,
    dtype: str,
    address: int,
    shape: tuple[int, ...],
    factor: float,
    dtype_bits: int,
    compute_bits: int,
    generators: tuple[int, int, int],
    /,
) -> bool:
    """Takes contiguous values in host memory. Returns False for a dtype that cannot be read."""
