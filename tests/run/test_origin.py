"""Whose code a file is, in real environments. The report and the recorder's Python side must agree."""

import os
import sys
import sysconfig
import textwrap
import venv
from pathlib import Path

import pytest
from support import PRELUDE, STEPS, finding, output_of, profile

LIBRARY = "import time\ndef wait():\n    time.sleep(0.01)\n"
LOOP = """
import helper
from stepscope._origin import owner
print(owner(__file__), owner(helper.__file__), flush=True)
while True:
    helper.wait()
    stepscope.step(samples=1)
"""


def environment(folder, **files):
    """Makes one, installs `files` as modules, and returns its interpreter and its library folder."""
    folder = Path(folder).absolute()
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for name, text in files.items():
        write(site / f"{name}.py", text)
    return folder / "bin" / "python", site


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(textwrap.dedent(text))
    return Path(path).absolute()


def check_blames_the_call(command, script):
    answer = profile(command)
    place = finding(answer, "hot_line")["where"][0]
    assert (Path(place["file"]).resolve(), place["source"]) == (script.resolve(), "helper.wait()")
    assert output_of(answer) == "user library\n"


@pytest.mark.parametrize("project", ["ml-packages", "site-packages", "lib/python3"])
def test_a_project_is_the_users_whatever_its_folder_is_called(project):
    python, _ = environment(f"{project}/.venv", helper=LIBRARY)
    script = write(f"{project}/train.py", STEPS + LOOP)
    check_blames_the_call([python, script], script)


@pytest.mark.parametrize(
    "words", [["-m", "lab.train"], ["-umlab.train", "-m", "helper"], ["-m", "cProfile", "-m", "lab.train"]]
)
def test_an_installed_package_that_is_run_with_m_is_the_users(words):
    python, site = environment("env", helper=LIBRARY)
    script = write(site / "lab/train.py", STEPS + LOOP)
    check_blames_the_call(["sh", "-c", " ".join([str(python), *words])], script)


def test_a_spawned_worker_knows_which_package_was_run():
    python, site = environment("env")
    write(
        site / "lab/work.py",
        "def ask():\n    from stepscope._origin import owner\n    print(owner(__file__), owner('<string>'))",
    )
    start = (
        "import multiprocessing, lab.work\nchild = multiprocessing.get_context('spawn').Process(target=lab.work.ask)\n"
    )
    write(site / "lab/__main__.py", STEPS + start + "child.start()\nchild.join()\ntrain()")
    assert output_of(profile([python, "-m", "lab"])) == "user unknown\n"


def test_an_editable_install_is_the_users():
    python, site = environment("env", helper=LIBRARY)
    script = write("checkout/src/lab.py", STEPS + LOOP)
    write(site / "__editable__.lab-1.0.pth", f"{script.parent}\n")  # as `pip install -e` leaves it
    write(site / "lab-1.0.dist-info/METADATA", "Name: lab\n")
    check_blames_the_call([python, write("env/bin/lab", "import lab")], script)


def test_libraries_are_found_in_a_target_folder_and_behind_a_link(monkeypatch):
    write("store/helper.py", LIBRARY)
    write("store/helper-1.0.dist-info/METADATA", "Name: helper\n")
    Path("vendor").symlink_to("store")
    monkeypatch.setenv("PYTHONPATH", str(Path("vendor").absolute()), prepend=os.pathsep)
    script = write("train.py", STEPS + "sys.path.insert(0, os.path.realpath('vendor'))" + LOOP)
    check_blames_the_call([sys.executable, script], script)


def test_an_environment_named_after_torch_and_a_checkout_of_torch():
    python, site = environment("torch/torch_env", helper=LIBRARY)
    installed = Path(sysconfig.get_path("purelib"))
    Path("pytorch").mkdir()
    Path("pytorch/torch").symlink_to(installed / "torch")
    write(site / "others.pth", f"{Path('pytorch').absolute()}\n{installed}\n")
    body = """
import helper
from stepscope._origin import owner
print(owner(torch.__file__), "pytorch/torch" in torch.__file__, flush=True)
class Net(nn.Linear):
    def forward(self, x):
        helper.wait()
        return super().forward(x)
model, optimizer = Net(16, 4), sgd()
for x, y in forever(DataLoader(data, 32)):
    learn(optimizer, x, y)
"""
    answer = profile([python, write("train.py", PRELUDE + body)], "--warmup-steps", 4, "--steps", 40, "--seconds", 0)
    assert finding(answer, "hot_line")["where"][0]["source"] == "helper.wait()"
    assert output_of(answer) == "library True\n"


@pytest.mark.parametrize(("words", "name"), [('-c "$(cat train.py)"', "<string>"), ("- < train.py", "<stdin>")])
def test_a_script_without_a_file_is_the_users(words, name):
    body = """
optimizer = sgd()
for x, y in forever(DataLoader(data, 32)):
    for row in x:
        time.sleep(0.0005)
    learn(optimizer, x, y)
"""
    write("train.py", PRELUDE + body)
    answer = profile(["sh", "-c", f"{sys.executable} {words}"])
    assert {place["file"] for found in answer["findings"] for place in found["where"]} == {name}
    assert not any("switched off" in limit for limit in answer["limits"])
