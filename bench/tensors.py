"""Comparing two 128 MB tensors, with every statistic, against one pass over both.

The target is 2 times for the 16-bit floats, and 3 times for float32.
The pass is a dot product on one thread. The 16-bit tensors have as many bytes, and so twice the elements.
STEPSCOPE_SIMD=portable, avx2 or avx512 forces an instruction set.
"""

import functools
import statistics
import sys
import time
from collections.abc import Callable, Iterator

import torch
from stepscope.tensors import TensorPoint, TensorRecorder, compare_points

BYTES, ROUNDS = 128 << 20, 9
TARGETS = {torch.float32: 3.0, torch.bfloat16: 2.0, torch.float16: 2.0}


def recorded(tensor: torch.Tensor) -> TensorPoint:
    with TensorRecorder(execution="eager") as recorder, recorder.record_point("point"):
        recorder.observe(tensor, name="x")
    return recorder.result.point("point")


def with_stepscope(reference: TensorPoint, candidate: TensorPoint) -> int:
    return compare_points(reference, candidate).observation_comparisons[0].mismatch_count


def with_operators(reference: torch.Tensor, candidate: torch.Tensor) -> int:
    """The same figures, in float64."""
    r, c = reference.double(), candidate.double()
    error = (c - r).abs()
    bad = ~torch.isclose(c, r, rtol=1e-5, atol=1e-8)
    _ = error.max(), (error / r.abs()).max(), error.mean(), error.norm(), r.norm(), c.norm(), bad.byte().argmax()
    return int(bad.sum())


def seconds(work: Callable[[], object]) -> float:
    began = time.thread_time()
    work()
    return time.thread_time() - began


def candidates(reference: torch.Tensor, near: torch.Tensor) -> Iterator[tuple[str, torch.Tensor]]:
    yield "noise of 1e-6", near
    yield "identical", reference.clone()
    bits = reference.view(torch.int32 if reference.itemsize == 4 else torch.int16)
    yield "every last bit differs", (bits ^ 1).view(reference.dtype)
    yield "unrelated", reference.roll(1)


def main() -> int:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    a = torch.randn(BYTES // 4)
    b = a + 1e-6 * torch.randn_like(a)
    is_met = True
    for dtype, target in TARGETS.items():
        reference, near = (side.to(dtype).repeat(4 // dtype.itemsize) for side in (a, b))
        point = recorded(reference)
        print(dtype)
        for case, candidate in candidates(reference, near):
            compare = functools.partial(with_stepscope, point, recorded(candidate))
            rounds = [(seconds(lambda: a @ b), seconds(compare)) for _ in range(ROUNDS)]
            one_pass, ours = (statistics.median(column) for column in zip(*rounds, strict=True))
            ratio = statistics.median(taken / peer for peer, taken in rounds)
            is_met &= ratio <= target
            print(
                f"  {case}: {ours * 1e3:.1f} ms, {ratio:.2f} times the {one_pass * 1e3:.1f} ms of a @ b; "
                f"{compare():,} mismatches"
            )
            if candidate is near and dtype == torch.float32:
                assert compare() == with_operators(a, b) > 0
                taken = seconds(lambda: with_operators(a, b))
                print(f"    with PyTorch's operators: {taken * 1e3:.0f} ms, {taken / one_pass:.0f} times")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
