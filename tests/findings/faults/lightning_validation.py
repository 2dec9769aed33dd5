"""Lightning validates after every fifth batch."""

import lightning
from parts import DATA, FIXED, QUIET_LIGHTNING, lightning_model
from torch.utils.data import DataLoader

interval = {"check_val_every_n_epoch": 1000} if FIXED else {"val_check_interval": 5}
trainer = lightning.Trainer(**interval, **QUIET_LIGHTNING)  # cause
trainer.fit(lightning_model(), DataLoader(DATA, 64), DataLoader(DATA, 512))
