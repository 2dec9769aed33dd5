def start(observer: object, /) -> bool: ...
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
