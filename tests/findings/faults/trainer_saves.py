"""Hugging Face's Trainer writes a checkpoint after every step."""

from parts import FIXED, tiny_gpt2
from transformers import Trainer, TrainingArguments

model, data = tiny_gpt2()
arguments = TrainingArguments("out", report_to=[], save_steps=10_000 if FIXED else 1, save_total_limit=2)  # cause
Trainer(model, arguments, train_dataset=data).train()
