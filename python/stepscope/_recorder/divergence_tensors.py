"""Finds the tensors in a value, and hands their memory to src/recorder/divergence_writer.c."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import sys
import time
import zlib
from collections.abc import Mapping

from stepscope import _native
from stepscope._native import divergence
from stepscope._recorder.patching import unseen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    Label = tuple[int, int, str, str, int, int]  # kind, flags, module, its class, stack, time

DEEPEST, MOST_ITEMS, LARGEST_DENSE_COPY = 4, 64, 2**28
TF32_BITS, BFLOAT16_BITS = 11, 8


def label(kind: int, flags: int, name: str, kind_name: str, stack: int = 0, at_ns: int = 0) -> Label:
    return kind, flags, name, kind_name, stack or _native.stack(), at_ns or time.monotonic_ns()


class Writer:
    def __init__(self, torch: Any) -> None:
        self.most_values = sys.maxsize  # of one tensor
        self._torch = torch
        self._compute_bits = 0
        self._generators = (0, 0, 0)
        self._devices: set[Any] = set()
        self._unread: set[str] = set()
        self._is_forked_from_device = False

    def forked(self) -> None:
        self._is_forked_from_device |= bool(self._devices) or self._torch.cuda._initialized
        self._devices.clear()

    def can_read(self) -> bool:
        """Not while a graph is captured or traced, and not in a child whose tensors may be on its parent's device."""
        cuda = self._torch.cuda
        if self._is_forked_from_device:
            return False
        return not (
            self._torch._C._get_tracing_state() or (cuda.is_initialized() and cuda.is_current_stream_capturing())
        )

    def _bits(self, dtype: Any) -> int:
        return 1 - round(math.log2(self._torch.finfo(dtype).eps)) if dtype.is_floating_point else 0

    def note_precision(self, module: Any = None) -> None:
        torch = self._torch
        devices = {"cpu", *(device.type for device in self._devices)} & {"cpu", "cuda", "xpu", "mps"}
        found = [self._bits(torch.get_autocast_dtype(name)) for name in devices if torch.is_autocast_enabled(name)]
        try:
            matmul = torch.get_float32_matmul_precision()
            convolves = "cuda" in devices and isinstance(module, torch.nn.modules.conv._ConvNd | torch.nn.RNNBase)
            if matmul == "medium":
                found.append(BFLOAT16_BITS)
            elif "cuda" in devices and (matmul == "high" or (convolves and torch.backends.cudnn.allow_tf32)):
                found.append(TF32_BITS)
        except RuntimeError:  # the script has used the newer `fp32_precision` settings, to ask for less
            found.append(TF32_BITS)
        self._compute_bits = min(filter(None, [*found, self._compute_bits]), default=0)

    def note_generators(self) -> None:
        """Hashes of integers, unlike those of bytes, are the same in every process."""
        torch, python, numpy = self._torch, sys.modules.get("random"), sys.modules.get("numpy.random")
        with unseen(self._torch):
            states = [torch.get_rng_state()]
            for device in sorted(self._devices, key=str):
                with contextlib.suppress(AttributeError, RuntimeError):
                    states.append(getattr(torch, device.type).get_rng_state(device))
            of_torch = hash(tuple(zlib.crc32(bytes(state.tolist())) for state in states))
        legacy = numpy.get_state(legacy=False)["state"] if numpy and hasattr(numpy, "get_state") else {}
        of_numpy = hash((int(legacy["key"][0]), legacy["pos"])) if "pos" in legacy else 0
        self._generators = of_torch, hash(python.getstate()[1]) if python else 0, of_numpy

    def find(self, value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
        """Each tensor with its path, as in `[0]` or `logits`."""
        if isinstance(value, self._torch.Tensor):
            yield path, value
            return
        items: list[tuple[Any, Any]] = []
        if isinstance(value, Mapping):
            items = [(key, item) for key, item in value.items() if isinstance(key, str | int)]
        elif isinstance(value, tuple | list):
            items = list(enumerate(value[:MOST_ITEMS]))
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            items = [(field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value)]
        for key, item in items[:MOST_ITEMS] if depth < DEEPEST else ():
            step = f"[{key}]" if isinstance(key, int) else f".{key}" if path else key
            yield from self.find(item, path + step, depth + 1)

    def _on_host(self, tensor: Any) -> Any:
        torch = self._torch
        tensor = getattr(tensor, "_local_tensor", tensor)  # reading a whole DTensor would be a collective
        if torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
            raise TypeError("its class keeps the values")
        tensor = tensor.detach()
        if tensor.layout != torch.strided and tensor.numel() <= LARGEST_DENSE_COPY:
            tensor = tensor.to_dense()
        if (stride := -(-tensor.numel() // self.most_values)) > 1:
            while math.gcd(stride, tensor.numel()) > 1:  # so that it meets every column
                stride += 1
            tensor = tensor.reshape(-1)[::stride]
        host = (tensor.dequantize() if tensor.is_quantized else tensor).cpu().resolve_conj().resolve_neg().contiguous()
        if host.numel() and not host.data_ptr():
            raise TypeError("it has no memory")
        if not tensor.is_cpu:
            self._devices.add(tensor.device)
        return torch.view_as_real(host) if host.is_complex() else host

    def write(self, about: Label, name: str, tensor: Any, factor: float = 1.0) -> None:
        try:
            with unseen(self._torch):
                host = self._on_host(tensor)
                dtype, bits = str(host.dtype).removeprefix("torch."), self._bits(host.dtype)
                memory = host.data_ptr(), tuple(host.shape), factor
            if divergence.write_tensor(about, name, dtype, *memory, bits, self._compute_bits, self._generators):
                return
        except (RuntimeError, TypeError, ValueError):  # nested, lazy, fake, or inside vmap
            pass
        if about[2] not in self._unread and not self._torch.nn.parameter.is_lazy(tensor):
            self._unread.add(about[2])
            _native.write_fact("unread_tensor", {"id": about[2], "name": about[2]}, 0, time.monotonic_ns())

    def write_number(self, about: Label, name: str, number: float) -> None:
        with unseen(self._torch):
            tensor = self._torch.tensor(number, dtype=self._torch.float64, device="cpu")
        self.write(about, name, tensor)
