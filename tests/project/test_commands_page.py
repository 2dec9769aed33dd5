"""docs/reference/commands.md is what the commands' help says today."""

import re
import subprocess
import sys

from support import ROOT, run

PAGE = ROOT / "docs/reference/commands.md"


def test_the_page_is_up_to_date():
    fresh = subprocess.check_output([sys.executable, ROOT / "scripts/commands-page"], text=True)
    assert PAGE.read_text() == fresh, "docs/reference/commands.md is stale: run `make docs`, and commit the result"


def test_the_page_has_every_command_and_flag():
    sections = dict(re.findall(r"^## `(.*?)`\n(.*?)(?=^#)", PAGE.read_text(), re.M | re.S))
    assert list(sections) == re.findall(r"^  ([a-z-]+(?: [a-z-]+)?)(?:  |$)", run("--help").stdout, re.M)
    for command, section in sections.items():
        flags = re.findall(r"^  (--[a-z-]+)", run(*command.split(), "--help").stdout, re.M)
        assert [flag for flag in flags if not re.search(f"`{flag}[ `]", section)] == [], command
