"""The ways to install stepscope, each used from outside the checkout on a script in another environment."""

import json
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from support import ROOT, SHORT, profile, run, script

MARKING = "import stepscope\nwhile True: stepscope.step(samples=3)"


def install_and_profile(source):
    venv.create("tool env é", with_pip=False)
    python = "tool env é/bin/python"
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "-q", str(source)], check=True)
    Path("linked").symlink_to("tool env é/bin/stepscope")
    venv.create("training", with_pip=False)
    command = ["./linked", "profile", "--json", *map(str, SHORT), "--", "training/bin/python", script(MARKING)[1]]
    answer = json.loads(subprocess.check_output(command))
    assert (answer["source"], answer["per_step"]["samples"]) == ("hook", 3)
    assert subprocess.check_output([python, "-m", "stepscope", "--version"], text=True).startswith("stepscope ")


def test_from_the_wheel():
    wheels = list(ROOT.glob("dist/stepscope-*-abi3-*.whl"))
    if not wheels:
        pytest.skip("`make test` builds the wheel")
    install_and_profile(wheels[0])


@pytest.mark.full
def test_from_an_sdist():
    subprocess.run([sys.executable, "-m", "build", "--sdist", "--outdir", ".", ROOT], check=True)
    install_and_profile(next(Path().glob("stepscope-*.tar.gz")).resolve())


@pytest.mark.full
def test_from_a_git_url():
    install_and_profile(f"git+{ROOT.as_uri()}")


def test_an_executable_copied_from_its_wheel_can_only_read():
    answer = profile(script(MARKING))
    Path("bin").mkdir()
    alone = shutil.copy(shutil.which("stepscope"), "bin")
    assert subprocess.check_output([alone, "diagnose"], env={}, text=True) == run("diagnose", answer["run_dir"]).stdout
    done = subprocess.run([alone, "profile", "true"], capture_output=True, text=True)
    assert done.returncode == 2 and "cannot find the Python package" in done.stderr
