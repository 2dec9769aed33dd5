"""Each example's script does what it says."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ask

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


@pytest.mark.full
@pytest.mark.alone
def test_the_readmes_model_has_padding_as_its_first_finding():
    """Its attention covers a quarter of the same time, and must not be ranked before it for that."""
    name = "sentence-transformers/all-MiniLM-L6-v2"
    fetch = (
        f"import transformers as t; t.AutoModel.from_pretrained({name!r}); t.AutoTokenizer.from_pretrained({name!r})"
    )
    if subprocess.run([sys.executable, "-c", fetch], capture_output=True).returncode:
        pytest.skip(f"{name} cannot be downloaded")
    answer = ask("profile", "--steps", 10, command=[sys.executable, shutil.copy(EXAMPLES / "finetune_bert.py", ".")])
    first, second = answer["findings"][:2]
    assert (first["id"], first["where"][0]["line"], second["id"]) == ("padding_waste", 18, "unfused_attention")
