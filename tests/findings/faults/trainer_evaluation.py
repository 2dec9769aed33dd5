"""Hugging Face's Trainer evaluates after every fifth step."""

from parts import FIXED, tiny_gpt2
from transformers import Trainer, TrainingArguments

model, rows = tiny_gpt2()
arguments = TrainingArguments(
    "out",
    report_to=[],
    disable_tqdm=True,
    eval_strategy="steps",
    eval_steps=100_000 if FIXED else 5,  # cause
)
Trainer(model, arguments, train_dataset=rows, eval_dataset=rows[:128]).train()
