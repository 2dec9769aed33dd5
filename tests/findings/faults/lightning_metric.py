"""A metric is computed in every step of a module that optimizes by hand, through Lightning's wrappers."""

import lightning
import torchmetrics
from parts import DATA, FIXED, QUIET_LIGHTNING, mlp, nn, sgd
from torch.utils.data import DataLoader


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
        self.layers = mlp()
        self.area = torchmetrics.AUROC("multiclass", num_classes=10, thresholds=2000)

    def training_step(self, batch):
        optimizer, logits = self.optimizers(), self.layers(batch[0])
        if not FIXED:
            self.area(logits, batch[1])  # cause
        loss = nn.functional.cross_entropy(logits, batch[1])
        optimizer.zero_grad()
        self.manual_backward(loss)
        optimizer.step()

    def configure_optimizers(self):
        return sgd(self)


lightning.Trainer(**QUIET_LIGHTNING).fit(Classifier(), DataLoader(DATA, 64))
