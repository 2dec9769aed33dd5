"""How much work a step holds: its samples and tokens in any layout, and only from the passes that train."""

import pytest
from support import arms, ask, profile, torch_script

TEXT = """
import sys
class Reader(nn.Module):
    def __init__(self, middle):
        super().__init__()
        self.embed, self.middle = nn.Embedding(100, 8), middle
    def forward(self, input_ids, attention_mask=None):
        hidden = self.middle(self.embed(input_ids))
        return (hidden[0] if isinstance(hidden, tuple) else hidden).square().mean()
def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for batch in batches:
        (model(**batch) if isinstance(batch, dict) else model(batch)).backward()
        optimizer.step()
def ids(*shape):
    while True:
        yield torch.arange(shape[0] * shape[1]).view(shape) % 99 + 1
sentences = [torch.arange(1, 1 + length) for length in (20, 5, 9, 6)] * 10
pad = nn.utils.rnn.pad_sequence
"""
full = pytest.mark.full

LOOPS = [
    pytest.param("train(Reader(nn.GRU(8, 8)), ids(12, 3))", 3, 36, id="time first, without a loader"),
    pytest.param("train(Reader(nn.GRU(8, 8, batch_first=True)), ids(12, 3))", 12, 36, id="batch first", marks=full),
    pytest.param(
        "train(Reader(nn.TransformerEncoderLayer(8, 2, 8)), forever(DataLoader([next(ids(12, 3))] * 9, None)))",
        3,
        36,
        id="attention, and a loader that has no batch size",
        marks=full,
    ),
    pytest.param(
        "train(Reader(nn.GRU(8, 8)), forever(DataLoader(sentences, 4, collate_fn=pad)))",
        4,
        40,
        id="time first and padded, without a mask",
    ),
    pytest.param(
        "train(Reader(nn.Identity()), itertools.repeat(pad(sentences[:4], True, 77, 'left').int()))",
        4,
        40,
        id="padded on the left",
        marks=full,
    ),
    pytest.param(
        """
def collate(rows):
    return {"attention_mask": pad(rows, True) != 0, "input_ids": torch.randint(100, (4, 20))}
train(Reader(nn.Identity()), forever(DataLoader(sentences, 4, collate_fn=collate)))
""",
        4,
        40,
        id="a mask",
    ),
    pytest.param(
        """
def tokenise(texts):
    rows = [torch.tensor(list(text.encode())) for text in texts]
    return {"input_ids": pad(rows, True), "attention_mask": (pad(rows, True) != 0).long()}
train(Reader(nn.Identity()), map(tokenise, forever(DataLoader(["ABC", "DEFGH"] * 9, 2))))
""",
        2,
        8,
        id="text that the loop tokenises",
        marks=full,
    ),
    pytest.param(
        """
optimizer, target = sgd(), nn.Linear(16, 4)
while True:
    for rows in (1, 1, 200):
        model(X[:rows]).argmax(1)
    with torch.no_grad():
        wanted = target(X[:128])
    (model(X[:128]) - wanted).square().mean().backward()
    optimizer.step()
""",
        128,
        None,
        id="acting with gradients on",
    ),
]


@pytest.mark.parametrize("body, samples, tokens", LOOPS)
def test_samples_and_tokens(body, samples, tokens):
    answer = profile(torch_script(TEXT + body))
    assert (answer["per_step"]["samples"], answer["per_step"]["tokens"]) == (samples, tokens)
    rates = answer["throughput"]
    assert rates["tokens_per_s"] == (tokens and pytest.approx(tokens * rates["steps_per_s"]))


CHANGES = {
    "a larger batch in a layout that nothing tells": (
        "train(Reader(nn.Identity()), slowly(ids(12, 8 if changed else 2)))",
        "tokens_per_s",
        4,
    ),
    "the same for features": (
        """
class Mean(nn.Linear):
    def forward(self, x):
        return super().forward(x).square().mean()
train(Mean(5, 5), slowly(itertools.repeat(torch.ones(12, 8 if changed else 2, 5))))
""",
        "positions_per_s",
        4,
    ),
    "longer sequences, and fewer": (
        "train(Reader(nn.GRU(8, 8, batch_first=True)), slowly(ids(*((2, 12) if changed else (4, 6)))))",
        "tokens_per_s",
        1,
    ),
    "less padding": (
        """
def collate(rows):
    return nn.functional.pad(pad(rows, True), (0, 0 if changed else 60))
train(Reader(nn.Identity()), slowly(forever(DataLoader(sentences, 4, collate_fn=collate))))
""",
        "samples_per_s",
        1,
    ),
}


@full
@pytest.mark.parametrize("body, metric, ratio", CHANGES.values(), ids=CHANGES)
def test_compare_counts_what_keeps_its_meaning(body, metric, ratio):
    slowly = """
changed = len(sys.argv) > 1
def slowly(batches):
    for batch in batches:
        time.sleep(0.05)
        yield batch
"""
    command = torch_script(TEXT + slowly + body)
    answer = ask("compare", "--repeats", 2, "--steps", 12, "--seconds", 0, *arms(command, [*command, "changed"]))
    assert (answer["metric"], answer["ratio"]["point"]) == (metric, pytest.approx(ratio, rel=0.3))
