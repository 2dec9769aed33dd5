"""Where a loader's data is, which calls copy it to the device, and the settings for TF32."""

import re
from pathlib import Path

import pytest
from support import ROOT, SHORT, ask, finding, profile, torch_script

# The simulated device, which the rules are told is a GPU.
ON_DEVICE = f"""
sys.path.append("{ROOT / "tests" / "unchanged"}")
import queued, stepscope._recorder.devices
queued.MATMUL_S, device = 0, "queued"
stepscope._recorder.devices.Devices.describe = lambda _: dict(device="cuda")
model.to(device)
optimizer = sgd()
"""

SLOW_ROWS = """
class Rows(Dataset):
    def __init__(self):
        self.x, self.weights = {held}, torch.ones(4).to(device)
    def __len__(self):
        return 640
    def __getitem__(self, i):
        time.sleep(0.005)
        return {given}, Y[i]
for x, y in forever(DataLoader(torch.utils.data.Subset(Rows(), range(600)), 8)):
    learn(optimizer, x.to(device), y.to(device))
"""


@pytest.mark.parametrize(
    "held, given, on_device",
    [
        ("X", "self.x[i].to(device)", True),
        pytest.param("X.to(device)", "self.x[i].cpu()", True, marks=pytest.mark.full),
        pytest.param("X", "self.x[i]", False, marks=pytest.mark.full),
    ],
)
def test_workers_and_pinning_are_only_for_data_on_the_host(held, given, on_device):
    answer = profile(torch_script(ON_DEVICE + SLOW_ROWS.format(held=held, given=given)))
    advice = finding(answer, "dataloader_bound")["suggestion"]
    assert ("index whole batches" in advice, "num_workers" in advice) == (on_device, not on_device)
    assert (finding(answer, "pin_memory_off") is None) == on_device


COPIES = """
def move(tensor, where):
    return tensor.to(where)
for x, y, z in forever(DataLoader(TensorDataset(X, Y, X), 32)):
    scale, (y,) = torch.ones(1).to(device), [each.to(device) for each in [y]]
    loss = learn(optimizer, x.view(32, 16).to(
        device).to(torch.float32) * scale + move(z, device), y).to("cpu")
    move(scale, "cpu")
"""


def test_the_batchs_blocking_copies_are_found():
    where = finding(profile(torch_script(ON_DEVICE + COPIES)), "pin_memory_off")["where"]
    assert [place["source"].split()[0] for place in where] == ["for", "scale,", "device).to(torch.float32)", "return"]


@pytest.mark.full
def test_only_copies_that_are_sure_to_go_to_the_device_are_edited():
    command = torch_script(ON_DEVICE + "torch.compile(model, disable=True)" + COPIES)
    tried = ask("fix", *SHORT, "--budget", 2, "--time-budget", 90, command=command)["candidates"]
    edits = next(each["describe"] for each in tried if each["candidate"] == "pin_memory")
    first = Path("train.py").read_text().splitlines().index("def move(tensor, where):") + 1
    assert re.findall(r"(\w+)=True at train.py:(\d+)", edits) == [
        ("pin_memory", str(first + 2)),
        ("non_blocking", str(first + 3)),
        ("non_blocking", str(first + 4)),
    ]


@pytest.mark.full
@pytest.mark.parametrize(
    "setting, precision",
    [
        ("pass", "none"),
        ("backends.fp32_precision = 'tf32'", "tf32"),
        ("backends.cudnn.fp32_precision = 'tf32'", "tf32"),
        ("backends.fp32_precision, backends.cuda.matmul.fp32_precision = 'tf32', 'ieee'", "ieee"),
        ("torch.set_float32_matmul_precision('high')", "tf32"),
    ],
)
def test_fp32_precision_is_inherited(setting, precision):
    body = f"backends, optimizer = torch.backends, sgd()\n{setting}\nwhile True:\n    learn(optimizer, X, Y)\n"
    assert profile(torch_script(body))["config"]["torch"]["fp32_precision"] == precision
