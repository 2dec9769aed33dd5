"""A tiny BERT under transformers' Trainer: `python hugging_face.py [BUG]`. Without an argument, it is right."""

import sys

import torch
import transformers
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, DistributedSampler, StackDataset, Subset

BUGS = {
    "parameter_not_updated": ("parameter_not_updated", 1),
    "gradients_not_cleared": ("gradients_not_cleared", 1),
    "training_in_eval_mode": ("training_in_eval_mode", 1),
    "evaluation_in_train_mode": ("evaluation_in_train_mode", 1),
    "repeated_data": ("repeated_data", 2),
    "evaluation_data_in_training": ("evaluation_data_in_training", 1),
    "ranks_diverge": ("ranks_diverge", 2),
    "non_finite": ("non_finite", 1),
    "loss_broadcast": ("loss_broadcast", 1),
    "softmax_twice": ("softmax_twice", 1),
    "misplaced_clipping": ("misplaced_clipping", 1),
    "scheduler_mismatch": ("scheduler_mismatch", 1),
}
VOCABULARY, CLASSES, BATCH, ROWS, EPOCHS = 64, 4, 16, 1920, 3


def main(bug):
    class WeightedTrainer(transformers.Trainer):
        def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
            outputs = (self.model if bug == "ranks_diverge" else model)(inputs["input_ids"])  # cause of ranks_diverge
            logits, labels = outputs.logits, inputs["labels"]
            weights = torch.linspace(0.5, 1.5, CLASSES)[labels]
            if bug == "gradients_not_cleared":
                logits = logits / temperature
            if bug == "softmax_twice":
                logits = logits.softmax(-1)  # cause of softmax_twice
            if bug == "loss_broadcast":
                weights = weights.unsqueeze(1)  # cause of loss_broadcast
            losses = F.cross_entropy(logits, labels, reduction="none")  # cause of softmax_twice
            loss = (losses * weights).mean()  # cause of loss_broadcast
            if bug == "non_finite":
                distances = (logits[:, None] - logits[None]).square().sum(2).sqrt()  # cause of non_finite
                loss = loss + 0.1 * distances[labels[:, None] == labels[None]].mean()
            return (loss, outputs) if return_outputs else loss

        def training_step(self, model, inputs, num_items_in_batch=None):
            if bug != "training_in_eval_mode":
                return super().training_step(model, inputs, num_items_in_batch)
            loss = self.compute_loss(model, self._prepare_inputs(inputs))  # cause of training_in_eval_mode
            self.accelerator.backward(loss)
            return loss.detach()

        def get_train_dataloader(self):
            if bug != "repeated_data":
                return super().get_train_dataloader()
            return DataLoader(training, BATCH, sampler=DistributedSampler(training))  # cause of repeated_data

    class Extras(transformers.TrainerCallback):
        def on_optimizer_step(self, args, state, control, model, **_):
            if bug == "misplaced_clipping":
                nn.utils.clip_grad_norm_(model.parameters(), 0.1)  # cause of misplaced_clipping

        @torch.no_grad()
        def on_epoch_end(self, args, state, control, model, **_):
            if bug != "evaluation_in_train_mode":
                model.eval()
            correct = 0
            for batch in DataLoader(validation, BATCH):
                logits = model(batch["input_ids"]).logits  # cause of evaluation_in_train_mode
                correct += (logits.argmax(1) == batch["labels"]).sum().item()
            print("accuracy", correct / len(validation))

    torch.set_num_threads(1)
    transformers.set_seed(0)
    tokens = torch.randint(1, VOCABULARY, (ROWS + 96, 12))
    data = StackDataset(input_ids=tokens, labels=tokens[:, 0] % CLASSES)
    training, validation = Subset(data, range(ROWS)), Subset(data, range(ROWS, len(data)))
    if bug == "evaluation_data_in_training":
        validation = Subset(data, range(96))  # cause of evaluation_data_in_training

    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=VOCABULARY, num_labels=CLASSES, **sizes)
    model, optimizer, scheduler = transformers.BertForSequenceClassification(config), None, None
    if bug == "parameter_not_updated":
        optimizer = torch.optim.AdamW(model.parameters(), 3e-3)  # cause of parameter_not_updated
        model.classifier = nn.Linear(config.hidden_size, CLASSES)  # cause of parameter_not_updated
    if bug == "gradients_not_cleared":
        # Trainer calls model.zero_grad(), which misses a parameter that only the optimizer holds.
        temperature = nn.Parameter(torch.ones(()))  # cause of gradients_not_cleared
        optimizer = torch.optim.AdamW([*model.parameters(), temperature], 1e-3)  # cause of gradients_not_cleared
    if bug == "scheduler_mismatch":
        optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
        scheduler = transformers.get_linear_schedule_with_warmup(optimizer, 0, EPOCHS)  # cause of scheduler_mismatch

    arguments = transformers.TrainingArguments(
        "checkpoints",
        num_train_epochs=EPOCHS,
        per_device_train_batch_size=BATCH,
        per_device_eval_batch_size=BATCH,
        learning_rate=3e-3,
        warmup_steps=10,
        max_grad_norm=0.0 if bug == "misplaced_clipping" else 1.0,
        eval_strategy="epoch",
        save_strategy="epoch",
        save_total_limit=1,
        report_to="none",
        disable_tqdm=True,
        use_cpu=True,
    )
    datasets = {"train_dataset": training, "eval_dataset": validation}
    WeightedTrainer(model, arguments, **datasets, callbacks=[Extras()], optimizers=(optimizer, scheduler)).train()


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] not in BUGS:
        sys.exit(f"bugs: {' '.join(BUGS)}")
    main(sys.argv[1] if sys.argv[1:] else None)
