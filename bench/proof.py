"""Measures `stepscope compare` on a workload whose true ratio is known. Run it on a machine that is otherwise idle.

    python bench/proof.py width --neighbour   its interval beside train-doctor's, in the same wall time
    python bench/proof.py power               how often a planted 3% gain is called faster within 30 s
    python bench/proof.py coverage            how often the interval of a run against itself holds 1

Each trial is printed as it ends. `width` needs train-doctor 0.2.0, in an environment of its own: see --train-doctor.
"""

import argparse
import contextlib
import json
import math
import multiprocessing
import os
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Result(NamedTuple):
    verdict: str
    point: float
    low: float
    high: float
    pairs: int
    seconds: float
    start: str
    by_parent: dict[object, list[float]]  # the pairs' log ratios

    @property
    def width(self) -> float:
        return math.log(self.high / self.low)

    def holds(self, truth: float) -> bool:
        return self.low <= truth <= self.high

    def __str__(self) -> str:
        interval = f"{self.point:.3f} ({self.low:.3f} to {self.high:.3f})"
        return f"{interval}, {self.pairs} {self.start} pairs in {self.seconds:.0f} s: {self.verdict}"


def burst(parent: int) -> None:
    """Busy and idle by turns, for 0.2 to 4 s each. All copies keep the same time, and end when `parent` does."""
    schedule = random.Random(0)
    until, busy = time.monotonic(), False
    while os.getppid() == parent:
        if time.monotonic() >= until:
            until, busy = until + schedule.uniform(0.2, 4), not busy
        if not busy:
            time.sleep(0.01)


@contextlib.contextmanager
def neighbour(cores: int) -> Iterator[None]:
    start = multiprocessing.get_context("fork").Process
    processes = [start(target=burst, args=(os.getpid(),), daemon=True) for _ in range(cores)]
    for process in processes:
        process.start()
    try:
        yield
    finally:
        for process in processes:
            process.terminate()
            process.join()


def compare(tool: str, args: argparse.Namespace, trial: int, *options: object) -> Result:
    """The baseline is slowed, so the true ratio is 1 + args.gain."""
    candidate = [sys.executable, str(args.workload.resolve())]
    arms = ["--baseline", shlex.join([*candidate, "--slower", str(args.gain)]), "--candidate", shlex.join(candidate)]
    seeds = ["--order-seed", str(trial), "--seed", str(100 * trial)]  # so that no two trials share a hash seed
    command = [tool, "compare", *arms, "--json", "--quiet", *seeds, *map(str, options)]
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        seconds = time.monotonic() - began
    if done.returncode:
        sys.exit(f"{tool} failed:\n{done.stderr}{done.stdout}")
    answer = json.loads(done.stdout)
    ratio = answer["ratio"]
    by_parent: dict[object, list[float]] = {}
    for pair in answer["pairs"]:
        if pair.get("parent"):
            by_parent.setdefault(pair["parent"], []).append(pair["log_ratio"])
    interval = ratio["point"], ratio["low"], ratio["high"]
    return Result(answer["verdict"], *interval, ratio["n_pairs"], seconds, answer.get("start", "fresh"), by_parent)


def width(args: argparse.Namespace) -> None:
    """stepscope gets the time that train-doctor took. With --min-effect at the truth, no verdict ends it sooner."""
    theirs, ours = [], []
    for trial in range(args.trials):
        theirs.append(compare(args.train_doctor, args, trial))
        print(f"trial {trial + 1}: train-doctor {theirs[-1]}", flush=True)
        ours.append(compare("stepscope", args, trial, "--time-budget", theirs[-1].seconds, "--min-effect", args.gain))
        print(f"trial {trial + 1}: stepscope    {ours[-1]}", flush=True)
    for name, results in (("train-doctor", theirs), ("stepscope", ours)):
        print(f"{name}: {summary(results, 1 + args.gain)}")
    narrower = statistics.median(r.width for r in theirs) / statistics.median(r.width for r in ours)
    print(f"stepscope's median interval is {narrower:.1f} times narrower")


def repeat(args: argparse.Namespace) -> None:
    options = ["--time-budget", args.time_budget, "--min-effect", args.min_effect]
    options += ["--seconds", args.seconds] if args.seconds else []
    options += ["--fresh-starts"] if args.fresh_starts else []
    results = []
    for trial in range(args.trials):
        results.append(compare("stepscope", args, trial, *options))
        print(f"trial {trial + 1}: {results[-1]}", flush=True)
    print(summary(results, 1 + args.gain))
    for verdict in ("faster", "no clear difference", "slower"):
        print(f"{verdict}: {sum(result.verdict == verdict for result in results)} of {len(results)}")
    print(bias(results, 1 + args.gain))


def bias(results: list[Result], truth: float) -> str:
    """What one trial is too short to show: an error that all trials share, and one that a parent's pairs do."""
    errors = [100 * math.log(result.point / truth) for result in results]
    reach = 2 * statistics.stdev(errors) / math.sqrt(len(errors)) if len(errors) > 1 else math.nan
    text = f"mean error {statistics.mean(errors):+.2f}% ± {reach:.2f}"
    between = within = degrees_between = degrees_within = 0.0
    for parents in (list(result.by_parent.values()) for result in results if result.by_parent):
        mean = statistics.mean(value for values in parents for value in values)
        between += sum(len(values) * (statistics.mean(values) - mean) ** 2 for values in parents)
        within += sum(len(values) * statistics.pvariance(values) for values in parents)
        degrees_between += len(parents) - 1
        degrees_within += sum(len(values) - 1 for values in parents)
    if not degrees_between or not degrees_within:
        return text
    ratio, chance = between / degrees_between / (within / degrees_within), 2 * math.sqrt(2 / degrees_between)
    return f"{text}; variance between parents over that within them {ratio:.2f} (chance gives 1 ± {chance:.2f})"


def summary(results: list[Result], truth: float) -> str:
    reach = 100 * statistics.median(result.width for result in results) / 2
    seconds = statistics.median(result.seconds for result in results)
    held = sum(result.holds(truth) for result in results)
    return f"median interval ±{reach:.1f}% in {seconds:.0f} s; {held} of {len(results)} hold {truth:g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    figures = parser.add_subparsers(required=True)
    for name, run, trials, gain in (
        ("width", width, 5, 0.05),
        ("power", repeat, 10, 0.03),
        ("coverage", repeat, 40, 0.0),
    ):
        figure = figures.add_parser(name, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
        figure.set_defaults(run=run)
        figure.add_argument("--trials", type=int, default=trials, help="comparisons to make")
        figure.add_argument("--gain", type=float, default=gain, help="the planted gain")
        figure.add_argument("--neighbour", action="store_true", help="keep every core busy in bursts meanwhile")
        workload = Path(__file__).with_name("calibrated.py")
        figure.add_argument("--workload", type=Path, default=workload, help="a script that takes --slower")
        if run is width:
            figure.add_argument("--train-doctor", default="train-doctor", help="its executable")
        else:
            figure.add_argument("--time-budget", type=float, default=30, help="seconds for each trial")
            figure.add_argument("--min-effect", type=float, default=0.01, help="the smallest change that counts")
            figure.add_argument("--fresh-starts", action="store_true", help="fork no run")
            figure.add_argument("--seconds", type=float, help="the window of each run, if not stepscope's default")
    args = parser.parse_args()
    with neighbour(len(os.sched_getaffinity(0)) if args.neighbour else 0):
        args.run(args)


if __name__ == "__main__":
    main()
