"""Accelerators: the calls that wait for one, waiting for it ourselves, and its memory counters."""

from __future__ import annotations

from stepscope import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stepscope._recorder.patching import Patcher

READS = ("item", "tolist", "cpu", "__float__", "__int__", "__bool__", "nonzero", "masked_select")
WAITS = dict.fromkeys(READS, "read") | {"to": "move", "cuda": "move", "copy_": "copy"}
BACKENDS = ("cuda", "xpu", "mps")


class Devices:
    def __init__(self, torch: Any, patcher: Patcher) -> None:
        self.used: dict[str, Any] = {}
        self._torch, self._patcher = torch, patcher
        self._watching = False
        self._mps_highest = 0, 0
        for backend in BACKENDS:
            patcher.patch(torch, f"{backend}.empty_cache", "empty_cache")
            for path in ("synchronize", "Stream.synchronize", "Event.synchronize"):
                patcher.patch(torch, f"{backend}.{path}", "sync")
        patcher.patch(torch, "accelerator.synchronize", "sync")

    @property
    def name(self) -> str:
        return next((device.type for device in self.used.values()), "cpu")

    @property
    def is_nvidias(self) -> bool:
        return self.name == "cuda" and not self._torch.version.hip

    def use(self, device: Any) -> None:
        if device.type not in ("cpu", "meta"):
            self.used.setdefault(str(device), device)

    def use_named(self, name: str) -> None:
        try:
            self.use(self._torch.device(name))
        except RuntimeError:  # another framework's device
            return

    def forked(self) -> None:
        """A device belongs to the process that started it. A child's own tensors will say if it has one."""
        self.used.clear()

    def may_be_in_use(self) -> bool:
        torch = self._torch
        private = hasattr(torch, torch._C._get_privateuse1_backend_name())
        return bool(self.used or private or torch.cuda._initialized or torch.xpu._initialized)

    def watch_waits(self) -> None:
        """Tensor methods are left alone in a process that has no device."""
        if not self._watching and self.may_be_in_use():
            self._watching = True
            _native.watch_mask_indexing()
            for name, role in WAITS.items():
                self._patcher.patch(self._torch.Tensor, name, role)

    def backend_of(self, device: Any) -> Any:
        """`torch.cuda`, `torch.xpu` or their like; None if the device has none."""
        try:
            return self._torch.get_device_module(device)
        except (AttributeError, RuntimeError):
            return None

    def is_capturing(self) -> bool:
        return self.name == "cuda" and bool(self._torch.cuda.is_current_stream_capturing())

    def synchronise(self) -> None:
        for device in self.used.values():
            wait = getattr(self.backend_of(device), "synchronize", None)
            if wait is not None and not self.is_capturing():
                wait(*([device] if device.type in ("cuda", "xpu") else []))

    def allocated(self) -> int:
        """Unlike `memory`, it does not ask the driver."""
        device = next(iter(self.used.values()), None)
        if device is None or device.type not in BACKENDS:
            return 0
        backend = getattr(self._torch, device.type)
        return int(backend.current_allocated_memory() if device.type == "mps" else backend.memory_allocated(device))

    def memory(self) -> dict[str, int]:
        device = next(iter(self.used.values()), None)
        if device is None or device.type not in BACKENDS or self.is_capturing():
            return {}
        backend = getattr(self._torch, device.type)
        if device.type == "mps":  # it has no peak counters, so these are the highest that were read
            now, held = self.allocated(), backend.driver_allocated_memory()
            peak, reserved = self._mps_highest = max(now, self._mps_highest[0]), max(held, self._mps_highest[1])
            total = backend.recommended_max_memory()
            free = max(0, total - held)  # the total is only advice, and can be passed
        else:
            now = self.allocated()
            peak, reserved = backend.max_memory_allocated(device), backend.max_memory_reserved(device)
            try:
                free, total = backend.mem_get_info(device)
            except RuntimeError:  # not every Intel GPU can say
                free = total = 0
        return {"allocated": now, "peak_allocated_max": peak, "reserved_max": reserved, "free": free, "total": total}

    def _uuids(self) -> list[str]:
        """They name a GPU to its driver, whatever CUDA_VISIBLE_DEVICES and a container have done to the numbers."""
        cards = (self._torch.cuda.get_device_properties(used) for used in self.used.values() if used.type == "cuda")
        return [str(card.uuid) for card in cards if hasattr(card, "uuid")]

    def describe(self) -> dict[str, object]:
        torch = self._torch
        facts: dict[str, object] = {
            "device": self.name,
            # is_available() would start the driver, and spoil fork.
            "cuda_available": torch.cuda._is_in_bad_fork() or torch.cuda.device_count() > 0,
            "mps_available": torch.backends.mps.is_available(),
        }
        if self.name == "mps":
            facts["mps_autocast_supported"] = torch.amp.autocast_mode.is_autocast_available("mps")
        if self.name == "cuda":
            device = next(iter(self.used.values()))
            facts["cuda_device"] = torch.cuda.get_device_name(device)
            facts["cuda_uuids"] = self._uuids()
            facts["cuda_capability"] = torch.cuda.get_device_capability(device)
            facts["cuda_version"], facts["hip_version"] = torch.version.cuda, torch.version.hip
            facts["cudnn_benchmark"] = torch.backends.cudnn.benchmark
            precision = getattr(torch.backends.cuda.matmul, "fp32_precision", None)
            facts["tf32_matmul"] = precision == "tf32" if precision else torch.backends.cuda.matmul.allow_tf32
        return facts
