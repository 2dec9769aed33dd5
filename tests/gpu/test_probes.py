"""Probes in CUDA graphs. These need a GPU, unless test_probes_standin.py runs them on the stand-in driver."""

import gc
import runpy
from pathlib import Path

import pytest
import torch
from stepscope.tensors import (
    CheckAction,
    PrintAction,
    RecordAction,
    TensorCheckError,
    TensorDebugError,
    TensorInputError,
    TensorProbe,
    TensorRecorder,
    TensorRun,
    compare_runs,
    compare_snapshots,
)


@pytest.fixture
def driver(request):
    """The stand-in, or None on real hardware."""
    if not request.config.pluginmanager.has_plugin("cuda_standin"):
        if not torch.cuda.is_available() or torch.version.hip:
            pytest.skip("needs an NVIDIA GPU")
        yield None
        return
    standin = request.getfixturevalue("standin_driver")
    yield standin
    assert standin.standin_take_violation() is None


@pytest.fixture
def x(driver):
    return torch.arange(1.0, 5.0, device="cpu" if driver else "cuda")


def captured(work):
    """Warms up on a side stream first, as PyTorch asks."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        work()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        work()
    return graph


def values(holder):
    return {tuple(each.key): each.tensor().tolist() for each in holder.observations}


def test_each_replay_fills_the_slots_and_is_counted(x, driver):
    probe = TensorProbe("p", [RecordAction()])
    graph = captured(lambda: probe(probe(probe(x * 2) + 1).sum(), name="total"))
    host_functions = driver and driver.standin_host_functions_run()
    before = probe.snapshot()
    assert before.replay_index == 0 and before.tensor().tolist() == [0] * 4

    graph.replay()
    first = probe.snapshot()
    x.neg_()
    graph.replay()
    graph.replay()
    third = probe.snapshot()
    assert values(first) == {("p", 0): [2, 4, 6, 8], ("p", 1): [3, 5, 7, 9], ("total", 0): 24}
    assert third.tensor("total").item() == -16 and third.observation().source_device == "cuda:0"
    assert (first.replay_index, third.replay_index, probe.replay_index.item()) == (1, 3, 3)
    assert probe.compare(first, third).first_issue.key == ("p", 0)
    assert host_functions == (driver and driver.standin_host_functions_run())


def test_a_slot_has_the_values_at_its_place_in_the_graph(x):
    probe = TensorProbe("p", [RecordAction()])
    graph = captured(lambda: probe(probe(x.clone()).mul_(10)))
    graph.replay()
    assert values(probe.snapshot()) == {("p", 0): [1, 2, 3, 4], ("p", 1): [10, 20, 30, 40]}


def test_odd_tensors(x):
    strict, probe = TensorProbe("p", [RecordAction()]), TensorProbe("p", [RecordAction()], non_contiguous="copy")
    odd = {"empty": x[:0], "scalar": x[2], "fp8": x.to(torch.float8_e4m3fn), "bool": x > 2, "turned": x.view(2, 2).t()}

    def work():
        for name, tensor in odd.items():
            probe(tensor, name=name)
        torch.ones_like(x)  # may take the memory of the contiguous copy
        if torch.cuda.is_current_stream_capturing():
            with pytest.raises(TensorInputError, match="not contiguous"):
                strict(odd["turned"])

    captured(work).replay()
    snapshot = probe.snapshot()
    assert values(snapshot) == {(name, 0): tensor.tolist() for name, tensor in odd.items()}
    assert snapshot.observation("turned").stride == (1, 2)


def test_printing_every_other_replay(x, capfd):
    probe = TensorProbe("p", [PrintAction(max_items=2, every=2)])
    graph = captured(lambda: probe(x + 0))
    for _ in range(5):
        graph.replay()
    torch.cuda.synchronize()
    lines = capfd.readouterr().err.splitlines()
    assert [line.split()[2] for line in lines] == ["replay=2", "replay=4"]
    assert lines[0].endswith("shape=[4] numel=4 min=1 max=4 mean=2.5 nan=0 inf=0 values=[1, 2, ...]")


def test_the_first_failed_check_is_kept(x):
    expected = TensorProbe("expected", [CheckAction([x.cpu().clone(), 1 / x.cpu()])])
    finite = TensorProbe("finite", [CheckAction()])
    graph = captured(lambda: finite(expected(1 / expected(x))))
    graph.replay()
    assert expected.check_status().ok and finite.check_status().ok
    x[2] = 0
    graph.replay()
    x[2] = 3
    graph.replay()
    status = expected.check_status()
    assert (status.ok, status.replay_index, status.order, status.key) == (False, 2, 0, ("expected", 0))
    with pytest.raises(TensorCheckError, match=r"replay=2 .* at \[2\] \(flat index 2\), is inf"):
        finite.assert_check_ok()


def test_a_probe_on_a_side_stream_sees_the_right_replay(x):
    probe, side = TensorProbe("p", [CheckAction()]), torch.cuda.Stream()

    def work():
        main = torch.cuda.current_stream()
        side.wait_stream(main)
        probe(x + 1, name="main")
        with torch.cuda.stream(side):
            probe(x.log(), name="side")
        main.wait_stream(side)

    graph = captured(work)
    graph.replay()
    x[0] = -1
    graph.replay()
    status = probe.check_status()
    assert (status.name, status.replay_index) == ("side", 2)


def test_gradients_of_a_captured_backward(x):
    probe, weight = TensorProbe("p", [RecordAction()]), torch.ones_like(x, requires_grad=True)

    def work():
        hidden = weight * x
        probe.watch_grad(hidden, name="gradient")
        torch.autograd.grad((hidden * hidden).sum(), weight)

    graph = captured(work)
    x.mul_(10)
    graph.replay()
    assert values(probe.snapshot()) == {("gradient", 0): [20, 40, 60, 80]}


def test_one_probe_in_several_graphs(x):
    probe = TensorProbe("p", [RecordAction()])
    small, large = captured(lambda: probe(x[:2] * 2)), captured(lambda: probe(probe(x * 3) + 1))
    other = captured(lambda: probe(-x, name="other"))
    large.replay()
    assert values(probe.snapshot()) == {("p", 0): [3, 6, 9, 12], ("p", 1): [4, 7, 10, 13]}
    small.replay()
    other.replay()
    snapshot = probe.snapshot()
    assert values(snapshot) == {("p", 0): [2, 4], ("other", 0): [-1, -2, -3, -4]} and snapshot.replay_index == 3


def test_replay_after_close(x, driver, capfd):
    gc.collect()
    with TensorProbe("p", [RecordAction()], when="always") as sweeper:
        sweeper(x)
    resources = driver and driver.standin_live_resources()
    with TensorProbe("p", [RecordAction(), PrintAction(), CheckAction()]) as probe:
        graph = captured(lambda: probe(x.add_(1)))
    later = TensorProbe("p", [RecordAction()], when="always")
    later(x)  # would be given the same pinned memory, had it been let go
    for _ in range(3):
        graph.replay()
    assert later.snapshot().tensor().tolist() == [2, 3, 4, 5] and x.tolist() == [5, 6, 7, 8]
    assert capfd.readouterr().err == ""
    graph.reset()
    later.close()
    assert resources == (driver and driver.standin_live_resources())


def test_a_probe_that_nothing_refers_to_still_prints(x, capfd):
    graph = captured(lambda: TensorProbe("passing", [PrintAction()])(x + 1))
    graph.replay()
    torch.cuda.synchronize()
    assert "probe=passing replay=1" in capfd.readouterr().err


def test_eager_slots_before_and_after_capture(x):
    probe = TensorProbe("p", [RecordAction(), CheckAction()], when="always")
    probe(x, name="warm-up")
    probe(x[:3])
    probe(x * 2)
    eager = probe.snapshot()
    assert eager.replay_index == 0 and eager.eager_overwrite_counts == {"p": 1}
    graph = captured(lambda: probe(probe(x * 2) * 1))
    graph.replay()
    replayed = probe.snapshot()
    assert values(replayed) == {("p", 0): [2, 4, 6, 8], ("p", 1): [2, 4, 6, 8]}
    assert any("overwr" in warning for warning in compare_snapshots(eager, replayed).warnings)
    probe(-x)
    assert values(probe.snapshot()) == {("p", 0): [-1, -2, -3, -4]}
    graph.replay()
    assert values(probe.snapshot()) == values(replayed)


def test_what_is_refused_during_capture_leaves_it_sound(x):
    probe = TensorProbe("p", [RecordAction(), CheckAction(x.cpu())])
    recorder = TensorRecorder(execution="eager")
    with recorder.record_point("a"), torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        probe(x * 1)
        for refused in (probe.snapshot, probe.check_status, probe.close, lambda: recorder.observe(x, name="x")):
            with pytest.raises(TensorDebugError, match=r"capture"):
                refused()
        with pytest.raises(TensorInputError, match="no expected tensor"):
            probe(x)
    graph.replay()
    assert values(probe.snapshot(synchronize=torch.cuda.current_stream())) == {("p", 0): [1, 2, 3, 4]}


def test_an_eager_run_against_a_graph_run(x):
    def first(recorder):
        return recorder.observe(recorder.observe(x * 2, name="hidden").sum(), name="sum", payload="summary")

    def second(recorder):
        return recorder.observe(x + 1, name="hidden")

    with (
        TensorRecorder(execution="eager") as eager,
        TensorRecorder(execution="cuda_graph", bundle_dir="graph") as graphed,
    ):
        with pytest.raises(TensorDebugError, match="nothing was captured"), graphed.record_point("early"):
            pass
        graphs = [captured(lambda: second(graphed)), captured(lambda: first(graphed))]
        for step in range(2):
            x.add_(1)
            with eager.record_point(str(step)):
                first(eager), second(eager)
            with graphed.record_point(str(step)):
                graphs[1].replay(), graphs[0].replay()
        graphs[0].replay()
        with pytest.raises(TensorDebugError, match="replayed inside"), graphed.record_point("idle"):
            pass
    loaded = TensorRun.load("graph")
    assert [point.replay_index for point in loaded.points] == [2, 4] and loaded.provenance["device"]["index"] == 0
    assert loaded["1"].observation("hidden", 1).tensor().tolist() == [4, 5, 6, 7]
    compare_runs(eager.result, loaded).assert_ok()


def test_a_compiled_function_in_a_graph(x, driver):
    probe = TensorProbe("p", [RecordAction()])
    if driver:
        pytest.skip("the imitation of CUDA's tensors does not pass through the compiler")
    compiled = torch.compile(lambda: probe(x * 2).sum(), fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        x.add_(1)
        compiled()
    assert probe.snapshot().tensor().tolist() == [10, 12, 14, 16] and probe.replay_index > 1


def test_the_example(x):
    runpy.run_path(f"{Path(__file__).parents[2]}/examples/tensors/probe_a_cuda_graph.py")["main"](x.device)
