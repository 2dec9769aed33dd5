"""What `memory profile` needs from PyTorch's objects. allocations_profile.c decides when to ask."""

from __future__ import annotations

import contextlib
import gc
import os
import time
import weakref

from stepscope import _native
from stepscope._native import allocations
from stepscope._recorder import memory_holders
from stepscope._recorder.memory_device import Device
from stepscope._recorder.memory_evaluation import Evaluation
from stepscope._recorder.patching import after_fork

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import FrameType
    from typing import Any

    from stepscope._recorder.notes import Notes
    from stepscope._recorder.patching import Patcher


def install(patcher: Patcher, _notes: Notes) -> None:
    patcher.when_imported("torch", lambda torch: allocations.profile(Memory(torch, patcher)))


def write(topic: str, data: dict[str, object], stack: int = 0) -> None:
    """At once, since the process may be killed for memory before its first step ends."""
    _native.write_fact(topic, data, stack, time.monotonic_ns())


class Memory:
    def __init__(self, torch: Any, patcher: Patcher) -> None:
        self._torch = torch
        self._modules: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._optimizers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._iterators: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._device: Device | None = None
        self._is_forked_from_device = False
        self._evaluation = Evaluation(torch, self._allocated, write)
        self._inexact = allocations.start(True, 0)
        self._surveyed_step = -1
        self._describe()
        patcher.patch(torch, "optim.Optimizer.__init__", "observe", self._optimizer_built)
        patcher.patch(torch, "utils.data.DataLoader._get_iterator", "observe", self._iterator_made)
        after_fork(self._forked)

    def _describe(self) -> None:
        rank = os.environ.get("RANK", "")
        facts = self._device.describe() if self._device else {"device": "cpu", "inexact": self._inexact}
        write("memory_setup", {"rank": int(rank) if rank.isdigit() else 0, **facts})

    def _forked(self) -> None:
        """Nothing of the parent's may lead a child, such as a worker that runs a transform, to the parent's device."""
        self._iterators.clear()
        self._is_forked_from_device |= self._device is not None or self._torch.cuda._initialized
        self._device = None
        self._describe()

    def _optimizer_built(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        self._optimizers[id(args[0])] = args[0]

    def _iterator_made(self, iterator: object, _args: object, _kwargs: object) -> None:
        self._iterators[id(iterator)] = iterator

    def worker_pids(self) -> list[int]:
        return [worker.pid for iterator in self._iterators.values() for worker in getattr(iterator, "_workers", ())]

    def read_device(self) -> tuple[int, int, int, int] | None:
        """Allocated, reserved, peak and device-wide bytes; None on the CPU."""
        return self._device.read() if self._device else None

    def _allocated(self) -> int:
        return (self.read_device() or allocations.counters())[0]

    def _find_device(self, parameters: list[Any]) -> None:
        self._device = self._device or Device.of(self._torch, parameters)
        if self._device:
            allocations.start(False, 0)
            self._describe()

    def _storages(self, tensors: Iterable[Any]) -> dict[int, int]:
        """Bytes by address, on the device that is being measured. A sharded tensor counts as this rank's shard."""
        storages = {}
        wanted = self._device.type if self._device else "cpu"
        for tensor in tensors:
            with contextlib.suppress(RuntimeError, ValueError, NotImplementedError):  # sparse, lazy or fake
                local = getattr(tensor, "_local_tensor", tensor)
                if local.device.type == wanted:
                    storage = local.untyped_storage()
                    storages[storage.data_ptr()] = storage.nbytes()
        return storages

    def weigh(self) -> tuple[int, int, int, int]:
        """The bytes of parameters, gradients and optimizer state, and of the gradients that clearing would free."""
        optimizers = list(self._optimizers.values())
        parameters = [parameter for module in self._modules.values() for parameter in module.parameters()]
        parameters += [p for optimizer in optimizers for group in optimizer.param_groups for p in group["params"]]
        parameters = list({id(parameter): parameter for parameter in parameters}.values())
        if not self._device and not self._is_forked_from_device:
            self._find_device(parameters)
        gradients = [parameter.grad for parameter in parameters if parameter.is_leaf and parameter.grad is not None]
        state = [
            t for optimizer in optimizers for entry in optimizer.state.values() for t in _native.batch_tensors(entry)
        ]
        weights = []
        for part, tensors in (("parameters", parameters), ("gradients", gradients), ("optimizer_state", state)):
            storages = self._storages(tensors)
            allocations.label(part, list(storages))
            weights.append(sum(storages.values()))
        own = self._storages(gradient for gradient in gradients if gradient._base is None)
        return weights[0], weights[1], weights[2], sum(own.values())

    def before_forward(self, frame: FrameType | None) -> bool:
        """`frame` is that of the outermost module call, or of a compiled graph's caller. Says if gradients are on."""
        is_module_call = frame is not None and frame.f_code.co_name == "_wrapped_call_impl"
        module = memory_holders.variables_of(frame).get("self") if frame and is_module_call else None
        if module is not None:
            self._modules[id(module)] = module
        self._evaluation.before_forward(module)
        return bool(self._torch.is_grad_enabled())

    def after_forward(self) -> None:
        self._evaluation.after_forward()

    def before_backward(self, steps: int) -> None:
        self._evaluation.before_backward()
        if self._device and self._surveyed_step < steps <= 1:
            self._surveyed_step = steps
            write("memory_forward_lines", {"sites": self._device.sites(write)})

    def take_census(self, step: int) -> None:
        facts: dict[str, object] = {"id": step, "collects": gc.isenabled()}
        facts["holders"] = memory_holders.find(self._torch)
        if self._device:
            facts.update(sites=self._device.sites(write), room=self._device.room())
        write("memory_holders", facts)
