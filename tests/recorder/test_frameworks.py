"""Hugging Face's and Lightning's trainers, unchanged."""

import json
from pathlib import Path

import pytest
from support import finding, output_of, profile, torch_script


def test_a_hugging_face_trainer():
    body = """
    import json
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments
    class Show(TrainerCallback):
        def on_log(self, args, state, control, logs, **_):
            if "loss" in logs:
                print("logged", logs["loss"], flush=True)
    model = GPT2LMHeadModel(GPT2Config(vocab_size=64, n_positions=16, n_embd=32, n_layer=2, n_head=2))
    rows = [{"input_ids": row, "labels": row} for row in torch.randint(64, (48, 16))]
    arguments = TrainingArguments(
        "out", per_device_train_batch_size=4, gradient_accumulation_steps=2, max_steps=100, logging_steps=1, bf16=True,
        use_cpu=True, eval_strategy="steps", eval_steps=4, save_steps=4, save_total_limit=1, report_to=[],
    )
    Trainer(model, arguments, train_dataset=rows, eval_dataset=rows, callbacks=[Show()]).train()
    """
    Path("out/checkpoint-2").mkdir(parents=True)
    Path("out/checkpoint-2/model.safetensors").write_text("three days of work")
    answer = profile(torch_script(body))
    counts = answer["per_step"]
    assert (counts["samples"], counts["tokens"], counts["backward_calls"], counts["save_calls"]) == (8, 128, 2, 0.25)
    phases = "data", "forward", "backward", "optimizer", "evaluation", "checkpoint", "logging"
    assert all(answer["phases"][phase] > 0 for phase in phases)
    logged = [json.loads(line.split()[-1]) for line in output_of(answer).splitlines() if line.startswith("logged")]
    assert answer["loss"]["first"] == pytest.approx(logged[0], abs=2e-3)
    assert answer["config"]["autocast"] == [["cpu", "bfloat16", True]] and finding(answer, "hot_line") is None
    assert [path.name for path in Path("out").iterdir()] == ["checkpoint-2"]
    assert Path("out/checkpoint-2/model.safetensors").read_text() == "three days of work"


def test_a_lightning_trainer():
    body = """
    import lightning
    class Classifier(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = model
            model.register_forward_hook(lambda *_: time.sleep(0.1 * model.training))
        def training_step(self, batch):
            loss = nn.functional.cross_entropy(self.layers(batch[0]), batch[1])
            print("loss", loss.item())
            return loss
        def validation_step(self, batch):
            self.log("val_loss", nn.functional.cross_entropy(self.layers(batch[0]), batch[1]))
        def configure_optimizers(self):
            return sgd()
        def train_dataloader(self):
            return DataLoader(data, 128)
        def val_dataloader(self):
            return DataLoader(data, 50, num_workers=1)
    lightning.Trainer(max_epochs=-1, logger=False, enable_progress_bar=False).fit(Classifier())
    """
    answer = profile(torch_script(body))
    assert (answer["steps"]["total"], answer["per_step"]["samples"], answer["per_step"]["batches"]) == (16, 128, 1)
    phases = answer["phases"]
    assert phases["forward"] > 5 * phases["optimizer"] > 0  # the closure's time is not the optimizer's
    assert phases["evaluation"] > 0 and phases["checkpoint"] > 0
    first_printed = next(line for line in output_of(answer).splitlines() if line.startswith("loss"))
    assert answer["loss"]["first"] == pytest.approx(float(first_printed.split()[1]))
    assert not list(Path().glob("**/*.ckpt"))
