"""stepscope.tensors on CPU tensors and NumPy arrays."""

import copy
import gc
import hashlib
import json
import pickle
import runpy
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from stepscope import memory, tensors
from stepscope.tensors import (
    CheckAction,
    PrintAction,
    RecordAction,
    TensorBundleError,
    TensorCheckError,
    TensorComparisonError,
    TensorDebugError,
    TensorInputError,
    TensorOwnershipError,
    TensorPayloadUnavailableError,
    TensorProbe,
    TensorRecorder,
    TensorRun,
    TensorRunGroup,
    compare_points,
    compare_run_groups,
    compare_runs,
    compare_snapshots,
)
from stepscope.tensors import TensorComparisonOptions as Options
from stepscope.tensors.postprocess import export_snapshots_to_tensorboard
from support import ROOT, ask, script

DTYPES = (
    "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 bfloat16 float32 float64 "
    "float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu"
)


def eager(*actions, **options):
    return TensorProbe("p", actions or [RecordAction()], when="always", **options)


def snapshot_of(value):
    probe = eager(non_contiguous="copy")
    assert probe(value) is value
    return probe.snapshot()


def run_of(points, **options):
    with TensorRecorder(execution="eager", **options) as recorder:
        for label, observed in points.items():
            with recorder.record_point(label):
                for name, value in observed.items():
                    recorder.observe(torch.as_tensor(value), name=name)
    return recorder.result


def raw(tensor):
    return tensor.dtype, tensor.shape, tensor.contiguous().flatten().view(torch.uint8).tolist()


@pytest.mark.parametrize(
    "name",
    [
        "find_the_first_nan",
        "compare_runs",
        "watch_drift",
        "compare_ranks",
        "export_to_tensorboard",
        pytest.param("look_inside_compile", marks=pytest.mark.full),
    ],
)
def test_examples(name):
    runpy.run_path(f"{ROOT}/examples/tensors/{name}.py")


@pytest.mark.parametrize("folder", [None, "run"])
def test_every_dtype_comes_back_bit_for_bit(folder):
    given = {name: torch.tensor([[1.0, 2, 4], [8, 16, 32]]).to(getattr(torch, name)) for name in DTYPES.split()}
    given |= {"scalar": torch.tensor(-0.0), "empty": torch.empty(2, 0)}
    run = run_of({"a": given}, bundle_dir=folder)
    point = (TensorRun.load(folder) if folder else run)["a"]
    assert {each.name: raw(each.tensor()) for each in point.observations} == {k: raw(v) for k, v in given.items()}
    assert point.observation("float8_e5m2").summary.mean == 10.5 and point.observation("int8").dtype is torch.int8
    if folder:
        assert len(safetensors.torch.load_file(next(Path(folder).rglob("*.safetensors")))) == len(given)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6.0).reshape(2, 3).T,
        np.arange(6, dtype=">i4"),
        np.arange(6, dtype=np.float16)[::-2],
        np.broadcast_to(np.uint8(7), (2, 2)),
        np.float32(1.5),
        np.zeros((0, 3), bool),
    ],
    ids=["turned", "big-endian", "reversed", "broadcast", "scalar", "empty"],
)
def test_numpy_arrays(array):
    snapshot = snapshot_of(array)
    found = snapshot.observation().numpy()
    assert (found.shape, found.dtype.name, found.tolist()) == (array.shape, array.dtype.name, array.tolist())
    assert compare_snapshots(snapshot, snapshot_of(array)).ok


def test_without_pytorch_a_killed_recorder_leaves_a_bundle():
    command = script("""
        import os, signal, sys
        import stepscope.tensors as st
        assert "numpy" not in sys.modules
        import numpy
        recorder = st.TensorRecorder(execution="eager", bundle_dir="a")
        with recorder.record_point("kept"):
            recorder.observe(numpy.arange(3), name="x")
        assert st.compare_runs(recorder.preview(), st.TensorRun.load("a")).matched_count == 1
        with recorder.record_point("lost"):
            assert "torch" not in sys.modules
            os.kill(os.getpid(), signal.SIGKILL)
    """)
    assert subprocess.run(command).returncode == -9
    run = TensorRun.load("a")
    assert not run.complete and [point.observation("x").tensor().tolist() for point in run.points] == [[0, 1, 2]]


def test_name_slots():
    probe, x = eager(), torch.ones(3)
    probe(x)
    probe(x[:1], name="other")
    x += 1
    first = probe.snapshot()
    probe(torch.tensor([7]))
    first.tensor().zero_()
    second = probe.snapshot()
    assert first.tensor().tolist() == [1, 1, 1] and second.tensor().tolist() == [7]
    assert list(second.by_key) == [("p", 0), ("other", 0)] and second.eager_overwrites == (("p", 1),)
    assert (second.snapshot_index, second.replay_index, probe.replay_index.item()) == (1, 0, 0)
    assert probe.compare(first, second).first_issue.kind == "metadata"
    assert pickle.loads(pickle.dumps(second)).tensor().tolist() == [7] and copy.deepcopy(probe) is probe
    with pytest.raises(ValueError, match="after"):
        probe.compare(second, first)
    with pytest.raises(TensorOwnershipError):
        probe.compare(first, snapshot_of(x))


def test_probes_that_do_nothing():
    waiting, off = TensorProbe("p", [RecordAction()]), eager(RecordAction(False), CheckAction(enabled=False))
    assert waiting("anything") == off("anything") == "anything"
    assert off.replay_index is None and off.check_status() == tensors.TensorCheckStatus(True, "", 0, -1, None, -1)
    with pytest.raises(TensorDebugError, match='when="always"'):
        waiting.snapshot()
    with pytest.raises(TensorDebugError, match="RecordAction"):
        off.snapshot()


def test_tensors_that_are_refused():
    freed = torch.ones(8)[4:]
    freed.untyped_storage().resize_(0)
    probe = eager(device="cpu")
    odd = {"dtype complex64": torch.ones(1, dtype=torch.cfloat), "dtype object": np.array([None]), "freed": freed}
    odd |= {
        "contiguous": torch.ones(2, 2).t(),
        "meta": torch.ones(1, device="meta"),
        "sparse": torch.eye(2).to_sparse(),
    }
    for why, value in odd.items():
        with pytest.raises(TensorInputError, match=why):
            probe(value)
    with pytest.raises(TensorInputError, match="wrapper"):
        torch.vmap(probe)(torch.ones(2, 2))
    with pytest.raises(TensorInputError, match="is for cuda:1"):
        eager(device=1)(torch.ones(1))
    with pytest.raises(TypeError, match="list"):
        probe([1])
    assert snapshot_of(torch.tensor(2j).conj().imag).tensor().item() == -2


@pytest.mark.parametrize(
    "make",
    [
        lambda: TensorProbe("", [RecordAction()]),
        lambda: TensorProbe("p", []),
        lambda: TensorProbe("p", [RecordAction]),
        lambda: TensorProbe("p", [RecordAction()], when="never"),
        lambda: eager(synchronize="cuda"),
        lambda: eager(synchronize=torch.device("cpu")),
        lambda: eager(CheckAction([1.0])),
        lambda: PrintAction(every=0),
        lambda: CheckAction(torch.ones(1), rtol=float("nan")),
        lambda: CheckAction(atol=0.1),
        lambda: Options(mode="close"),
        lambda: TensorRecorder(execution="graph", bundle_dir="a"),
        lambda: TensorRecorder(execution="eager", bundle_dir="a", rank=2, world_size=2),
        lambda: TensorRecorder(execution="eager", bundle_dir="a", run_metadata={"x": float("nan")}),
    ],
)
def test_bad_settings(make):
    with pytest.raises((TypeError, ValueError)):
        make()
    assert not Path("a").exists()


def test_printing(capfd):
    probe = eager(PrintAction(max_items=3, every=2))
    for _ in range(3):
        probe(torch.tensor([[0.1, torch.nan], [-torch.inf, 3]]), name="a\n\x1b[0mb")
    eager(PrintAction(summary=False))(np.array([2**63 - 1]))
    assert capfd.readouterr().err.splitlines() == [
        r"[stepscope] probe=p replay=0 name=a\x0a\x1b[0mb invocation=0 order=0 dtype=float32 shape=[2, 2] numel=4 "
        "min=0.1 max=3 mean=1.55 nan=1 inf=1 values=[0.1, nan, -inf, ...]",
        f"[stepscope] probe=p replay=0 name=p invocation=0 order=0 dtype=int64 shape=[1] values=[{2**63 - 1}]",
    ]


@pytest.mark.parametrize(
    ("action", "value", "passes"),
    [
        (CheckAction(torch.tensor(1.0).bfloat16()), torch.tensor(1.008).bfloat16(), True),
        (CheckAction(torch.tensor(1.0).bfloat16(), rtol=1e-5), torch.tensor(1.008).bfloat16(), False),
        (CheckAction(np.float32(1)), torch.tensor(1.008), False),
        (CheckAction(np.array([2**62]), atol=9), torch.tensor([2**62 + 1]), False),
        (CheckAction({("p", 0): np.array(np.nan)}), np.array(np.nan), False),
        (CheckAction({"p": np.array(np.nan)}, equal_nan=True), np.array(np.nan), True),
        (CheckAction(), torch.tensor([0, torch.nan]).to(torch.float8_e4m3fn), False),
        (CheckAction(), torch.tensor([-torch.inf]), False),
        (CheckAction(allow_inf=True), torch.tensor([-torch.inf]), True),
        (CheckAction(), torch.tensor([1]), True),
    ],
)
def test_checks(action, value, passes):
    probe = eager(action)
    probe(value)
    assert probe.check_status().ok == passes


def test_a_check_names_the_first_failure_and_refuses_other_forms():
    expected = torch.tensor([[1.0, 2.0]])
    probe = eager(CheckAction(expected, rtol=0, atol=0.25))
    expected.zero_()
    for wrong in (torch.ones(2), torch.ones(1, 2).double()):
        with pytest.raises(TensorInputError, match=r"expects dtype=float32 shape=\[1, 2\]"):
            probe(wrong)
    probe(torch.tensor([[1.0, 2.5]]))
    probe(torch.tensor([[9.0, 9.0]]))
    with pytest.raises(TensorInputError, match="order 1"):
        probe(expected, name="second")
    with pytest.raises(TensorCheckError, match=r"index 1\), is 2.5, expected 2 \(difference 0.5, tolerance 0.25\)"):
        probe.assert_check_ok()


def test_gradient_hooks_last_until_close():
    weight = torch.ones(2, requires_grad=True)
    with eager() as probe:
        assert probe.watch_grad(torch.ones(1)) is None
        with pytest.raises(TensorDebugError, match="require grad"):
            probe.watch_grad(torch.ones(1), strict=True)
        probe.watch_grad(weight)
        for _ in range(600):
            probe.watch_grad(weight * 2, name="passing")
        assert len(probe._hooks) < 300
        (3 * weight).sum().backward()
        assert probe.snapshot().tensor().tolist() == weight.grad.tolist() == [3, 3]
    assert not weight._backward_hooks
    probe.close()
    with pytest.raises(TensorDebugError, match="closed"):
        probe(weight)


def test_threads_share_a_recorder():
    recorder = TensorRecorder(execution="eager")

    def work(number):
        for _ in range(50):
            recorder.observe(np.full(1000, number), name=str(number))

    with recorder.record_point("a"):
        threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    seen = {(*each.key, each.summary.mean) for each in recorder.finish()["a"].observations}
    assert seen == {(str(number), call, number) for number in range(4) for call in range(50)}


def test_a_recorders_life(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    x, notes = torch.ones(2), {"lr": 1}
    with pytest.raises(KeyError), TensorRecorder(execution="eager", bundle_dir="a", payload="summary") as recorder:
        recorder.observe("ignored", name="x")
        with recorder.record_point("one", metadata=notes):
            recorder.observe(x, name="x")
            recorder.observe(x.add_(1), name="x", payload="full")
            for refused in (recorder.record_point("nested").__enter__, recorder.finish, recorder.close):
                with pytest.raises(TensorDebugError):
                    refused()
        notes["lr"] = 2
        preview = recorder.preview()
        with pytest.raises(ValueError):
            recorder.record_point("one").__enter__()
        with pytest.raises(ZeroDivisionError), recorder.record_point("two"):
            recorder.observe(x, name="lost") + 1 // 0
        with recorder.record_point("two"):
            recorder.observe(x, name="y")
        raise KeyError
    run = TensorRun.load("a")
    assert (len(preview.points), run.complete, run.rank, run.default_payload) == (1, False, 1, "summary")
    assert [list(point.by_key) for point in run.points] == [[("x", 0), ("x", 1)], [("y", 0)]]
    assert (
        run[0].metadata == {"lr": 1}
        and run[0].replay_index is None
        and run.descriptor() == recorder.result.descriptor()
    )
    assert run["one"].observation("x").summary.mean == 1 and run["one"].observation("x", 1).tensor().tolist() == [2, 2]
    with pytest.raises(TensorPayloadUnavailableError):
        run["one"].observation("x").tensor()
    with pytest.raises(FileExistsError):
        TensorRecorder(execution="eager", bundle_dir="a")
    with pytest.raises(TensorOwnershipError):
        run.point(run_of({"one": {}})[0])
    with pytest.raises(TensorDebugError):
        TensorRecorder(execution="eager", strict_scope=True).observe(x, name="x")
    assert issubclass(memory.MemoryDebugError, tensors.CudaGraphDebugError)


def test_a_damaged_payload_is_noticed():
    run_of({"a": {"x": [1.0, 2.0]}}, bundle_dir="a")
    plain, cached = (TensorRun.load("a", cache_tensors=each)["a"].observation("x") for each in (False, True))
    cached.tensor()
    file = next(Path("a").rglob("*.safetensors"))
    file.write_bytes(file.read_bytes()[:-1] + b"\x01")
    with pytest.raises(TensorBundleError):
        plain.tensor()
    with pytest.raises(TensorBundleError):
        TensorRun.load("missing")
    assert cached.tensor().tolist() == [1, 2]


def test_a_bundle_of_torch_cudagraph_debug():
    x = torch.tensor([1.0, 2.0]).bfloat16()
    ours = run_of({"a": {"x": x}})
    content = bytes(raw(x)[2])
    blob = Path("theirs/blobs", f"{hashlib.sha256(content).hexdigest()}.bin")
    blob.parent.mkdir(parents=True)
    blob.write_bytes(content)
    observation = ours[0].observation("x").descriptor() | {"blob_file": f"blobs/{blob.name}", "source_device": "cuda:0"}
    point = {key: value for key, value in ours[0].descriptor().items() if key != "run_id"}
    manifest = {key: value for key, value in ours.descriptor().items() if key != "point_count"}
    manifest |= {"schema": "torch-cudagraph-debug/tensor-run", "points": [point | {"observations": [observation]}]}
    Path("theirs/manifest.json").write_text(json.dumps(manifest))
    theirs = TensorRun.load("theirs")
    assert torch.equal(theirs["a"].observation("x").tensor(), x) and compare_runs(theirs, ours).ok
    assert compare_points(theirs[0], run_of({"a": {"x": 2 * x}})[0]).first_issue.max_abs_error == 2


def test_a_point_comparison():
    a = run_of({"a": {"same": [1], "slight": [1.0, 2.0], "broken": [[1.0], [2.0]], "gone": [1]}})["a"]
    b = run_of({"b": {"same": [1], "slight": [1.0, 2.5], "broken": [[torch.nan], [9.0]]}}, bundle_dir="b")["b"]
    result = compare_points(a, b)
    issue = result.first_issue
    assert (result.status, result.ok, result.conclusive, result.mismatched_count) == ("mismatch", False, True, 3)
    assert (issue.key, issue.first_mismatch_index, issue.max_abs_error) == (("slight", 0), (1,), 0.5)
    assert issue.candidate.tensor().tolist() == [1, 2.5] and result.observation_comparisons[-1].candidate is None
    worst = result.worst_observation_comparisons()
    assert [each.name for each in worst] == ["broken", "slight"] and np.isnan(worst[0].candidate_value)
    assert compare_points(a, b, options=Options(atol=1)).first_issue.name == "broken"
    with pytest.raises(TensorComparisonError, match="slight"):
        result.assert_ok()
    assert "same" in result.to_text() and "slight" in result.to_html(include_unchanged=False)
    written = result.write("report")
    assert json.loads(written["report.json"].read_text()) == result.to_dict() and "observations.csv" in written
    with pytest.raises(FileExistsError):
        result.write("report")
    assert pickle.loads(pickle.dumps(result)).to_text() == result.to_text()


def test_a_run_comparison_is_the_commands():
    a = run_of({"one": {"x": [1]}, "two": {"x": [2]}, "last": {}}, bundle_dir="a")
    b = run_of({"one": {"x": [1]}, "2": {"x": [3]}}, bundle_dir="b")
    result = compare_runs(a, b, point_mapping={"two": "2"})
    assert result.to_dict() == ask(
        "tensors", "compare-runs", a.bundle_dir, b.bundle_dir, "--point-map=two=2", exit_code=1
    )
    assert result.first_issue[0] == "two" and result.reference_only_points == ("last",)
    assert result.point_comparisons[1].to_dict() == compare_points(a["two"], b["2"]).to_dict()
    assert compare_runs(a, b).first_issue == ("two", None) and compare_runs(a, a).first_issue is None
    assert not a.compare("one", 1).ok
    with pytest.raises(ValueError):
        compare_runs(a, b, point_mapping={"three": "2"})
    summaries = [run_of({"a": {"x": [value]}}, payload="summary") for value in (1.0, 1.1)]
    assert compare_runs(*summaries).status == "inconclusive"


def test_groups():
    runs = [run_of({"a": {"x": [rank]}}, rank=rank, world_size=3, group_id="job") for rank in (2, 0, 1)]
    whole, partial = TensorRunGroup.from_runs(runs), TensorRunGroup.from_runs(runs[:2])
    assert (whole.ranks, whole.complete, partial.missing_ranks, whole[2]) == ((0, 1, 2), True, (1,), runs[0])
    assert [row.observation_count for row in whole.summary().rank_points] == [1, 1, 1]
    assert "rank_points.csv" in whole.summary().write("summary")
    assert compare_run_groups(whole, whole).ok and not compare_run_groups(whole, partial).ok
    assert compare_run_groups(partial, partial).status == "inconclusive"
    for wrong in (runs + runs[:1], [run_of({})]):
        with pytest.raises(TensorBundleError):
            TensorRunGroup.from_runs(wrong)
    with pytest.raises(TensorBundleError):
        TensorRunGroup.from_runs([])
    with pytest.raises(TensorBundleError):
        TensorRunGroup.load("summary")


def test_tensorboard_tags_skip_what_is_null():
    class Writer(list):
        def add_scalar(self, *event):
            self.append(event)

        add_histogram = add_scalar

    snapshots = [snapshot_of(torch.tensor([torch.nan])), snapshot_of(torch.empty(0))]
    export_snapshots_to_tensorboard(
        writer := Writer(), snapshots, tag_prefix="a/", step=lambda _: 7, write_histograms=True
    )
    assert writer == [("a/p/numel", 1, 7), ("a/p/numel", 0, 7)]


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.full)])
def test_compiled_code_is_observed_as_eager_code_is(backend):
    def loss(recorder, x, weight):
        hidden = recorder.observe(x @ weight, name="hidden")
        recorder.watch_grad(hidden, name="hidden.grad")
        recorder.observe((2 * hidden).t(), name="unused")
        result = recorder.observe(hidden.sin(), name="changing")
        return recorder.observe(result.mul_(3), name="changing").square().sum()

    def record(function):
        weight = torch.linspace(0, 1, 6).view(2, 3).requires_grad_()
        with TensorRecorder(execution="eager", non_contiguous="copy") as recorder:
            recorder.watch_grad(weight, name="weight.grad")
            for rows in (2, 2, 4):
                with recorder.record_point(str(len(recorder.preview().points))):
                    function(recorder, torch.linspace(0, 1, 2 * rows).view(rows, 2), weight).backward()
        return recorder.result

    torch._dynamo.reset()
    result = compare_runs(record(loss), record(torch.compile(loss, fullgraph=True, backend=backend)))
    assert result.ok and result.matched_count == 3 * 6 and not result.point_comparisons[0].warnings, result.to_text()


def test_a_probe_in_a_compiled_module_does_not_recompile():
    class Layer(torch.nn.Linear):
        def forward(self, x):
            self.probe.watch_grad(x, name="input.grad")
            self.probe(np.arange(3) + 1, name="array")
            return self.probe(super().forward(x))

    layer = Layer(2, 2)
    layer.probe = eager(RecordAction(), CheckAction())
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    compiled(torch.ones(2, requires_grad=True))
    with torch._dynamo.config.patch(error_on_recompile=True):
        output = compiled(x := torch.zeros(2, requires_grad=True))
    output.sum().backward()
    snapshot = layer.probe.snapshot()
    assert torch.equal(snapshot.tensor(), layer.bias) and torch.equal(snapshot.tensor("input.grad"), x.grad)
    assert snapshot.tensor("array").tolist() == [1, 2, 3]
    pending = compiled(x).sum()
    layer.probe.close()
    gc.collect()
    pending.backward()


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.full)])
def test_layers_with_a_probe_each_share_a_graph(backend):
    class Layer(torch.nn.Module):
        def __init__(self, name):
            super().__init__()
            self.probe = TensorProbe(name, [RecordAction()], when="always")

        def forward(self, x):
            hidden = self.probe(x * 2)
            self.probe.watch_grad(hidden, name="grad")
            return hidden * 3

    layers, x = [Layer(f"layer {number}") for number in range(3)], torch.ones(1, requires_grad=True) * 1
    torch._dynamo.reset()
    with torch._dynamo.config.patch(error_on_recompile=True):
        for layer in layers:
            x = torch.compile(layer, fullgraph=True, backend=backend)(x)
    x.backward()
    snapshots = [layer.probe.snapshot() for layer in layers]
    assert [(each.tensor().item(), each.tensor("grad").item()) for each in snapshots] == [(2, 108), (12, 18), (72, 3)]
