"""A forked child never touches its parent's device on our account. On CUDA that would abort it."""

import pytest
from support import ROOT, arms, ask, output_of, profile, run, torch_script

# The simulated device, which says when another process than the first uses it or frees what is on it.
WATCHED = f"""
sys.path.append({str(ROOT / "tests" / "unchanged")!r})
import queued, weakref
parent, queued.MATMUL_S = os.getpid(), 0
def touch(what, getpid=os.getpid, open=open, parent=parent):
    if getpid() != parent:
        with open(1, "w", closefd=False) as out:
            out.write(f"a child's {{what}}\\n")
def watched(function, what):
    return lambda *args: (touch(what), function(*args))[1]
queued.launch, queued.wait_until = watched(queued.launch, "launch"), watched(queued.wait_until, "wait")
queued.Event.query = watched(queued.Event.query, "query")
queued.Event.__del__ = lambda self, touch=touch: touch("freed event")
torch.queued.current_stream = torch.queued.get_rng_state = lambda *_: touch("call") or torch.zeros(1).byte()
class Freed:
    def __del__(self, touch=touch):
        touch("freed loss")
def to_device(host, plain=queued.to_device):
    tensor = plain(host)
    if not host.dim():
        tensor.untyped_storage().witness = Freed()
    return tensor
queued.to_device = to_device
"""

TRAINS_AND_FORKS = """
class Transformed(TensorDataset):
    def __getitem__(self, i):
        return nn.Identity()(X[i]), Y[i]
model.to("queued")
optimizer = sgd()
for epoch in range(2):
    for x, y in DataLoader(Transformed(X[:192]), 32, num_workers=1):
        learn(optimizer, x.to("queued"), y.to("queued"))
if not os.fork():
    model = nn.Linear(16, 4)
    own = sgd()
    for _ in range(5):
        model(X), own.step()
    sys.exit()
os.wait()
print("done", flush=True)
"""


@pytest.fixture
def command():
    return torch_script(WATCHED + TRAINS_AND_FORKS)


def test_under_record(command):
    done = run("record", "--quiet", "--", *command)
    assert (done.stdout, done.stderr) == ("done\n", "")


def test_under_profile(command):
    assert output_of(profile(command, "--warmup-steps", 3, "--steps", 1000)) == "done\n"


@pytest.mark.full
def test_under_diverge(command):
    answer = ask("tensors", "diverge", "--steps", 100, *arms(command, command))
    assert output_of({"run_dir": answer["run_dir"] + "/baseline"}) == "done\n"
