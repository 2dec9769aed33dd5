"""Runs a model for `profile_model`, and notes each operator with its line. The rules are in src/findings/operators.

A dispatch mode is used, not torch.profiler: it sees the line that is running, where the profiler sees only functions.
"""

from __future__ import annotations

import contextlib
import copy
import dis
import json
import linecache
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FrameType
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.flop_counter import flop_registry

from stepscope import _origin
from stepscope._native import operators

_origin.use_torch(torch.__file__)

_PASSES = 3
_MOST_EXTRA_ROWS = 8
_PLUMBING = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(__file__) + os.sep)
_PASSES_ON = (_PLUMBING[1], *(_PLUMBING[0] + name for name in ("_tensor.py", "_compile.py", "_dynamo")))
_PART_OF_A_TEST = ("LOAD_", "COMPARE_OP", "BINARY_OP", "UNARY_", "TO_BOOL", "COPY", "SWAP", "EXTENDED_ARG")

Call = tuple[tuple[Any, ...], dict[str, Any]]


def _tensors(value: object) -> list[Any]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def _bytes(tensor: Any) -> int:
    return 0 if tensor.is_nested else int(tensor.numel() * tensor.element_size())


def _wait_for(device: Any) -> None:
    if device.type not in ("cpu", "meta"):
        getattr(torch, device.type).synchronize(*(() if device.type == "mps" else (device,)))


def _forward(model: Any, call: Call) -> None:
    model(*call[0], **call[1])


def _calling_frame() -> tuple[FrameType | None, bool]:
    """The innermost frame of the user's, or failing that of a library, and whether it called the operator itself."""
    frame: FrameType | None = sys._getframe(1)
    library = None
    is_direct = True
    while frame and frame.f_code is not _forward.__code__:
        file = frame.f_code.co_filename
        if file.startswith(_PLUMBING):
            is_direct &= file.startswith(_PASSES_ON) and frame.f_code.co_name != "__rdiv__"  # 1 / x multiplies by 1
        elif (owner := _origin.owner(file)) == "library":
            library, is_direct = library or frame, False
        elif owner != "stdlib":  # generated code is the model's own
            return frame, is_direct
        frame = frame.f_back
    return library, False


def _feeds_a_branch(code: CodeType, offset: int) -> bool:
    """Whether the instruction is a conditional jump, or its result goes straight into one."""
    previous = ""
    for instruction in dis.get_instructions(code):
        name = instruction.opname
        if instruction.offset < offset:
            continue
        if "JUMP" in name and ("_IF_TRUE" in name or "_IF_FALSE" in name):
            return True
        if instruction.offset > offset and previous != "PRECALL" and not name.startswith(_PART_OF_A_TEST):
            return False
        previous = name
    return False


def _waits(func: Any, args: tuple[Any, ...], inputs: list[Any], outputs: list[Any]) -> bool:
    if func is torch.ops.aten.index.Tensor:
        return any(index.dtype == torch.bool for index in _tensors(args[1]))
    if torch.Tag.data_dependent_output in func.tags or torch.Tag.dynamic_output_shape in func.tags:
        return True
    return any(output.is_cpu for output in outputs) and not all(tensor.is_cpu for tensor in inputs)


class _Watcher(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, device: Any) -> None:
        super().__init__()
        self.device = device
        self.places: dict[tuple[str, int, str], int] = {}
        self.branches: dict[tuple[CodeType, int], bool] = {}
        self.seen: list[dict[str, object]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping would import dynamo, which takes seconds

    def watch(self, model: Any, call: Call) -> list[dict[str, object]]:
        self.seen = []
        is_compiling = "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance")
        with torch.compiler.set_stance("force_eager") if is_compiling else contextlib.nullcontext(), self:
            _forward(model, call)
        return self.seen

    def __torch_dispatch__(self, func: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.is_inference_mode_enabled() and isinstance(func, torch._ops.OpOverload):
            with self:  # in this mode, operators such as `linear` arrive before they are broken into their parts
                if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
                    return result
        start = time.perf_counter_ns()
        result = func(*args, **kwargs)
        _wait_for(self.device)
        note = {"ns": time.perf_counter_ns() - start, "name": func.name().partition(".")[0]}
        if isinstance(func, torch._ops.OpOverload):
            note |= self.describe(func, args, kwargs, result)
        self.seen.append(note | self.locate(note.get("waits", False)))
        return result

    def describe(self, func: Any, args: Any, kwargs: Any, result: object) -> dict[str, object]:
        inputs, outputs = _tensors((args, kwargs)), _tensors(result)
        operand = args[1] if len(args) > 1 and not kwargs.get("rounding_mode") else None
        flops = 0
        with contextlib.suppress(Exception):  # there is no formula for most operators, and some refuse odd shapes
            flops = int(flop_registry[func.overloadpacket](*args, **kwargs, out_val=result))
        return {
            "bytes": sum(map(_bytes, inputs + outputs)),
            "flops": flops,
            "operand": float(operand) if isinstance(operand, int | float) and math.isfinite(operand) else None,
            "is_view": func.is_view or func is torch.ops.aten._unsafe_view.default,
            "keeps_type": bool(inputs and outputs and inputs[0].dtype == outputs[0].dtype),
            "waits": _waits(func, args, inputs, outputs),
        }

    def locate(self, waits: bool) -> dict[str, object]:
        frame, is_direct = _calling_frame()
        if frame is None:
            return {}
        code, instruction = frame.f_code, (frame.f_code, frame.f_lasti)
        if waits and instruction not in self.branches:
            self.branches[instruction] = _feeds_a_branch(*instruction)
        place = self.places.setdefault((code.co_filename, frame.f_lineno, code.co_qualname), len(self.places))
        return {"place": place, "is_direct": is_direct, "branches": waits and self.branches[instruction]}


def _restore_entries(table: Any, saved: dict[str, object]) -> None:
    """Touches only what changed: a scripted module's tables cannot be emptied."""
    current = dict(table.items())
    for key in current.keys() - saved.keys():
        del table[key]
    for key, value in saved.items():
        if key not in current or current[key] is not value:
            table[key] = value


def _restore_values(tensor: Any, saved: Any) -> None:
    """Writes through `.data`, so that a graph that the caller built earlier can still run backward."""
    if (tensor.shape, tensor.dtype) != (saved.shape, saved.dtype):
        tensor.data = saved.to(tensor.device)
    elif not torch.equal(tensor.detach().cpu(), saved):
        tensor.data.copy_(saved)


@contextlib.contextmanager
def _left_as_found(model: Any, device: Any) -> Iterator[None]:
    """A forward pass can change values in place, and can also put new tensors and attributes in a module."""
    tables = [
        (table, dict(table.items()))
        for module in model.modules()
        for table in (vars(module), module._parameters, module._buffers, module._modules)
    ]
    values = [
        (tensor, tensor.detach().to("cpu", copy=True))
        for tensor in (*model.parameters(), *model.buffers())
        if tensor.layout == torch.strided and not tensor.is_meta
    ]
    backend = None if device.type in ("cpu", "meta") else getattr(torch, device.type)
    cpu_random, device_random = torch.get_rng_state(), backend and backend.get_rng_state(device)
    try:
        yield
    finally:
        for table, saved in tables:
            _restore_entries(table, saved)
        for tensor, saved in values:
            _restore_values(tensor, saved)
        torch.set_rng_state(cpu_random)
        if backend:
            backend.set_rng_state(device_random, device)


def _placed(model: Any, wanted: object) -> tuple[Any, Any]:
    """The model, or a copy of it if it has to move, and its device. A model with no tensors has none of its own."""
    own = next((tensor.device for tensor in (*model.parameters(), *model.buffers())), None)
    if wanted is None:
        return model, own
    device = torch.empty(0, device=wanted).device  # "cuda" gets its index
    return model if own in (None, device) else copy.deepcopy(model).to(device), device


def _as_call(batch: object, device: Any) -> Call:
    call: Call
    if isinstance(batch, Mapping):
        call = (), dict(batch)
    else:
        call = tuple(batch) if isinstance(batch, tuple | list) else (batch,), {}
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), call) if device else call


def _time_steps(model: Any, next_call: Callable[[], Call], device: Any, count: int) -> dict[str, list[int]]:
    times: dict[str, list[int]] = {"issue_ns": [], "step_ns": []}
    for _ in range(count):
        call = next_call()
        _wait_for(device)
        start = time.perf_counter_ns()
        _forward(model, call)
        times["issue_ns"].append(time.perf_counter_ns() - start)
        _wait_for(device)
        times["step_ns"].append(time.perf_counter_ns() - start)
    return times


def _watch_passes(model: Any, call: Call, device: Any) -> dict[str, object]:
    watcher = _Watcher(device)
    passes = [watcher.watch(model, call) for _ in range(_PASSES)]
    rows = next((len(tensor) for tensor in _tensors(call) if tensor.dim() and not tensor.is_nested), 0)
    extra_rows = min(rows, _MOST_EXTRA_ROWS)

    def enlarge(tensor: Any) -> Any:  # never fewer rows: an index that is out of range kills a CUDA context
        return torch.cat([tensor, tensor[:extra_rows]]) if tensor.dim() and len(tensor) == rows else tensor

    larger_pass = None
    with contextlib.suppress(Exception):  # a model may insist on its batch size; the answer then says so
        larger_pass = watcher.watch(model, tree_map_only(torch.Tensor, enlarge, call)) if rows else None
    places = [
        {"file": file, "line": line, "function": function, "source": linecache.getline(file, line).strip() or None}
        for file, line, function in watcher.places
    ]
    return {"passes": passes, "rows": rows, "extra_rows": extra_rows, "larger_pass": larger_pass, "places": places}


def _check(model: Any, input_generator: object, steps: int, warmup_steps: int) -> None:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    if not callable(input_generator):
        raise TypeError("input_generator must be a function that returns one batch, as in `lambda: torch.randn(8, 4)`")
    if steps < 1 or warmup_steps < 0:
        raise ValueError(f"steps must be at least 1 and warmup_steps at least 0, not {steps} and {warmup_steps}")
    if any(map(torch.nn.parameter.is_lazy, (*model.parameters(), *model.buffers()))):
        raise ValueError("the model has lazy layers, which profiling would initialize: run one batch through it first")


def profile(
    model: Any, input_generator: Callable[[], object], steps: int, wanted_device: object, warmup_steps: int
) -> dict[str, Any]:
    _check(model, input_generator, steps, warmup_steps)
    model, own_device = _placed(model, wanted_device)
    with torch.random.fork_rng(devices=[]):
        device = own_device or next((tensor.device for tensor in _tensors(input_generator())), torch.device("cpu"))

    def next_call() -> Call:
        return _as_call(input_generator(), own_device)

    recording: dict[str, object] = {
        "device": str(device),
        "is_compiled": any("_orig_mod" in m._modules or vars(m).get("_compiled_call_impl") for m in model.modules()),
    }
    with _left_as_found(model, device):
        _time_steps(model, next_call, device, warmup_steps)
        recording |= _time_steps(model, next_call, device, steps)
        recording |= _watch_passes(model, next_call(), device)
    text = json.dumps(recording, ensure_ascii=False).encode(errors="replace")
    answer, summary = operators.diagnose(text, os.getcwdb())
    print(summary.rstrip())
    result: dict[str, Any] = json.loads(answer)
    return result
