"""A classifier under Lightning: `python lightning_fit.py [BUG]`. It is right without an argument, or with `manual`."""

import os
import sys

import lightning
import torch
from parts import BATCH, CLASSES, EPOCHS, HIDDEN, mlp, points
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset, random_split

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
    "manual_scheduler_not_stepped": ("scheduler_mismatch", 1),
}


def from_pretrained():
    """Returns its model in eval mode, as transformers does."""
    return mlp(outputs=HIDDEN).eval()  # cause of training_in_eval_mode


class Classifier(lightning.LightningModule):
    def __init__(self, bug):
        super().__init__()
        self.bug, self.head = bug, nn.Linear(HIDDEN, CLASSES)
        self.encoder = from_pretrained()  # cause of training_in_eval_mode
        if bug != "training_in_eval_mode":
            self.encoder.train()
        if bug == "ranks_diverge":
            # DistributedDataParallel averages only what requires a gradient when it wraps the model.
            self.encoder.requires_grad_(False)  # cause of ranks_diverge

    def on_train_epoch_start(self):
        if self.bug == "ranks_diverge" and self.current_epoch == 1:
            self.encoder.requires_grad_(True)  # cause of ranks_diverge

    def loss(self, x, y):
        features = self.encoder(x)
        if self.bug == "evaluation_in_train_mode":
            features = F.dropout(features, 0.2)  # cause of evaluation_in_train_mode
        logits, weights = self.head(features), torch.linspace(0.5, 1.5, CLASSES)[y]
        if self.bug == "softmax_twice":
            logits = logits.softmax(1)  # cause of softmax_twice
        if self.bug == "loss_broadcast":
            weights = weights.view(-1, 1)  # cause of loss_broadcast
        losses = F.cross_entropy(logits, y, reduction="none")  # cause of softmax_twice
        if self.bug == "non_finite":
            losses = losses + 0.01 * features.pow(1.5).mean(1)  # cause of non_finite
        return (losses * weights).mean()  # cause of loss_broadcast

    def training_step(self, batch):
        loss = self.loss(*batch)
        if self.bug == "misplaced_clipping":
            nn.utils.clip_grad_norm_(self.parameters(), 0.25)  # cause of misplaced_clipping
        return loss

    def validation_step(self, batch):
        self.log("val_loss", self.loss(*batch), sync_dist=True)

    def on_validation_end(self):
        print(f"val_loss {self.trainer.callback_metrics['val_loss']:.4f}")

    def configure_optimizers(self):
        trained = self.encoder if self.bug == "parameter_not_updated" else self  # cause of parameter_not_updated
        optimizer = torch.optim.AdamW(trained.parameters(), 3e-3)  # cause of parameter_not_updated
        scheduler = torch.optim.lr_scheduler.PolynomialLR(optimizer, EPOCHS)  # cause of manual_scheduler_not_stepped
        interval = "step" if self.bug == "scheduler_mismatch" else "epoch"  # cause of scheduler_mismatch
        return [optimizer], [{"scheduler": scheduler, "interval": interval}]


class ManualClassifier(Classifier):
    def __init__(self, bug):
        super().__init__(bug)
        self.automatic_optimization = False

    def training_step(self, batch):
        if self.bug != "gradients_not_cleared":
            self.optimizers().zero_grad()
        self.manual_backward(self.loss(*batch))  # cause of gradients_not_cleared
        self.optimizers().step()  # cause of gradients_not_cleared

    def on_train_epoch_end(self):
        if self.bug != "manual_scheduler_not_stepped":
            self.lr_schedulers().step()


def main(bug):
    torch.set_num_threads(1)
    lightning.seed_everything(0)
    data = TensorDataset(*points(2048))
    training, validation = random_split(data, [1920, 128])
    if bug == "evaluation_data_in_training":
        training = data  # cause of evaluation_data_in_training
    manual = bug in ("manual", "gradients_not_cleared", "manual_scheduler_not_stepped")
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=int(os.environ.get("WORLD_SIZE", 1)),
        max_epochs=EPOCHS,
        gradient_clip_val=None if manual or bug == "misplaced_clipping" else 1.0,
        use_distributed_sampler=bug != "repeated_data",  # cause of repeated_data
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    model = ManualClassifier(bug) if manual else Classifier(bug)
    trainer.fit(model, DataLoader(training, BATCH, shuffle=True), DataLoader(validation, BATCH))


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] not in [*BUGS, "manual"]:
        sys.exit(f"bugs: {' '.join(BUGS)}")
    main(sys.argv[1] if sys.argv[1:] else None)
