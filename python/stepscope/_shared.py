"""What stepscope.memory and stepscope.tensors have in common. Nothing here imports PyTorch unless CUDA is in use."""

from __future__ import annotations

import json
import os
import platform
import sys
from collections.abc import Iterable, Mapping
from typing import Any


class CudaGraphDebugError(RuntimeError):
    """The base of the errors of stepscope.memory and stepscope.tensors."""


def plain_copy(metadata: Mapping[str, Any] | None) -> Any:
    return json.loads(json.dumps(dict(metadata or {}), allow_nan=False))


def check_synchronize(synchronize: Any) -> None:
    torch = sys.modules.get("torch")
    is_device = torch and isinstance(synchronize, torch.device) and synchronize.type == "cuda"
    is_stream = torch and isinstance(synchronize, torch.cuda.Stream)
    if not (isinstance(synchronize, bool) or is_device or is_stream):
        raise TypeError(f"synchronize is {synchronize!r}, not a bool, a torch.cuda.Stream or a CUDA torch.device")


def wait_for_cuda(synchronize: Any, devices: Iterable[int]) -> None:
    """`devices` are those that True stands for."""
    if synchronize is False:
        return
    for target in devices if synchronize is True else [synchronize]:
        import torch

        if isinstance(target, torch.cuda.Stream):
            target.synchronize()
        else:
            torch.cuda.synchronize(target)


def _from_job(given: int | None, variable: str, getter: str) -> int | None:
    if given is not None:
        if isinstance(given, bool) or not isinstance(given, int):
            raise TypeError(f"{variable.lower()} is {given!r}, not an int")
        return given
    if os.environ.get(variable, "").isdecimal():
        return int(os.environ[variable])
    job = sys.modules.get("torch.distributed")
    return getattr(job, getter)() if job and job.is_available() and job.is_initialized() else None


def place_in_job(rank: int | None, world_size: int | None) -> tuple[int | None, int | None]:
    """Both default to the environment's, or else to torch.distributed's."""
    rank, world_size = _from_job(rank, "RANK", "get_rank"), _from_job(world_size, "WORLD_SIZE", "get_world_size")
    if (rank or 0) < 0 or (world_size is not None and (rank or 0) >= world_size):
        raise ValueError(f"rank {rank} does not fit a world size of {world_size}")
    return rank, world_size


def provenance() -> dict[str, Any]:
    from importlib import metadata

    torch = sys.modules.get("torch")
    version = next((found.version for found in metadata.distributions(name="stepscope")), None)
    runtime = {"python": platform.python_version(), "platform": platform.system(), "hostname": platform.node()}
    return {
        "producer": {"name": "stepscope", "version": version},
        "runtime": {**runtime, "torch": torch and str(torch.__version__), "cuda": torch and torch.version.cuda},
    }


def describe_cuda_device(index: int) -> dict[str, Any]:
    import torch

    found = torch.cuda.get_device_properties(index)
    return {
        "index": index,
        "name": found.name,
        "capability": [found.major, found.minor],
        "total_memory_bytes": found.total_memory,
    }
