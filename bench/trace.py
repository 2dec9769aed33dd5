"""Times `stepscope trace` beside `gzip -t` and Holistic Trace Analysis. Run it on a machine that is otherwise idle.

    python bench/trace.py TRACE.json.gz

It then times generated traces of growing size, to show how time and memory scale. The largest needs 2 GB of
temporary disk. HTA is left out unless it is installed: `pip install HolisticTraceAnalysis`.

Last, it times a folder of 64 ranks on one core and on two, where the target is 1.7 times faster. The ranks are copies
of TRACE, or else generated. `--only-cores` gives that figure alone.
"""

import argparse
import gzip
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

# A child's peak memory starts at its parent's, so commands are started by a Python that has imported nothing.
METER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""

HTA = """
import os, sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_files={0: sys.argv[1]}, trace_dir=os.path.dirname(sys.argv[1]))
analysis.get_temporal_breakdown(visualize=False)
"""

# One operator, with its launch, its kernel and the arrow between them, laid out as the profiler does.
LAUNCH = """\
  {
    "ph": "X", "cat": "cpu_op", "name": "aten::mm", "pid": 9, "tid": 9, "ts": @00, "dur": 30,
    "args": {"External id": @, "Input type": ["float", "float"], "Input Dims": [[512, 1024], [1024, 4096]]}
  },
  {
    "ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 9, "tid": 9, "ts": @10, "dur": 8,
    "args": {"External id": @, "cbid": 211, "correlation": @}
  },
  {"ph": "s", "id": @, "pid": 9, "tid": 9, "ts": @10, "cat": "ac2g", "name": "ac2g"},
  {
    "ph": "X", "cat": "kernel", "name": "sm80_xmma_gemm_f32f32_tf32f32_f32_nn_n_tilesize128x128x16_stage4_kernel",
    "pid": 0, "tid": 7, "ts": @20, "dur": 70,
    "args": {
      "External id": @, "queued": 0, "device": 0, "context": 1, "stream": 7, "correlation": @,
      "registers per thread": 230, "shared memory": 65536, "blocks per SM": 1.185, "warps per SM": 4.74,
      "grid": [4, 32, 1], "block": [128, 1, 1], "est. achieved occupancy %": 7
    }
  },
  {"ph": "f", "id": @, "pid": 0, "tid": 7, "ts": @20, "cat": "ac2g", "name": "ac2g", "bp": "e"},
"""

RANKS, RANK_STEPS, STEP_LAUNCHES, CORES_TARGET = 64, 5, 2000, 1.7


class Cost(NamedTuple):
    seconds: float
    peak_mib: float


def measure(command: list[str]) -> Cost:
    done = subprocess.run([sys.executable, "-I", "-S", "-c", METER, *command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return Cost(*map(float, done.stdout.split()))


def medians(commands: list[list[str]], repeats: int) -> list[Cost]:
    """The commands take turns, so that a change in the machine's load meets them all."""
    rounds = [[measure(command) for command in commands] for _ in range(repeats)]
    return [Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)]


def compare_tools(stepscope: str, trace: str, repeats: int, hta_python: str) -> None:
    ours, unpack = medians([[stepscope, "trace", "--json", trace], ["gzip", "-t", trace]], repeats)
    print(f"{Path(trace).name}, median of {repeats}")
    print(f"  stepscope trace  {ours.seconds:7.3f} s {ours.peak_mib:7.1f} MiB")
    ratio = ours.seconds / unpack.seconds
    print(f"  gzip -t          {unpack.seconds:7.3f} s              stepscope takes {ratio:.2f}x")
    if subprocess.run([hta_python, "-I", "-c", "import hta"], capture_output=True).returncode:
        print("  HTA is not installed")
        return
    (hta,) = medians([[hta_python, "-I", "-c", HTA, trace]], min(repeats, 3))
    print(
        f"  HTA              {hta.seconds:7.3f} s {hta.peak_mib:7.1f} MiB  stepscope takes "
        f"{ours.seconds / hta.seconds:.3f}x the time and {ours.peak_mib / hta.peak_mib:.3f}x the memory"
    )


def generate(path: Path, megabytes: int) -> int:
    """Returns the number of kernels."""
    pieces, kernels, written = LAUNCH.split("@"), 0, 0
    with path.open("w") as file:
        file.write('{"traceEvents": [\n')
        while written < megabytes * 10**6:
            kernels += 1
            written += file.write(str(10**7 + kernels).join(pieces))
        file.write('  {"ph": "i", "name": "Record Window End"}\n]}\n')
    return kernels


def show_scaling(stepscope: str, largest_mb: int) -> None:
    print("generated traces, not compressed")
    for megabytes in (largest_mb // 16, largest_mb // 4, largest_mb):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "trace.json")
            kernels = generate(path, megabytes)
            command = [stepscope, "trace", "--json", str(path)]
            if json.loads(subprocess.check_output(command))["ranks"][0]["kernel_count"] != kernels:
                sys.exit("stepscope miscounted the kernels")
            cost = measure(command)
        print(
            f"  {megabytes:5} MB {cost.seconds:7.3f} s {cost.peak_mib:7.1f} MiB  {megabytes / cost.seconds:5.0f} MB/s, "
            f"{cost.peak_mib * 2**20 / (5 * kernels):.0f} bytes of memory an event"
        )


def generated_rank() -> bytes:
    """About 11 MB, as a few steps of a real model are. Every 20th kernel is a collective."""
    collective = re.sub(r"sm80_\w+", "ncclDevKernel_AllReduce_Sum_f32_RING_LL", LAUNCH)
    parts = ['{"distributedInfo": {"rank": 0}, "traceEvents": [\n']
    for step in range(RANK_STEPS):
        first = 10**7 + step * STEP_LAUNCHES
        mark = {"ph": "X", "cat": "user_annotation", "name": f"ProfilerStep#{step}", "pid": 9, "tid": 9}
        parts.append(json.dumps({**mark, "ts": 100 * first, "dur": 100 * STEP_LAUNCHES}) + ",\n")
        parts += [(LAUNCH if n % 20 else collective).replace("@", str(n)) for n in range(first, first + STEP_LAUNCHES)]
    return "".join([*parts, '  {"ph": "i", "name": "Record Window End"}\n]}\n']).encode()


def write_ranks(folder: Path, text: bytes) -> None:
    """Each copy gets its own rank, so that collectives are matched. gzip members may follow each other."""
    found = re.search(rb'"distributedInfo":\s*{[^{}]*?"rank":\s*(\d+)', text)
    start, end = found.span(1) if found else (0, 0)
    before, after = (gzip.compress(part, 6) for part in (text[:start], text[end:]))
    for rank in range(RANKS):
        number = gzip.compress(b"%d" % rank) if found else b""
        (folder / f"rank{rank}.json.gz").write_bytes(before + number + after)


def on_cores(command: list[str], cores: list[int]) -> tuple[float, bytes]:
    began = time.perf_counter()
    output = subprocess.check_output(command, preexec_fn=lambda: os.sched_setaffinity(0, cores))
    return time.perf_counter() - began, output


def compare_cores(stepscope: str, trace: Path | None, repeats: int) -> bool:
    """Returns False if the target is missed."""
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    if len(cores) < 2:
        print("One core against two is left out: it needs Linux and two cores.")
        return True
    text = gzip.decompress(trace.read_bytes()) if trace else generated_rank()
    with tempfile.TemporaryDirectory() as folder:
        write_ranks(Path(folder), text)
        command = [stepscope, "trace", "--json", folder]
        rounds = [(on_cores(command, cores[:1]), on_cores(command, cores[:2])) for _ in range(repeats)]
    if len({output for pair in rounds for _, output in pair}) != 1:
        sys.exit("the results on one core and on two differ")
    one, two = (statistics.median(seconds for seconds, _ in column) for column in zip(*rounds, strict=True))
    ratio = statistics.median(alone / together for (alone, _), (together, _) in rounds)
    source = f"copies of {trace.name}" if trace else "generated"
    print(f"{RANKS} ranks, {source}, {len(text) / 1e6:.0f} MB each before gzip, median of {repeats}")
    print(f"  one core {one:.3f} s, two cores {two:.3f} s: {ratio:.2f} times faster")
    return ratio >= CORES_TARGET


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trace", type=Path, nargs="?", help="a gzip trace from torch.profiler")
    parser.add_argument("--hta-python", default=sys.executable, help="a Python that has HTA")
    parser.add_argument("--repeats", type=int, default=11)
    parser.add_argument("--largest-mb", type=int, default=2000, help="the largest generated trace; 0 for none")
    parser.add_argument("--only-cores", action="store_true", help="only time 64 ranks on one core and on two")
    options = parser.parse_args()
    stepscope = shutil.which("stepscope") or sys.exit("stepscope is not on PATH")
    if not options.only_cores:
        if options.trace:
            compare_tools(stepscope, str(options.trace.resolve()), options.repeats, options.hta_python)
        else:
            print("No trace was given, so gzip and HTA are left out.")
        if options.largest_mb >= 16:
            show_scaling(stepscope, options.largest_mb)
    return 0 if compare_cores(stepscope, options.trace, options.repeats) else 1


if __name__ == "__main__":
    sys.exit(main())
