"""Does torch.compile change a value inside the function, or its gradient?"""

import torch
from stepscope.tensors import PrintAction, RecordAction, TensorProbe

probe = TensorProbe("hidden", [RecordAction(), PrintAction(max_items=3)], when="always")
x, weight = torch.randn(4, 8), torch.randn(8, 8, requires_grad=True)


def loss():
    hidden = probe(x @ weight)
    probe.watch_grad(hidden, name="hidden.grad")
    return hidden.square().sum()


loss().backward()
eager = probe.snapshot()
torch.compile(loss, fullgraph=True)().backward()
compiled = probe.snapshot()

assert compiled.eager_overwrite_counts == {"hidden": 1, "hidden.grad": 1}  # both were seen again
probe.compare(eager, compiled).assert_ok()
