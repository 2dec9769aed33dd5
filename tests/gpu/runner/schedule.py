"""Which check runs when, and when it is stopped."""

import contextlib
import itertools
import shutil
import subprocess
import sys
import time
from multiprocessing.connection import Pipe, wait
from pathlib import Path

from results import Check, Results
from worker import kill_tree

# The files of tests/gpu, most important first, as in docs/hardware.md. Any other comes last.
ORDER = [
    "test_unchanged.py",
    "test_device_time.py",
    "test_model.py",
    "test_record.py",
    "test_steps.py",
    "test_compare.py",
    "test_memory.py",
    "test_probes.py",
    "test_timing.py",
    "test_numbers.py",
    "test_settings.py",
    "test_work.py",
    "test_attach.py",
]
USUAL_MINUTES = 8
START_S = 90  # for a worker to import PyTorch and the checks


def importance(check: Check) -> int:
    return ORDER.index(check.file) if check.file in ORDER else len(ORDER)


class Worker:
    def __init__(self, folder: Path, number: int) -> None:
        self.connection, theirs = Pipe()
        self.log, self.scratch = folder / f"worker-{number}.log", folder / "tmp" / str(number)
        self.check: Check | None = None
        self.is_ready, self.began = False, time.monotonic()
        command = [sys.executable, folder / "worker.py", str(theirs.fileno()), self.scratch]
        with theirs, self.log.open("w") as log:
            how = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log, "pass_fds": [theirs.fileno()]}
            self.process = subprocess.Popen(command, cwd=folder, start_new_session=True, **how)

    def begin(self, patience: float) -> None:
        self.is_ready, self.began = True, time.monotonic()
        with contextlib.suppress(OSError):  # `listen` will see that it has ended
            self.connection.send((self.check.name, self.log, patience * self.check.limit_s))

    def stop(self) -> None:
        kill_tree(self.process.pid)
        with contextlib.suppress(subprocess.TimeoutExpired):  # it may be stuck in a driver
            self.process.wait(0.2)


class Schedule:
    def __init__(self, folder: Path, results: Results, deadline: float, patience: float) -> None:
        self.folder, self.results, self.deadline, self.patience = folder, results, deadline, patience
        self.numbers = itertools.count()
        self.workers: list[Worker] = []
        self.waiting: list[Check] = []

    def run(self, words: list[str], jobs: int, signals: list[str]) -> bool:
        """Whether every check that was asked for got its turn."""
        try:
            self.collect(words, signals)
            while (self.waiting or self.busy()) and not signals and time.monotonic() < self.deadline:
                while len(self.busy()) < jobs and (check := self.next_check()):
                    self.start(check)
                self.listen()
        finally:
            for worker in self.workers:
                worker.stop()
        reason = f"stopped by {signals[0]}" if signals else "the time ran out"
        for check in self.waiting:
            check.reason = reason
        for worker in self.busy():
            worker.check.reason = f"{reason}, {time.monotonic() - worker.began:.0f} s into it"
            self.results.add_log(worker.check.stem, worker.log)
        self.results.write()
        return not self.waiting and not self.busy()

    def busy(self) -> list[Worker]:
        return [worker for worker in self.workers if worker.check]

    def new_worker(self) -> Worker:
        self.workers.append(Worker(self.folder, next(self.numbers)))
        return self.workers[-1]

    def collect(self, words: list[str], signals: list[str]) -> None:
        worker, checks = self.new_worker(), []
        with contextlib.suppress(EOFError):
            while not checks and not signals and time.monotonic() < self.deadline:
                checks = worker.connection.poll(0.1) and [Check(**check) for check in worker.connection.recv()]
        if not checks:
            raise RuntimeError(f"pytest did not get as far as listing them. {worker.log.read_text()[-2000:]}")
        worker.is_ready = True
        for word in words:
            if not any(word in check.name for check in checks):
                raise RuntimeError(f"No check has `{word}` in its name.")
        self.results.checks = sorted(checks, key=importance)
        for place, check in enumerate(self.results.checks):
            check.place = place
            if check.status == "not run" and words and not any(word in check.name for word in words):
                check.reason = "not asked for"
            elif check.status == "not run":
                self.waiting.append(check)
        self.results.add_log("collection", worker.log)
        self.results.write()

    def next_check(self) -> Check | None:
        """One that must be alone waits for those before it. Until they end, later ones use the other cores."""
        running = [worker.check for worker in self.busy()]
        if not self.waiting or any(check.is_alone for check in running):
            return None
        first = min(self.waiting, key=lambda check: check.place)
        if not running or not first.is_alone:
            return first
        if any(check.place < first.place for check in running):
            return min((check for check in self.waiting if not check.is_alone), key=lambda it: it.place, default=None)
        return None

    def start(self, check: Check) -> None:
        self.waiting.remove(check)
        worker = next((worker for worker in self.workers if not worker.check), None) or self.new_worker()
        worker.check = check
        if worker.is_ready:
            worker.begin(self.patience)

    def listen(self) -> None:
        wait([worker.connection for worker in self.busy()], 0.1)
        for worker in self.busy():
            limit_s = self.patience * (worker.check.limit_s if worker.is_ready else START_S)
            try:
                message = worker.connection.poll() and worker.connection.recv()
            except (EOFError, OSError):
                self.finish(worker, "failed", "its process ended; see its log")
                continue
            if message and not worker.is_ready:
                worker.begin(self.patience)
            elif message:
                self.finish(worker, **message)
            elif time.monotonic() > worker.began + limit_s:
                for check in self.waiting:  # its neighbours may hang too, so they go last
                    check.place += len(self.results.checks) * (check.file == worker.check.file)
                self.finish(worker, "failed", f"it was stopped after {limit_s:g} s")

    def finish(self, worker: Worker, status: str, reason: str, holds_gpu: bool = False) -> None:
        check, worker.check = worker.check, None
        check.status, check.reason, check.seconds = status, reason, round(time.monotonic() - worker.began, 1)
        if status == "failed" or holds_gpu:  # what it has left behind would disturb later checks
            worker.stop()
            self.workers.remove(worker)
        self.results.add_log(check.stem, worker.log)
        for folder in [folder for folder in worker.scratch.glob("*") if not folder.is_symlink()]:
            with contextlib.suppress(OSError):  # a process that it left may still be changing the files
                self.results.add_sample(check, folder)
            shutil.rmtree(folder, ignore_errors=True)
        self.results.write()
        print(check.line(), flush=True)
