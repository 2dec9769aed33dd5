"""A parent that runs are forked from. It imports libraries, and each fork then runs its script as Python would.

It is started as `python -m NAME`, where the function that would run that module is replaced.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import os
import runpy
import sys
import types

from stepscope import _native
from stepscope._native import forks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

NVML_SWITCH = "PYTORCH_NVML_BASED_CUDA_CHECK"  # has torch.cuda.is_available() leave the driver alone


class WatchedArguments(list[str]):
    """A library that reads the arguments as it is imported would give every fork the same ones."""

    were_read = False

    def __getitem__(self, index: Any) -> Any:
        self.were_read |= index != 0
        return super().__getitem__(index)

    def __iter__(self) -> Iterator[str]:
        self.were_read = True
        return super().__iter__()

    def __contains__(self, word: object) -> bool:
        return word in list(self.__iter__())


def install(path: str) -> None:
    run_module = runpy._run_module_as_main  # type: ignore[attr-defined]

    def prepare() -> tuple[Callable[..., Any], tuple[Any, ...]]:
        runpy._run_module_as_main = run_module  # type: ignore[attr-defined]
        if not sys.flags.safe_path:
            del sys.path[0]
        interpreter_words = _preload(path)
        _become_fork(forks.serve(), interpreter_words)
        if sys.argv[0] != "-m":
            return exec, _load_script(sys.argv[0])
        _put_first_on_path(os.getcwd())
        return run_module, (sys.orig_argv[interpreter_words + 1],)

    runpy._run_module_as_main = types.MethodType(forks.run_main, prepare)  # type: ignore[attr-defined]


def _preload(path: str) -> int:
    """Returns how many words of a command come before its script or its `-m`."""
    import json
    import tempfile

    with open(path, "rb") as file:
        imports, run = json.load(file).values()
    forks.find_overlay()
    for function in (tempfile.mkdtemp, tempfile._mkstemp_inner):  # type: ignore[attr-defined]
        _native.hook(function, "temporary")
    sys.orig_argv[:] = run["command"]
    watched = sys.argv = WatchedArguments(run["arguments"])
    is_switch_ours = NVML_SWITCH not in os.environ
    os.environ.setdefault(NVML_SWITCH, "1")
    for done, each in enumerate(imports):
        hazard = _import(each, run["files"]) or forks.hazard()
        if not hazard and run["arguments_differ"] and (watched.were_read or sys.argv is not watched):
            hazard = "reads the command's arguments"
        if hazard:
            forks.refuse(done, f"importing {each['module']} {hazard}")
    if _device_is_lost_in_a_fork():
        forks.refuse(0, "importing the libraries opens a GPU")
    if is_switch_ours:
        os.environ.pop(NVML_SWITCH, None)
    return int(run["interpreter_words"])


def _import(each: dict[str, Any], files: list[list[str]]) -> str:
    try:
        importlib.import_module(each["module"])
    except Exception as error:
        return f"fails without the script ({error!r})"
    for name, file in files:
        if name in sys.modules and getattr(sys.modules[name], "__file__", None) != (file or None):
            return f"loads {name}, which the script has from another file, or changed"
    missing = [name for name in each["packages"] if name not in sys.modules]
    return f"does not find {missing[0]} without the script" if missing else ""


def _device_is_lost_in_a_fork() -> bool:
    core = sys.modules.get("torch._C")
    checks = [getattr(core, name) for name in dir(core) if name.endswith(("isInBadFork", "is_in_bad_fork"))]
    if not checks:
        return False
    if child := os.fork():
        return os.waitpid(child, 0)[1] != 0
    try:
        os._exit(any(check() for check in checks))
    finally:
        os._exit(1)


def _become_fork(request: bytes, interpreter_words: int) -> None:
    words = os.fsdecode(request).split("\0")[:-1]
    gap = words.index("")
    os.environ.update(variable.partition("=")[::2] for variable in words[:gap])
    sys.orig_argv[1:] = words[gap + 2 :]
    arguments = sys.orig_argv[interpreter_words:]
    if arguments[0] == "-m":
        del arguments[1]
    sys.argv[:] = arguments  # a library may hold this list
    sys.argv = arguments
    importlib.invalidate_caches()  # this overlay has other files than the parent's
    from stepscope._recorder.session import Session

    Session(os.environ["STEPSCOPE_CONTROL"])


def _put_first_on_path(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path.insert(0, folder)


def _load_script(script: str) -> tuple[types.CodeType, dict[str, Any]]:
    path = os.path.join(os.getcwd(), script)
    _put_first_on_path(os.path.dirname(os.path.realpath(path)))
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    members = vars(sys.modules["__main__"])
    members.update(__file__=path, __cached__=None, __loader__=loader)
    return compile(loader.get_data(path), path, "exec", dont_inherit=True), members
