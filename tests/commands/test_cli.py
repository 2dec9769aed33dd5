"""What holds for every command of the executable."""

import re
import shlex
import tomllib

import pytest
from support import ROOT, run

COMMANDS = re.findall(r"^  ([a-z-]+(?: [a-z-]+)?)  ", run("--help").stdout, re.MULTILINE)


def test_version_is_the_package_s():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run("--version").stdout == f"stepscope {version}\n"


def test_help_lists_the_commands():
    assert {"profile", "diagnose", "report", "compare", "fix", "setup", "mcp"} <= set(COMMANDS)


def test_help_groups_the_commands_by_question_with_the_advanced_ones_last():
    groups = [paragraph.splitlines() for paragraph in run("--help").stdout.split("\n\n")[2:-2]]
    assert groups[0][0] == "Why is training slow?" and groups[0][1].startswith("  profile ")
    assert all(len(lines) > 1 for lines in groups)
    advanced = [lines[0].startswith("Advanced") for lines in groups]
    assert advanced == sorted(advanced) and any(advanced)
    assert COMMANDS.index("tensors diverge") < COMMANDS.index("completion") < COMMANDS.index("memory summary")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_is_in_sentences_and_names_flags_as_they_are_typed(command):
    text = run(*command.split(), "--help").stdout
    options = text.split("\noptions:\n")[1].split("\nexample:\n")[0]
    for option in re.split(r"\n  (?=\S)", options):
        meaning = " ".join(re.split(r"\s{2,}", option.strip(), maxsplit=1)[1].split())
        assert re.fullmatch(r"[A-Z].*\.( \(default: .*\))?", meaning), option
    assert [
        flag for flag in re.findall(r"^  --([a-z-]+)", options, re.M) if f"`{flag.replace('-', '_')}`" in text
    ] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_that_uses_its_options(command):
    done = run(*command.split(), "--help")
    assert done.returncode == 0 and done.stderr == ""
    options, example = done.stdout.split("\nexample:\n")
    assert example.startswith(f"  stepscope {command}")
    words = shlex.split(example)
    flags = {word for word in words[: words.index("--") if "--" in words else None] if word.startswith("--")}
    listed = set(re.findall(r"^  (--[a-z-]+)", options, re.MULTILINE))
    assert flags <= listed
    assert ("--json" in listed) == (command not in ("mcp", "watch"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name a command"),
        (["profle"], "did you mean profile?"),
        (["profile", "--json"], "profile needs"),
        (["profile", "--json", "--seconds", "nan", "--", "true"], "--seconds needs a number"),
        (["report", "--json", "no-such-run"], "no-such-run"),
    ],
)
def test_a_usage_error_goes_to_stderr(words, message):
    done = run(*words)
    assert (done.returncode, done.stdout) == (2, "")
    last = done.stderr.splitlines()[-1]
    assert last.startswith("stepscope: ") and message in last
