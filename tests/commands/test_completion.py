"""Completion, as the shells themselves do it."""

import os
import pty
import shutil
import subprocess

import pytest


def in_bash(line):
    program = (
        """eval "$(stepscope completion bash)"; COMP_LINE=$1 COMP_POINT=${#1}; _stepscope; echo "${COMPREPLY[@]}" """
    )
    return subprocess.check_output(["bash", "-c", program, "-", line], text=True).split()


@pytest.mark.parametrize(
    "line, offered",
    [
        ("stepscope pro", ["profile"]),
        (" /a/stepscope  mem", ["memory"]),
        ("stepscope memory t", ["table", "timeline"]),
        ("stepscope memory profile --max", ["--max-peak"]),
        ("stepscope compare --json --require ", ["keep", "no-regression"]),
        ("stepscope completion ", ["bash", "zsh", "fish"]),
        ("stepscope profile --out ", []),
        ("stepscope diagnose ", []),
        ("stepscope profile -- python train.py --s", []),
        ("stepscope $(touch ran) '", []),
    ],
)
def test_bash(line, offered):
    assert in_bash(line) == offered and not os.listdir()


@pytest.mark.skipif(not shutil.which("fish"), reason="fish is not installed")
def test_fish():
    program = "stepscope completion fish | source; complete -C 'stepscope memory profile --max'"
    assert subprocess.check_output(["fish", "--no-config", "-c", program], text=True).split() == ["--max-peak"]


@pytest.mark.skipif(not shutil.which("zsh"), reason="zsh is not installed")
def test_zsh():
    ours, theirs = pty.openpty()
    with subprocess.Popen(["zsh", "-fi"], stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True) as shell:
        os.write(ours, b'autoload compinit; compinit -uD; eval "$(stepscope completion zsh)"\n')
        os.write(ours, b"stepscope comple\tfi\t> out\nexit\n")
        os.close(theirs)
        with pytest.raises(OSError):  # once the shell has gone
            while os.read(ours, 4096):
                pass
    os.close(ours)
    with open("out") as out:
        assert shell.returncode == 0 and out.read().startswith("complete -c stepscope")
