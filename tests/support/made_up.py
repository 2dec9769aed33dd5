"""Run directories written by hand, as docs/reference/formats.md describes them, for jobs that cannot be run here."""

import json
import struct
from pathlib import Path

PHASES = "data forward backward optimizer communication host_sync evaluation checkpoint logging gc compile other"
STEP, WINDOW, FACT, GPU_READING, DEVICE_STEP = 1, 2, 4, 14, 20
WARMUP, STEPS = 2, 22


def record(kind, payload):
    return struct.pack("<II", kind, len(payload)) + payload + bytes(-len(payload) % 8)


def fact(clock_ns, topic, data):
    return record(FACT, struct.pack("<qII", clock_ns, 0, 0) + json.dumps({"topic": topic, **data}).encode())


def device_step(end_ns, host_ms, device_ms):
    """`device_ms` gives each phase's busy and idle time, and perhaps the parts of those that may be the other."""
    figures, idle_ms = [], sum(parts[1] for parts in device_ms.values())
    for name in PHASES.split():
        busy, idle, maybe_idle, maybe_busy = (*device_ms.get(name, ()), 0, 0, 0, 0)[:4]
        figures += [1e6 * ms for ms in (host_ms.get(name, 0), busy + idle, idle, maybe_busy, maybe_idle)]
    after_waits_ns = 1e6 * min(idle_ms, host_ms.get("host_sync", 0))
    return record(DEVICE_STEP, struct.pack("<2q65d", end_ns, end_ns, 1, 0, after_waits_ns, 0, 0, *figures))


def write_capture(folder, name, pid, parts):
    Path(folder, "captures").mkdir(parents=True, exist_ok=True)
    header = b"STEPSCAP" + struct.pack("<IIiiq", 1, 0, pid, 1, 10**9)
    Path(folder, "captures", f"{name}.0.capture").write_bytes(header + b"".join(parts))


def write_trainer(folder, pid, phase_ms, facts, clock_ns=10**9, syncs=0, device_ms=None, untimed=None):
    """Every step is alike, and takes one batch of 8 from loader 1. `untimed` gives other phases for some of them."""
    parts = [fact(clock_ns, topic, data) for topic, data in facts.items()]
    for number in range(1, STEPS + 1):
        phase_ns = [int(1e6 * (untimed or {}).get(number, phase_ms).get(name, 0)) for name in PHASES.split()]
        start_ns, clock_ns = clock_ns, clock_ns + sum(phase_ns)
        fixed = struct.pack("<4qBBHI13q", number, start_ns, clock_ns, 8, 0, 1, 1, 0, *phase_ns, 0)
        parts.append(record(STEP, fixed + struct.pack("<7I", 1, 1, 1, 0, 1, 0, syncs)))
        if device_ms and number > WARMUP and number not in (untimed or {}):
            parts.append(device_step(clock_ns, phase_ms, device_ms))
    parts += [record(WINDOW, struct.pack("<qII", WARMUP, 0, 0)), record(WINDOW, struct.pack("<qII", STEPS, 1, 0))]
    write_capture(folder, f"{pid}-1", pid, parts)


def write_driver(folder, utilisation, **about):
    """A GPU of the job's, read four times a second for the first minute."""
    gpu = {"id": 1, "uuid": "GPU-1", "name": "made up", "backend": "nvidia", "has_job_process": True, **about}
    readings = (struct.pack("<4q5fI", n * 250_000_000, 0, 0, 0, utilisation, 0, 0, 0, 0, 1) for n in range(4, 240))
    write_capture(folder, "launcher", 1, [fact(10**9, "gpu", gpu), *(record(GPU_READING, each) for each in readings)])


def write_manifest(folder, **members):
    manifest = {
        "format": 1,
        "kind": "profile",
        "machine": {"cores_usable": 64},
        "outcome": {"end_reason": "window_complete"},
        **members,
    }
    Path(folder, "run.json").write_text(json.dumps(manifest))
