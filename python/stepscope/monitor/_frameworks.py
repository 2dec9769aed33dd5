"""Memory figures and waiting, for the frameworks that the program has imported. None is imported or started here."""

from __future__ import annotations

import concurrent.futures
import contextlib
import dataclasses
import inspect
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from stepscope._native import allocations

# A driver's threads do not survive a fork, so a child leaves alone what its parent had loaded.
_inherited: set[str] = set()


def forked() -> None:
    _inherited.update({"mlx.core", "jax"} & sys.modules.keys())


def _loaded(name: str) -> Any:
    module = None if name in _inherited else sys.modules.get(name)
    return None if getattr(getattr(module, "__spec__", None), "_initializing", False) else module


def _torch_backends() -> Iterator[Any]:
    """torch.cuda, torch.xpu or torch.mps, if in use."""
    if _loaded("torch") is None:
        return
    for backend in (_loaded("torch.cuda"), _loaded("torch.xpu")):
        if backend is not None and backend.is_initialized():
            yield backend
    if (
        sys.platform == "darwin"
        and (torch := _loaded("torch")).backends.mps.is_available()
        and not torch._C._mps_is_in_bad_fork()
    ):
        yield torch.mps


def _started_jax() -> Any:
    """Asking JAX anything would start its back end, which takes most of a GPU's memory."""
    jax = _loaded("jax")
    return jax if jax is not None and getattr(_loaded("jax._src.xla_bridge"), "_backends", None) else None


def _torch_bytes() -> dict[str, int]:
    for backend in _torch_backends():
        if not hasattr(backend, "memory_stats_as_nested_dict"):
            return {
                "torch_memory_mb": backend.current_allocated_memory(),
                "torch_reserved_mb": backend.driver_allocated_memory(),
            }
        devices = [backend.memory_stats_as_nested_dict(index) for index in range(backend.device_count())]
        return {
            "torch_memory_mb": sum(device["allocated_bytes"]["all"]["current"] for device in devices),
            "torch_reserved_mb": sum(device["reserved_bytes"]["all"]["current"] for device in devices),
            "torch_peak_mb": sum(device["allocated_bytes"]["all"]["peak"] for device in devices),
        }
    live, peak = allocations.counters()
    return {"torch_memory_mb": live, "torch_peak_mb": peak} if peak else {}


def _mlx_bytes() -> dict[str, int]:
    mx = _loaded("mlx.core")
    if mx is None:
        return {}
    source = mx if hasattr(mx, "get_active_memory") else mx.metal
    return {"mlx_memory_mb": source.get_active_memory(), "mlx_peak_mb": source.get_peak_memory()}


def _jax_bytes() -> dict[str, int]:
    jax = _started_jax()
    if jax is None:
        return {}
    devices = [stats for device in jax.local_devices() if (stats := device.memory_stats())]
    if not devices:  # the CPU back end keeps no figures
        return {"jax_memory_mb": sum(array.nbytes for array in jax.live_arrays())}
    return {
        "jax_memory_mb": sum(stats["bytes_in_use"] for stats in devices),
        "jax_peak_mb": sum(stats["peak_bytes_in_use"] for stats in devices),
    }


def memory_bytes() -> dict[str, int]:
    figures: dict[str, int] = {}
    for read in (_torch_bytes, _mlx_bytes, _jax_bytes):
        with contextlib.suppress(Exception):  # a figure that cannot be had must not stop training
            figures |= read()
    return figures


def empty_caches() -> None:
    for backend in _torch_backends():
        backend.empty_cache()
    if (mx := _loaded("mlx.core")) is not None:
        (mx if hasattr(mx, "clear_cache") else mx.metal).clear_cache()


def _is_capturing(backend: Any) -> bool:
    """A wait would invalidate the CUDA graph that is being captured."""
    return hasattr(backend, "is_current_stream_capturing") and bool(backend.is_current_stream_capturing())


def synchronise() -> None:
    """Waits for all the work that has been launched."""
    for backend in _torch_backends():
        if not _is_capturing(backend):
            backend.synchronize()
    if (mx := _loaded("mlx.core")) is not None:
        mx.synchronize()
    if (jax := _started_jax()) is not None:
        for array in jax.live_arrays():
            if not array.is_deleted():
                array.block_until_ready()


def _leaves(tree: Any) -> Iterator[Any]:
    seen, pending = {}, [tree]
    jax = _loaded("jax")
    while pending:
        node = pending.pop()
        if id(node) in seen:
            continue
        seen[id(node)] = node
        if isinstance(node, Mapping):
            pending.extend(node.values())
        elif isinstance(node, list | tuple):
            pending.extend(node)
        elif dataclasses.is_dataclass(node) and not isinstance(node, type):
            pending.extend(getattr(node, field.name, None) for field in dataclasses.fields(node))
        else:
            yield from (node,) if jax is None else jax.tree_util.tree_leaves(node)


def _evaluate(mx: Any, arrays: list[Any]) -> None:
    try:
        mx.eval(*arrays)
    except ValueError as error:
        if "during function transformations" not in str(error):  # while MLX traces, there is nothing to compute
            raise


def wait_for(results: Any) -> None:
    """Computes lazy results, and waits for asynchronous ones."""
    mx, torch, jax = _loaded("mlx.core"), _loaded("torch"), _loaded("jax")
    lazy, devices = [], set()
    for leaf in _leaves(results):
        if mx is not None and isinstance(leaf, mx.array):
            lazy.append(leaf)
        elif jax is not None and isinstance(leaf, jax.Array):
            if not isinstance(leaf, jax.core.Tracer) and not leaf.is_deleted():
                leaf.block_until_ready()
        elif torch is not None and isinstance(leaf, torch.Tensor):
            devices.add(leaf.device)
        elif isinstance(leaf, concurrent.futures.Future):
            concurrent.futures.wait([leaf])
        elif inspect.isawaitable(leaf):
            raise TypeError(f"a span cannot wait for {leaf!r}; await it inside the block")
        elif torch is not None and isinstance(leaf, (torch.Event, torch.Stream, torch.cuda.Event)):
            leaf.synchronize()
        elif torch is not None and isinstance(leaf, (torch.Future, getattr(torch.distributed, "Work", torch.Future))):
            leaf.wait()
    if lazy:
        _evaluate(mx, lazy)
    for device in devices:
        backend = getattr(torch, device.type, None)
        if (
            device.type != "cpu"
            and backend is not None
            and hasattr(backend, "synchronize")
            and not _is_capturing(backend)
        ):
            backend.synchronize(*(() if device.type == "mps" else (device,)))


def wait_for_target(target: Any) -> None:
    """`wait=` is what to wait for, or a function that gives it. An MLX module is callable, but is a tree of arrays."""
    wait_for(target() if callable(target) and not isinstance(target, Mapping) else target)
