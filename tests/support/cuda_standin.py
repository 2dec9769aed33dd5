"""Builds the stand-in driver. As a pytest plugin, it also makes PyTorch's CPU tensors pass for CUDA's, on that driver.

Only PyTorch's side is imitated: streams, graphs, and operators that are captured instead of run.
"""

import contextlib
import ctypes
import importlib.util
import subprocess
import types
from pathlib import Path

import pytest

STANDINS = Path(__file__).parents[1] / "standins"
KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def compile_with_cuda_header(*words):
    folders = importlib.util.find_spec("nvidia").submodule_search_locations
    header = max(path for folder in folders for path in Path(folder).glob("*/include/cuda.h"))
    flags = ["-std=gnu17", "-D_GNU_SOURCE", "-Wall", "-Werror", "-pthread", "-isystem", header.parent]
    done = subprocess.run(["cc", *flags, "-I", STANDINS.parents[1] / "src", *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def build_driver(folder, *flags):
    library = Path(folder).absolute() / "libcuda.so.1"
    shared = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"]
    compile_with_cuda_header(*shared, *flags, STANDINS / "cuda_driver.c", "-o", library)
    return library


def imitate_cuda(torch, driver, patch):
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_leaves

    def call(name, *arguments):
        if result := getattr(driver, name)(*arguments):
            raise RuntimeError(f"{name} gave {result}")

    def made_by(name, *arguments):
        call(name, ctypes.byref(handle := ctypes.c_void_p()), *arguments)
        return handle

    @contextlib.contextmanager
    def in_context():
        call("cuCtxPushCurrent_v2", made_by("cuDevicePrimaryCtxRetain", 0))
        try:
            yield
        finally:
            made_by("cuCtxPopCurrent_v2")

    @in_context()
    def synchronize(_=None):
        call("cuCtxSynchronize")

    class Stream:
        @in_context()
        def __init__(self, is_legacy=False):
            self.handle = ctypes.c_void_p() if is_legacy else made_by("cuStreamCreate", 1)
            self.cuda_stream = self.handle.value or 0

        @in_context()
        def wait_stream(self, other):
            event = made_by("cuEventCreate", 0)
            call("cuEventRecord", event, other.handle)
            call("cuStreamWaitEvent", self.handle, event, 0)
            call("cuEventDestroy_v2", event)

        def synchronize(self):
            synchronize()

    streams, capturing = [Stream(is_legacy=True)], []

    @contextlib.contextmanager
    def on_stream(stream):
        streams.append(stream)
        try:
            yield
        finally:
            streams.pop()

    class CUDAGraph(TorchDispatchMode):
        def __init__(self):
            super().__init__()
            self.kernels, self.executable = [], None

        @classmethod
        def _should_skip_dynamo(cls):
            return False  # which saves importing it

        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if operator.is_view or operator.namespace == "stepscope":
                return operator(*args, **kwargs or {})
            in_place = operator._schema.is_mutable
            result = args[0] if in_place else operator(*args, **kwargs or {})
            outputs = [] if in_place else [each.detach().zero_() for each in tree_leaves(result)]

            @KERNEL
            @torch.no_grad()
            def kernel(_):
                for output, fresh in zip(outputs, tree_leaves(operator(*args, **kwargs or {})), strict=False):
                    output.copy_(fresh)

            self.kernels.append(kernel)
            call("standin_launch", streams[-1].handle, kernel, None)
            return result

        def replay(self):
            call("cuGraphLaunch", self.executable, streams[-1].handle)

        def reset(self):
            if self.executable:
                call("cuGraphExecDestroy", self.executable)
            self.executable = None

        __del__ = reset

    @contextlib.contextmanager
    def capture(graph):
        synchronize()
        stream, recorded = Stream(), ctypes.c_void_p()
        call("cuStreamBeginCapture_v2", stream.handle, 0)
        capturing.append(graph)
        try:
            with on_stream(stream), graph:
                yield
        finally:
            capturing.pop()
            call("cuStreamEndCapture", stream.handle, ctypes.byref(recorded))
            graph.executable = made_by("cuGraphInstantiateWithFlags", recorded, ctypes.c_ulonglong(0))
            call("cuGraphDestroy", recorded)  # as PyTorch does

    imitations = {"Stream": Stream, "stream": on_stream, "CUDAGraph": CUDAGraph, "graph": capture}
    imitations |= {"synchronize": synchronize, "current_stream": lambda device=None: streams[-1]}
    imitations |= {"is_initialized": lambda: True, "is_current_stream_capturing": lambda: bool(capturing)}
    properties = types.SimpleNamespace(name="stand-in", major=0, minor=0, total_memory=0)
    for name, imitation in (imitations | {"get_device_properties": lambda device: properties}).items():
        patch.setattr(torch.cuda, name, imitation)
    patch.setattr(torch.Tensor, "is_cuda", property(lambda self: True))
    patch.setattr(torch.Tensor, "get_device", lambda self: 0)


@pytest.fixture(scope="session")
def standin_driver(tmp_path_factory):
    import torch

    torch.cuda.is_available()  # a CUDA build of PyTorch must look for its driver before ours is there
    driver = ctypes.CDLL(build_driver(tmp_path_factory.mktemp("driver")))
    driver.standin_take_violation.restype = ctypes.c_char_p
    assert driver.cuInit(0) == 0
    with pytest.MonkeyPatch.context() as patch:
        imitate_cuda(torch, driver, patch)
        yield driver
