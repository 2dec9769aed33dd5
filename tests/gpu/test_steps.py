"""Steps that only a real device hides: in CUDA Graphs, and in hooks on autograd's thread."""

import pytest
from gpu_support import MODEL, ROWS, needs_device, needs_gpu
from support import ask, output_of, profile, run, torch_script

pytestmark = needs_device

WHOLE_STEP = """
side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    for _ in range(3):
        learn(optimizer, x, y)
torch.cuda.current_stream().wait_stream(side)
optimizer.zero_grad()
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    loss = learn(optimizer, x, y)
for _ in range(30):
    graph.replay()
print(loss.item())
"""

IN_BACKWARD = """
optimizers = {each: torch.optim.SGD([each], lr=0.05) for each in model.parameters()}
for parameter in optimizers:
    parameter.register_post_accumulate_grad_hook(lambda it: (optimizers[it].step(), optimizers[it].zero_grad())[1])
while True:
    nn.functional.cross_entropy(model(x), y).backward()
"""


def counts(answer):
    return tuple(answer["per_step"][key] for key in ("samples", "backward_calls", "optimizer_steps"))


def test_optimizers_in_backward_hooks():
    assert counts(profile(torch_script(MODEL + IN_BACKWARD))) == (ROWS, 1, 1)


@needs_gpu
def test_each_replay_of_a_whole_step_is_a_step():
    answer = profile(torch_script(MODEL + WHOLE_STEP), "--warmup-steps", 5, "--steps", 100)
    assert (answer["steps"]["total"], counts(answer)) == (33, (ROWS, 1, 1))
    assert answer["loss"]["last"] == pytest.approx(float(output_of(answer)))
    assert any("not split" in limit for limit in answer["limits"])


@needs_gpu
def test_a_recording_of_replays():
    done = run("record", "--", *torch_script(MODEL + WHOLE_STEP))
    answer = ask("diagnose")
    assert (done.returncode, answer["steps"]["total"], counts(answer)) == (0, 33, (ROWS, 1, 1))


@needs_gpu
def test_graphs_of_forward_and_backward_alone_are_no_steps():
    body = "model = torch.cuda.make_graphed_callables(model, (x,))\nwhile True:\n    learn(optimizer, x, y)\n"
    answer = profile(torch_script(MODEL + body))
    assert counts(answer) == (ROWS, 1, 1) and not any("not split" in limit for limit in answer["limits"])
