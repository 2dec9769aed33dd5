"""The optimizer works out its preconditioner again on every sixth step, as Shampoo does."""

import torch
from parts import FIXED, batches, learn, mlp


class Preconditioned(torch.optim.Optimizer):
    steps = 0

    @torch.no_grad()
    def step(self):
        weights = self.param_groups[0]["params"][2]
        if self.steps % (10_000 if FIXED else 6) == 0:
            self.basis = torch.linalg.eigh(weights.grad @ weights.grad.T + torch.eye(1024))[1]  # cause
        self.steps += 1
        for parameter in self.param_groups[0]["params"]:
            parameter.add_(parameter.grad, alpha=-0.01)


model = mlp()
optimizer = Preconditioned(model.parameters(), {})
for x, y in batches():
    learn(model, optimizer, x, y)
