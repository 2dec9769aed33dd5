"""What tests/gpu shares. STEPSCOPE_TEST_DEVICE may name the simulated device or the CPU, to check the checks."""

import os
from importlib.util import find_spec

import pytest
import torch
from support import ROOT

DEVICE = os.environ.get("STEPSCOPE_TEST_DEVICE", "cuda")
ON_GPU, SIMULATED = DEVICE == "cuda", DEVICE == "queued"
HAS_QUEUE = ON_GPU or SIMULATED
WIDTH, ROWS = (4096, 4096) if ON_GPU else (256, 64)  # on a GPU, a step must take far longer to run than to launch

needs_device = pytest.mark.skipif(ON_GPU and not torch.cuda.is_available(), reason="needs a GPU that PyTorch can use")
needs_gpu = pytest.mark.skipif(not ON_GPU or not torch.cuda.is_available(), reason="needs a real GPU")
needs_queue = pytest.mark.skipif(not HAS_QUEUE, reason="needs a device that runs behind the host")
not_simulated = pytest.mark.skipif(SIMULATED, reason="needs more than the simulated device has")
alone = pytest.mark.alone


def needs(*libraries):
    missing = [name for name in libraries if not find_spec(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}")


# These follow support.PRELUDE in a script. The first gives it `device`.
if ON_GPU:
    ON_DEVICE = """
device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
torch.cuda.set_device(device)
"""
elif SIMULATED:
    ON_DEVICE = f"""
sys.path.append("{ROOT}/tests/unchanged")
import queued
device = torch.device("queued")
"""
else:
    ON_DEVICE = '\ndevice = torch.device("cpu")\n'
MODEL = f"""{ON_DEVICE}\
model = nn.Sequential(nn.Linear({WIDTH}, {WIDTH}), nn.ReLU(), nn.Linear({WIDTH}, {WIDTH})).to(device)
x, y = torch.randn({ROWS}, {WIDTH}, device=device), torch.randint(4, ({ROWS},), device=device)
optimizer = sgd()
"""
BUSY = MODEL + "while True:\n    learn(optimizer, x, y)\n"
