"""One of Lightning's own callbacks averages the weights after every step."""

import lightning
from lightning.pytorch.callbacks import WeightAveraging
from parts import DATA, FIXED, QUIET_LIGHTNING, lightning_model
from torch.utils.data import DataLoader

averaging = WeightAveraging()  # cause
trainer = lightning.Trainer(callbacks=[] if FIXED else [averaging], **QUIET_LIGHTNING)
trainer.fit(lightning_model(), DataLoader(DATA, 16))
