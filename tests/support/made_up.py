"""Run directories written by hand, as docs/capture-format.md describes them, for jobs that this machine cannot run."""

import json
import struct
from pathlib import Path

PHASES = "data forward backward optimizer communication host_sync evaluation checkpoint logging gc compile other"
STEP, WINDOW, FACT = 1, 2, 4
WARMUP, STEPS = 2, 22


def record(kind, payload):
    return struct.pack("<II", kind, len(payload)) + payload + bytes(-len(payload) % 8)


def write_trainer(folder, pid, phase_ms, facts, clock_ns=10**9, syncs=0):
    """Every step is alike, and takes one batch of 8 from loader 1."""
    phase_ns = [int(1e6 * phase_ms.get(name, 0)) for name in PHASES.split()]
    parts = [b"STEPSCAP" + struct.pack("<IIiiq", 1, 0, pid, 1, clock_ns)]
    for topic, data in facts.items():
        parts.append(record(FACT, struct.pack("<qII", clock_ns, 0, 0) + json.dumps({"topic": topic, **data}).encode()))
    for number in range(1, STEPS + 1):
        start_ns, clock_ns = clock_ns, clock_ns + sum(phase_ns)
        fixed = struct.pack("<4qBBHI13q", number, start_ns, clock_ns, 8, 0, 1, 1, 0, *phase_ns, 0)
        parts.append(record(STEP, fixed + struct.pack("<7I", 1, 1, 1, 0, 1, 0, syncs)))
    parts += [record(WINDOW, struct.pack("<qII", WARMUP, 0, 0)), record(WINDOW, struct.pack("<qII", STEPS, 1, 0))]
    Path(folder, "captures").mkdir(parents=True, exist_ok=True)
    Path(folder, "captures", f"{pid}-1.0.capture").write_bytes(b"".join(parts))


def write_manifest(folder, **members):
    manifest = {
        "format": 1,
        "kind": "profile",
        "machine": {"cores_usable": 64},
        "outcome": {"end_reason": "window_complete"},
        **members,
    }
    Path(folder, "run.json").write_text(json.dumps(manifest))
