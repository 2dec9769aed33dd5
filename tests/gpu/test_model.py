"""The inside of a model whose operators run on a device."""

import pytest
from gpu_support import ON_DEVICE, ON_GPU, ROWS, WIDTH, alone, needs_device, needs_gpu, needs_queue
from support import SHORT, finding, profile, torch_script

pytestmark = needs_device


@alone
@needs_queue
def test_modules_get_the_devices_time_and_not_the_hosts():
    loop = f"""
from torch.utils.checkpoint import checkpoint
class Slow(nn.Module):
    def forward(self, x):
        time.sleep(0.002)
        return x.relu()
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.one, self.waits, self.aside = nn.Linear({WIDTH}, {WIDTH}), Slow(), nn.Linear({WIDTH}, {WIDTH})
        self.two = nn.Sequential(nn.Linear({WIDTH}, {WIDTH}), nn.Linear({WIDTH}, {WIDTH}))
    def forward(self, x):
        self.aside(x)
        return checkpoint(self.two, self.waits(self.one(x)), use_reentrant=True, preserve_rng_state=False)
model = Model().to(device)
x, y, optimizer = torch.randn({ROWS}, {WIDTH}, device=device), torch.randint(4, ({ROWS},), device=device), sgd()
while True:
    learn(optimizer, x, y)
"""
    answer = profile(torch_script(ON_DEVICE + loop), *SHORT, "--profiler-steps", 0)
    model = answer["model"]
    modules = {row["name"]: row for row in model["modules"]}
    product_ms = (modules[""]["forward_ms"] + modules[""]["backward_ms"] + modules[""]["recompute_ms"]) / 11
    for name, products in {"one": (1, 1, 0), "waits": (0, 0, 0), "aside": (1, 0, 0), "two": (2, 4, 2)}.items():
        found = tuple(modules[name][key] / product_ms for key in ("forward_ms", "backward_ms", "recompute_ms"))
        assert found == pytest.approx(products, rel=0.2, abs=0.2), name
    assert model["inspected"]["clock"] == "device" and model["flops_per_step"] == 11 * 2 * ROWS * WIDTH**2
    assert model["bound"] == "arithmetic" and (0.5 if ON_GPU else 0) < model["utilization"] <= 1
    discarded = finding(answer, "discarded_output")
    assert discarded["where"][0]["source"] == "self.aside(x)" and discarded["score"] == pytest.approx(1 / 11, abs=0.04)


@alone
@needs_gpu
@pytest.mark.parametrize("need_weights", [True, False])
def test_attention_under_autocast(need_weights):
    loop = f"""
model = nn.MultiheadAttention(512, 8, batch_first=True).to(device)
x, optimizer = torch.randn(8, 2048, 512, device=device), sgd()
while True:
    with torch.autocast("cuda", torch.bfloat16):
        model(x, x, x, need_weights={need_weights})[0].float().square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
"""
    answer = profile(torch_script(ON_DEVICE + loop))
    attention = finding(answer, "unfused_attention")
    assert (attention["score"] > 0.5) if need_weights else attention is None
    assert answer["model"]["dtype"] == "bfloat16" and answer["model"]["uncounted_flops_per_step"] == 0
