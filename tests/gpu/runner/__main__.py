"""Checks stepscope on this machine's GPU, with this Python's PyTorch, and leaves one archive of results.

It needs no network, and installs into a temporary folder. It exits with 0 if every check passed or was skipped, 1 if
one failed, 2 if it could not start, and 3 if the time ran out first.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from importlib.util import cache_from_source, find_spec
from pathlib import Path

from results import Results
from schedule import USUAL_MINUTES, Schedule

CLOSING_S = 4  # to stop the checks and write the archive
CHECK_GIB = 5  # of the device's memory, for each check that runs beside others
CACHES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH", "HF_HOME", "XDG_CACHE_HOME")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("words", nargs="*", metavar="WORD", help="run only the checks with one of these in their names")
    add("--out", type=Path, default=Path(), metavar="DIR", help="where the archive goes (default: here)")
    add("--minutes", type=float, default=USUAL_MINUTES, metavar="N", help="the time for all (default: %(default)s)")
    add("--jobs", type=int, metavar="N", help="the most checks at once (default: by cores and device memory, up to 8)")
    add("--device", choices=["cuda", "queued", "cpu"], default="cuda", help="queued is simulated; ROCm is cuda")
    return parser.parse_args()


def install(folder: Path) -> None:
    """The wheel is laid out as `pip install --prefix` would. Their Python need not have pip."""
    zipfile.ZipFile(Path(__file__).parent).extractall(folder)
    (wheel,) = folder.glob("*.whl")
    site = folder / "lib/python3/site-packages"
    zipfile.ZipFile(wheel).extractall(site)
    next(site.glob("*.data/scripts")).rename(folder / "bin")
    (folder / "bin/stepscope").chmod(0o755)
    (folder / "tmp").mkdir()

    for name, ours in ("PATH", folder / "bin"), ("PYTHONPATH", site):
        os.environ[name] = os.pathsep.join(filter(None, [str(ours), os.environ.get(name)]))
    os.environ.update({name: str(folder / "cache" / name.lower()) for name in CACHES})
    os.environ.update(TMPDIR=str(folder / "tmp"), HF_HUB_OFFLINE="1", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    os.environ.update(PYTEST_ADDOPTS="", PYTHONDONTWRITEBYTECODE="1")

    # Where PyTorch was installed without bytecode, as by uv, each of some 200 starts would compile it again.
    torch = find_spec("torch")
    if torch and torch.origin and not os.path.exists(cache_from_source(f"{Path(torch.origin).parent}/_dynamo/exc.py")):
        os.environ.update(PYTHONPYCACHEPREFIX=str(folder / "cache/python"), PYTHONDONTWRITEBYTECODE="")


def machine_facts(folder: Path, device: str, seconds: float) -> dict[str, object]:
    command = [sys.executable, folder / "machine.py", device]
    done = subprocess.run(command, capture_output=True, text=True, timeout=seconds, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise RuntimeError(done.stderr.strip()[-2000:] or f"Python ended with code {done.returncode}.")
    return {"commit": (folder / "COMMIT").read_text(), **json.loads(done.stdout.splitlines()[-1])}


def usual_jobs(facts: dict) -> int:
    if facts["device"] != "cuda":
        return min(8, facts["cores"])
    return max(1, min(8, facts["cores"] // 2, int(facts["gpu_free_gib"] // CHECK_GIB)))


def main() -> int:
    began, options, signals = time.monotonic(), parse(), []
    if sys.version_info < (3, 11):  # noqa: UP036
        raise RuntimeError("stepscope needs Python 3.11 or newer.")
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: signals.append(signal.Signals(number).name))
    options.out.mkdir(parents=True, exist_ok=True)
    os.environ["STEPSCOPE_TEST_DEVICE"] = options.device

    with tempfile.TemporaryDirectory(prefix="stepscope-check-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        install(folder)
        facts = machine_facts(folder, options.device, 60 * options.minutes)
        results = Results(options.out, facts, began)
        deadline = began + 60 * options.minutes - CLOSING_S
        schedule = Schedule(folder, results, deadline, patience=max(1, options.minutes / USUAL_MINUTES))
        is_complete = schedule.run(options.words, options.jobs or usual_jobs(facts), signals)
    print(f"\n{results.summary()}\nThe results are in {results.path}")
    return 1 if results.count("failed") else 0 if is_complete else 3


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, RuntimeError, subprocess.TimeoutExpired) as error:
        print(f"The checks cannot run. {error}", file=sys.stderr)
        sys.exit(2)
