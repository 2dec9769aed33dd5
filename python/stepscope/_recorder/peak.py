"""Measures how fast the device can multiply, and how fast it can move memory. It draws no random numbers."""

from __future__ import annotations

import functools
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    # From a size: something to run, and the operations or bytes that it stands for.
    Trial = Callable[[int], tuple[Callable[[], object], float]]

BUDGET_S = 0.2
ROUND_S = 0.004  # of calls between two waits for the device
# The sides of the matrices, and the values in each of three tensors that together pass most caches.
CPU_SIZES = (64, 128, 256, 384, 512, 768, 1024, 1536, 2048, 4096), (4 << 20,)
DEVICE_SIZES = (512, 1024, 2048, 4096, 8192), (32 << 20,)


class Meter:
    def __init__(self, torch: Any, device: Any, wait: Callable[[], None]) -> None:
        self._torch, self._device, self._wait = torch, device, wait

    def _values(self, dtype: Any, *shape: int) -> Any:
        """They vary, since a GPU runs faster on zeros."""
        row = self._torch.arange(shape[-1], device="cpu", dtype=self._torch.float32).sin()
        return row.to(self._device, dtype).expand(shape).contiguous()

    def _product(self, dtype: Any, size: int) -> tuple[Callable[[], object], float]:
        left, out = self._values(dtype, size, size), self._values(dtype, size, size)
        return lambda: self._torch.mm(left, left.T, out=out), 2.0 * size**3

    def _convolution(self, dtype: Any, size: int) -> tuple[Callable[[], object], float]:
        """It may be the faster of the two: cuDNN uses TF32 where products do not, and the CPU's has another library."""
        channels, images, side = min(size, 512), max(1, size // 64), 16
        given, weights = (
            self._values(dtype, images, channels, side, side),
            self._values(dtype, channels, channels, 3, 3),
        )
        return lambda: self._torch.conv2d(given, weights, padding=1), 18.0 * images * (channels * side) ** 2

    def _traffic(self, size: int) -> tuple[Callable[[], object], float]:
        first, second, out = (self._torch.ones(size, device=self._device, dtype=self._torch.float32) for _ in range(3))
        return lambda: self._torch.add(first, second, out=out), 12.0 * size

    def _seconds(self, run: Callable[[], object], calls: int) -> float:
        self._wait()
        began_s = time.perf_counter()
        for _ in range(calls):
            run()
        self._wait()
        return (time.perf_counter() - began_s) / calls

    def _best(self, trial: Trial, sizes: tuple[int, ...], seconds: float) -> float:
        """Goes up the sizes while a call is short beside the time allowed, and spends the rest on the last."""
        best, until_s = 0.0, time.perf_counter() + seconds
        try:
            for size in sizes:
                run, amount = trial(size)
                once_s = min(self._seconds(run, 1), self._seconds(run, 1))
                is_last = once_s > seconds / 25 or size == sizes[-1]
                best = max(best, amount / once_s)
                while is_last and time.perf_counter() + once_s < until_s:
                    best = max(best, amount / self._seconds(run, max(1, int(ROUND_S / once_s))))
                if is_last:
                    break
        except RuntimeError:  # out of memory, or no such kernel for the dtype
            pass
        return best

    def measure(self, seen: list[Any], has_convolutions: bool) -> Iterator[tuple[Any, float]]:
        """Operations a second for the floating-point dtypes that were `seen`, and bytes a second for None."""
        torch = self._torch
        dtypes = [each for each in (torch.bfloat16, torch.float16, torch.float64) if each in seen] + [torch.float32]
        kinds = [self._product, self._convolution] if has_convolutions else [self._product]
        sides, values = CPU_SIZES if self._device.type == "cpu" else DEVICE_SIZES
        seconds = BUDGET_S / (len(dtypes) * len(kinds) + 1)
        with torch.no_grad(), torch._C._DisableAutocast():
            for dtype in dtypes:
                yield dtype, max(self._best(functools.partial(kind, dtype), sides, seconds) for kind in kinds)
            yield None, self._best(self._traffic, values, seconds)
