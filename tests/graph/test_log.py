"""A stored step graph that is missing, cut, damaged or too new costs only the look inside the model."""

import struct

import pytest
from replay import RUNS, answer_of, copy_of


def with_graph(change):
    folder = copy_of(RUNS / "inside_flow")
    (path,) = folder.glob("captures/*.graph")
    whole = answer_of(["diagnose", "RUN"], folder)
    if change is None:
        path.unlink()
    else:
        path.write_bytes(change(path.read_bytes()))
    answer = answer_of(["diagnose", "RUN"], folder)
    assert answer["phases"] == whole["phases"] and answer["error"] is None
    return answer, whole


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (None, "the command did not get that far"),
        (lambda data: b"", "the command did not get that far"),
        (lambda data: data[:2000], "the command did not get that far"),
        (lambda data: b"PK" + data[2:], "is no step graph"),
        (lambda data: data[:8] + struct.pack("<I", 2) + data[12:], "newer stepscope (format 2)"),
    ],
)
def test_without_a_whole_step_nothing_inside_is_checked(change, reason):
    answer, _ = with_graph(change)
    assert answer["model"] is None and "Healthy" not in answer["verdict"]
    assert any(reason in limit and "unfused_attention" in limit for limit in answer["limits"])


def test_a_cut_log_keeps_its_whole_steps():
    answer, whole = with_graph(lambda data: data[:-1001])
    assert answer["model"]["inspected"]["steps"] == whole["model"]["inspected"]["steps"] - 1
    assert (
        answer["model"]["flops_per_step"] == whole["model"]["flops_per_step"] and answer["model"]["utilization"] is None
    )


def test_a_record_of_an_unknown_type_is_skipped():
    answer, whole = with_graph(lambda data: data[:16] + struct.pack("<IIq", 200, 8, -1) + data[16:])
    assert answer["model"] == whole["model"]
