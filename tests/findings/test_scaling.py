"""The largest batch that `memory profile` predicts, checked by running it."""

import pytest
from support import ask, torch_script

LOOP = """
batch, passes = int(sys.argv[1]), int(sys.argv[2])
optimizer = torch.optim.AdamW(model.parameters())
for number, (x, y) in enumerate(batches(batch), 1):
    loss_of(x, y).backward()
    if number % passes == 0:
        optimizer.step()
        optimizer.zero_grad()
"""
LOADED = """
def batches(size):
    return forever(DataLoader(TensorDataset(X, Y), size, drop_last=True))
def loss_of(x, y):
    return nn.functional.cross_entropy(model(x), y)
"""
MLP = f"""
X, Y = torch.randn(4000, 128), torch.randint(4, (4000,))
model = nn.Sequential(nn.Linear(128, 512), nn.GELU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 4))
{LOADED}"""
BY_HAND = """
def batches(size):
    while True:
        rows = torch.randint(len(X), (size,))
        yield X[rows], Y[rows]
"""
CNN = f"""
X, Y = torch.randn(400, 3, 32, 32), torch.randint(4, (400,))
def stage(given, made):
    return nn.Conv2d(given, made, 3, padding=1), nn.BatchNorm2d(made), nn.ReLU(), nn.MaxPool2d(2)
model = nn.Sequential(*stage(3, 32), *stage(32, 64), nn.Flatten(), nn.Linear(4096, 4))
{LOADED}"""
HUGGING_FACE = f"""
import transformers
X = Y = torch.randint(1024, (400, 32))
model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=1024, n_embd=128, n_layer=2, n_head=4))
{LOADED}
def loss_of(x, y):
    return model(input_ids=x, labels=y).loss
"""
CONTRASTIVE = f"""{MLP}
def loss_of(x, y):
    return nn.functional.cross_entropy(model(x) @ model(-x).T, torch.arange(len(x)))
"""
EVALUATION = f"""{MLP}
held_out = DataLoader(torch.randn(300, 20, 128), int(sys.argv[1]), drop_last=True)
def batches(size):
    for number, batch in enumerate(forever(DataLoader(TensorDataset(X, Y), size))):
        if number == 4:
            model.eval()
            with torch.no_grad():
                for x in held_out:
                    model(x)
            model.train()
        yield batch
"""


def profile(model, batch, *options, passes=1):
    command = [*torch_script(model + LOOP), batch, passes]
    return ask("memory", "profile", "--steps", 6, *options, command=command)


def slow(*values, name):
    return pytest.param(*values, id=name, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("model", "batch", "passes", "capacity", "phase"),
    [
        pytest.param(MLP, 16, 1, 24, "backward", id="from_the_optimizer_to_the_backward_pass"),
        slow(MLP, 3000, 1, 16, "backward", name="smaller"),
        slow(MLP + BY_HAND, 128, 3, 24, "backward", name="accumulation_without_a_loader"),
        slow(CNN, 16, 1, 60, "backward", name="cnn"),
        slow(HUGGING_FACE, 4, 2, 80, "backward", name="hugging_face"),
        slow(CONTRASTIVE, 100, 1, 60, "backward", name="pairs_of_samples"),
        slow(EVALUATION, 10, 1, 24, "evaluation", name="evaluation"),
    ],
)
def test_the_largest_batch_fits_and_nearly_fills(model, batch, passes, capacity, phase):
    first = profile(model, batch, "--capacity", f"{capacity}MiB", passes=passes)
    scaling = first["scaling"]
    assert (scaling["capacity_mib"], scaling["profiled_batch"], scaling["peak_phase"]) == (capacity, batch, phase)
    assert ask("report")["scaling"] == scaling
    second = profile(model, scaling["largest_batch"], passes=passes)
    assert 0.95 * capacity <= second["indicators"]["maximum_peak_allocated_mib"] <= capacity
    assert second["scaling"]["capacity_mib"] > capacity  # the machine's


@pytest.mark.full
def test_no_batch_fits_below_what_the_optimizer_needs():
    scaling = profile(MLP, 64, "--capacity", "6MiB")["scaling"]
    assert scaling["largest_batch"] == 0 and scaling["predicted_peak_mib"] > 6 and "No batch" in scaling["summary"]


@pytest.mark.full
def test_lengths_that_vary_give_only_an_estimate():
    varying = """
def batches(size):
    for length in itertools.cycle([4, 8, 6, 16]):
        yield torch.randn(size, length, 128), None
def loss_of(x, y):
    return model(x).square().mean()
"""
    scaling = profile(MLP + varying, 32, "--capacity", "40MiB")["scaling"]
    assert scaling["largest_batch"] is None and "lengths vary" in scaling["unknown"]
    assert 30 <= profile(MLP + varying, scaling["estimated_batch"])["indicators"]["maximum_peak_allocated_mib"] <= 40


@pytest.mark.full
def test_without_a_batch_size_nothing_is_predicted():
    unbatched = """
def batches(size):
    return itertools.repeat((None, None))
def loss_of(x, y):
    return (X[:, :4].T @ X[:, :4] @ model[-1].weight).sum()
"""
    answer = profile(MLP + unbatched, 1)
    assert answer["scaling"]["estimated_batch"] is None and any("batch size is unknown" in s for s in answer["limits"])
