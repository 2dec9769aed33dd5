"""A folder includes only the folders that it stands on."""

import re

from support import ROOT

LAYERS = [
    "base",
    "stats",
    "document",
    "capture",
    "platform",
    "bundle",
    "tensors",
    "memory",
    "evidence",
    "rules",
    "launch",
    "proof",
    "agents",
    "commands",
]
ALLOWED = {layer: set(LAYERS[: number + 1]) for number, layer in enumerate(LAYERS)}
ALLOWED["recorder"] = {*ALLOWED["tensors"], "recorder"}
ALLOWED["extension"] = {*ALLOWED["rules"], "recorder", "extension"}
ALLOWED["overlay"] = {"overlay"}
SHARED_CONSTANTS = {"launch/bounded/overlay_layout.h", "capture/overlay_link.h"}


def test_includes_point_downwards():
    wrong = [
        f"{path.relative_to(ROOT)} includes {header}"
        for path in ROOT.glob("src/*/*.[ch]")
        for header in re.findall(r'#include "(\w+/.+)"', path.read_text())
        if header.split("/")[0] not in ALLOWED[path.parent.name] and header not in SHARED_CONSTANTS
    ]
    assert not wrong


def test_only_the_extension_knows_python():
    users = {path.parent.name for path in ROOT.glob("src/*/*.[ch]") if "<Python.h>" in path.read_text()}
    assert users == {"extension"}
