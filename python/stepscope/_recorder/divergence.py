"""What `tensors diverge` observes in PyTorch. src/extension/bindings/divergence.c decides which calls it is shown."""

from __future__ import annotations

import collections
import time

from stepscope import _native
from stepscope._native import divergence
from stepscope._recorder.divergence_mistakes import Mistakes
from stepscope._recorder.divergence_tensors import Writer, label
from stepscope._recorder.module_names import Names, unwrap
from stepscope._recorder.patching import after_fork

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    from stepscope._recorder.module_names import Model
    from stepscope._recorder.notes import Notes
    from stepscope._recorder.patching import Patcher

    Named = tuple[str, str, str, Any]  # the module's name and class, the tensor's name, and the tensor

# As in src/capture/divergence_format.h.
INITIAL, BATCH, INPUT, OUTPUT, LOSS, GRADIENT, SETTING, WEIGHT = range(8)
OUTERMOST, NO_GRAD, BUFFER, COMPUTED, CONSTANT = 1, 2, 4, 8, 16

EPSILONS = "eps", "epsilon", "variance_epsilon"

MOST_CALLS, MOST_CALLS_WITHOUT_GRAD = 64, 4  # of one module or loader, in one step
MOST_VALUES_FOR_COMPARE = 2**16  # of one tensor


def install(patcher: Patcher, _notes: Notes) -> None:
    patcher.when_imported("torch", lambda torch: Observer(torch).hook(patcher))


class Observer:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._writer = Writer(torch)
        self._names = Names(torch.nn.Module)
        self._open: list[Any] = []  # the modules whose calls are in progress
        self._pass_flags = 0
        self._calls: collections.Counter[tuple[str | None, int]] = collections.Counter()
        self._has_optimizer = False
        self._mistakes: Mistakes | None = None
        self._stepping: Any = None
        self._unscaled_loss: Any = None
        self._backward = (0, 0)  # the last one's stack and time
        self._gradients_due = self._weights_due = self._is_thorough = False

    def hook(self, patcher: Patcher) -> None:
        """The role "between" takes a pair of functions, which src/extension/bindings/divergence.c describes."""
        torch, patch = self._torch, patcher.patch
        self._is_thorough = divergence.start(self)
        if self._is_thorough:
            self._mistakes = Mistakes(torch, patcher)
        else:
            self._writer.most_values = MOST_VALUES_FOR_COMPARE
        patch(torch, "nn.Module._wrapped_call_impl", "between", (self._enter, self._leave))
        iterator = "utils.data.dataloader._BaseDataLoaderIter"
        patch(torch, f"{iterator}.__next__", "between", (lambda *_: True, self._batch_taken))
        patch(torch, "_C._ImperativeEngine.run_backward", "between", (self._backward_begins, lambda *_: None))
        around_step = self._step_begins, self._step_ends

        def step_wrapped(_wrapper: object, args: tuple[Any, ...], _kwargs: object) -> None:
            _native.hook(args[0], "between", around_step, False)

        patch(torch, "optim.Optimizer.profile_hook_step", "observe", step_wrapped)
        patch(torch, "optim.Optimizer.__init__", "observe", self._optimizer_built)
        patch(torch, "amp.GradScaler.scale", "observe", self._scaled)
        after_fork(self._forked)

    def _forked(self) -> None:
        _native.never_free(self._unscaled_loss)
        self._unscaled_loss = None
        self._writer.forked()

    def _may_record(self, name: str | None, flags: int) -> bool:
        self._calls[name, flags] += 1
        most = MOST_CALLS_WITHOUT_GRAD if flags & NO_GRAD or not self._is_thorough else MOST_CALLS
        return self._calls[name, flags] <= most and self._writer.can_read()

    def _write_named(self, kind: int, flags: int, named: Iterable[Named], at_ns: int = 0) -> None:
        stack = _native.stack()
        for module, module_class, name, tensor in named:
            self._writer.write(label(kind, flags, module, module_class, stack, at_ns), name, tensor)

    def _write_models(self, kind: int, models: list[Model], at_ns: int = 0) -> None:
        for model in models:
            self._write_named(kind, 0, model.tensors("_parameters"), at_ns)
            self._write_named(kind, BUFFER, model.tensors("_buffers"), at_ns)

    def _before_use(self, models: list[Model]) -> None:
        if not self._writer.can_read():
            return
        if self._weights_due:  # with no optimizer, the script has updated them itself
            self._weights_due = False
            self._write_models(WEIGHT, self._used_models(), self._backward[1])
        for model in (model for model in models if model.is_new):
            self._write_models(INITIAL, [model])
            self._write_epsilons(model)
            model.is_new = False

    def _write_epsilons(self, model: Model) -> None:
        """Another eps changes an output so little that it can pass for rounding."""
        for path, module in model.modules():
            for name in EPSILONS:
                if isinstance(value := vars(module).get(name), float):
                    about = label(INITIAL, BUFFER | CONSTANT, path, type(module).__name__)
                    self._writer.write_number(about, name, value)

    def _used_models(self) -> list[Model]:
        return [model for model in self._names.models if not model.is_new]

    def _batch_taken(self, _token: object, batch: Any, succeeded: bool) -> None:
        if succeeded and self._may_record(None, 0):
            self._writer.note_generators()
            for name, tensor in self._writer.find(batch):
                self._writer.write(label(BATCH, 0, "", ""), name, tensor)

    def on_forward(self) -> None:
        if not self._open:  # a compiled function, which may use any model
            self._before_use(self._names.models)
            self._writer.note_precision()

    def _enter(self, call_args: tuple[Any, ...], kwargs: Any) -> object:
        called, args = call_args[0], call_args[1:]
        module = unwrap(called)
        is_compiler_output = isinstance(module, self._torch.fx.GraphModule) and next(module.parameters(), None) is None
        if is_compiler_output or (self._open and self._open[-1][1] is module and self._open[-1][0] is not module):
            return None  # its wrapper's call stands for it
        name, model = self._names.of(module)
        self._before_use([model] if model else [])
        if not self._open:
            self._pass_flags = 0 if self._torch.is_grad_enabled() else NO_GRAD
        flags = self._pass_flags | (0 if self._open else OUTERMOST)
        if self._mistakes is not None:
            self._mistakes.on_call(called, module, name, is_outermost=not self._open)
        self._open.append((called, module))
        self._writer.note_precision(module)
        if not self._may_record(name, self._pass_flags):
            return ()
        about = name, type(module).__name__, _native.stack()
        self._writer.note_generators()
        for path, tensor in (*self._writer.find(args), *self._writer.find(kwargs)):
            self._writer.write(label(INPUT, flags | COMPUTED * tensor.requires_grad, *about), path, tensor)
        return flags, *about

    def _leave(self, token: tuple[Any, ...], output: Any, _succeeded: bool) -> None:
        self._open.pop()
        if token:
            self._writer.note_generators()
            for path, tensor in self._writer.find(output):
                self._writer.write(label(OUTPUT, *token), path, tensor)

    def _scaled(self, _result: object, args: tuple[Any, ...], _kwargs: object) -> None:
        self._unscaled_loss = args[1] if len(args) > 1 else None

    def _backward_begins(self, args: tuple[Any, ...], kwargs: Any) -> None:
        if not (kwargs or {}).get("accumulate_grad", True) or not self._writer.can_read():
            return
        self._backward = _native.stack(), time.monotonic_ns()
        self._gradients_due |= not self._has_optimizer
        roots, self._unscaled_loss = args[1:2] if self._unscaled_loss is None else self._unscaled_loss, None
        self._writer.note_generators()
        for number, (_, loss) in enumerate(self._writer.find(roots)):
            self._writer.write(label(LOSS, 0, "", ""), f"[{number}]" if number else "", loss)

    def _write_gradients(self, parameters: list[Named], factor: float = 1.0, at_ns: int = 0) -> None:
        """From the last to the first, which is about the order in which they were computed."""
        self._gradients_due = False
        self._writer.note_generators()
        for module, module_class, name, parameter in reversed(parameters):
            if parameter.is_leaf and parameter.grad is not None:
                about = label(GRADIENT, 0, module, module_class, self._backward[0], at_ns)
                self._writer.write(about, name, parameter.grad, factor)

    def on_backward_done(self) -> None:
        if self._gradients_due and not self._has_optimizer:
            parameters = [named for model in self._names.models for named in model.tensors("_parameters")]
            self._write_gradients(parameters, at_ns=self._backward[1])
            self._weights_due = self._is_thorough
            self._calls.clear()

    def _optimizer_built(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        self._has_optimizer = True
        self._names.adopt([parameter for group in args[0].param_groups for parameter in group["params"]])

    def _parameters(self, optimizer: Any) -> Iterator[Named]:
        """In the model's order, however the optimizer has grouped them."""
        left = {id(parameter): parameter for group in optimizer.param_groups for parameter in group["params"]}
        for model in self._names.models:
            yield from (named for named in model.tensors("_parameters") if left.pop(id(named[3]), None) is not None)
        for number, parameter in enumerate(left.values()):
            yield f"{type(optimizer).__name__}:", "", f"params[{number}]", parameter

    def _write_step_gradients(self) -> None:
        if self._mistakes is not None:
            self._mistakes.on_step()
        scale = getattr(self._stepping, "grad_scale", None)  # a fused optimizer unscales them itself
        factor = 1.0 if scale is None else 1 / (float(scale) or 1.0)
        self._write_gradients(list(self._parameters(self._stepping)), factor)

    def _step_begins(self, args: tuple[Any, ...], kwargs: Any) -> object:
        if self._stepping is not None or not args or not self._writer.can_read():
            return None
        if getattr(args[0], "found_inf", None):  # a fused optimizer is called even for a step that it skips
            return None
        self._stepping, self._gradients_due = args[0], True
        self._before_use([] if self._used_models() else self._names.models)
        if not callable(args[1] if len(args) > 1 else (kwargs or {}).get("closure")):
            self._write_step_gradients()
        return args[0]

    def on_closure_done(self) -> None:
        if self._stepping is not None and self._gradients_due:
            self._write_step_gradients()

    def _write_settings(self, optimizer: Any) -> None:
        about = label(SETTING, 0, "", type(optimizer).__name__)
        for group in optimizer.param_groups:
            for key, value in group.items():
                values = enumerate(value) if isinstance(value, tuple) else [(None, value)]
                for index, item in values if key not in ("foreach", "fused", "capturable", "initial_lr") else ():
                    if isinstance(item, int | float) or (isinstance(item, self._torch.Tensor) and item.numel() == 1):
                        self._writer.write_number(about, str(key) if index is None else f"{key}[{index}]", float(item))

    def _step_ends(self, optimizer: Any, _result: object, succeeded: bool) -> None:
        if succeeded:
            self.on_closure_done()
        if succeeded and self._is_thorough:
            self._write_settings(optimizer)
            self._writer.note_generators()
            self._write_named(WEIGHT, 0, self._parameters(optimizer))
            for model in self._used_models():
                self._write_named(WEIGHT, BUFFER, model.tensors("_buffers"))
        self._stepping = None
        self._calls.clear()
