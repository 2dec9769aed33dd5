"""What `memory profile` needs from PyTorch's objects. allocations_profile.c decides when to ask."""

from __future__ import annotations

import gc
import os
import time
import weakref
from collections import Counter

from stepscope import _native
from stepscope._native import allocations
from stepscope._recorder import memory_holders
from stepscope._recorder.memory_device import Device
from stepscope._recorder.memory_evaluation import Evaluation
from stepscope._recorder.memory_modules import Modules
from stepscope._recorder.memory_timeline import Timeline
from stepscope._recorder.memory_touches import Touches
from stepscope._recorder.patching import after_fork
from stepscope._recorder.variables import variables_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import FrameType
    from typing import Any

    from stepscope._recorder.notes import Notes
    from stepscope._recorder.patching import Patcher

SMALLEST_FOLLOWED_BYTES, SMALLEST_FOLLOWED_PART = 1 << 20, 1 / 50
MOST_SEARCHES = 20  # of the source
MOST_SITES = 10  # of one holder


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
        self._touches = Touches(torch, patcher)
        self._holders: dict[str, dict[str, int]] | None = None  # at the last census
        self._followed: dict[str, dict[str, object]] = {}
        self._searched: set[str] = set()
        self._inexact = allocations.start(True, 0)
        self._surveyed_step = -1
        self._describe()
        self._activations = Modules(torch, patcher, write, self._is_measured, self._origins)
        self._timeline = Timeline(torch, patcher, write)
        self.mark = self._timeline.mark
        patcher.patch(torch, "optim.Optimizer.__init__", "observe", self._optimizer_built)
        patcher.patch(torch, "utils.data.DataLoader._get_iterator", "observe", self._iterator_made)
        patcher.patch(torch, "utils.data.dataloader._BaseDataLoaderIter.__next__", "observe", self._batch_made)
        after_fork(self._forked)

    def _describe(self) -> None:
        rank = os.environ.get("RANK", "")
        facts = self._device.describe() if self._device else {"device": "cpu", "inexact": self._inexact}
        write("memory_setup", {"rank": int(rank) if rank.isdigit() else 0, **facts})

    def _forked(self) -> None:
        """Nothing of the parent's may lead a child, such as a worker that runs a transform, to the parent's device."""
        self._iterators.clear()
        self._timeline.forget()
        self._is_forked_from_device |= self._device is not None or self._torch.cuda._initialized
        self._device = None
        self._describe()

    def _optimizer_built(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        self._optimizers[id(args[0])] = args[0]

    def _iterator_made(self, iterator: object, _args: object, _kwargs: object) -> None:
        self._iterators[id(iterator)] = iterator

    def _batch_made(self, _batch: object, args: tuple[Any, ...], _kwargs: object) -> None:
        self._touches.end_round(ends_step=False)
        allocations.batch(_native.loader_of(args[0]))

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

    def _is_measured(self, storage: Any) -> bool:
        return storage is not None and storage.device.type == (self._device.type if self._device else "cpu")

    def _storages(self, tensors: Iterable[Any]) -> dict[int, int]:
        """Bytes by address."""
        storages = filter(self._is_measured, map(memory_holders.storage_of, tensors))
        return {storage.data_ptr(): storage.nbytes() for storage in storages}

    def _trained(self) -> list[Any]:
        groups = [group for optimizer in self._optimizers.values() for group in optimizer.param_groups]
        return [parameter for group in groups for parameter in group["params"]]

    def _parameters(self) -> list[Any]:
        parameters = [parameter for module in self._modules.values() for parameter in module.parameters()]
        return list({id(parameter): parameter for parameter in parameters + self._trained()}.values())

    def weigh(self) -> tuple[int, int, int, int]:
        """The bytes of parameters, gradients and optimizer state, and of the gradients that clearing would free."""
        optimizers, parameters = list(self._optimizers.values()), self._parameters()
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

    def before_forward(self, frame: FrameType | None) -> tuple[bool, bool, bool, bool]:
        """`frame` is that of the outermost module call, or of a compiled graph's caller."""
        is_module_call = frame is not None and frame.f_code.co_name == "_wrapped_call_impl"
        module = variables_of(frame).get("self") if frame and is_module_call else None
        if module is not None:
            self._modules[id(module)] = module
        return self._evaluation.before_forward(module)

    def has_left_eval_mode(self) -> bool:
        return self._evaluation.has_ended()

    def after_forward(self) -> None:
        self._evaluation.after_forward()
        self._touches.end_round(ends_step=False)

    def before_backward(self, steps: int) -> None:
        self._evaluation.before_backward()
        if self._device and self._surveyed_step < steps <= 1:
            self._surveyed_step = steps
            write("memory_forward_lines", {"sites": self._device.sites(write)})

    def after_step(self, *weighed: int) -> None:
        self._activations.after_step()
        if self._device or not self._inexact:
            self._timeline.after_step(self._device, weighed, self._parameters())
        touches = self._touches
        if not self._followed:
            return
        touches.end_round(ends_step=True)
        self._followed = {name: self._followed[name] for name in touches.untouched}
        facts = {"steps": touches.steps, "failure": touches.failure, "holders": list(self._followed.values())}
        write("memory_untouched", {**facts, "sees_every_reader": touches.sees_every_reader()})

    def take_census(self, step: int) -> None:
        census = memory_holders.Census(self._torch, self._trained()).walk_script()
        holders = census.largest()
        facts: dict[str, object] = {"id": step, "collects": gc.isenabled(), "holders": holders}
        if self._device:
            facts.update(sites=self._device.sites(write), room=self._device.room())
        write("memory_holders", facts)
        if self._holders is None:
            self._follow_large_holders(census)
        else:
            self._note_storing_lines(self._holders, holders)
        self._holders = holders

    def _note_storing_lines(self, before: dict[str, dict[str, int]], after: dict[str, dict[str, int]]) -> None:
        for name in sorted(before.keys() & after.keys() - self._searched):
            has_grown = any(after[name][measure] > before[name][measure] for measure in ("count", "nodes"))
            if has_grown and len(self._searched) < MOST_SEARCHES:
                self._searched.add(name)
                for file, line in memory_holders.storing_lines(name):
                    write("memory_store", {"id": f"{name}:{file}:{line}", "holder": name, "file": file, "line": line})

    def _follow_large_holders(self, census: memory_holders.Census) -> None:
        """A dataset is read a part at a time, and perhaps by other processes, so it is in use in any case."""
        in_use = [*census.datasets, *self._optimizers.values()]
        if not self._touches.sees_every_reader():
            in_use += [[*module.parameters(), *module.buffers()] for module in self._modules.values()]
        used = memory_holders.Census(self._torch).walk(("", each) for each in in_use).storages.values()
        skipped = census.shared_with_numpy | {storage.data_ptr() for held in used for storage in held}
        skipped |= self._storages(p.grad for p in self._trained() if p.is_leaf and p.grad is not None).keys()
        smallest = max(SMALLEST_FOLLOWED_BYTES, SMALLEST_FOLLOWED_PART * self._allocated())
        followed = {}
        for name, held in census.storages.items():
            own = [storage for storage in held if self._is_measured(storage) and storage.data_ptr() not in skipped]
            size = sum(storage.nbytes() for storage in own)
            if size >= smallest:
                followed[name] = own
                self._followed[name] = {"name": name, "bytes": size, "is_checkpoint": name in census.checkpoints}
                self._followed[name]["sites"] = self._sites({storage.data_ptr() for storage in own})
        self._touches.follow(followed)

    def _origins(self, addresses: set[int]) -> dict[int, dict[str, object]]:
        """Where each was allocated, as far as that is known."""
        if self._device:
            return self._device.origins(write, addresses)
        return {address: {"frame": allocations.origin(address)[0]} for address in addresses}

    def _sites(self, addresses: set[int]) -> list[dict[str, object]]:
        if self._device:
            return self._device.sites(write, addresses)
        sizes: Counter[int] = Counter()
        for frame, size in map(allocations.origin, addresses):
            sizes[frame] += size
        return [{"frame": frame, "bytes": size} for frame, size in sizes.most_common(MOST_SITES)]
