"""Which line is named, where the innermost one of the user's would say nothing."""

import re
from pathlib import Path

import pytest
from replay import diagnosed, run_names
from support import CUDA_PYTHON, finding, profile, script, torch_script

WINDOW = ("--steps", 20, "--seconds", 1, "--profiler-steps", 0)

# torchvision does not work beside the CPU build of PyTorch, so it has only the full test below.
LIBRARY = """\
class Compose:
    def __init__(self, *steps):
        self.steps = steps
    def __call__(self, sample):
        for step in self.steps:
            sample = step(sample)
        return sample
class Blur:
    def __init__(self, effort):
        self.effort = effort
    def __call__(self, sample):
        sum(range(self.effort))
        return sample
class Flip:
    def __call__(self, sample):
        sum(range(80_000))
        return sample
class Images:
    def __init__(self, rows, transform):
        self.rows, self.transform = rows, transform
    def __len__(self):
        return len(self.rows)
    def __getitem__(self, index):
        return self.transform(self.rows[index])
"""


def blames_cause(place):
    return place["source"].endswith("# cause")


@pytest.mark.parametrize(
    "loading",
    [
        pytest.param("num_workers=0", marks=pytest.mark.full),
        pytest.param("num_workers=1", marks=pytest.mark.full),
        pytest.param("num_workers=1, multiprocessing_context='spawn'", marks=pytest.mark.full),
    ],
)
def test_a_librarys_transform_belongs_to_the_line_that_built_it(loading):
    Path("site-packages").mkdir()
    Path("site-packages/vision_transforms.py").write_text(LIBRARY)
    command = torch_script(f"""
        sys.path.append(os.path.abspath("site-packages"))
        from vision_transforms import Blur, Compose, Flip, Images
        before = Images(data, Compose(Blur(1)))
        transform = Compose(
            Flip(),
            Blur(320_000),  # cause
        )
        after = Images(data, Compose(Blur(1)))
        if __name__ == "__main__":
            optimizer = sgd()
            for x, y in DataLoader(Images(data, transform), 2, {loading}):
                learn(optimizer, x, y)
    """)
    answer = profile(command, *WINDOW)
    blur, flip, *_ = finding(answer, "cpu_bound_preprocessing")["where"]
    assert blames_cause(blur) and blur["builds"] == "Blur" and blur["inside"] == "vision_transforms.Blur.__call__"
    assert f"in `Blur`, built at train.py:{blur['line']}" in answer["verdict"]
    assert blur["share"] / (blur["share"] + flip["share"]) == pytest.approx(0.8, abs=0.15)
    # It has no constructor to watch.
    assert (flip["source"], flip["builds"]) == ("transform = Compose(", None) and "Flip" in flip["inside"]


@pytest.mark.full
@pytest.mark.parametrize("module, workers", [("transforms", 1), ("transforms.v2", 0)])
def test_torchvisions_color_jitter_is_named(module, workers):
    command = torch_script(f"""
        import torchvision, torchvision.{module} as T
        held_out = T.Compose([T.ColorJitter(0.1), T.ToTensor()])
        transform = T.Compose([
            T.Resize(320),
            T.ColorJitter(0.4, 0.4, 0.4, 0.2),  # cause
            T.CenterCrop(4),
            T.ToTensor(),
        ])
        images = torchvision.datasets.FakeData(4096, (3, 16, 16), 4, transform)
        optimizer = sgd()
        for x, y in DataLoader(images, 8, num_workers={workers}):
            learn(optimizer, x[:, 0].flatten(1), y)
    """)
    place = profile([CUDA_PYTHON, *command[1:]], *WINDOW)["findings"][0]["where"][0]
    assert blames_cause(place) and place["builds"] == "ColorJitter"


def test_evaluation_belongs_to_the_call_that_starts_it_and_frozen_parameters_count():
    answer = profile(
        torch_script("""
            class Slow(nn.Module):
                def forward(self, x):
                    time.sleep(0.002)
                    return x
            model.append(Slow())[0].requires_grad_(False)
            @torch.no_grad()
            def estimate_loss():
                model.eval()
                losses = [model(X[:8]).sum().item() for _ in range(20)]
                model.train()
                return losses
            def main():
                optimizer = torch.optim.SGD(model[2].parameters())
                for step in itertools.count():
                    if step % 5 == 0:
                        losses = estimate_loss()  # cause
                    learn(optimizer, X[:8], Y[:8])
            main()
        """),
        *WINDOW,
    )
    assert blames_cause(finding(answer, "evaluation_in_hot_loop")["where"][0]) and blames_cause(answer["lines"][0])
    assert (answer["config"]["params"], answer["config"]["trained_params"]) == (676, 132)
    assert "676, 132 trained" in Path(answer["run_dir"], "report.md").read_text()


@pytest.mark.full
def test_a_notebooks_cell_is_shown_with_its_source(monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(Path("ipython").resolve()))
    cells = [
        "import stepscope, time",
        "%env A=1\ndef pause():\n    time.sleep(0.01)  # cause",
        "while True:\n    pause()\n    stepscope.step()",
    ]
    command = script(f"""
        import nbclient, nbformat.v4 as format
        nbclient.execute(format.new_notebook(cells=[format.new_code_cell(cell) for cell in {cells!r}]))
    """)
    answer = profile(command, *WINDOW)
    place = answer["findings"][0]["where"][0]
    assert (place["file"], place["line"]) == ("In[2]", 3) and blames_cause(place)
    assert "at In[2]:3." in answer["verdict"]


@pytest.mark.parametrize("name", [name for name in run_names() if "." not in name])
def test_a_quantity_has_one_figure(name):
    answer = diagnosed(name)
    listed = {(line["line"], line["source"]): line["share"] for line in reversed(answer["lines"])}
    for found in answer["findings"]:
        if found["basis"] != "measured" or found["id"] == "non_finite":
            continue
        assert found["score"] >= 0.01
        said = f"{found['score']:.{1 if found['score'] < 0.0995 else 0}%}"
        assert said in re.findall(r"[\d.]+%", found["evidence"]), found["evidence"]
        for place in found["where"] if found["id"] in ("cpu_bound_preprocessing", "storage_bound") else ():
            assert place["share"] == pytest.approx(listed[place["line"], place["source"]], abs=0.005)
