"""Plot a tensor's statistics over the steps: `tensorboard --logdir board`."""

import torch
from stepscope.tensors import RecordAction, TensorProbe, export_snapshots_to_tensorboard
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter

probe = TensorProbe("hidden", [RecordAction()], when="always")

with SummaryWriter("board") as writer:
    for step in range(3):
        probe(torch.tensor([1.0, 3.0, torch.nan]) * 2**step)
        export_snapshots_to_tensorboard(writer, [probe.snapshot()], step=step, write_histograms=True)

board = EventAccumulator("board", {"histograms": 0}).Reload()
assert [(event.step, event.value) for event in board.Scalars("hidden/mean")] == [(0, 2), (1, 4), (2, 8)]
assert [event.histogram_value.max for event in board.Histograms("hidden/hist")] == [3, 6, 12]
