"""`stepscope fix`, from a slow script to a patch. Each edit by itself is checked in tests/fix/test_remedy.c."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from replay import SAMPLES, copy_of
from support import ask, run

# Needs no torch, so it starts at once. Nearly all its time goes to the collection in another file.
COLLECTS = """\
import stepscope
from tidy import tidy
heap = [[i] for i in range(200_000)]
for step in range(10**6):
    sum(range(20_000))
    tidy()
    stepscope.step(samples=8, loss=1 + 1 / (1 + step))
"""
TIDY = b"import gc\r\n\r\ndef tidy():\r\n\tgc.collect()  # d\xc3\xa9j\xc3\xa0"

# It starts about thirty times. Making a torch.optim optimizer imports the compiler, which would slow each start.
TWO_FAULTS = """\
import gc, stepscope, torch
torch.set_num_threads(1)
torch.autograd.set_detect_anomaly(True)
model = torch.nn.Sequential(*[torch.nn.Linear(8, 8) for _ in range(40)])
def learn(x):
    model.zero_grad()
    loss = model(x).square().mean()
    loss.backward()
    model[-1].bias.data -= 0.01 * model[-1].bias.grad
    return loss
for step in range(10**6):
    stepscope.step(samples=16, loss=learn(torch.randn(16, 8)))
    if step % 2:
        gc.collect()
"""

SLOW_DATA = """\
import time, torch
torch.set_num_threads(1)
class Remote(torch.utils.data.Dataset):
    def __len__(self):
        return 100_000
    def __getitem__(self, i):
        time.sleep(0.003)
        return torch.tensor([i / 1e5]), torch.tensor([1.0])
model = torch.nn.Linear(1, 1)
"""
HUGGING_FACE = """\
import transformers
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = model
    def forward(self, x, y):
        return {"loss": (self.inner(x) - y).square().mean()}
def collate(rows):
    return dict(zip("xy", torch.utils.data.default_collate(rows)))
arguments = transformers.TrainingArguments(
    "out",
    use_cpu=True,
    report_to=[],
)
transformers.Trainer(Model(), arguments, data_collator=collate, train_dataset=Remote()).train()
"""
NO_WORKERS = """\
import torch
class Data(torch.utils.data.Dataset):
    def __len__(self):
        return 10**6
    def __getitem__(self, index):
        assert torch.utils.data.get_worker_info() is None
        return torch.tensor([sum(range(300_000)) % 7.0])
model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.001)
for x in torch.utils.data.DataLoader(Data(), 4):
    model(x).sum().backward()
    optimizer.step()
"""
LIGHTNING = """\
import lightning, torch
torch.set_num_threads(1)
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.inner = torch.nn.Sequential(*[torch.nn.Linear(8, 8) for _ in range(40)])
    def training_step(self, x):
        return self.inner(x).square().mean()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)
trainer = lightning.Trainer(accelerator="cpu", detect_anomaly=True, logger=False, enable_progress_bar=False)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(10_000, 8), batch_size=4))
"""


COMMAND = [sys.executable, "train.py"]
WINDOW = ["--steps", "30", "--seconds", "0.3"]


def run_fix(*options):
    return run("fix", *WINDOW, *options, "--", *COMMAND)


def fix(*options, exit_code=0):
    return ask("fix", *WINDOW, *options, command=COMMAND, exit_code=exit_code)


def write_collector(script=COLLECTS):
    Path("train.py").write_text(script)
    Path("tidy.py").write_bytes(TIDY)


def test_a_proven_patch_applies_and_nothing_else_is_touched():
    write_collector()
    answer = fix()
    assert [(row["from_finding"], row["decision"]) for row in answer["candidates"]] == [("gc_pauses", "keep")]
    assert answer["proven"]["ratio"]["low"] > 1.02 and answer["proven"]["loss_check"]["status"] == "identical"
    assert Path("tidy.py").read_bytes() == TIDY and not answer["applied"]["applied"]
    assert ask("report") == answer

    subprocess.run(["patch", "-p1", "-i", answer["patch"]["patch_path"]], check=True)
    assert Path("tidy.py").read_bytes() == TIDY.replace(b"gc.collect()", b"pass")


def test_keep_applies_the_patch_after_a_backup():
    write_collector()
    done = run_fix("--keep", "--no-card")
    assert done.returncode == 0 and "+\tpass" in done.stdout.replace("    ", "\t")
    assert Path("tidy.py").read_bytes() == TIDY.replace(b"gc.collect()", b"pass")
    assert [backup.read_bytes() for backup in Path().glob("tidy.py.stepscope-backup-*")] == [TIDY]


def test_a_file_edited_meanwhile_is_not_overwritten():
    write_collector()
    words = ["stepscope", "fix", "--keep", "--json", *WINDOW, "--", *COMMAND]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("trying"))
        Path("tidy.py").write_bytes(TIDY + b" vu")
        answer = json.loads(process.communicate(timeout=300)[0])
    assert Path("tidy.py").read_bytes() == TIDY + b" vu"
    assert not answer["applied"]["applied"] and "tidy.py has changed" in answer["limits"][0]


def test_an_edit_that_breaks_the_script_is_rejected():
    write_collector(COLLECTS.replace("heap =", "assert 'collect' in tidy.__code__.co_names, 'needs it'\nheap ="))
    answer = fix("--keep")
    assert answer["proven"] is None and answer["patch"] is None and Path("tidy.py").read_bytes() == TIDY
    assert answer["candidates"][0]["decision"] == "reject" and "needs it" in answer["candidates"][0]["reason"]


@pytest.mark.parametrize("option", ["--budget", "--time-budget"])
def test_what_a_budget_leaves_out_is_suggested_with_its_bound(option):
    write_collector()
    answer = fix(option, 0)
    first = answer["suggestions"][0]
    assert answer["candidates"] == [] and (first["id"], first["place"]) == ("gc_pauses", "tidy.py:4")
    assert first["reason"].startswith(option) and first["speedup_at_most"] == pytest.approx(1 / (1 - first["share"]))


def test_the_default_budget_is_announced_and_kept_in_the_settings():
    write_collector()
    done = run_fix("--budget", 0, "--json")
    budget = json.loads(done.stdout)["settings"]["time_budget"]
    assert 180 <= budget <= 3600 and f"the search may take {budget:.0f} s" in done.stderr


def test_the_first_profile_has_a_whole_window_by_default():
    write_collector()
    answer = ask("fix", "--budget", 0, "--look-ahead", 0, command=[sys.executable, "train.py"])
    profiled = ask("diagnose", answer["profile_dir"])
    assert profiled["steps"]["measured"] >= 50
    assert profiled["steps"]["measured"] / profiled["throughput"]["steps_per_s"] > 1.99


def test_a_gain_too_small_to_count_is_not_tried():
    write_collector(COLLECTS.replace("sum(range(20_000))", "tidy(), sum(range(500_000))"))
    answer = fix("--min-effect", 50, "--steps", 10)
    assert answer["candidates"] == [] and "below --min-effect" in answer["suggestions"][0]["reason"]


def test_a_command_that_fails_is_reported():
    Path("train.py").write_text("import no_such_module")
    answer = fix(exit_code=1)
    assert "no_such_module" in answer["error"]["stderr_tail"] and answer["proven"] is None


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--agent", "codex"], "stepscope setup"),
        (["--install-missing"], "yourself"),
        (["--allow-writes"], "leave it out"),
    ],
)
def test_unsupported_options_say_what_to_do(options, advice):
    done = run_fix(*options)
    assert done.returncode == 2 and advice in done.stderr and not Path(".stepscope").exists()


@pytest.mark.full
def test_a_cause_is_still_suggested_when_its_edit_fails():
    Path("train.py").write_text(NO_WORKERS)
    answer = fix("--budget", 1)
    assert answer["patch"] is None and answer["suggestions"][0]["id"] == "cpu_bound_preprocessing"
    assert "num_workers=" in answer["suggestions"][0]["tried"] and "reject" in answer["suggestions"][0]["tried"]


@pytest.mark.full
def test_winners_are_stacked_and_proved_on_fresh_pairs():
    Path("train.py").write_text(TWO_FAULTS)
    answer = fix("--budget", 2, "--steps", 10, "--time-budget", 600)
    assert {row["candidate"] for row in answer["candidates"] if row["in_patch"]} == {"forced_gc", "anomaly_detection"}
    assert answer["proven"]["compare_dir"] not in [row["compare_dir"] for row in answer["candidates"]]
    assert "+        pass\n" in answer["patch"]["diff"] and "set_detect_anomaly(False)" in answer["patch"]["diff"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("script", "edit"),
    [(SLOW_DATA + HUGGING_FACE, "+    dataloader_num_workers="), (LIGHTNING, "detect_anomaly=False")],
    ids=["hugging_face", "lightning"],
)
def test_a_trainer_gets_its_own_spelling(script, edit):
    Path("train.py").write_text(script)
    assert edit in fix("--budget", 1, "--time-budget", 500)["patch"]["diff"]


@pytest.mark.parametrize("folder", ["/", "../other"])
def test_a_trial_outside_the_run_is_not_read(folder):
    stored = copy_of(SAMPLES / "fix-v1")
    manifest = json.loads((stored / "run.json").read_text())
    manifest["search"]["proof"] = folder
    (stored / "run.json").write_text(json.dumps(manifest))
    done = run("diagnose", stored)
    assert done.returncode == 2 and "names a trial outside the run" in done.stderr
