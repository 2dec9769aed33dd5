"""A Hugging Face callback collects garbage after every step."""

import gc

from parts import FIXED, tiny_gpt2
from transformers import Trainer, TrainerCallback, TrainingArguments


class FreeMemory(TrainerCallback):
    def on_step_end(self, *_args, **_kwargs):
        if not FIXED:
            gc.collect()  # cause


model, data = tiny_gpt2()
arguments = TrainingArguments("out", report_to=[], save_strategy="no")
Trainer(model, arguments, train_dataset=data, callbacks=[FreeMemory()]).train()
