"""The ordinary parts of the scripts beside this file. Each plants one fault, which `--fixed` removes."""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

FIXED = "--fixed" in sys.argv
torch.manual_seed(0)
torch.set_num_threads(1)
X, Y = torch.randn(8192, 256), torch.randint(10, (8192,))
DATA = TensorDataset(X, Y)


def mlp():
    return nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10))


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.01)


def batches(loader=None):
    loader = loader or DataLoader(DATA, 64)
    while True:
        yield from loader


def learn(model, optimizer, x, y):
    loss = nn.functional.cross_entropy(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()


def tiny_gpt2():
    """A language model and its data, with nothing to download. GPT-2's own GELU is unfused, which would be a fault."""
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(vocab_size=256, n_positions=64, n_embd=128, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
    config.activation_function = "gelu_pytorch_tanh"
    return GPT2LMHeadModel(config), [{"input_ids": row, "labels": row} for row in torch.randint(256, (4096, 64))]


def lightning_model():
    import lightning

    class Classifier(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = mlp()

        def training_step(self, batch):
            return nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

        def validation_step(self, batch):
            self.layers(batch[0])

        def configure_optimizers(self):
            return sgd(self)

    return Classifier()


QUIET_LIGHTNING = {"max_epochs": -1, "logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
