"""Profiles the scripts of tests/graph, and reads the answer's `model`."""

import sys

from support import ROOT, profile

SCRIPTS = ROOT / "tests" / "graph" / "scripts"
WINDOW = ("--warmup-steps", 3, "--steps", 8, "--seconds", 0, "--profiler-steps", 0)
RULES = {
    "unfused_attention",
    "wide_dtype",
    "needless_backward",
    "dense_embedding_gradient",
    "rebuilt_constant",
    "discarded_output",
    "many_optimizer_groups",
    "hot_model_line",
}


def command(script, *words, python=sys.executable):
    return [str(python), str(SCRIPTS / script), *map(str, words)]


def inspected(script, *words, python=sys.executable):
    return profile(command(script, *words, python=python), *WINDOW)


def by_name(rows):
    return {row["name"]: row for row in rows}


def times(row):
    return row["forward_ms"], row["backward_ms"], row["recompute_ms"]


def inside_findings(answer):
    return {found["id"]: found for found in answer["findings"] if found["id"] in RULES}
