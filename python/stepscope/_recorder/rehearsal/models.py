"""Numbers and describes the modules, parameters and optimizers, and remembers where each came from.

Nothing here holds a weak reference to a parameter, since `Module.to` may then refuse to swap it.
"""

from __future__ import annotations

import array
import weakref

from stepscope import _native
from stepscope._native import rehearsal
from stepscope._recorder.module_names import Model, Names, own_tensors, unwrap, walk
from stepscope._recorder.rehearsal import acts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from stepscope._recorder.patching import Patcher

    Found = tuple[Any, "About | None", str]  # a parameter, its module, and its name there

MOST_SUBJECTS = 2**18 - 1  # below SC_REHEARSAL_MOST_SUBJECTS
MOST_SEARCHES, MOST_LOOSE, MOST_NODES = 8, 256, 200_000
SHARDING = {"FSDPModule", "FullyShardedDataParallel", "DeepSpeedEngine"}


class About:
    """What is known of one module."""

    def __init__(self, module: Any) -> None:
        self.module = weakref.ref(module)
        self.number = 0
        self.made: dict[str, tuple[int, int]] = {}  # a stack and flags, by the parameter's name
        self.copied_at = 0
        self.is_loaded = self.is_made_in_forward = self.was_trained = False
        self.runs: set[int] = set()


def parameters_of(optimizer: Any) -> list[Any]:
    return [parameter for group in vars(optimizer).get("param_groups", ()) for parameter in group["params"]]


class Models:
    def __init__(self, torch: Any, patcher: Patcher) -> None:
        self.in_forward = False
        self._torch = torch
        self._names = Names(torch.nn.Module)
        self._about: dict[int, About] = {}
        self._numbered: list[About] = []
        self._searches = self._modules = self._parameters = self._passing_count = 0
        self._is_sharded = False
        self._known: dict[int, tuple[int, Any]] = {}  # the parameters of the last census, by id
        self._loose: dict[int, Any] = {}  # in no module
        self._passing: list[Found] = []  # made in a forward pass, since that census
        self._replicas: dict[int, int] = {}  # the first rank that has it; -1 if each has its own
        self._optimizers: list[tuple[weakref.ref[Any], int]] = []
        self._optimizer_numbers: dict[int, int] = {}
        self._held: dict[int, list[int]] = {}

        patch = patcher.patch
        patch(torch, "nn.Module.register_parameter", "observe", self._registered)
        patch(torch, "nn.Module.load_state_dict", "observe", self._loaded)
        patch(torch, "nn.Module.__setstate__", "observe", self._copied)
        patch(torch, "nn.parallel.DistributedDataParallel.__init__", "observe", self._replicated)
        patch(torch, "optim.Optimizer.__init__", "observe", self._optimizer_built)
        patcher.when_imported(
            "transformers.modeling_utils",
            lambda it: patch(it, "PreTrainedModel.from_pretrained", "observe", self._pretrained),
        )

    def about(self, module: Any) -> About:
        known = self._about.get(id(module))
        if known is None or known.module() is not module:
            known = self._about[id(module)] = About(module)
        return known

    def _registered(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        if len(args) < 3 or args[2] is None or (self._is_sharded and self.in_forward):
            return
        about = self.about(args[0])
        is_passing = self.in_forward and not about.number
        about.made[args[1]] = (
            _native.stack(),
            acts.MADE_IN_FORWARD * is_passing | acts.MADE_LATE * bool(self._optimizers),
        )
        about.is_made_in_forward |= is_passing
        if is_passing and self._passing_count < MOST_LOOSE:
            self._passing_count += 1
            self._passing.append((args[2], about, args[1]))

    def _loaded(self, result: object, args: tuple[Any, ...], _kwargs: object) -> None:
        missing = {key.rpartition(".")[0] for key in getattr(result, "missing_keys", ())}
        for path, module in walk(args[0]):
            self.about(module).is_loaded |= path not in missing

    def _pretrained(self, result: Any, _args: object, _kwargs: object) -> None:
        if isinstance(result, self._torch.nn.Module):
            self._loaded(None, (result,), None)

    def _copied(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        about = self.about(args[0])
        about.is_loaded, about.copied_at = True, _native.stack()

    def _replicated(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        wrapper = args[0]
        first = min(self._torch.distributed.get_process_group_ranks(wrapper.process_group))
        for name, parameter in wrapper.module.named_parameters():
            self._replicas[id(parameter)] = -1 if name in wrapper.parameters_to_ignore else first

    def _optimizer_built(self, _result: None, args: tuple[Any, ...], _kwargs: object) -> None:
        if len(self._optimizers) < MOST_SUBJECTS:
            self._optimizers.append((weakref.ref(args[0]), _native.stack()))
            self._optimizer_numbers[id(args[0])] = len(self._optimizers)

    def optimizers(self) -> list[tuple[Any, int]]:
        return [(optimizer, stack) for held, stack in self._optimizers if (optimizer := held()) is not None]

    def optimizer_number(self, optimizer: Any) -> int:
        """One that was unpickled or copied has not been built."""
        number = self._optimizer_numbers.get(id(optimizer))
        if number is None or self._optimizers[number - 1][0]() is not optimizer:
            self._optimizer_built(None, (optimizer,), None)
        return self._optimizer_numbers.get(id(optimizer), 0)

    def _number_modules(self) -> None:
        for model in self._names.models:
            numbers: dict[str, int] = {}
            for name, module in model.modules():
                about = self.about(module)
                prefix, colon, path = name.rpartition(":")
                if not about.number and self._modules < MOST_SUBJECTS:
                    about.number = self._modules = self._modules + 1
                    self._numbered.append(about)
                    parent = numbers.get(prefix + colon + path.rpartition(".")[0], 0) if path else 0
                    rehearsal.note(
                        acts.MODULE, about.number, other=parent, tail=acts.texts(name, type(module).__name__)
                    )
                numbers[name] = about.number

    def meet(self, called: Any) -> About | None:
        """None for one that stands alone and has no lasting parameter, such as a loss."""
        module = unwrap(called)
        about = self.about(module)
        if about.number:
            return about
        if next(module.parameters(), None) is None:
            return None
        self._is_sharded |= any(kind.__name__ in SHARDING for each in called.modules() for kind in type(each).__mro__)
        self._number_modules()
        if about.number or all(self.about(each).is_made_in_forward for each in module.modules() if each._parameters):
            return about if about.number else None
        self._searches += 1
        if self._searches <= MOST_SEARCHES:  # each goes through every object
            trained = [parameter for optimizer, _ in self.optimizers() for parameter in parameters_of(optimizer)]
            self._names.adopt([*trained, module])
        else:
            self._names.models = [model for model in self._names.models if model.root() is not None]
            self._names.models.append(Model(module, type(module).__name__))
        self._number_modules()
        return about if about.number else None

    def find_leaves(self, roots: object) -> None:
        """A parameter in a plain list, or one that `to` has hidden behind a copy, shows only in the graph."""
        queue = [tensor.grad_fn for tensor in _native.batch_tensors(roots) if tensor.grad_fn is not None]
        seen = set(queue)
        held = {id(parameter) for parameter, _, _ in self._held_parameters()}
        while queue and len(seen) < MOST_NODES and len(self._loose) < MOST_LOOSE and not self._is_sharded:
            node = queue.pop()
            leaf = node.variable if type(node).__name__ == "AccumulateGrad" else None
            if isinstance(leaf, self._torch.nn.Parameter) and id(leaf) not in held:
                self._loose[id(leaf)] = leaf
            following = {each for each, _ in node.next_functions if each is not None} - seen
            seen |= following
            queue += following

    def _held_parameters(self) -> Iterator[Found]:
        """Under sharding, a module's own parameters come and go, and only the optimizer's are real."""
        optimized = {id(each): each for optimizer, _ in self.optimizers() for each in parameters_of(optimizer)}
        alive = [(about, module) for about in self._numbered if (module := about.module()) is not None]
        self._numbered = [about for about, _ in alive]
        for about, module in alive:
            for name, parameter in own_tensors(module, "_parameters"):
                if id(parameter) in optimized or not self._is_sharded:
                    yield parameter, about, name
        yield from self._passing
        yield from ((parameter, None, "") for parameter in optimized.values())

    def _describe(self, number: int, parameter: Any, about: About | None, name: str) -> None:
        stack, flags = about.made.get(name, (about.copied_at, 0)) if about else (0, 0)
        first = self._replicas.get(id(parameter))
        is_own = self._is_sharded or first == -1 or hasattr(parameter, "_local_tensor")
        flags |= acts.IS_SHARDED if is_own else acts.IS_REPLICATED * (first is not None)
        flags |= acts.IS_LOADED * bool(about and about.is_loaded)
        rehearsal.note(
            acts.PARAMETER,
            number,
            flags,
            other=about.number if about else 0,
            other_frame=stack,
            value=parameter.numel(),
            digest=max(first or 0, 0),
            tail=acts.texts(name if about and about.number else f"{tuple(parameter.shape)}"),
        )

    def census(self) -> list[tuple[int, Any]]:
        """Every parameter there is now, with its number. New ones are described, and so are the optimizers."""
        known: dict[int, tuple[int, Any]] = {}
        loose = ((parameter, None, "") for parameter in self._loose.values())
        for parameter, about, name in (*self._held_parameters(), *loose):
            if id(parameter) in known or self._torch.nn.parameter.is_lazy(parameter):
                continue
            if id(parameter) in self._known:
                known[id(parameter)] = self._known[id(parameter)]
            elif self._parameters < MOST_SUBJECTS:
                self._parameters += 1
                known[id(parameter)] = self._parameters, parameter
                self._describe(self._parameters, parameter, about, name)
        self._known, self._passing = known, []
        for optimizer, stack in self.optimizers():
            number, held = self.optimizer_number(optimizer), [number for number, _ in self.held_by(optimizer)]
            if number not in self._held:
                rehearsal.note(acts.OPTIMIZER, number, other_frame=stack, tail=acts.texts(type(optimizer).__name__))
            if self._held.get(number) != held:
                self._held[number] = held
                rehearsal.note(acts.HELD, number, tail=array.array("Q", held).tobytes())
        return self.last_census()

    def last_census(self) -> list[tuple[int, Any]]:
        return list(self._known.values())

    def has_described(self, optimizer: Any) -> bool:
        return self.optimizer_number(optimizer) in self._held

    def held_by(self, optimizer: Any) -> list[tuple[int, Any]]:
        return [self._known[id(each)] for each in parameters_of(optimizer) if id(each) in self._known]
