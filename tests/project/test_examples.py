"""Each example's script does what it says."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "finding", "loss_status"),
    [("image_cnn", "dataloader_bound", "within tolerance"), ("tabular", "checkpoint_in_hot_loop", "identical")],
)
def test_from_slow_to_proven_faster(tmp_path, name, finding, loss_status):
    folder = shutil.copytree(EXAMPLES / name, tmp_path / name)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    words = ["sh", folder / "run.sh", "--out", tmp_path / "runs", "--seconds", "0.5"]
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | {"PATH": path}, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr

    profile, comparison = (json.loads(report.read_text()) for report in sorted(tmp_path.glob("runs/*/report.json")))
    assert finding in [found["id"] for found in profile["findings"]]
    assert comparison["decision"] == "keep" and comparison["loss_check"]["status"] == loss_status
    assert sorted(os.listdir(folder)) == sorted(os.listdir(EXAMPLES / name))
