"""Lightning's Trainer is left with anomaly detection on."""

import lightning
from parts import DATA, FIXED, QUIET_LIGHTNING, lightning_model
from torch.utils.data import DataLoader

trainer = lightning.Trainer(detect_anomaly=not FIXED, **QUIET_LIGHTNING)  # cause
trainer.fit(lightning_model(), DataLoader(DATA, 64))
