"""The summary and comparison kernels against NumPy in float64, on each instruction set that runs here."""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file
from support import ask, run
from tensor_files import summary_of

# A set that this processor lacks falls back to the best that it has.
SETS = ["portable", "avx2", "avx512"]
FLOATS = [torch.float32, torch.bfloat16, torch.float16, torch.float64]
LENGTHS = st.sampled_from([0, 1, 7, 8, 9, 1023, 1024, 1025, 32769]) | st.integers(0, 3000)


@st.composite
def pairs(draw):
    """Mostly close values, at any scale down to the denormals, with special ones sprinkled in."""
    dtypes = [draw(st.sampled_from(FLOATS))] * 2
    if draw(st.integers(0, 3)) == 0:
        dtypes[1] = draw(st.sampled_from(FLOATS))
    length, chance = draw(LENGTHS), np.random.default_rng(draw(st.integers(0, 2**32)))
    scale = draw(st.sampled_from([1, 1e3, 1e-6, 1e-40, 1e30]))
    reference = (chance.normal(size=length) + draw(st.sampled_from([0, 1e3]))) * scale
    candidate = reference * (1 + chance.normal(size=length) * draw(st.sampled_from([0, 1e-5, 1e-2])))
    specials = st.sampled_from([np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, 6e-8, 1.0])
    for at, one, other in draw(st.lists(st.tuples(st.integers(0, 2**20), specials, specials | st.none()), max_size=4)):
        if length:
            reference[at % length], candidate[at % length] = one, one if other is None else other
    return torch.from_numpy(reference).to(dtypes[0]), torch.from_numpy(candidate).to(dtypes[1])


def close(expected, scale=0.0):
    return pytest.approx(expected, rel=1e-11, abs=1e-12 * scale) if np.isfinite(expected) else None


def answer(instructions, *args):
    done = run("tensors", *args, "--json", env={**os.environ, "STEPSCOPE_SIMD": instructions})
    assert done.returncode < 2, done.stderr
    return json.loads(done.stdout)


def expected_difference(r, c, rtol, atol, equal_nan):
    with np.errstate(all="ignore"):
        bad, finite = ~np.isclose(c, r, rtol, atol, equal_nan), np.isfinite(r) & np.isfinite(c)
        error = np.abs(c[finite] - r[finite])
        relative = np.where(error == 0, 0, error / np.abs(r[finite]))
    figures = {
        "max_abs_error": error.max(initial=0),
        "max_relative_error": relative.max(initial=0),
        "mean_abs_error": error.mean() if error.size else 0,
        "error_l2": np.linalg.norm(error),
    }
    return {
        "status": "mismatch" if bad.any() else "match",
        "mismatch_count": bad.sum(),
        "first_mismatch_index": [bad.argmax()] if bad.any() else None,
        "reference_l2": close(np.linalg.norm(r[finite])),
        "candidate_l2": close(np.linalg.norm(c[finite])),
        **{name: None if (bad & ~finite).any() else close(value) for name, value in figures.items()},
    }


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(pairs(), st.sampled_from([0, 1e-5, 1e-2]), st.sampled_from([0, 1e-8, 1e-3]), st.booleans())
def test_every_figure_agrees_with_numpy(pair, rtol, atol, equal_nan):
    r, c = (tensor.double().numpy() for tensor in pair)
    difference, summary = expected_difference(r, c, rtol, atol, equal_nan), summary_of(r)
    for name in ("mean", "std", "l2_norm"):
        if summary[name] is not None:
            summary[name] = close(summary[name], max(-summary["minimum"], summary["maximum"]) * 1e-2)
    rules = ["--rtol", rtol, "--atol", atol, "--promote-dtypes", *["--equal-nan"] * equal_nan]
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, side) for side in ("reference", "candidate")]
        for tensor, file in zip(pair, files, strict=True):
            save_file({"x": tensor}, file)
        for instructions in SETS:
            (found,) = answer(instructions, "compare-points", *files, *rules)["observation_comparisons"]
            assert {name: found[name] for name in difference} == difference
            assert answer(instructions, "summary", files[0])["points"][0]["observations"][0]["summary"] == summary


def test_every_code_of_the_small_floats_has_the_value_that_pytorch_gives_it():
    names = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"]
    codes = {name: torch.arange(1280).to(torch.uint8).view(getattr(torch, name)) for name in names}
    codes |= {str(dtype): torch.arange(65536).to(torch.int16).view(dtype) for dtype in (torch.float16, torch.bfloat16)}
    save_file(codes, "small")
    save_file({name: tensor.float().double() for name, tensor in codes.items()}, "wide")
    for instructions in SETS:
        found = answer(
            instructions, "compare-points", "small", "wide", "--mode=exact", "--equal-nan", "--promote-dtypes"
        )
        assert (found["status"], found["matched_count"]) == ("match", 7)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.float8_e5m2fnuz])
def test_the_default_tolerance_allows_one_step_of_rounding_and_not_many(dtype):
    values = torch.linspace(0.1, 9, 50).to(dtype)
    bits = values.view(torch.int16 if dtype.itemsize == 2 else torch.int8)
    for name, steps in (("same", 0), ("next", 1), ("far", 5)):
        save_file({"x": (bits + steps).view(dtype)}, name)
    assert ask("tensors", "compare-points", "same", "next")["status"] == "match"
    assert ask("tensors", "compare-points", "same", "far", exit_code=1)["first_issue"]["mismatch_count"] == 50


def test_a_long_float32_sum_keeps_its_digits():
    values = torch.full((1_000_001,), 0.1)
    values[::2] += 4096
    save_file({"x": values}, "long")
    found = ask("tensors", "summary", "long")["points"][0]["observations"][0]["summary"]
    assert found == pytest.approx(summary_of(values.numpy()), rel=1e-11)
