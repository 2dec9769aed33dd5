"""Steps that the training loop does not make by one call of an optimizer's `step`."""

import pytest
from support import ROOT, ask, profile, run, torch_script

each_device = pytest.mark.parametrize("device", ["cpu", "queued"])

ON_DEVICE = f"""
sys.path.insert(0, "{ROOT / "tests" / "unchanged"}")
import queued
queued.MATMUL_S = 0
"""

IN_BACKWARD = """
model = nn.Sequential(*[nn.Linear(16, 16) for _ in range(10)]).to(device)
optimizers = {each: torch.optim.SGD([each], lr=0.01) for each in model.parameters()}
def update(parameter):
    if number % accumulated == 0:
        optimizers[parameter].step()
        optimizers[parameter].zero_grad()
for parameter in optimizers:
    parameter.register_post_accumulate_grad_hook(update)
for number, (x, y) in enumerate(itertools.islice(batches, 20 * accumulated), 1):
    nn.functional.cross_entropy(model(x.to(device)), y.to(device)).backward()
"""
LOADER, NO_LOADER = "forever(DataLoader(data, 32))", "itertools.repeat((X[:32], Y[:32]))"


def in_backward(device, batches, accumulated):
    settings = f"device, batches, accumulated = '{device}', {batches}, {accumulated}"
    return torch_script((ON_DEVICE if device == "queued" else "") + settings + IN_BACKWARD)


def counts(answer):
    return tuple(answer["per_step"][key] for key in ("samples", "backward_calls", "optimizer_steps"))


@pytest.mark.parametrize(
    "device, batches, accumulated",
    [
        ("cpu", LOADER, 1),
        pytest.param("cpu", NO_LOADER, 2, marks=pytest.mark.full),
        pytest.param("queued", LOADER, 2, marks=pytest.mark.full),
    ],
)
def test_optimizers_in_backward_hooks(device, batches, accumulated):
    answer = profile(in_backward(device, batches, accumulated))
    assert (answer["steps"]["measured"], counts(answer)) == (12, (32 * accumulated, accumulated, 1))
    assert (answer["phases"]["optimizer"] > 0) == (device == "cpu")
    assert [(each["instances"], each["tensors"]) for each in answer["config"]["optimizers"]] == [(20, 20)]


def test_a_recording_of_optimizers_on_autograds_thread():
    assert run("record", "--", *in_backward("queued", LOADER, 1)).returncode == 0
    answer = ask("diagnose")
    assert (answer["steps"]["total"], counts(answer)) == (20, (32, 1, 1))


@pytest.mark.full
@each_device
def test_pytorchs_own_optimizer_in_backward(device):
    body = f"""
from torch.distributed.optim import _apply_optimizer_in_backward
_apply_optimizer_in_backward(torch.optim.SGD, model.to("{device}").parameters(), dict(lr=0.01))
for x, y in {LOADER}:
    nn.functional.cross_entropy(model(x.to("{device}")), y.to("{device}")).backward()
"""
    assert counts(profile(torch_script((ON_DEVICE if device == "queued" else "") + body))) == (32, 1, 1)


@pytest.mark.full
def test_another_threads_optimizer_is_no_hook():
    body = """
    import threading
    optimizer, other = sgd(), torch.optim.SGD([torch.zeros(1)], lr=1)
    def meanwhile(_):
        thread = threading.Thread(target=other.step)
        thread.start()
        thread.join()
    model[0].bias.register_post_accumulate_grad_hook(meanwhile)
    for x, y in forever(DataLoader(data, 32)):
        learn(optimizer, x, y)
    """
    assert counts(profile(torch_script(body))) == (32, 1, 1)
