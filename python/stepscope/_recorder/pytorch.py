"""PyTorch: the hooks on its training loop, and the settings that the rules ask about."""

from __future__ import annotations

import itertools
import os
import weakref

from stepscope import _native
from stepscope._recorder import model_variables
from stepscope._recorder.compiler import Compiler
from stepscope._recorder.devices import Devices
from stepscope._recorder.inspection import Inspection
from stepscope._recorder.loaders import Loaders
from stepscope._recorder.patching import after_fork
from stepscope._recorder.sharding import Sharding
from stepscope._recorder.survey import Survey
from stepscope._recorder.tracer import Tracer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from stepscope._recorder.notes import Notes
    from stepscope._recorder.patching import Patcher

MOST_OPTIMIZERS, MOST_MODULES, MOST_ADOPTING_CALLS = 16_384, 1024, 256
DEBUG_VARIABLES = ("CUDA_LAUNCH_BLOCKING", "TORCH_DISTRIBUTED_DEBUG", "OMP_NUM_THREADS", "TORCHDYNAMO_DISABLE")
GRAPHS = ("cuda.CUDAGraph", "xpu.XPUGraph", "mtia.MTIAGraph", "accelerator.Graph")
COLLECTIVES = """
    allreduce allgather _allgather_base all_gather_single alltoall alltoall_base all_to_all_single barrier broadcast
    gather monitored_barrier recv reduce reduce_scatter _reduce_scatter_base reduce_scatter_single scatter send
"""


class PyTorch:
    def __init__(self, torch: Any, patcher: Patcher, notes: Notes, inspects: bool) -> None:
        self._torch, self._patcher, self._notes = torch, patcher, notes
        self._optimizers: list[tuple[weakref.ref[Any], int]] = []
        self._ddp: tuple[weakref.ref[Any], int] | None = None
        self._model_size = -1
        self._modules_run: dict[int, weakref.ref[Any]] = {}
        self._anomaly_stack = 0

        core, eval_frame = torch._C, getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
        patcher.patch(eval_frame, "set_eval_frame", "evaluator", needed_for="torch.compile")
        _native.use_torch(
            torch.Tensor,
            torch.bool,
            torch.float32,
            torch.is_grad_enabled,
            getattr(eval_frame, "set_eval_frame", None),
            core.DisableTorchFunction,
            core._len_torch_dispatch_stack,
            getattr(torch.autograd, "_get_sequence_nr", int),
            getattr(core, "_current_graph_task_id", int),
        )
        self.devices = Devices(torch, patcher)
        self.loaders = Loaders(torch, patcher, notes, self.devices.may_be_in_use)
        self._sharding = Sharding(patcher, notes)
        self.survey = Survey(torch, notes)
        self._tracer = Tracer(torch, self.devices, notes)
        self._inspection = Inspection(torch, patcher, self.devices) if inspects else None
        self._inspected_steps: int | None = None
        self.compiler = Compiler(torch, patcher, notes, self.survey.abandon)
        self._hook_step()
        self._hook_settings()
        self._hook_side_work()
        after_fork(self._forked)

    def _forked(self) -> None:
        """The parent's optimizers must not lead a child to the parent's device."""
        if self.devices.may_be_in_use():
            self._optimizers, self._ddp, self._modules_run = [], None, {}
            self._sharding.forked()
        self.devices.forked()

    def _hook_step(self) -> None:
        torch, patch = self._torch, self._patcher.patch
        patch(torch, "nn.Module._call_impl", "module", insist=False, needed_for="the forward phase")
        _native.show_forwards(True)
        patch(torch, "_C._ImperativeEngine.run_backward", "backward", needed_for="backward")
        patch(torch, "optim.Optimizer.profile_hook_step", "observe", self._step_made, needed_for="the optimizer phase")
        for method, role in (("scale", "scale"), ("step", "scaler_step"), ("unscale_", "optimizer_work")):
            patch(torch, f"amp.GradScaler.{method}", role, needed_for="steps that GradScaler skips")
        replayed = self._graph_replayed
        for graph in GRAPHS:
            patch(torch, f"{graph}.capture_begin", "begin_capture")
            patch(torch, f"{graph}.capture_end", "end_capture")
            patch(torch, f"{graph}.replay", "replay", replayed)

    def _hook_settings(self) -> None:
        torch, patch = self._torch, self._patcher.patch
        patch(torch, "optim.Optimizer.__init__", "observe", self._optimizer_built)
        patch(torch, "amp.GradScaler.__init__", "observe", self._scaler_built)
        patch(torch, "nn.parallel.DistributedDataParallel.__init__", "observe", self._ddp_built)
        patch(torch, "set_num_threads", "observe", self._threads_set)
        patch(torch, "autograd.set_detect_anomaly.__init__", "observe", self._anomaly_set)
        patch(torch, "autograd.detect_anomaly.__enter__", "observe", self._anomaly_set)

    def _hook_side_work(self) -> None:
        torch, patch = self._torch, self._patcher.patch
        patch(torch, "save", "save", needed_for="torch.save")
        patch(torch, "_tensor_str._str", "log")
        patch(torch, "distributed.Work.wait", "collective")
        for name in COLLECTIVES.split():
            patch(torch, f"distributed.ProcessGroup.{name}", "collective")

    def _step_made(self, step: object, _args: object, _kwargs: object) -> None:
        """PyTorch wraps each optimizer class's `step` when the first such optimizer is built."""
        if _native.hook(step, "optimizer"):
            _native.expect_optimizer()

    def adopt(self, steps: list[object]) -> None:
        """Takes objects that are older than the recorder as built where they are first used. A notebook also keeps
        many that are no longer in use. `steps` are those that PyTorch has wrapped so far."""
        torch, seen, calls = self._torch, set[int](), itertools.count()
        kinds: dict[type, Callable[[None, tuple[Any, ...], None], None]] = {
            torch.optim.Optimizer: self._optimizer_built,
            torch.amp.GradScaler: self._scaler_built,
            torch.nn.parallel.DistributedDataParallel: self._ddp_built,
        }

        def used(_result: object, args: tuple[Any, ...], _kwargs: object) -> None:
            if next(calls) == MOST_ADOPTING_CALLS:
                observers.clear()
            if id(args[0]) in seen:
                return
            seen.add(id(args[0]))
            if all(reference() is not args[0] for reference, _ in self._optimizers):
                next(built for kind, built in kinds.items() if isinstance(args[0], kind))(None, args, None)

        observers = [used]
        self._patcher.patch(torch, "amp.GradScaler.scale", "observe_while", observers)
        self._patcher.patch(torch, "nn.parallel.DistributedDataParallel._pre_forward", "observe_while", observers)
        for step in steps:
            _native.hook(step, "observe_while", observers)
            self._step_made(step, None, None)

    def _graph_replayed(self) -> None:
        self._notes.event("training_graph", {})

    def _optimizer_built(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        if len(self._optimizers) < MOST_OPTIMIZERS:
            self._optimizers.append((weakref.ref(args[0]), _native.stack()))

    def _scaler_built(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        self._notes.set("grad_scaler", {"enabled": bool(args[0].is_enabled())}, _native.stack())

    def _ddp_built(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        self._ddp = weakref.ref(args[0]), _native.stack()
        _native.watch_ddp(self._ddp[0])

    def _threads_set(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        self._notes.set("threads", {"asked": int(args[0])}, _native.stack())

    def _anomaly_set(self, *_: object) -> None:
        if self._torch.is_anomaly_enabled():
            self._anomaly_stack = _native.stack()

    def follow(self, done: int, wanted_traced: int, captures: str) -> bool:
        """From the window's end: the step graph first, and then the profiler. Returns whether either wants more."""
        if not done or self._inspected_steps is None:
            alive = [(optimizer, stack) for held, stack in self._optimizers if (optimizer := held()) is not None]
            if self._inspection is not None and self._inspection.advance(not done, alive, self.compiler.used):
                return True
            self._inspected_steps = done
        return wanted_traced > 0 and self._tracer.advance(done - self._inspected_steps, wanted_traced, captures)

    def stop_following(self) -> None:
        if self._inspection is not None:
            self._inspection.finish(None)
        self._tracer.finish()

    def has_own_operators(self, value: object) -> bool:
        """Whether it is a tensor whose `__torch_dispatch__` would be shown whatever we did with it."""
        core = self._torch._C
        return isinstance(value, self._torch.Tensor) and core._dispatch_keys(value).has(core.DispatchKey.Python)

    def on_forward(self, module: Any, args: tuple[Any, ...], kwargs: Any) -> None:
        """An outermost forward call, in one of the first steps."""
        if module is not None and len(self._modules_run) < MOST_MODULES:
            self._modules_run[id(module)] = weakref.ref(module)
        if not self._torch.is_grad_enabled():
            return
        inputs = [tensor for tensor in _native.batch_tensors((args, kwargs)) if type(tensor) is self._torch.Tensor]
        for tensor in inputs:
            self.devices.use(tensor.device)
        self.survey.on_forward(inputs)
        self.loaders.copies.on_forward()
        self.on_inner_forward()
        parts = list(module.modules()) if module is not None else []
        if len(parts) > self._model_size:  # a loss function is a module too
            self._model_size = len(parts)
            convolutions = sum(isinstance(part, self._torch.nn.modules.conv._ConvNd) for part in parts)
            self._notes.set("forward", {"module": type(module).__name__, "conv_modules": convolutions}, _native.stack())
        if self._inspection and id(module) in self._modules_run:
            optimizers = [optimizer for reference, _ in self._optimizers if (optimizer := reference()) is not None]
            described = model_variables.describe(module, optimizers)
            self._notes.set("model_variables", {"id": list(self._modules_run).index(id(module)), **described})

    def on_inner_forward(self) -> None:
        torch = self._torch
        if torch.is_anomaly_enabled():
            self._notes.set("anomaly", {}, self._anomaly_stack)
        for device in {"cpu", self.devices.name} & {"cpu", "cuda", "xpu", "mps"}:
            if torch.amp.autocast_mode.is_autocast_available(device) and torch.is_autocast_enabled(device):
                dtype = str(torch.get_autocast_dtype(device)).removeprefix("torch.")
                self._notes.set("autocast", {"id": device, "device": device, "dtype": dtype})

    def _note_optimizers(self) -> None:
        counted: dict[int, Any] = {}
        noted: dict[object, tuple[dict[str, Any], int]] = {}
        for number, (reference, stack) in enumerate(self._optimizers):
            optimizer = reference()
            if optimizer is None:
                continue
            parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
            counted.update({id(parameter): parameter for parameter in parameters})
            kind, defaults = type(optimizer), getattr(optimizer, "defaults", {})
            facts = {"id": number, "name": kind.__name__, "module": kind.__module__, "tensors": len(parameters)}
            facts.update({option: defaults[option] for option in ("foreach", "fused") if option in defaults})
            # Backward hooks take an optimizer for each parameter. Those that one line built are noted together.
            first, _ = noted.setdefault((kind, stack) if len(parameters) == 1 else number, (facts, stack))
            if first is not facts:
                first["tensors"] = first["instances"] = first["tensors"] + 1
        for facts, stack in noted.values():
            self._notes.set("optimizer", facts, stack)
        counted = {id(parameter): parameter for parameter in self._sharding.parameters()} or counted
        for parameter in counted.values():
            self.devices.use(parameter.device)
        if counted:
            dtypes = sorted({str(parameter.dtype).removeprefix("torch.") for parameter in counted.values()})
            trained = [parameter for parameter in counted.values() if parameter.requires_grad]
            sizes = {"count": self._size(counted.values()), "trained": self._size(trained)}
            for reference in self._modules_run.values():  # an optimizer need not know of the frozen ones
                if (module := reference()) is not None:
                    held = (each for part in module.modules() for each in part._parameters.values())
                    counted.update({id(each): each for each in held if each is not None and not each.requires_grad})
            self._notes.set("parameters", {**sizes, "total": self._size(counted.values()), "dtypes": dtypes})

    def _size(self, parameters: Iterable[Any]) -> int:
        """ZeRO's third stage leaves each parameter empty, and keeps its size beside it."""
        made = (parameter for parameter in parameters if not self._torch.nn.parameter.is_lazy(parameter))
        return sum(getattr(parameter, "ds_numel", 0) or parameter.numel() for parameter in made)

    def _note_job(self) -> None:
        distributed = self._torch.distributed
        if distributed.is_available() and distributed.is_initialized():
            size = distributed.get_world_size()
            local_ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
            self._notes.set("job", {"rank": distributed.get_rank(), "world_size": size})
            _native.set_job(int(local_ranks) if local_ranks.isdigit() else 1, size)
        ddp = self._ddp and self._ddp[0]()
        if self._ddp and ddp is not None:
            trained = [parameter for parameter in ddp.parameters() if parameter.requires_grad]
            facts: dict[str, object] = {
                "find_unused_parameters": ddp.find_unused_parameters,
                "static_graph": ddp.static_graph,
                "parameters_without_gradient": sum(parameter.grad is None for parameter in trained),
            }
            self._notes.set("ddp", facts, self._ddp[1])

    def note_settings(self) -> None:
        torch = self._torch
        self._note_optimizers()
        self._note_job()
        self.devices.watch_waits()
        self.loaders.copies.stop()
        facts = {"version": str(torch.__version__), "num_threads": torch.get_num_threads(), **self.devices.describe()}
        facts["fp32_precision"] = getattr(torch.backends.cuda.matmul, "fp32_precision", None)  # its own, or inherited
        self._notes.set("torch", {**facts, "folder": os.path.dirname(torch.__file__)})
        self._notes.set("environment", {name: os.environ[name] for name in DEBUG_VARIABLES if name in os.environ})

    def note_memory(self, topic: str = "device_memory") -> None:
        memory = self.devices.memory()
        if memory:
            self._notes.set(topic, dict(memory))
            _native.set_device_memory(memory["reserved_max"], memory["free"])
