"""The CUDA side of probes, without a GPU."""

import ctypes.util
import os
import subprocess
import sys

import pytest
from cuda_standin import STANDINS, build_driver, compile_with_cuda_header
from support import ROOT, script

SANITIZERS = ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def test_our_declarations_are_nvidias():
    compile_with_cuda_header("-fsyntax-only", STANDINS / "cuda_declarations.c")


def test_lifetimes_under_asan(tmp_path):
    kernels = ["dtype", "tensor", "summary", "difference", "simd", "simd_portable"]
    parts = ["recorder/probes/*", "platform/gpu/cuda_driver", "base/error", "base/text", "base/arena"]
    sources = [path for part in parts for path in ROOT.glob(f"src/{part}.c")]
    loops = [path for part in kernels for path in ROOT.glob(f"src/tensors/kernels/{part}.c")]
    compile_with_cuda_header("-c", *loops)  # the unit tests sanitise these, which is slow
    program = [STANDINS / "cuda_lifetimes.c", *sources, *tmp_path.glob("*.o"), build_driver(tmp_path, *SANITIZERS)]
    only_portable = [f"-Wl,--defsym=sc_simd_{name}=sc_simd_portable" for name in ("avx2", "avx512")]
    compile_with_cuda_header(*SANITIZERS, *program, *only_portable, "-lm", "-ldl", "-o", "lifetimes")
    host_functions = []
    for counting in ("with-kernel", "without-kernel"):
        environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
        done = subprocess.run(["./lifetimes", counting], capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr
        host_functions.append(int(done.stdout))
    assert host_functions[0] < host_functions[1]


def test_the_gpu_scenarios(tmp_path):
    """In a process of their own, since a library cannot be unloaded."""
    words = ["-m", "pytest", "-q", "-p", "cuda_standin", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'runs'}"]
    hidden = {"PYTHONPATH": str(ROOT / "tests/support"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    if ctypes.util.find_library("cuda"):
        pytest.skip("NVIDIA's own driver is here; run tests/gpu")
    command = [sys.executable, *words, ROOT / "tests/gpu/test_probes.py"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | hidden)
    assert done.returncode == 0 and " passed, 1 skipped" in done.stdout, done.stdout + done.stderr


def test_a_missing_driver_is_named():
    if ctypes.util.find_library("cuda"):
        pytest.skip("NVIDIA's own driver is here")
    command = script("from stepscope._native import probes; print(*probes.is_capturing(0, 0))")
    assert "could not be loaded: libcuda.so.1" in subprocess.run(command, capture_output=True, text=True).stdout
