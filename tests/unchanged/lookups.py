"""Every function of PyTorch and the standard library that is loaded, as whoever looks it up finds it after training."""

import collections
import contextlib
import copy
import gc
import inspect
import pickle
import re
import signal
import sys
import types

import torch
import torch._dynamo
from shown import digest, mlp, train
from torch.overrides import get_overridable_functions, get_testing_overrides

METHODS = types.FunctionType, types.BuiltinFunctionType, types.MethodDescriptorType
modules = {name: module for name, module in sys.modules.items() if type(module) is types.ModuleType}
packages = ("torch", "logging", "gc", "signal", "_signal", "_io", "_frozen_importlib", "tempfile")
modules = {name: module for name, module in sorted(modules.items()) if name.partition(".")[0] in packages}


def describe(thing):
    facts = [repr(type(thing))]
    if issubclass(type(thing), METHODS):
        facts += [thing.__class__ in METHODS, thing.__qualname__, thing.__doc__, copy.copy(thing) is thing]
        facts += [list(getattr(thing, "__dict__", ())), hasattr(thing, "__wrapped__")]
        facts += [inspect.isfunction(thing) and (thing.__code__.co_filename, thing.__code__.co_firstlineno)]
        with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError, RuntimeError):
            facts.append(pickle.dumps(thing) if thing.__qualname__ == getattr(thing, "__name__", "") else None)
    return facts


def owners():
    seen = set()
    for name, module in modules.items():
        yield name, module
        for key, kind in sorted(vars(module).items()):
            if issubclass(type(kind), type) and id(kind) not in seen:
                seen.add(id(kind))
                yield f"{name}.{key}", kind
    yield "stdout", sys.stdout


def inventory():
    return {(title, name): thing for title, owner in owners() for name, thing in list(vars(owner).items())}


def overridden():
    """The functions that reach `__torch_function__` as something else than themselves."""
    reached = []

    class Spy(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            reached.append(function)

    spy, count, strangers = torch.ones(2).as_subclass(Spy), 0, []
    methods = set(get_overridable_functions()[torch.Tensor])
    for function, dummy in get_testing_overrides().items():
        parameters = inspect.signature(dummy).parameters.values()
        needed = sum(each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters)
        reached.clear()
        with contextlib.suppress(Exception):  # some want a list or a number
            (getattr(torch.Tensor, function.__name__, function) if function in methods else function)(*[spy] * needed)
        count += bool(reached)
        strangers += [function.__name__] if reached and reached[0] is not function else []
    return count, sorted(strangers)


before = inventory()
train("first", mlp())
torch.cuda.device_count()  # PyTorch caches the answer, and the recorder asks too
after = inventory()
print("replaced", [key for key, thing in before.items() if callable(thing) and after.get(key) is not thing])
digests = collections.defaultdict(list)
for (title, name), thing in sorted(after.items()):
    if (title, name) in before or callable(thing):
        digests[title].append((name, describe(thing)))
for title, facts in digests.items():
    print(title, digest(re.sub(r"0x[0-9a-f]+", "", repr(facts))))
print("overridden", *overridden())

tables = [table for table in gc.get_objects() if type(table) in (dict, set, frozenset)]
print("lost keys", [key for table in tables for key in list(table) if type(key) in METHODS and key not in table])
print([type(finder).__name__ for finder in sys.meta_path], [signal.getsignal(n) for n in range(1, signal.SIGSYS)])
print(sorted(vars(iter(torch.utils.data.DataLoader([1])))))
