"""What is made of a device's timed steps, on made-up runs whose truth is plain."""

from pathlib import Path

import pytest
from made_up import write_driver, write_manifest, write_trainer
from support import ask, finding, run
from timeline import Timeline

CUDA = {"torch": {"device": "cuda"}, "loader": {"id": 1, "num_workers": 0}}
MODEL = {"forward": (30, 0), "backward": (70, 0)}
PACED = {"forward": (0, 40, 0, 40), "backward": (0, 60, 0, 60)}


def diagnosed(host_ms, device_ms, facts=CUDA, **how):
    write_trainer("run", 100, host_ms, facts, device_ms=device_ms, **how)
    write_manifest("run", settings={"profiler_steps": 5 if "trace" in facts else 0})
    return ask("diagnose", "run")


def measured(answer):
    return {found["id"]: round(found["score"], 2) for found in answer["findings"] if found["basis"] == "measured"}


def limited(answer, words):
    return any(words in limit for limit in answer["limits"])


def test_a_device_bound_job_is_told_so_wherever_its_host_waits():
    facts = {**CUDA, "optimizer": {"id": 0, "name": "AdamW", "tensors": 6, "foreach": False}}
    answer = diagnosed({"data": 40, "forward": 2, "backward": 3, "optimizer": 55}, MODEL, facts)
    assert answer["device_time"]["ms"] == pytest.approx({"forward": 30, "backward": 70, "optimizer": 0})
    assert measured(answer) == {} and answer["verdict"].startswith("The GPU is the bottleneck: it is busy 100%")
    assert finding(answer, "no_torch_compile") and "lower precision" in answer["next_step"]
    assert answer["phases"]["optimizer"] == pytest.approx(0.55)


def test_an_optimizer_that_is_slow_on_the_device_is_slow():
    facts = {**CUDA, "optimizer": {"id": 0, "name": "AdamW", "tensors": 6, "foreach": False}}
    answer = diagnosed({"forward": 195, "optimizer": 5}, {**MODEL, "optimizer": (100, 0)}, facts)
    assert measured(answer) == {"slow_optimizer": 0.5}


def test_a_wait_costs_no_more_than_the_lead_it_gave_up_and_idle_time_counts_once():
    answer = diagnosed({"data": 300, "forward": 20, "host_sync": 80}, {**MODEL, "data": (0, 300)}, syncs=1)
    assert measured(answer) == {"dataloader_bound": 0.75, "host_sync_in_loop": 0.2}
    assert answer["expected_gain"]["share"] == pytest.approx(0.75)
    assert "do not add up" in finding(answer, "host_sync_in_loop")["expected_effect"]


def test_a_stall_in_an_untimed_step_is_not_missed():
    usual = {"data": 10, "forward": 90}
    answer = diagnosed(usual, MODEL, untimed={9: {**usual, "data": 2010}})
    assert answer["device_time"]["busy_share"] == pytest.approx(0.5)
    assert measured(answer) == {"dataloader_bound": 0.5}


@pytest.mark.parametrize("phase", ["evaluation", "data"])
def test_rare_work_counts_by_how_often_it_comes_and_not_by_how_often_it_was_timed(phase):
    """Only step 9 is timed. It alone holds a validation pass, or a rollout, which keeps the device half busy."""
    usual = {"forward": 100}
    untimed = dict.fromkeys(set(range(1, 23)) - {9}, usual)
    answer = diagnosed({**usual, phase: 2000}, {**MODEL, phase: (1000, 990)}, untimed=untimed)
    time = answer["device_time"]
    assert (time["timed_steps"], time["ms"]["backward"]) == (1, pytest.approx(70))
    assert (time["busy"][phase], time["idle"][phase]) == pytest.approx((0.25, 0.25), abs=0.01)


def test_an_untimed_step_with_more_for_the_device_to_do_blames_no_wait():
    usual = {"forward": 10, "host_sync": 90}
    answer = diagnosed(usual, MODEL, syncs=1, untimed={9: {**usual, "host_sync": 2090}})
    assert answer["device_time"]["busy_share"] == pytest.approx(1) and measured(answer) == {}


def test_keeping_pace_with_the_host_is_said_to_be_a_guess():
    answer = diagnosed({"forward": 40, "backward": 60}, PACED)
    assert answer["device_time"]["guessed_share"] == 1 and limited(answer, "kept pace with the CPU")
    assert "upper bound" in finding(answer, "launch_bound")["evidence"]


@pytest.mark.parametrize("utilisation, found", [(0.3, {"launch_bound": 0.7}), (0.98, {})])
def test_the_driver_corrects_the_guess(utilisation, found):
    write_driver("run", utilisation)
    answer = diagnosed({"forward": 40, "backward": 60}, PACED)
    assert answer["device_time"]["busy_share"] == pytest.approx(utilisation)
    assert answer["device_time"]["corrected_by"] == "driver" and measured(answer) == found


def test_the_driver_does_not_overrule_what_is_certain():
    write_driver("run", 1)
    answer = diagnosed({"data": 195, "forward": 5}, {**MODEL, "data": (0, 100)})
    assert measured(answer) == {"dataloader_bound": 0.5} and limited(answer, "The driver shows the GPU busy for 100%")


def test_a_trace_corrects_the_guess():
    def step(t):
        t.launch("gemm", 60_000)
        t.host("cpu_op", "aten::stack", 100_000)

    Path("run/traces").mkdir(parents=True)
    Timeline().steps(step).save("run/traces/0.json")
    answer = diagnosed({"forward": 40, "backward": 60}, PACED, {**CUDA, "trace": {"name": "0.json", "steps": 5}})
    assert answer["device_time"]["corrected_by"] == "trace"
    assert answer["device_time"]["ms"] == pytest.approx({"forward": 24, "backward": 36, "optimizer": 0}, abs=0.1)


def test_without_events_the_driver_caps_every_finding():
    write_driver("run", 0.9)
    answer = diagnosed({"forward": 20, "host_sync": 80}, None, syncs=1)
    assert answer["device_time"]["source"] == "driver" and answer["device_time"]["ms"]["forward"] is None
    assert measured(answer) == {"host_sync_in_loop": 0.1}


def test_the_driver_of_a_shared_gpu_is_not_believed():
    write_driver("run", 0.9, other_processes=1, shared_since_ns=1)
    answer = diagnosed({"forward": 20, "host_sync": 80}, None, syncs=1)
    assert answer["device_time"] is None and measured(answer) == {} and "not checked" in answer["verdict"]


def test_a_rank_whose_device_starves_is_a_straggler_although_no_host_waits_for_it():
    for rank, host_ms, device_ms in [
        (0, {"data": 5, "forward": 195}, {"forward": (30, 0), "backward": (170, 0)}),
        (1, {"data": 195, "forward": 5}, {**MODEL, "data": (0, 100)}),
    ]:
        facts = {**CUDA, "job": {"rank": rank, "world_size": 2}}
        write_trainer("run", 100 + rank, host_ms, facts, device_ms=device_ms)
    write_manifest("run")
    answer = ask("diagnose", "run")
    straggler = finding(answer, "straggler_rank")
    assert (straggler["numbers"]["rank"], straggler["score"]) == (1, pytest.approx(0.5))
    assert answer["device_time"]["busy_share"] == pytest.approx(0.5)
    assert answer["device_time"]["ms"]["backward"] == pytest.approx(70)


def test_the_reports_show_the_device_beside_the_host():
    diagnosed({"data": 195, "forward": 5}, {**MODEL, "data": (0, 100)})
    assert "GPU: forward 15%, backward 35%, idle 50%" in run("diagnose", "run").stdout
    events = ask("report", "run", "--trace")["trace"]
    assert Path(events).read_text().count('"tid":0,"name":"backward"') == 20
    assert 'title="idle 50%"' in Path("run/report.html").read_text()
