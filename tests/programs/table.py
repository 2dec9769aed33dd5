"""Profiles real programs, and sets each answer beside the program's own timer. See docs/maintainers/programs.md.

  python tests/programs/table.py [PROGRAM...]

It prints a Markdown table, and exits with 1 if a row is wrong.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
CUDA_PYTHON = HERE.parents[1] / ".venv" / "cuda" / "bin" / "python"

# Each program's first finding. The line to blame is marked `# cause`.
PROGRAMS = {
    "hf_trainer": "evaluation_in_hot_loop",
    "trl_lora": "checkpoint_in_hot_loop",
    "lightning_classifier": "evaluation_in_hot_loop",
    "sb3_ppo": "environment_bound",
    "sb3_dqn": "acting_bound",
    "timm_images": "cpu_bound_preprocessing",
    "hydra_app": "hot_line",
    "plain_gpt": "evaluation_in_hot_loop",
}
COLUMNS = "Program", "Steps", "Samples a step", "Other work a step", "Step, ms", "First finding", "Line", "Share", "Row"
COUNT_TOLERANCE, TIME_TOLERANCE, SHARE_TOLERANCE = 0.01, 0.10, 0.10


def profile(name):
    """The window is longer than the program, so that the program ends by itself and prints its laps."""
    python = CUDA_PYTHON if name == "timm_images" else sys.executable
    command = ["stepscope", "profile", "--json", "--warmup-steps", "10", "--steps", "10000", "--seconds", "0"]
    quiet = {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    with tempfile.TemporaryDirectory() as folder:
        settings = os.environ | quiet | {"TMPDIR": folder}
        command += ["--", python, HERE / f"{name}.py"]
        done = subprocess.run(command, cwd=folder, env=settings, capture_output=True)
        if done.returncode:
            sys.exit(f"{name} failed:\n{(done.stdout + done.stderr).decode()[-5000:]}")
        answer = json.loads(done.stdout)
        printed = Path(answer["run_dir"], "stdout.log").read_text()
    return answer, json.loads(printed.rpartition("\nlaps ")[2].splitlines()[0])


def pair(said, true, tolerance, form=".4g"):
    return f"{said:{form}} / {true:{form}}", abs(said - true) <= tolerance


def cells(name):
    """Each is its text, and whether it is right."""
    answer, laps = profile(name)
    steps, rates = answer["steps"], answer["throughput"]
    first, last = laps[steps["warmup"] - 1], laps[min(steps["warmup"] + steps["measured"], len(laps)) - 1]
    own = {key: (last[key] - first[key]) / steps["measured"] for key in first}

    def count(key):
        return pair((rates[f"{key}_per_s"] or 0) / rates["steps_per_s"], own[key], COUNT_TOLERANCE * own[key])

    yield pair(steps["total"], len(laps), 0)
    yield count("samples")
    other = next((key for key in ("tokens", "environment_steps") if key in own), None)
    text, is_right = count(other) if other else ("", True)
    yield f"{text} {other.replace('_', ' ')}" if other else text, is_right
    yield pair(answer["step_time_ms"]["mean"], 1e3 * own["seconds"], TIME_TOLERANCE * 1e3 * own["seconds"], ".1f")

    found = next(iter(answer["findings"]), {"id": "none", "where": [], "score": 0})
    place = next(iter(found["where"]), {"file": "", "source": None})
    source = place["source"] or "none"
    yield f"`{found['id']}`", found["id"] == PROGRAMS[name]
    yield f"`{source.removesuffix('# cause').strip(' ,')[:48].strip()}`", source.endswith("# cause")
    # A finding leaves out waits for the GIL. The timer includes those that fell in the bottleneck: none, some or all.
    share, waited = own["bottleneck"] / own["seconds"], sum(it["blocking_share"] for it in answer["threads"] or ())
    is_right = share - waited - SHARE_TOLERANCE <= found["score"] <= share + SHARE_TOLERANCE
    yield f"{found['score']:.0%} / {share:.0%}", is_right


def main(names):
    if unknown := set(names) - set(PROGRAMS):
        sys.exit(f"{', '.join(sorted(unknown))}: the programs are {', '.join(PROGRAMS)}")
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|", flush=True)
    any_wrong = False
    for name in names or PROGRAMS:
        row = list(cells(name))
        wrong = [column.lower() for column, (_, is_right) in zip(COLUMNS[1:-1], row, strict=True) if not is_right]
        verdict = f"**wrong**: {'; '.join(wrong)}" if wrong else "right"
        link = f"[{name}](../../tests/programs/{name}.py)"
        print(f"| {' | '.join([link, *(text for text, _ in row), verdict])} |", flush=True)
        any_wrong |= bool(wrong)
    return any_wrong


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
