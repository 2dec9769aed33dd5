"""Stored runs from one H100, mostly of the scripts in tests/gpu. Only what the scripts make certain is checked."""

from typing import Any

import pytest
from replay import diagnosed
from support import finding

SETTINGS = {"pin_memory_off", "no_mixed_precision", "tf32_off", "cudnn_benchmark_off"}


def h100(name: str) -> Any:
    return diagnosed(f"h100/{name}")


def ids(answer: Any) -> set[str]:
    return {found["id"] for found in answer["findings"]}


@pytest.mark.parametrize(
    "name, samples, tokens, backward_calls, autocast",
    [
        ("no_reads", 4096, None, 1, []),
        ("good_settings", 64, None, 1, [["cuda", "bfloat16", True]]),
        ("hugging_face", 8, 8 * 512, 1, []),  # GPT-2; this and the last are stored without their traces
        ("hugging_face_accumulation", 2 * 4, 2 * 4 * 8, 2, []),  # a recording
        ("lightning", 64, None, 1, [["cuda", "float16", True]]),  # timm's ResNet-50, with four workers
    ],
)
def test_the_device_and_the_counts(
    name: str, samples: int, tokens: int | None, backward_calls: int, autocast: list[Any]
) -> None:
    answer = h100(name)
    counts = answer["per_step"]
    assert (counts["samples"], counts["tokens"], counts["backward_calls"]) == (samples, tokens, backward_calls)
    assert counts["optimizer_steps"] == 1 and answer["config"]["autocast"] == autocast
    assert answer["device"] == "cuda" and [gpu["name"] for gpu in answer["gpus"]] == ["NVIDIA H100 80GB HBM3"]


def test_a_read_is_named_and_costs_no_more_than_the_device_lost() -> None:
    answer = h100("read_in_loop")
    found = finding(answer, "host_sync_in_loop")
    assert found["where"][0]["source"] == "print(learn(optimizer, x, y).item(), flush=True)"
    assert answer["per_step"]["sync_calls"] == 1 and answer["phases"]["host_sync"] > 0.7
    assert 0 < found["score"] <= answer["operators"]["device_idle_share"] < 0.04


@pytest.mark.parametrize("name", ["no_reads", "traced_busy", "readings"])
def test_a_busy_device_has_no_measured_finding(name: str) -> None:
    answer = h100(name)
    assert answer["per_step"]["sync_calls"] == 0 and answer["operators"]["device_busy_share"] > 0.99
    assert {found["basis"] for found in answer["findings"]} == {"prior"} and "small_batch" not in ids(answer)


def test_the_drivers_readings() -> None:
    (gpu,) = h100("readings")["gpus"]
    assert (gpu["util_pct_mean"], gpu["mem_total_mib"]) == (100, 81559)


def test_a_device_that_waits_for_a_sleeping_host() -> None:
    answer = h100("traced_idle")
    assert answer["operators"]["device_idle_share"] > 0.99 and answer["gpus"][0]["util_pct_mean"] < 1
    first = answer["findings"][0]
    assert (first["id"], first["where"][0]["source"]) == ("hot_line", "time.sleep(0.05)")
    assert "small_batch" in ids(answer)


def test_a_setting_is_advised_only_while_it_is_off() -> None:
    assert ids(h100("default_settings")) >= SETTINGS and not ids(h100("good_settings")) & SETTINGS


def test_accumulation_with_memory_to_spare() -> None:
    assert "grad_accumulation_small_micro_batch" in ids(h100("hugging_face_accumulation"))


@pytest.mark.parametrize("name, out_of_memory", [("memory_leak", False), ("out_of_memory", True)])
def test_a_leak_has_its_line_its_holder_and_its_size(name: str, out_of_memory: bool) -> None:
    answer = h100(name)
    (leak,) = answer["findings"]
    assert (leak["id"], leak["where"][0]["source"]) == ("memory_leak", "history.append(x * 2)")
    assert (leak["numbers"]["holder"], leak["numbers"]["growth_mib_per_step"]) == ("history", 4 * 4096 * 4096 / 2**20)
    assert answer["out_of_memory"] is out_of_memory
