"""A pytest process that runs the checks of tests/gpu as it is told to, so that PyTorch is not imported for each."""

import contextlib
import faulthandler
import os
import signal
import sys
import threading
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any


def descendants(pid: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            children.setdefault(int(stat.read_bytes().rpartition(b")")[2].split()[1]), []).append(int(stat.parent.name))
    found = [pid]
    for parent in found:
        found += children.pop(parent, [])
    return found[1:]


def kill_tree(leader: int) -> None:
    """Its group has the orphans, and its descendants have those that made groups of their own."""
    for pid in *descendants(leader), -leader:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)


class Plugin:
    """Its first message is the list of checks, and each later one the outcome of the check that it was sent."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self.checks, self.reports = connection, [], []

    @staticmethod
    def outcome(reports: list[Any]) -> dict[str, str]:
        for report in reports:
            if report.failed:
                print(report.longreprtext)
                said = [line[1:].strip() for line in report.longreprtext.splitlines() if line.startswith("E  ")]
                return {"status": "failed", "reason": " ".join(said or report.longreprtext.split())[:160]}
        for report in reports:
            if report.skipped:
                reason = getattr(report, "wasxfail", None) or report.longrepr[2].removeprefix("Skipped: ")
                return {"status": "skipped", "reason": reason}
        return {"status": "passed", "reason": ""}

    @staticmethod
    def name(node: Any) -> str:
        return node.nodeid.removeprefix("tests/gpu/")

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.checks.append({"name": self.name(report), **self.outcome([report])})

    def pytest_runtest_logreport(self, report: Any) -> None:
        self.reports.append(report)

    def pytest_runtestloop(self, session: Any) -> None:
        items = {self.name(item): item for item in session.items}
        for name, item in items.items():
            check = {"name": name, "is_alone": bool(item.get_closest_marker("alone"))}
            for mark in item.iter_markers("limit"):
                check.setdefault("limit_s", mark.args[0])
            for mark in item.iter_markers("skipif"):
                if mark.args[0] is True:
                    check = {"status": "skipped", "reason": mark.kwargs["reason"]} | check
            self.checks.append(check)
        self.connection.send(self.checks)

        while True:
            name, log, limit_s = self.connection.recv()
            with open(log, "w") as file:
                for stream in sys.stdout, sys.stderr:
                    os.dup2(file.fileno(), stream.fileno())
            faulthandler.dump_traceback_later(0.95 * limit_s)
            self.reports.clear()
            items[name].ihook.pytest_runtest_protocol(item=items[name], nextitem=None)
            faulthandler.cancel_dump_traceback_later()
            outcome = self.outcome(self.reports)
            sys.stdout.flush()
            holds_gpu = "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()
            self.connection.send({**outcome, "holds_gpu": holds_gpu})


def end_with_the_runner(lifeline: int) -> None:
    os.read(lifeline, 1)
    kill_tree(os.getpid())


if __name__ == "__main__":
    sys.path[0] = os.path.abspath("pytest")  # only here: the scripts keep their own packaging and Pygments
    import pytest

    threading.Thread(target=end_with_the_runner, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.set_inheritable(int(sys.argv[1]), False)
    words = ["tests/gpu", "-qq", "--capture=no", "-p", "no:cacheprovider", "--basetemp", sys.argv[2]]
    pytest.main(words, [Plugin(Connection(int(sys.argv[1])))])
