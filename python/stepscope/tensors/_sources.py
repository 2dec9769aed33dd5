"""Finds the bytes of a PyTorch tensor or a NumPy array. Neither library is imported unless the user has done so."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from stepscope._native import probes
from stepscope.tensors._core import LiveTensorDebugUnavailableError, TensorInputError, checked

HOST = -1


class Source(NamedTuple):
    view: tuple[str, tuple[int, ...], int]  # dtype, shape and address
    strides: tuple[int, ...]
    device: str
    owner: object  # of the memory at that address


class Place(NamedTuple):
    """Where the native code reads a tensor."""

    device: int = HOST
    stream: int = 0
    is_capturing: bool = False


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_array(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, (numpy.ndarray, numpy.generic))


def is_stream_capturing() -> bool:
    """Asks about this thread's current stream, and never starts CUDA."""
    torch = sys.modules.get("torch")
    return bool(torch and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def place_of(tensor: Any) -> Place:
    if not (is_tensor(tensor) and tensor.is_cuda):
        return Place()
    import torch

    if torch.version.hip:
        if is_stream_capturing():
            raise LiveTensorDebugUnavailableError("probes in graphs need NVIDIA's driver; on ROCm they run eagerly")
        return Place()
    device = tensor.get_device()
    stream = torch.cuda.current_stream(device).cuda_stream
    return Place(device, stream, checked(probes.is_capturing(device, stream)))


def _admit(name: str, dtype: str, is_contiguous: bool, may_copy: bool) -> None:
    if not probes.item_bytes(dtype):
        raise TensorInputError(f"{name} has the unsupported dtype {dtype}; convert it, or view it as one that is")
    if not is_contiguous and not may_copy:
        raise TensorInputError(f'{name} is not contiguous; pass non_contiguous="copy" to observe a copy of it')


def _from_array(array: Any, name: str, may_copy: bool) -> Source:
    import numpy

    array = numpy.asarray(array)
    _admit(name, array.dtype.name, array.flags.c_contiguous, may_copy)
    dense = numpy.asarray(array, array.dtype.newbyteorder("="), order="C")
    strides = tuple(step // array.itemsize for step in array.strides)
    return Source((array.dtype.name, array.shape, dense.ctypes.data), strides, "cpu", dense)


def _has_memory(tensor: Any) -> bool:
    import torch

    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
        return False
    try:
        return bool(tensor.untyped_storage().data_ptr() or not tensor.numel())
    except RuntimeError:
        return False


def _from_tensor(tensor: Any, name: str, may_copy: bool, device: int) -> Source:
    if hasattr(tensor, "to_local"):
        tensor = tensor.detach().to_local()
    if not _has_memory(tensor):
        raise TensorInputError(f"{name} has no dense memory of its own: it is sparse, nested, meta, freed or a wrapper")
    dtype = str(tensor.dtype).removeprefix("torch.")
    _admit(name, dtype, tensor.is_contiguous(), may_copy)
    # A copy on the device is not kept: it is made, read and freed in the order of one stream, in a graph too.
    dense = tensor.detach().resolve_neg().contiguous()
    dense = dense.cpu() if device == HOST else dense
    where = str(tensor.device) if device == HOST else f"cuda:{device}"
    return Source((dtype, tuple(tensor.shape), dense.data_ptr()), tensor.stride(), where, dense)


def source_of(value: Any, name: str, may_copy: bool, device: int = HOST) -> Source:
    """Its bytes are on CUDA's `device`, or else are brought to the host."""
    if is_tensor(value):
        return _from_tensor(value, name, may_copy, device)
    if is_array(value):
        return _from_array(value, name, may_copy)
    raise TypeError(f"{name} is a {type(value).__name__}, not a torch.Tensor or a NumPy array")
