"""What tests/gpu shares. With STEPSCOPE_TEST_DEVICE=cpu, all that needs no GPU runs on the CPU, to check the tests."""

import os

import pytest
import torch

DEVICE = os.environ.get("STEPSCOPE_TEST_DEVICE", "cuda")
ON_GPU = DEVICE == "cuda"
WIDTH, ROWS = (4096, 4096) if ON_GPU else (256, 64)  # on a GPU, a step must take far longer to run than to launch

needs_device = pytest.mark.skipif(ON_GPU and not torch.cuda.is_available(), reason="needs a GPU that PyTorch can use")
needs_gpu = pytest.mark.skipif(not ON_GPU or not torch.cuda.is_available(), reason="needs a GPU that PyTorch can use")

MODEL = f"""
device = torch.device("{DEVICE}", int(os.environ.get("LOCAL_RANK", 0))) if {ON_GPU} else torch.device("cpu")
if {ON_GPU}:
    torch.cuda.set_device(device)
model = nn.Sequential(nn.Linear({WIDTH}, {WIDTH}), nn.ReLU(), nn.Linear({WIDTH}, {WIDTH})).to(device)
x, y = torch.randn({ROWS}, {WIDTH}, device=device), torch.randint(4, ({ROWS},), device=device)
optimizer = sgd()
"""
BUSY = MODEL + "while True:\n    learn(optimizer, x, y)\n"
