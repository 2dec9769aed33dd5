"""A Lightning image classifier. It validates too often."""

import lightning
import stopwatch
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 26 * 26, 10))

    def training_step(self, batch):
        loss = nn.functional.cross_entropy(self.layers(batch[0]), batch[1])
        self.log("train_loss", loss)
        return loss

    def validation_step(self, batch):
        self.log("val_loss", nn.functional.cross_entropy(self.layers(batch[0]), batch[1]))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


class Timer(lightning.Callback):
    samples = 0

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        self.samples += len(batch[0])
        stopwatch.step(samples=self.samples)

    def on_validation_start(self, trainer, module):
        stopwatch.start()

    def on_validation_end(self, trainer, module):
        stopwatch.stop()


def loader(count):
    return DataLoader(TensorDataset(torch.randn(count, 1, 28, 28), torch.randint(10, (count,))), batch_size=32)


trainer = lightning.Trainer(
    max_epochs=2,
    val_check_interval=10,  # cause
    accelerator="cpu",
    enable_checkpointing=False,
    callbacks=[Timer()],
)
trainer.fit(Classifier(), loader(1900), loader(1600))
