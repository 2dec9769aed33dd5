"""Hugging Face's Trainer and Lightning on the simulated device, beside that device's own account of its time."""

import pytest
from support import ROOT, ask, finding, run, torch_script

pytestmark = [pytest.mark.full, pytest.mark.alone]
PROMISE = 0.08

SHARED = f"""
sys.path.append({str(ROOT / "tests" / "unchanged")!r})
import queued
queued.MATMUL_S, loading_s, pause_s, callback_s, scales = eval(sys.argv[1])
torch.accelerator.empty_cache = lambda: None  # the simulated device has no allocator
readings = []
def after_step():
    readings.append((time.monotonic(), queued.busy_s()))
    time.sleep(callback_s)
class Slow(Dataset):
    def __len__(self):
        return 640
    def __getitem__(self, i):
        time.sleep(loading_s / 4)
        return sample(i)
"""
REPORT = "\nprint((readings[-1][1] - readings[4][1]) / (readings[-1][0] - readings[4][0]))\n"

TRAINER = """
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments
def sample(_):
    ids = torch.randint(100, (8,))
    return {"input_ids": ids, "labels": ids}
class Arguments(TrainingArguments):
    device = property(lambda self: self._setup_devices and torch.device("queued", 0))
class OnQueued(Trainer):
    def _prepare_input(self, batch):
        return {key: value.to("queued", non_blocking=True) for key, value in batch.items()}
class Callback(TrainerCallback):
    def on_step_end(self, *_, **__):
        after_step()
config = GPT2Config(n_layer=2, n_embd=16, n_head=2, vocab_size=100, attn_pdrop=0, resid_pdrop=0, embd_pdrop=0)
config._attn_implementation = "eager"
arguments = Arguments("out", max_steps=50, per_device_train_batch_size=4, report_to=[], save_strategy="no",
                      use_cpu=True, disable_tqdm=True, optim="adamw_torch")
trainer = OnQueued(GPT2LMHeadModel(config), arguments, train_dataset=Slow(), callbacks=[Callback()])
trainer.accelerator.device_placement = False
trainer.train()
"""

LIGHTNING = """
import lightning
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.plugins.precision import MixedPrecision
from lightning.pytorch.strategies import SingleDeviceStrategy
sample = data.__getitem__
class Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Sequential(*(nn.Linear(16, 16) for _ in range(4))), nn.Linear(16, 4)
    def forward(self, x):
        x = self.body(x)
        time.sleep(pause_s)
        return self.head(x)
    def transfer_batch_to_device(self, batch, device, _):
        return [tensor.to(device, non_blocking=True) for tensor in batch]
    def training_step(self, batch, _):
        return nn.functional.cross_entropy(self(batch[0]), batch[1])
    def on_train_batch_end(self, *_):
        after_step()
    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())
lightning.Trainer(
    strategy=SingleDeviceStrategy(torch.device("queued", 0), accelerator=Accelerator()),
    plugins=[MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("queued"))] if scales else None,
    max_steps=80, logger=False, enable_checkpointing=False, enable_progress_bar=False,
).fit(Model(), DataLoader(Slow(), 4))
"""


def recorded(framework, matmul_s=0.006, loading_s=0, pause_s=0, callback_s=0, scales=False):
    """The answer, and the share of the time that the device really lost."""
    settings = repr((matmul_s, loading_s, pause_s, callback_s, scales))
    done = run("record", "--quiet", "--", *torch_script(SHARED + framework + REPORT), settings)
    assert done.returncode == 0, done.stderr[-2000:]
    answer, busy = ask("diagnose"), float(done.stdout.split()[-1])
    assert answer["device_time"]["busy_share"] == pytest.approx(busy, abs=PROMISE)
    assert answer["expected_gain"]["share"] <= 1 - busy + PROMISE
    return answer, 1 - busy


def test_the_trainer_reads_every_loss():
    answer, lost = recorded(TRAINER, callback_s=0.05)
    found = finding(answer, "host_sync_in_loop")
    assert found["score"] == pytest.approx(min(lost, answer["phases"]["host_sync"]), abs=PROMISE)
    assert "logging_nan_inf_filter=False" in found["suggestion"]


def test_the_trainer_with_kernels_too_short_for_their_launches():
    answer, _ = recorded(TRAINER, matmul_s=0.0003)
    assert finding(answer, "launch_bound") and answer["device_time"]["corrected_by"] == "driver"


@pytest.mark.parametrize(
    "settings, cause",
    [
        ({"loading_s": 0.02, "callback_s": 0.01}, None),
        ({"loading_s": 0.2}, "storage_bound"),
        ({"pause_s": 0.15}, "hot_line"),
        ({"callback_s": 0.2}, "hot_line"),
        ({"callback_s": 0.02, "scales": True}, "host_sync_in_loop"),
    ],
    ids=["hidden", "loader", "in forward", "callback", "gradscaler"],
)
def test_lightning(settings, cause):
    answer, lost = recorded(LIGHTNING, **settings)
    assert finding(answer, "slow_optimizer") is None
    if cause:
        assert finding(answer, cause)["score"] == pytest.approx(lost, abs=PROMISE)
    else:
        assert answer["verdict"].startswith("The GPU is the bottleneck")
