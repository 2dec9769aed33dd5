"""Hugging Face's Trainer, with accumulation, evaluation and checkpoints."""

import os
import tempfile

import torch
from shown import DEVICE, REAL, show_state
from transformers import GPT2Config, GPT2LMHeadModel, PrinterCallback, Trainer, TrainerCallback, TrainingArguments
from transformers.utils import logging


class Show(TrainerCallback):
    def on_log(self, args, state, control, logs, **_):
        print({name: float(value).hex() for name, value in logs.items() if "loss" in name or "norm" in name})


logging.disable_progress_bar()
os.environ["ACCELERATE_TORCH_DEVICE"] = DEVICE
sizes = {"vocab_size": 32, "n_positions": 8, "n_embd": 16, "n_layer": 1, "n_head": 2}
model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, attn_implementation="eager"))
rows = [{"input_ids": row, "labels": row} for row in torch.randint(32, (24, 8))]
with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(
        folder,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=2,
        max_steps=8,
        logging_steps=1,
        eval_strategy="steps",
        eval_steps=4,
        save_strategy="steps" if REAL else "no",
        save_steps=4,
        optim="adamw_torch",
        use_cpu=DEVICE == "cpu",
        dataloader_pin_memory=DEVICE == "cuda",
        disable_tqdm=True,
        report_to=[],
    )
    trainer = Trainer(model, arguments, train_dataset=rows, eval_dataset=rows[:8], callbacks=[Show()])
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    print(sorted(os.listdir(folder)))
show_state(f"trainer on {model.device.type}", model)
