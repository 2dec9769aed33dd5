"""Lightning's Trainer, with validation, a loader's worker and checkpoints."""

import tempfile

import lightning
import torch
from lightning.pytorch.strategies import SingleDeviceStrategy
from shown import DEVICE, REAL, X, Y, mlp, show_loss, show_state
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Dropout(), mlp())

    def training_step(self, batch):
        loss = nn.functional.cross_entropy(self.layers(batch[0]), batch[1])
        print(loss.device.type)
        show_loss(loss)
        return loss

    def validation_step(self, batch):
        self.log("val_loss", nn.functional.cross_entropy(self.layers(batch[0]), batch[1]))

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=0.05)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1)]


class AnyDevice(lightning.pytorch.accelerators.CPUAccelerator):
    def setup_device(self, device):
        pass


model, rows = Classifier(), TensorDataset(X, Y)
with tempfile.TemporaryDirectory() as folder:
    trainer = lightning.Trainer(
        accelerator=DEVICE if REAL else "auto",
        strategy="auto" if REAL else SingleDeviceStrategy(DEVICE, AnyDevice()),
        devices=1,
        max_epochs=2,
        default_root_dir=folder,
        enable_checkpointing=REAL,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(model, DataLoader(rows, 16, shuffle=True, num_workers=1), DataLoader(rows, 32))
show_loss(trainer.callback_metrics["val_loss"])
show_state("lightning", model)
