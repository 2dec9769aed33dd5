"""Checksums of tensors. Those of parameters are taken where they lie, so that only a few numbers leave the device."""

from __future__ import annotations

import collections
import contextlib
import zlib

from stepscope import _native
from stepscope._native import rehearsal
from stepscope._recorder.patching import unseen
from stepscope._recorder.rehearsal import acts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    State = tuple[int, int, int, int, float, float]  # an sc_parameter_state

UNREAD = -1.0
MOST_HASHED_BYTES = 2**28


def digest_of(hashes: bytes | bytearray) -> int:
    return zlib.crc32(hashes) + 2**32 if hashes else 0


class Reader:
    def __init__(self, torch: Any) -> None:
        self._torch = torch

    def follows(self) -> bool:
        """Whether this thread trains: it is no loader worker, and is not tracing or exporting a model."""
        torch = self._torch
        if not rehearsal.is_followed() or torch.utils.data.get_worker_info() is not None:
            return False
        return not (torch._C._get_tracing_state() or torch.compiler.is_compiling())

    def plain(self, tensor: Any) -> Any:
        """This rank's values, or None if they cannot be read."""
        torch = self._torch
        tensor = getattr(tensor, "_local_tensor", tensor)
        if tensor is None or torch.nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.is_nested:
            return None
        if torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
            return None
        with contextlib.suppress(RuntimeError, NotImplementedError):
            tensor = tensor._values() if tensor.is_sparse else tensor.detach()
            if tensor.numel() and tensor.untyped_storage().nbytes():  # FSDP frees it under the tensor
                return tensor
        return None

    def _reduce(self, tensors: list[Any], reduction: Callable[[list[Any]], Any]) -> list[Any]:
        groups = collections.defaultdict(list)
        for at, tensor in enumerate(tensors):
            if tensor is not None:
                groups[tensor.device, tensor.dtype].append(at)
        found = [UNREAD] * len(tensors)
        for places in groups.values():
            with contextlib.suppress(RuntimeError, NotImplementedError):  # a dtype without such kernels
                values = self._torch.stack(reduction([tensors[at] for at in places])).tolist()
                for at, value in zip(places, values, strict=True):
                    found[at] = value
        return found

    def _norms(self, tensors: list[Any]) -> Any:
        torch = self._torch
        dtype = torch.float32 if tensors[0].dtype in (torch.float16, torch.bfloat16) else None
        return torch._foreach_norm(tensors, 2, dtype=dtype)

    def _sums(self, tensors: list[Any]) -> Any:
        """Of the bits, since a small update may leave a norm as it was."""
        torch, sums = self._torch, []
        for tensor in tensors:
            flat = tensor.permute(sorted(range(tensor.dim()), key=tensor.stride, reverse=True)).reshape(-1)
            is_aligned = not (flat.nbytes % 4 or flat.storage_offset() * flat.itemsize % 4)
            sums.append(flat.view(torch.int32 if is_aligned else torch.uint8).sum(dtype=torch.int32))
        return sums

    def states(self, parameters: list[tuple[int, Any]], with_weights: bool) -> list[State]:
        with unseen(self._torch):
            gradients = [each.grad if each.is_leaf else None for _, each in parameters]
            readable = [self.plain(gradient) for gradient in gradients]
            weights = [self.plain(each) if with_weights else None for _, each in parameters]
            figures = zip(
                self._reduce(readable, self._norms),
                self._reduce(weights, self._norms),
                self._reduce(weights, self._sums),
                strict=True,
            )
            states = []
            for at, (gradient_norm, weight_norm, weight_sum) in enumerate(figures):
                number, parameter = parameters[at]
                has_weights = isinstance(weight_sum, int) and weight_norm != UNREAD
                flags = acts.REQUIRES_GRAD * parameter.requires_grad | acts.HAS_GRAD * (gradients[at] is not None)
                flags |= acts.HAS_WEIGHTS * has_weights
                address = readable[at].data_ptr() if readable[at] is not None else 0
                states.append((number, flags, address, int(weight_sum) % 2**32, gradient_norm, weight_norm))
        return states

    def trace(self, tensor: Any) -> bool:
        with unseen(self._torch):
            values = self.plain(tensor)
            return values is not None and rehearsal.trace(values)

    def hash_rows(self, tensors: list[Any], rows: int) -> bytearray:
        """Empty if none could be read."""
        hashes, has_any = bytearray(8 * rows), False
        with unseen(self._torch):
            for tensor in map(self.plain, tensors):
                if tensor is not None and tensor.nbytes <= MOST_HASHED_BYTES and not tensor.numel() % rows:
                    host = tensor.cpu().contiguous()
                    rehearsal.hash_rows(hashes, host.data_ptr(), host.nbytes // rows)
                    has_any = True
        return hashes if has_any else bytearray()

    def samples_in(self, batch: object) -> bytearray:
        tensors = [each for each in _native.batch_tensors(batch) if not each.is_nested and each.dim() and len(each)]
        rows = len(tensors[0]) if tensors else 0
        return self.hash_rows([each for each in tensors if len(each) == rows], rows)

    def digest_of_data(self, value: object) -> int:
        return digest_of(self.hash_rows([each for each in _native.batch_tensors(value) if each.grad_fn is None], 1))
