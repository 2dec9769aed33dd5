"""The rules for CUDA's settings, on torchvision's ResNet."""

import pytest
from gpu_support import DEVICE, MODEL, ON_GPU, needs, needs_device, not_simulated
from support import finding, profile, torch_script

pytestmark = [needs_device, not_simulated, needs("torchvision")]

TRAINING = f"""
from torchvision.models import resnet18
device, flags = "{DEVICE}", sys.argv[1:]
model = resnet18(num_classes=4).to(device)
optimizer = sgd()
images = TensorDataset(torch.randn(640, 3, 32, 32), Y)
for x, y in forever(DataLoader(images, 64, pin_memory="pinned" in flags)):
    with torch.autocast(device, torch.bfloat16, enabled="bf16" in flags and {ON_GPU}):
        loss = nn.functional.cross_entropy(model(x.to(device, non_blocking=True)), y.to(device, non_blocking=True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
RULES = {"pin_memory_off", "no_mixed_precision", "tf32_off", "cudnn_benchmark_off"}


@pytest.mark.parametrize(
    ("setting", "flags", "absent"),
    [
        ("", [], set()),
        ("torch.backends.cudnn.benchmark = True", ["pinned", "bf16"], RULES),
        ("torch.set_float32_matmul_precision('high')", [], {"tf32_off"}),
        ("torch.backends.fp32_precision = 'tf32'", [], {"tf32_off"}),
    ],
    ids=["plain", "tuned", "tf32", "fp32_precision"],
)
def test_a_setting_is_advised_only_while_it_is_off(setting, flags, absent):
    answer = profile(torch_script(setting + TRAINING) + flags)
    assert {found["id"] for found in answer["findings"]} & RULES == (RULES - absent if ON_GPU else set())
    assert answer["per_step"]["sync_calls"] == 0 and answer["per_step"]["samples"] == 64


@pytest.mark.parametrize("dtype", ["torch.bfloat16", "None"])
@pytest.mark.parametrize(
    "wrapping",
    [
        "fsdp.fully_shard(model, mp_policy=fsdp.MixedPrecisionPolicy(param_dtype=dtype))",
        "model = fsdp.FullyShardedDataParallel(model, mixed_precision=fsdp.MixedPrecision(dtype), device_id=device)",
    ],
    ids=["fsdp2", "fsdp1"],
)
def test_fsdps_precision_is_mixed_precision(wrapping, dtype, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    loop = f"""
from torch.distributed import HashStore, fsdp, init_process_group
init_process_group("{"nccl" if ON_GPU else "gloo"}", store=HashStore(), rank=0, world_size=1)
dtype = {dtype}
{wrapping}
optimizer = sgd()
while True:
    learn(optimizer, x, y)
"""
    answer = profile(torch_script(MODEL + loop))
    assert bool(finding(answer, "no_mixed_precision")) == (ON_GPU and dtype == "None")
    assert answer["model"]["dtype"] == ("float32" if dtype == "None" else "bfloat16")
