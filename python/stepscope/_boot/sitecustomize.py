"""Loads stepscope's recorder into a Python process, then the sitecustomize that this one hides.

The launcher puts this folder on PYTHONPATH, so every Python that the command starts reads this file, in whatever
environment and of whatever age: it keeps to syntax that every Python 3 knows.
"""

import os
import sys

_BOOT = os.path.dirname(os.path.abspath(__file__))


def _leave_note(control: str, why: str) -> None:
    try:
        with open(control + ".refused", "w") as note:
            note.write(why)
    except OSError:
        pass


def _load_recorder(control: str) -> None:
    version = ".".join(map(str, sys.version_info[:2]))
    if sys.version_info < (3, 11):  # noqa: UP036
        _leave_note(control, sys.executable + " is Python " + version + ", and the recorder needs 3.11 or newer")
        return
    if "t" in getattr(sys, "abiflags", ""):
        _leave_note(control, sys.executable + " is a free-threaded Python, which the recorder does not support")
        return
    try:
        from importlib.machinery import PathFinder
        from importlib.util import module_from_spec

        spec = PathFinder.find_spec("stepscope", [os.path.dirname(os.path.dirname(_BOOT))])
        if spec is None or spec.loader is None:
            raise ImportError("its package is missing")
        sys.modules["stepscope"] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules["stepscope"])
        if "STEPSCOPE_PRELOAD" in os.environ:
            from stepscope._recorder import parent

            parent.install(os.environ.pop("STEPSCOPE_PRELOAD"))
            return
        from stepscope._recorder.session import Session

        Session(control)
    except Exception as error:
        _leave_note(control, "the recorder could not start in " + sys.executable + ": " + repr(error))


def _run_hidden_sitecustomize() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _BOOT]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", None) != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


if os.environ.get("STEPSCOPE_CONTROL"):
    _load_recorder(os.environ["STEPSCOPE_CONTROL"])
_run_hidden_sitecustomize()
