"""Describes this interpreter to src/run/origin.h, which says whose code a file is."""

from __future__ import annotations

import os
import site
import sys

from stepscope._native import origin

MOST_FOLDERS = 64
MAIN_MODULES = "STEPSCOPE_MAIN_MODULES"  # a spawned worker cannot see what its parent was started with


def _holds_packages(folder: str) -> bool:
    """As `pip install --target` leaves it. A project on PYTHONPATH has at most an egg-info."""
    try:
        return any(name.endswith(".dist-info") for name in os.listdir(folder))
    except OSError:
        return False


def _library_folders(project: str) -> list[str]:
    folders = [*site.getsitepackages(), site.getusersitepackages()]
    for entry in filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)):
        if _holds_packages(entry) and not (project + os.sep).startswith(os.path.join(os.path.realpath(entry), "")):
            folders.append(os.path.abspath(entry))
    return list(dict.fromkeys(folders + [os.path.realpath(folder) for folder in folders]))[:MOST_FOLDERS]


def _main_modules() -> list[str]:
    """What `-m` named, then what that may have been told to run, then what the parent process ran."""
    modules = []
    if sys.argv[:1] == ["-m"]:  # it is not imported yet
        word = sys.orig_argv[-len(sys.argv)]
        modules = [word.partition("m")[2] if word.startswith("-") else word]
    elif spec := getattr(sys.modules.get("__main__"), "__spec__", None):
        modules = [spec.name]
    if modules:
        modules += [sys.argv[at] for at in range(2, len(sys.argv)) if sys.argv[at - 1] == "-m"]
    return list(dict.fromkeys(modules + os.environ.get(MAIN_MODULES, "").split()))


def _project() -> str:
    script = sys.argv[0] if sys.argv else ""
    try:
        return os.path.dirname(os.path.realpath(script)) if os.path.isfile(script) else os.getcwd()
    except OSError:
        return ""


_PROJECT = _project()
_MODULES = _main_modules()
LIBRARIES: dict[str, object] = {
    "library_folders": _library_folders(_PROJECT),
    "stdlib": os.path.dirname(os.__file__),
    "recorder": os.path.dirname(__file__),
    "project": _PROJECT,
    "main_modules": _MODULES,
    "has_inline_script": sys.argv[:1] == ["-c"] and "--multiprocessing-fork" not in sys.argv,
}
origin.use_libraries(LIBRARIES, "")


def use_torch(its_file: str) -> None:
    origin.use_libraries(LIBRARIES, os.path.dirname(its_file))


def tell_children() -> None:
    if _MODULES:
        os.environ[MAIN_MODULES] = " ".join(_MODULES)


def owner(file: str, function: str = "") -> str:
    return origin.owner(file, function)


def is_user_file(file: str, function: str = "") -> bool:
    return origin.owner(file, function) == "user"
