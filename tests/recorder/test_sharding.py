"""ZeRO, FSDP and DeepSpeed: one step for each update, and the precision that they are set to."""

import pytest
from inside import by_name, inside_findings
from support import ROOT, output_of, profile, torch_script, two_ranks

PARAMETERS = 16 * 32 + 32 + 32 * 4 + 4

ALONE = """
torch.distributed.init_process_group("gloo", rank=0, world_size=1, store=torch.distributed.HashStore())
"""
JOB = """
torch.distributed.init_process_group("gloo")
"""
FSDP2 = """
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
mesh = torch.distributed.device_mesh.init_device_mesh("cpu", (torch.distributed.get_world_size(),))
fully_shard(model, mesh=mesh, mp_policy=MixedPrecisionPolicy(param_dtype={dtype}))
"""
FSDP1 = """
from torch.distributed.fsdp import FullyShardedDataParallel, MixedPrecision
precision = MixedPrecision(param_dtype={dtype})
model = FullyShardedDataParallel(model, mixed_precision=precision, device_id=torch.device("cpu"))
"""
LOOP = """
optimizer = sgd()
for x, y in forever(DataLoader(data, 32)):
    learn(optimizer, x, y)
"""


@pytest.mark.parametrize(
    "setup, dtype",
    [
        (FSDP2, "bfloat16"),
        pytest.param(FSDP2, None, marks=pytest.mark.full),
        pytest.param(FSDP1, "float16", marks=pytest.mark.full),
        pytest.param(FSDP1, None, marks=pytest.mark.full),
    ],
    ids=["fsdp2", "fsdp2 in float32", "fsdp1", "fsdp1 in float32"],
)
def test_fsdps_precision(setup, dtype):
    config = profile(torch_script(ALONE + setup.format(dtype=dtype and f"torch.{dtype}") + LOOP))["config"]
    assert config["mixed_precision"] == (dtype and {"library": "FSDP", "dtype": dtype})


@pytest.mark.full
@pytest.mark.parametrize("setup", [FSDP1, FSDP2], ids=["fsdp1", "fsdp2"])
def test_gradients_that_go_to_a_shard_are_needed(setup):
    wide = "model = nn.Sequential(nn.Linear(16, 2048), nn.Linear(2048, 2048))"
    answer = profile(two_ranks(torch_script(wide + JOB + setup.format(dtype=None) + LOOP)))
    assert by_name(answer["model"]["modules"])["1"]["flops"] == 3 * 2 * 32 * 2048**2 and not inside_findings(answer)


@pytest.mark.full
def test_zero_redundancy_optimizer():
    body = """
    from torch.distributed.optim import ZeroRedundancyOptimizer
    torch.distributed.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(model)
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam)
    while True:
        learn(optimizer, X[:32], Y[:32])
    """
    answer = profile(two_ranks(torch_script(body)))
    assert (answer["per_step"]["samples"], answer["per_step"]["optimizer_steps"]) == (32, 1)
    assert answer["config"]["params"] == PARAMETERS


# Twelve groups are more than the steps that one batch is allowed.
DEEPSPEED = """
os.environ["DS_ACCELERATOR"] = "cpu"
import deepspeed
sys.modules["deepspeed.comm.torch"].build_shm_op = lambda: None  # it would run a compiler
deepspeed.get_accelerator().is_fp16_supported = lambda: True  # it asks for a fast one
torch.distributed.init_process_group("gloo")
model = nn.Sequential(*[nn.Linear(16, 16) for _ in range(12)])
optimizer = torch.optim.AdamW([dict(params=layer.parameters()) for layer in model])
config = dict(train_micro_batch_size_per_gpu=8, gradient_accumulation_steps=2, {precision}=dict(enabled=True))
config["zero_optimization"] = dict(stage={stage}, reduce_bucket_size=4096)
engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
for x, y in forever(DataLoader(data, 8)):
    loss = nn.functional.cross_entropy(engine(x.to(model[0].weight.dtype)).float(), y)
    engine.backward(loss)
    engine.step()
    if engine.global_rank == 0:
        print("ours", loss.item(), flush=True)
"""


@pytest.mark.full
@pytest.mark.parametrize("stage, precision", [(1, "bf16"), (2, "fp16"), (3, "bf16")])
def test_deepspeed(stage, precision, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / ".venv" / "deepspeed" / "site-packages"))  # from `make test-full`
    answer = profile(two_ranks(torch_script(DEEPSPEED.format(stage=stage, precision=precision))))
    assert [answer["per_step"][key] for key in ("samples", "backward_calls", "optimizer_steps")] == [16, 2, 1]
    config, dtype = answer["config"], {"bf16": "bfloat16", "fp16": "float16"}[precision]
    assert config["mixed_precision"] == {"library": "DeepSpeed", "dtype": dtype}
    assert (config["params"], config["param_dtypes"]) == (12 * (16 * 16 + 16), [dtype])
    losses = [float(line.split()[1]) for line in output_of(answer).splitlines() if line.startswith("ours")]
    assert answer["model"]["flops_per_step"] == 2 * 2 * 8 * 16 * 16 * (3 * 12 - 1) and not inside_findings(answer)
    assert answer["loss"]["first"] == pytest.approx(sum(losses[:2]) / 2, rel=0.1)
