"""FSDP and DeepSpeed, which compute in a precision of their own while their optimizers hold float32."""

from __future__ import annotations

import weakref

from stepscope import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from stepscope._recorder.notes import Notes
    from stepscope._recorder.patching import Patcher


class Sharding:
    def __init__(self, patcher: Patcher, notes: Notes) -> None:
        self._patcher, self._notes = patcher, notes
        self._engines: weakref.WeakSet[Any] = weakref.WeakSet()
        fsdp = "torch.distributed.fsdp"
        self._watch(f"{fsdp}._flat_param", "FlatParamHandle", self._fsdp_built)
        self._watch(f"{fsdp}._fully_shard._fsdp_param_group", "FSDPParamGroup", self._fsdp2_built)
        self._watch("deepspeed.runtime.engine", "DeepSpeedEngine", self._engine_built)

    def _watch(self, module: str, kind: str, callback: Callable[[Any], None]) -> None:
        def built(_result: None, args: tuple[Any, ...], _kwargs: object) -> None:
            callback(args[0])

        self._patcher.when_imported(module, lambda it: self._patcher.patch(it, f"{kind}.__init__", "observe", built))

    def _note(self, library: str, dtype: object) -> None:
        name = str(dtype).removeprefix("torch.")
        if name in ("bfloat16", "float16"):
            self._notes.set("mixed_precision", {"library": library, "dtype": name}, _native.stack())

    def _fsdp_built(self, handle: object) -> None:
        self._note("FSDP", getattr(handle, "_fwd_bwd_param_dtype", None))

    def _fsdp2_built(self, group: object) -> None:
        self._note("FSDP", getattr(getattr(group, "mp_policy", None), "param_dtype", None))

    def _engine_built(self, engine: Any) -> None:
        if getattr(engine, "basic_optimizer", None) is not None:
            self._engines.add(engine)
        for setting, dtype in (("bfloat16_enabled", "bfloat16"), ("fp16_enabled", "float16")):
            if getattr(engine, setting, bool)():
                self._note("DeepSpeed", dtype)

    def forked(self) -> None:
        self._engines.clear()

    def parameters(self) -> list[Any]:
        """Those of DeepSpeed's models. Its optimizers hold only flat copies of this rank's part, perhaps on the CPU."""
        return [parameter for engine in self._engines for parameter in engine.parameters()]
