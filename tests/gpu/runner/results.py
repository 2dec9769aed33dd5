"""The archive of results. It is replaced after every check, so whatever ends the run, it is whole and up to date."""

import dataclasses
import io
import json
import re
import tarfile
import time
from pathlib import Path

NAME = "stepscope-results"
STATUSES = ("passed", "failed", "skipped", "not run")
LOG_BYTES = 32 << 10
FILE_BYTES, SAMPLE_BYTES, ALL_SAMPLES_BYTES = 32 << 20, 1 << 20, 12 << 20  # the first is before compression
LEFT_OUT = (".html", ".md", ".pt", ".safetensors")


@dataclasses.dataclass
class Check:
    name: str
    status: str = "not run"
    reason: str = "the run was killed first"
    seconds: float | None = None
    sample: str | None = None
    is_alone: bool = False
    limit_s: float = 60
    place: int = 0

    @property
    def file(self) -> str:
        return self.name.partition("::")[0]

    @property
    def stem(self) -> str:
        words = re.sub(r"\btest_", "", self.name).replace(".py::", ".")
        return re.sub(r"[^\w.]+", "-", words, flags=re.ASCII).strip("-")[:160]

    def line(self) -> str:
        seconds = "" if self.seconds is None else f"{self.seconds:.0f} s"
        return f"{self.status:<7} {seconds:>5}  {self.name}" + (f"  ({self.reason})" if self.reason else "")


def packed(files: dict[str, bytes], mode: str, **options: int) -> bytes:
    with tarfile.open(fileobj=(data := io.BytesIO()), mode=mode, **options) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), int(time.time())
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


class Results:
    def __init__(self, folder: Path, facts: dict, began: float) -> None:
        self.path, self.facts, self.began = folder.resolve() / f"{NAME}.tar.gz", facts, began
        self.checks: list[Check] = []
        self.files: dict[str, bytes] = {}

    def add_log(self, stem: str, log: Path) -> None:
        if text := log.read_bytes():
            half = LOG_BYTES // 2
            self.files[f"logs/{stem}.log"] = text[:half] + b"\n[cut]\n" * (len(text) > LOG_BYTES) + text[half:][-half:]

    def add_sample(self, check: Check, folder: Path) -> None:
        """A check's scripts and runs. If they are too large, then without the traces of torch.profiler."""
        paths = [path for path in sorted(folder.rglob("*")) if path.is_file() and path.suffix not in LEFT_OUT]
        room = ALL_SAMPLES_BYTES - sum(len(data) for name, data in self.files.items() if name.startswith("samples/"))
        for kept in paths, [path for path in paths if "trace" not in path.name]:
            if kept and sum(path.stat().st_size for path in kept) <= FILE_BYTES:
                files = {f"{check.stem}/{path.relative_to(folder)}": path.read_bytes() for path in kept}
                data = packed({name.replace(".stepscope/", ""): data for name, data in files.items()}, "w:xz", preset=1)
                if len(data) <= min(room, SAMPLE_BYTES):
                    check.sample = f"samples/{check.stem}.tar.xz"
                    self.files[check.sample] = data
                    return

    def count(self, status: str, file: str | None = None) -> int:
        return sum(check.status == status and file in (None, check.file) for check in self.checks)

    def summary(self) -> str:
        lines = [f"{'':<20}" + "".join(f"{status:>9}" for status in STATUSES)]
        for file in dict.fromkeys(check.file for check in self.checks):
            lines.append(f"{file:<20}" + "".join(f"{self.count(status, file) or '.':>9}" for status in STATUSES))
        counts = ", ".join(f"{self.count(status)} {status}" for status in STATUSES)
        where = "; ".join(self.facts.get("gpus", [])) or f"the device `{self.facts['device']}`, which is no GPU"
        return "\n".join([*lines, "", f"{counts}, in {time.monotonic() - self.began:.0f} s on {where}."])

    def write(self) -> None:
        facts = [f"{name:<13} {json.dumps(value)}".replace('"', "") for name, value in self.facts.items()]
        text = "\n".join([self.summary(), "", *facts, "", *(check.line() for check in self.checks), ""])
        keys = ("name", "status", "reason", "seconds", "sample")
        answer = {"machine": self.facts, "checks": [{key: getattr(it, key) for key in keys} for it in self.checks]}
        files = {"results.txt": text.encode(), "results.json": json.dumps(answer, indent=1).encode(), **self.files}
        partial = self.path.with_suffix(".partial")
        partial.write_bytes(packed({f"{NAME}/{name}": data for name, data in files.items()}, "w:gz", compresslevel=1))
        partial.replace(self.path)
