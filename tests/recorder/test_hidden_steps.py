"""Steps that the training loop does not make by one call of an optimizer's `step`."""

import pytest
from support import ROOT, ask, output_of, profile, run, torch_script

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


# PyTorch's own class over a stand-in for the native one. Calls do run during capture; a replay only lowers the loss.
GRAPHS = """
native = torch._C._CUDAGraph
native.__new__, native.__init__ = lambda kind, *_: object.__new__(kind), lambda *_: None
native.capture_begin = native.capture_end = lambda *_, **__: None
native.replay = lambda graph: (time.sleep(0.002), graph.loss is None or graph.loss.detach().sub_(1))
def captured(work):
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    graph.loss = work()
    graph.capture_end()
    return graph
optimizer, x, y = sgd(), X[:24], Y[:24]
def gradients():
    loss = nn.functional.cross_entropy(model(x), y)
    loss.backward()
    return loss
"""


def test_a_replay_of_a_whole_step_is_a_step():
    body = """
for _ in range(3):
    learn(optimizer, x, y)
graph = captured(lambda: learn(optimizer, x, y))
print(graph.loss.item(), flush=True)
while True:
    graph.replay()
"""
    answer = profile(torch_script(GRAPHS + body))
    assert counts(answer) == (24, 1, 1) and answer["phases"]["forward"] == answer["phases"]["optimizer"] == 0
    assert answer["phases"]["backward"] * answer["step_time_ms"]["mean"] >= 2
    assert answer["loss"]["last"] == pytest.approx(float(output_of(answer).split()[0]) - 13)  # 16 steps, less 3
    assert any("not split" in limit for limit in answer["limits"])


GRAPH_LOOPS = {
    "with a loader": (
        "graph = captured(lambda: learn(optimizer, x, y))",
        "graph.replay()",
        (32, 1, 1),
    ),
    "accumulating, with an eager optimizer": (
        "graph = captured(gradients)",
        "graph.replay(), number % 4 or optimizer.step()",
        (128, 4, 1),
    ),
    "a graph for the update": (
        "graph, update = captured(gradients), captured(optimizer.step)",
        "graph.replay(), number % 2 or update.replay()",
        (64, 2, 1),
    ),
    "a graph that holds no training": (
        "graph = captured(lambda: torch.autograd.grad(model(x).sum(), model[0].bias)[0])",
        "graph.replay(), graph.replay(), learn(optimizer, x, y)",
        (32, 1, 1),
    ),
    "a step's graph that is captured again without it": (
        "graph = captured(lambda: learn(optimizer, x, y)); graph.capture_begin(); graph.capture_end()",
        "graph.replay(), learn(optimizer, x, y)",
        (32, 1, 1),
    ),
}


@pytest.mark.full
@pytest.mark.parametrize("setup, step, expected", GRAPH_LOOPS.values(), ids=GRAPH_LOOPS)
def test_a_recording_of_graphs(setup, step, expected):
    loop = f"\nfor number, _ in enumerate(itertools.islice({LOADER}, 40), 1):\n    {step}\n"
    assert run("record", "--", *torch_script(GRAPHS + setup + loop)).returncode == 0
    answer = ask("diagnose")
    assert (answer["steps"]["total"], counts(answer)) == (40 // expected[1], expected)
