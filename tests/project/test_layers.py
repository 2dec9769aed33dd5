"""The layout that docs/maintainers/architecture.md describes: what may include what, and one name for one type."""

import graphlib
import re
from collections import defaultdict

import pytest
from support import ROOT

SOURCES = {path.relative_to(ROOT / "src").as_posix(): path.read_text() for path in ROOT.glob("src/**/*.[ch]")}
INCLUDES = [(name, header) for name, text in SOURCES.items() for header in re.findall(r'#include "(.+)"', text)]

LAYERS = [
    "base",
    "stats",
    "document",
    "platform",
    "capture",
    "bundle",
    "run",
    "tensors",
    "memory",
    "trace",
    "evidence",
    "findings",
    "report",
    "launch",
    "diverge",
    "compare",
    "fix",
    "agents",
    "commands",
]
ALLOWED = {layer: set(LAYERS[: number + 1]) for number, layer in enumerate(LAYERS)}
ALLOWED["recorder"] = {*ALLOWED["tensors"], "recorder"}
ALLOWED["extension"] = {*ALLOWED["launch"], "recorder", "extension"}
ALLOWED["overlay"] = {"overlay"}
SHARED_CONSTANTS = {"launch/bounded/overlay_layout.h", "capture/overlay_link.h"}


def layer(name):
    return name.split("/")[0]


def circle(edges):
    graph = defaultdict(set)
    for user, used in edges:
        graph[user] |= {used} - {user}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return None


def test_includes_point_downwards():
    assert [
        (name, header)
        for name, header in INCLUDES
        if header not in SOURCES or (layer(header) not in ALLOWED[layer(name)] and header not in SHARED_CONSTANTS)
    ] == []


@pytest.mark.parametrize("folder", ALLOWED)
def test_no_modules_include_each_other_in_a_circle(folder):
    """A module is a header and the source of the same name."""
    assert circle((name[:-2], header[:-2]) for name, header in INCLUDES if layer(name) == folder) is None


@pytest.mark.parametrize("folder", ALLOWED)
def test_no_subfolders_include_each_other_in_a_circle(folder):
    pairs = [(name.split("/"), header.split("/")) for name, header in INCLUDES]
    assert circle((a[1], b[1]) for a, b in pairs if a[0] == b[0] == folder and len(a) > 2 and len(b) > 2) is None


def test_a_circle_is_found():
    assert circle(["ab", "bc", "cc"]) is None and set(circle(["ab", "bc", "ca", "cd"])) == set("abc")


def type_names(text):
    text = re.sub(r"/\*.*?\*/", "", text, flags=re.S)
    for declaration in re.findall(r"^typedef(?:[^;{]*{\n.*?^}|[^;{]*{.*?})?([^;]*);", text, re.M | re.S):
        yield (re.search(r"\(\*(\w+)\)\(", declaration) or re.search(r"(\w+)\W*$", declaration))[1]


def test_no_type_name_is_used_twice():
    homes = defaultdict(set)
    for name, text in SOURCES.items():
        system = re.sub(r"_(linux|macos)\.c$", ".c", name)
        for kind in (kind for kind in type_names(text) if kind.startswith("sc_")):
            homes[kind].add(system)
    assert {"sc_arena", "sc_finding", "sc_findings", "sc_risk", "sc_sample_filter"} <= set(homes)
    assert {kind: sorted(names) for kind, names in homes.items() if len(names) > 1} == {}


def test_only_the_extension_knows_python():
    assert {layer(name) for name, text in SOURCES.items() if "<Python.h>" in text} == {"extension"}


def test_every_stored_record_asserts_its_size():
    formats = [name for name in SOURCES if name.endswith("format.h")] + ["launch/bounded/overlay_layout.h"]
    records = {
        kind for name in formats for kind in re.findall(r"^typedef struct {.*?^} (\w+);", SOURCES[name], re.M | re.S)
    }
    asserted = re.findall(
        r"(?:SC_ASSERT_BYTES|_Static_assert\(sizeof)\((\w+)", "".join(SOURCES[name] for name in formats)
    )
    assert {"sc_step_record", "sc_history", "sc_observed_record", "sc_overlay_filter"} <= records
    assert records - set(asserted) == {"sc_overlay_made", "sc_overlay_key"}  # these two are stored as text


@pytest.mark.parametrize("call", ["sc_control_create", "sc_environment_build"])
def test_every_run_is_prepared_in_one_place(call):
    assert [name for name, text in SOURCES.items() if f"= {call}(" in text] == ["launch/launch.c"]
