"""A Lightning callback copies the whole model after every batch, in case it is the best."""

import copy

import lightning
from parts import DATA, FIXED, QUIET_LIGHTNING, lightning_model
from torch.utils.data import DataLoader


class KeepRecent(lightning.Callback):
    def on_before_backward(self, trainer, module, loss):
        if not FIXED:
            self.recent = [copy.deepcopy(module.layers) for _ in range(8)]  # cause


lightning.Trainer(callbacks=[KeepRecent()], **QUIET_LIGHTNING).fit(lightning_model(), DataLoader(DATA, 64))
