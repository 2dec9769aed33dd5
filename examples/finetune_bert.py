"""Fine-tunes a pretrained MiniLM with Hugging Face's Trainer, to tell Python's docstrings from its other prose.

It needs transformers and accelerate, and downloads 90 MB.
"""

import builtins
from pydoc_data.topics import topics

from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments

NAME = "sentence-transformers/all-MiniLM-L6-v2"
tokenizer = AutoTokenizer.from_pretrained(NAME)
model = AutoModelForSequenceClassification.from_pretrained(NAME, num_labels=2)

sources = [list(topics.values()), [value.__doc__ or "" for value in vars(builtins).values()]]
lines = [(line, label) for label, texts in enumerate(sources) for text in texts for line in text.splitlines()]
data = [
    {**tokenizer(line, padding="max_length", truncation=True, max_length=128), "labels": label}
    for line, label in lines
    if len(line.split()) > 3
]

settings = TrainingArguments("finetuned", per_device_train_batch_size=8, report_to="none")
Trainer(model, settings, train_dataset=data, processing_class=tokenizer).train()
