"""Hugging Face's Trainer on a small GPT-2, with accumulation. It evaluates too often."""

import stopwatch
import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments


class Timer(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        samples = state.global_step * args.train_batch_size * args.gradient_accumulation_steps
        stopwatch.step(samples=samples, tokens=state.num_input_tokens_seen)
        stopwatch.start()

    def on_evaluate(self, args, state, control, **_):
        stopwatch.stop()


def rows(count):
    return [{"input_ids": row, "labels": row} for row in torch.randint(512, (count, 32))]


model = GPT2LMHeadModel(GPT2Config(vocab_size=512, n_positions=32, n_embd=64, n_layer=2, n_head=2))
arguments = TrainingArguments(
    "out",
    per_device_train_batch_size=4,
    gradient_accumulation_steps=2,
    max_steps=60,
    eval_strategy="steps",
    eval_steps=5,  # cause
    save_strategy="no",
    include_num_input_tokens_seen="all",
    use_cpu=True,
    report_to=[],
)
Trainer(model, arguments, train_dataset=rows(800), eval_dataset=rows(200), callbacks=[Timer()]).train()
