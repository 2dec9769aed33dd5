"""`machine.py DEVICE` prints what the results say about this machine, or why the checks cannot run on it."""

import contextlib
import json
import os
import platform
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

LIBRARIES = ("triton", "numpy", "torchvision", "transformers", "accelerate", "lightning", "safetensors")


def gpu_facts() -> dict[str, object]:
    if not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} finds no GPU. `--device queued` runs them on a simulated one.")
    gpus = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    facts = {
        "gpus": [f"{gpu.name}, {gpu.total_memory / 2**30:.0f} GiB, compute {gpu.major}.{gpu.minor}" for gpu in gpus],
        "gpu_free_gib": round(torch.cuda.mem_get_info()[0] / 2**30, 1),
        "cuda": torch.version.cuda,
        "hip": torch.version.hip,
    }
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
        facts["driver"] = subprocess.check_output(query, text=True, timeout=20).partition("\n")[0]
    return facts


try:
    version = subprocess.run(["stepscope", "--version"], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()
except (OSError, subprocess.CalledProcessError) as error:
    sys.exit(f"stepscope does not start: {error} It needs a wheel for this system, and a TMPDIR where programs run.")
try:
    import torch
except ImportError as error:
    sys.exit(f"{sys.executable} cannot import PyTorch: {error}. Use the Python that you train with.")

processor = Path("/proc/cpuinfo").read_text()
facts = {"stepscope": version.split()[-1], "device": sys.argv[1], **(gpu_facts() if sys.argv[1] == "cuda" else {})}
facts |= {
    "processor": "".join(re.findall(r"^model name\s*: (.*)", processor, re.M)[:1]) or platform.machine(),
    "vectors": sorted(set(re.findall(r"\b(avx2|avx512f|avx512dq|asimd)\b", processor))),
    "cores": len(os.sched_getaffinity(0)),
    "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30),
    "system": platform.platform(),
    "python": platform.python_version(),
    "torch": torch.__version__,
}
for name in LIBRARIES:
    facts[name] = None
    with contextlib.suppress(metadata.PackageNotFoundError):
        facts[name] = metadata.version(name)
print(json.dumps(facts))
