"""The manual's links lead somewhere, and its commands and code run as they are written."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT, run, torch_script

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page, language="sh"):
    lines = "".join(blocks(page, language)).replace("\\\n", " ").splitlines()
    return [re.sub(r"\s+#.*", "", line) for line in lines if line.strip()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_and_flags_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    for line in commands(page) + commands(page, "text"):
        found = re.match(r"(?:srun )?stepscope ((?:memory |tensors )?[a-z-]+)( .*?)??( -- .*)?$", line)
        if found:
            shown = run(*found[1].split(), "--help")
            flags = [word for word in shlex.split(found[2] or "") if word.startswith("--") and " " not in word]
            assert shown.returncode == 0 and all(f"  {flag} " in shown.stdout for flag in flags), line


def test_the_readme_lists_every_page():
    assert all(f"({page.relative_to(ROOT)})" in PAGES[0].read_text() for page in PAGES[1:])


def test_the_architecture_page_quotes_real_files_and_code():
    page = ROOT / "docs/maintainers/architecture.md"
    source = "".join(path.read_text() for path in ROOT.glob("src/**/*.c"))
    assert blocks(page, "c") and [code for code in blocks(page, "c") if code not in source] == []
    named = re.findall(r"`(\w+/[\w/]+\.(?:[ch]|py|txt))`", page.read_text())
    assert named and [name for name in named if not (ROOT / name).exists() and not (ROOT / "src" / name).exists()] == []


TRAIN = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--workers", type=int, default=0)
parser.add_argument("--batch-size", type=int, default=8)
parser.add_argument("--bf16", action="store_true")
options = parser.parse_args()
if "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(model)
class Remote(TensorDataset):
    def __getitem__(self, i):
        time.sleep(0.002)
        return super().__getitem__(i)
optimizer = sgd()
loader = DataLoader(Remote(X, Y), options.batch_size, num_workers=options.workers)
for x, y in loader:
    with torch.autocast("cpu", enabled=options.bf16):
        learn(optimizer, x, y)
"""
# What the pages' code takes for granted, and the files that their commands read.
GIVEN = """
import gzip, pathlib, pickle, types
from allocator_support import Allocator
from safetensors.torch import save_file
from stepscope.tensors import *
x, layer, observation, env = X, model[0], 0, types.SimpleNamespace(step=print)
loader, batch, loss = [X] * 20, X, 1.0
def train_step(batch=X):
    learn(sgd(), batch, Y)
train_one_step = train_step
def write_bundle(folder):
    with TensorRecorder(execution="eager", bundle_dir=folder) as recorder:
        for step in range(20):
            with recorder.record_point(f"step {step}"):
                recorder.observe(model(X), name="logits")
"""
FILES = """
for name in "before", "after":
    save_file(model.state_dict(), f"{name}.safetensors")
for name in "eager.tensors", "graph.tensors", "candidate":
    write_bundle(name)
with TensorRecorder(execution="eager", bundle_dir="run.tensors") as recorder, recorder.record_point("step"):
    recorder.observe(recorder.observe(X, name="hidden"), name="hidden")
with torch.profiler.profile() as profiler:
    train_step()
profiler.export_chrome_trace("trace.json.gz")
os.mkdir("traces")
for name in "new.json", "old.json", "traces/rank0.json":
    pathlib.Path(name).write_bytes(gzip.open("trace.json.gz").read())
allocator = Allocator()
allocator.allocate(4096)
pathlib.Path("snapshot.pickle").write_bytes(pickle.dumps(allocator.snapshot()))
"""


# A branch `main` that the working tree differs from, and a patch that applies to it.
CHANGES = """
git init -b main && git add train.py && git -c user.name=test -c user.email=test@example.com commit -m Train
echo "# changed" >> train.py
(cat train.py; echo "# patched") | diff -u --label a/train.py --label b/train.py train.py - > fused.patch || true
"""


@pytest.mark.full
@pytest.mark.alone
def test_the_tutorial_leads_from_a_slow_script_to_a_proven_patch():
    Path("train.py").write_text(blocks(TUTORIAL, "py")[0])
    said = "".join(subprocess.check_output(["bash", "-c", line], text=True) for line in commands(TUTORIAL))
    shown = "".join(blocks(TUTORIAL, "text"))
    for promise in (
        "[unfused_attention]",
        "at: train.py:38  gc.collect()",
        "writes to model.pt went to a temporary copy",
        "Proven faster",
        "decision: reject",
        "first-step check: different",
    ):
        assert promise in shown and promise in said, said
    patched = Path("train.py").read_text()
    assert "scaled_dot_product_attention" in patched and "gc.collect" not in patched and not Path("model.pt").exists()


@pytest.mark.full
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "(?:sh|python)") and page != TUTORIAL], ids=lambda page: page.stem
)
def test_commands_and_code_run(page, monkeypatch):
    monkeypatch.setenv("HOME", os.getcwd())
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/support"))
    Path(".claude").mkdir()
    subprocess.run(torch_script(GIVEN + FILES, "given.py"), check=True)
    command = torch_script(TRAIN)
    shutil.copytree(ROOT / "examples", "examples")
    subprocess.run(["bash", "-ec", CHANGES], check=True, capture_output=True)
    if "after.json" in page.read_text():
        Path("after.json").write_text(run("memory", "profile", "--json", "--", *command).stdout)

    for line in commands(page):
        words = shlex.split(line)
        if words[0] == "make":  # these build and test the project, so they cannot be run from inside its tests
            subprocess.run([words[0], "--dry-run", *words[1:]], cwd=ROOT, check=True, capture_output=True)
        elif words[0].startswith("scripts/"):
            assert os.access(ROOT / words[0], os.X_OK)
        elif words[0] != "pip":  # test_install.py runs that
            folder = ROOT if "pytest" in words else None
            done = subprocess.run(
                ["bash", "-c", line], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
            )
            assert done.returncode == ("--bf16" in line), f"{line}\n{done.stdout}{done.stderr}"
    for code in blocks(page, "python"):
        if "torch.cuda" not in code:
            subprocess.run(torch_script(GIVEN + code, "block.py"), check=True)
