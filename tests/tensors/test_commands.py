"""The six `stepscope tensors` commands that read bundles and checkpoints."""

import csv
import json
import os
import resource
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import ROOT, ask, run
from tensor_files import bundle, checkpoint

SAMPLE = ROOT / "tests" / "samples" / "tensor-bundle-v1"
X = np.arange(6, dtype=np.float32).reshape(2, 3)
NAN = np.array([1, np.nan], np.float32)
MATCH, VALUE, METADATA = ("match", "match"), ("mismatch", "value"), ("mismatch", "metadata")
UNKNOWN = ("inconclusive", "payload")


def compare(command, *args):
    done = run("tensors", f"compare-{command}", *args, "--json")
    answer = json.loads(done.stdout or pytest.fail(done.stderr))
    assert done.returncode == (answer["status"] != "match")
    return answer


def refusal(*args):
    done = run("tensors", *args)
    assert done.returncode == 2, done.stdout
    return done.stderr


def edit(path, change):
    document = json.loads(Path(path).read_text())
    change(document)
    Path(path).write_text(json.dumps(document))


def raw_checkpoint(path, header, data=b""):
    text = json.dumps(header).encode() if isinstance(header, dict) else header
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def entry(dtype, shape, start, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


@pytest.mark.parametrize(
    ("reference", "candidate", "payload", "options", "expected"),
    [
        (X, X * np.float32(1 + 2e-6), "full", "", MATCH),
        (X, X * np.float32(1 + 2e-6), "full", "--mode exact", VALUE),
        (X, X + 1, "full", "--atol 1", MATCH),
        ([2.0], [1.0], "full", "--rtol 0.5 --atol 0", MATCH),
        ([1.0], [2.0], "full", "--rtol 0.5 --atol 0", VALUE),
        ([1000], [1001], "full", "--rtol 1 --atol 5", VALUE),
        ([True], [False], "full", "--atol 5", VALUE),
        ([0.0], [-0.0], "full", "", MATCH),
        ([0.0], [-0.0], "full", "--mode exact", VALUE),
        ([np.inf], [np.inf], "full", "", MATCH),
        ([np.inf], [1e30], "full", "--rtol 1", VALUE),
        (NAN, NAN, "full", "", VALUE),
        (NAN, NAN, "full", "--equal-nan", MATCH),
        (NAN, NAN, "full", "--mode exact", MATCH),
        ([np.nan], [-np.nan], "full", "--mode exact", VALUE),
        ([np.nan], [-np.nan], "full", "--mode exact --equal-nan", MATCH),
        (X, X.reshape(3, 2), "full", "", METADATA),
        (X, np.asfortranarray(X), "full", "", METADATA),
        (X, np.asfortranarray(X), "full", "--ignore-layout", MATCH),
        (X, X.astype(np.float16), "full", "", METADATA),
        (X / 7, (X / 7).astype(np.float16), "full", "--promote-dtypes", MATCH),
        (X / 7, (X / 7).astype(np.float16), "full", "--promote-dtypes --mode exact", VALUE),
        (X, X.astype(np.int8), "full", "--promote-dtypes --mode exact", MATCH),
        (np.uint64([2**64 - 1]), np.int64([-1]), "full", "--promote-dtypes", VALUE),
        (np.zeros((0, 3)), np.zeros((0, 3)), "full", "", MATCH),
        (1.0, 2.0, "full", "", VALUE),
        (X, X, "summary", "", MATCH),
        (X, X + 1, "summary", "", UNKNOWN),
        (X, X + 1, "summary", "--mode exact", VALUE),
        (NAN, NAN, "summary", "", VALUE),
        (NAN, NAN, "summary", "--equal-nan", MATCH),
        ([np.nan], [-np.nan], "summary", "--mode exact --equal-nan", UNKNOWN),
        (X, X.view(np.int32), "summary", "--promote-dtypes --mode exact", UNKNOWN),
    ],
)
def test_the_rules(reference, candidate, payload, options, expected):
    sides = bundle("a", {"p": {"x": reference}}), bundle("b", {"p": {"x": candidate}}, payload)
    answer = compare("points", *sides, *options.split())
    (found,) = answer["observation_comparisons"]
    assert (found["status"], found["kind"]) == expected
    assert (answer["status"], answer["conclusive"]) == (expected[0], expected != UNKNOWN)


def test_a_mismatch_gives_its_place_and_exact_values():
    large = np.full((2, 2), 2**62)
    reference = [("h", X), ("h", X), ("ids", large), ("gone", X)]
    candidate = [("new", X), ("ids", large + np.array([[0, 0], [1, 0]])), ("h", X), ("h", np.where(X > 3, np.inf, X))]
    answer = compare("points", bundle("a", {"p": reference}), bundle("b", {"p": candidate}))
    _, second, ids, *_ = rows = answer["observation_comparisons"]
    assert [row["kind"] for row in rows] == ["match", "value", "value", "reference_only", "candidate_only"]
    assert answer["first_issue"] == {"reference_point": "p", "candidate_point": "p", **second}
    assert (second["first_mismatch_index"], second["candidate_value"], second["max_abs_error"]) == ([1, 1], "inf", None)
    assert (ids["first_mismatch_index"], ids["candidate_value"], ids["max_abs_error"]) == ([1, 0], 2**62 + 1, 1)
    assert answer["worst_order"] == [1, 2]
    assert '"h[1]": 2 of 6 values differ, first at [1, 1]: 4 against inf' in answer["verdict"]


def test_another_order_only_warns():
    answer = compare("points", bundle("a", {"p": {"x": X, "y": X}}), bundle("b", {"p": {"y": X, "x": X}}))
    assert answer["status"] == "match"
    assert "another order" in answer["warnings"][0]


@pytest.mark.parametrize(
    ("labels", "complete", "status"),
    [
        ("abc", True, "match"),
        ("cba", True, "match"),
        ("ab", True, "mismatch"),
        ("ab", False, "inconclusive"),
        ("", False, "inconclusive"),
        ("ac", False, "mismatch"),
        ("abcd", False, "mismatch"),
    ],
)
def test_a_point_on_one_side_is_a_mismatch_unless_the_other_run_crashed_before_it(labels, complete, status):
    whole = bundle("whole", {label: {"x": X} for label in "abc"})
    other = bundle("other", {label: {"x": X} for label in labels}, complete=complete)
    forth, back = compare("runs", whole, other), compare("runs", other, whole)
    assert forth["status"] == back["status"] == status
    assert forth["reference_only_points"] == back["candidate_only_points"] == sorted(set("abc") - set(labels))


def test_mapped_points_come_before_equal_labels():
    bundle("a", {"step=1": {"x": X}, "step=2": {"x": X + 1}, "end": {"x": X}})
    bundle("b", {"step=2": {"x": X}, "step=3": {"x": X + 1}, "end": {"x": X}})
    assert compare("runs", "a", "b", "--point-map", "step=1=step=2", "--point-map", "step=2=step=3")["ok"]
    assert compare("runs", "a", "b", "--point-map", "step=1=step=2")["reference_only_points"] == ["step=2"]
    assert "one-to-one" in refusal("compare-runs", "a", "b", "--point-map", "end=end", "--point-map", "step=1=end")
    assert 'b has no point "nil"' in refusal("compare-runs", "a", "b", "--point-map", "end=nil")
    assert "REFERENCE_LABEL=" in refusal("compare-runs", "a", "b", "--point-map", "end")
    assert "--reference-point" in refusal("compare-points", "a", "b")


def test_a_series_names_the_point_where_drift_starts():
    bundle("a", {f"replay {i}": {"x": X + max(0, i - 2)} for i in range(5)})
    answer = compare("point-series", "a", "--reference-point", "replay 0")
    assert [point["ok"] for point in answer["point_comparisons"]] == [True, True, True, False, False]
    assert answer["first_issue"]["candidate_point"] == "replay 3"
    assert answer["worst_observation_comparisons"][0]["candidate_point"] == "replay 4"


def job(path, ranks=(0, 1), last=X, labels="ab", **fields):
    for rank in ranks:
        is_last = rank == ranks[-1]
        points = {label: {"x": last if is_last and label == "b" else X} for label in (labels if is_last else "ab")}
        own = {"world_size": 2, "complete": labels == "ab" or not is_last}
        bundle(f"{path}/rank{rank}", points, rank=rank, group_id="job", **own | fields)
    return path


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({}, "match", "4 tensors"),
        ({"last": X + 1}, "mismatch", 'at point "b" of rank 1'),
        ({"ranks": [0]}, "inconclusive", "has no rank 1"),
        ({"ranks": [0], "last": X + 1}, "mismatch", "of rank 0"),
        ({"ranks": [0], "world_size": 1}, "mismatch", "has no rank 1"),
        ({"labels": "a"}, "inconclusive", 'stopped before point "b" of rank 1'),
        ({"world_size": None}, "inconclusive", "no world size"),
        ({"complete": False}, "inconclusive", "did not finish"),
    ],
)
def test_groups_match_only_when_whole(change, status, words):
    answer = compare("run-groups", job("a"), job("b", **change))
    assert answer["status"] == status
    assert words in answer["verdict"]


def test_a_group_summary_finds_the_rank_with_a_nan():
    answer = ask("tensors", "group-summary", job("a", last=NAN, world_size=3), "--output", "report")
    assert 'first NaN is in "x" at point "b" of rank 1' in answer["verdict"]
    assert (answer["missing_ranks"], answer["complete"]) == ([2], False)
    table = Path("report/rank_points.csv").read_text().splitlines()
    assert [row["nan_count"] for row in csv.DictReader(table)] == list("0001")
    edit("a/rank1/manifest.json", lambda manifest: manifest.update(execution="cuda_graph"))
    assert "execution differs" in refusal("group-summary", "a")


def test_reports_keep_names_as_text_and_replace_only_their_own_files():
    name = "=<script>x</script>\x1b[2J"
    compare("run-groups", job("j"), "j", "--output", "report")
    Path("report/notes.txt").write_text("mine")
    sides = [checkpoint(side, {name: [value], "same": X}) for side, value in (("a", -1.25e-20), ("b", 1.0))]
    assert "not empty" in refusal("compare-points", *sides, "--output", "report")
    done = run("tensors", "compare-points", *sides, "--output", "report", "--overwrite", "--only-changed")
    files = {path.name: path.read_text() for path in Path("report").iterdir()}
    assert set(files) == {"notes.txt", "observations.csv", "report.txt", "report.json", "report.html"}
    assert "report/report.html" in done.stdout
    assert "same" not in done.stdout
    assert "\x1b" not in done.stdout
    assert "<script>x" not in files["report.html"]
    assert len(json.loads(files["report.json"])["observation_comparisons"]) == 2
    first, _ = csv.DictReader(files["observations.csv"].splitlines())
    assert first["name"].startswith("'=")
    assert float(first["reference_value"]) == -1.25e-20


def test_the_sample_bundle_opens_here_and_in_safetensors():
    answer = ask("tensors", "summary", SAMPLE)
    assert (answer["point_labels"], answer["summary_payload_count"]) == (["step 0", "step 1"], 2)
    stored = load_file(SAMPLE / "tensors" / "0001.safetensors")
    np.testing.assert_array_equal(stored["hidden#1"], X + 1)
    assert compare("runs", SAMPLE, SAMPLE)["matched_count"] == 8
    found = compare("points", SAMPLE, "--reference-point", "step 0", "--candidate-point", "step 1")["first_issue"]
    assert (found["name"], found["invocation_index"], found["max_abs_error"]) == ("hidden", 1, 1)


def test_a_bundle_that_was_cut_short_keeps_its_whole_points():
    shutil.copytree(SAMPLE, "cut")
    edit("cut/manifest.json", lambda manifest: manifest.update(complete=False))
    os.truncate("cut/points.jsonl", Path("cut/points.jsonl").stat().st_size - 20)
    answer = compare("runs", SAMPLE, "cut")
    assert (answer["status"], answer["matched_count"]) == ("inconclusive", 4)


@pytest.mark.parametrize("ours", [True, False])
@pytest.mark.parametrize(
    ("damage", "words"),
    [("flip", "SHA-256"), ("link", "outside the bundle"), ("pipe", "not a regular file"), ("gone", "cannot read")],
)
def test_a_payload_that_changed_or_leads_outside_is_refused(ours, damage, words):
    shutil.copytree(SAMPLE, "a") if ours else bundle("a", {"p": {"x": X}})
    payload = min(Path("a").glob("*/*"))
    content = payload.rename("outside").read_bytes()
    if damage == "flip":
        payload.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    elif damage == "link":
        payload.symlink_to(Path("outside").resolve())
    elif damage == "pipe":
        os.mkfifo(payload)
    assert words in refusal("compare-runs", "a", "a")


@pytest.mark.parametrize("file", ["../outside.safetensors", "{here}/outside.safetensors"])
def test_a_point_cannot_name_a_file_outside(file):
    shutil.copytree(SAMPLE, "a")
    shutil.copy("a/tensors/0000.safetensors", "outside.safetensors")
    points = Path("a/points.jsonl")
    points.write_text(points.read_text().replace("tensors/0000.safetensors", file.format(here=Path.cwd())))
    assert "outside the bundle" in refusal("summary", "a")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"blob_file": "../x.bin"}, "blob_file"),
        ({"sha256": "../" * 21 + "x"}, "sha256"),
        ({"shape": [2**40, 2**40]}, "shape"),
        ({"shape": [-2, -3]}, "shape"),
        ({"stride": [1]}, "stride"),
        ({"nbytes": 8}, "nbytes"),
        ({"dtype": "float3"}, "dtype"),
        ({"summary": {"numel": 6}}, "summary"),
        ({"payload": "some"}, "payload"),
        ({"name": "y"}, "two tensors"),
    ],
)
def test_a_damaged_record_is_named(change, words):
    bundle("a", {"p": {"x": X, "y": X}})
    edit("a/manifest.json", lambda manifest: manifest["points"][0]["observations"][0].update(change))
    assert words in refusal("summary", "a")


@pytest.mark.parametrize(
    ("header", "size", "words"),
    [
        ({"x": entry("F32", [2], 0, 8)}, 4, "ends after the file"),
        ({"x": entry("F32", [2], 0, 8)}, 9, "follow its last"),
        ({"x": entry("F32", [3], 0, 8)}, 8, "does not fit"),
        ({"x": entry("F32", [2**62, 4], 0, 0)}, 0, "does not fit"),
        ({"x": entry("U8", [1] * 65, 0, 1)}, 1, "64 dimensions"),
        ({"x": entry("U8", [4], 0, 4), "y": entry("U8", [4], 2, 6)}, 6, "overlaps"),
        (b"[" * 1000 + b"]" * 1000, 0, "nested"),
        (b"{", 0, "not valid JSON"),
    ],
)
def test_a_damaged_checkpoint_is_named(header, size, words):
    assert words in refusal("summary", raw_checkpoint("bad", header, bytes(size)))


def test_other_files_are_told_apart():
    Path("model.pt").write_bytes(b"PK\3\4" + bytes(range(1, 99)))
    assert "torch.save" in refusal("summary", "model.pt")
    assert "not a bundle of tensors" in refusal("summary", SAMPLE.with_name("memory-bundle-v1"))
    assert "not a bundle or a checkpoint" in refusal("summary", ".")
    assert "name a candidate" in refusal("compare-points", checkpoint("a", {"x": X}))


def test_shards_are_one_checkpoint_in_the_order_of_its_layers():
    weights = {f"layers.{i}.weight": X for i in (1, 2, 10)}
    checkpoint("whole.safetensors", weights)
    for name in weights:
        checkpoint(f"shards/{name}.safetensors", {name: X if "1." in name else X + 1})
    assert compare("points", "whole.safetensors", "shards")["first_issue"]["name"] == "layers.2.weight"
    shutil.copy("whole.safetensors", "shards/consolidated.safetensors")
    assert "two tensors" in refusal("summary", "shards")
    index = Path("shards/model.safetensors.index.json")
    index.write_text(json.dumps({"weight_map": {name: f"{name}.safetensors" for name in weights}}))
    assert compare("points", "whole.safetensors", "shards")["mismatched_count"] == 2
    index.write_text(json.dumps({"weight_map": {"x": "../whole.safetensors"}}))
    assert "not in that folder" in refusal("summary", "shards")


def test_a_checkpoint_compares_with_a_recorded_digest():
    assert compare("points", checkpoint("a", {"x": X}), bundle("b", {"p": {"x": X}}, "summary"))["ok"]
    assert not compare("points", checkpoint("c", {"x": X + 1}), "b")["conclusive"]


def test_dtypes_without_a_kernel_still_compare():
    header = {"packed": entry("F4", [4], 0, 2), "rotary": entry("C64", [1], 2, 10)}
    raw_checkpoint("a", header, b"ab" + struct.pack("<ff", 1, 2))
    raw_checkpoint("b", header, b"ac" + struct.pack("<ff", 1, 2.000001))
    answer = compare("points", "a", "b")
    assert [row["status"] for row in answer["observation_comparisons"]] == ["mismatch", "match"]
    assert len(answer["warnings"]) == 2


def test_checkpoints_may_be_larger_than_memory():
    size = 96 << 20
    for name, last in (("a", 1.0), ("b", 2.0)):
        with Path(raw_checkpoint(name, {"x": entry("F32", [size // 4], 0, size)})).open("r+b") as file:
            file.seek(size - 4, os.SEEK_END)
            file.write(struct.pack("<f", last))
    done = run(
        *("tensors", "compare-points", "a", "b", "--json"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (16 << 20, 16 << 20)),
    )
    assert json.loads(done.stdout)["first_issue"]["first_mismatch_index"] == [size // 4 - 1]
