"""`tensors diverge`, on planted changes."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, ask, run, script, torch_script, two_ranks

CASES = [sys.executable, str(ROOT / "tests/support/diverge_cases.py")]
SAMPLE = ROOT / "tests" / "samples" / "diverge-v1"

# The baseline, the candidate, then the first difference's step, name, phase and cause, and part of its reason.
PLANTED = [
    ("plain", "drift", 3, "head", "forward", "bug", "times 1.001"),
    ("plain", "constant", 1, "drop", "forward", "bug", "input already differs"),
    ("plain", "gelu", 1, "block.act", "forward", "bug", "a ReLU in the baseline and a GELU"),
    ("plain", "nan", 3, "head", "forward", "bug", "candidate has 128 NaN"),
    ("plain", "smoothing", 1, "", "loss", "bug", "loss function"),
    ("plain", "no_zero_grad", 2, "head", "backward", "bug", "candidate's gradients are the baseline's plus"),
    ("no_zero_grad", "plain", 2, "head", "backward", "bug", "baseline's gradients are the candidate's plus"),
    ("plain", "clip", 1, "head", "backward", "bug", "clipping"),
    ("plain", "frozen", 1, "first", "backward", "bug", "Only the baseline has a gradient"),
    ("frozen", "plain", 1, "first", "backward", "bug", "Only the candidate has a gradient"),
    ("plain", "lr", 1, "first", "optimizer", "bug", "`lr` is 0.01 in the baseline and 0.02"),
    ("plain", "one_weight", 3, "first", "forward", "bug", "changes its weights"),
    ("plain", "wider", 1, "head", "initial", "bug", "(4, 32) in the baseline and (5, 32)"),
    ("plain", "norm+adam", 1, "block.norm", "initial", "bug", "only the candidate has"),
    ("plain", "init", 1, "head", "initial", "bug", "initialization"),
    ("plain", "seed", 1, "first", "initial", "randomness", "another seed"),
    ("dropout", "dropout+stream", 1, "drop", "forward", "randomness", "different states"),
    ("functional_dropout", "functional_dropout+stream", 1, "drop", "forward", "randomness", "different states"),
    ("dropout", "more_dropout", 1, "drop", "forward", "bug", "inside the module"),
    ("dropout", "dropout+eval_mode", 3, "drop", "forward", "bug", "eval mode in the candidate"),
    ("plain", "stream+drift", 3, "head", "forward", "bug", "times 1.001"),
    ("plain", "shuffle", 1, "", "data", "data", "other values"),
    ("plain", "labels", 1, "", "data", "data", "other values"),
    ("plain", "small_batch", 1, "", "data", "data", "shape"),
    ("by_hand", "by_hand+shuffle", 1, "", "data", "data", "other values"),
    ("no_optimizer", "no_optimizer+lr", 1, "first", "optimizer", "bug", "times 2"),
    ("plain", "reordered", 1, "first", "forward", "rounding", "float32"),
    ("norm+adam", "norm+adam+reordered", 1, "first", "forward", "rounding", "float32"),
    ("plain", "bf16", 1, "first", "forward", "rounding", "bfloat16"),
    ("norm+adam", "norm+adam+bf16", 1, "first", "forward", "rounding", "bfloat16"),
    ("routed", "routed+bf16", 1, "first", "forward", "rounding", "bfloat16"),
    ("plain", "fp16", 1, "first", "forward", "rounding", "float16"),
    ("plain", "fp16+overflow", 1, "", "optimizer", "rounding", "GradScaler"),
    ("plain", "accumulate", 1, "head", "backward", "rounding", "float32"),
    # Small, or no larger than bfloat16's errors, and yet not rounding.
    ("layer_norm", "eps+bf16", 1, "block.norm", "initial", "bug", "1e-05 in the baseline and 1e-06"),
    ("own_norm", "own_eps", 1, "block.inner", "forward", "bug", "times 1.00000"),
    ("plain", "bf16+shaken", 1, "first", "initial", "bug", "different values"),
    ("plain", "bf16+shaken_later", 3, "first", "optimizer", "bug", "changes the weights"),
    # Rounding must not excuse what comes after it.
    ("plain", "reordered+drift", 3, "head", "forward", "bug", "times 1.001"),
    ("plain", "bf16+big_drift", 3, "head", "forward", "bug", "baseline's times 1."),
    ("norm+adam", "norm+adam+reordered+drift", 3, "head", "forward", "bug", "times 1.001"),
    ("plain", "bf16+lr", 1, "first", "optimizer", "bug", "`lr`"),
    ("plain", "bf16+no_zero_grad", 2, "head", "backward", "bug", "zero_grad"),
    ("dropout", "dropout+stream+bf16", 1, "drop", "forward", "randomness", "different states"),
    ("plain", "accumulate+undivided", 1, "head", "backward", "bug", "times 2"),
]
# Each case costs a process, so the default run takes one of each kind.
QUICK = {"plain", "drift", "nan", "no_zero_grad", "lr", "wider", "seed", "dropout", "dropout+stream", "shuffle"}
QUICK |= {"bf16", "bf16+lr", "reordered+drift", "dropout+stream+bf16", "norm+adam", "checkpoint", "fp16", "short"}
QUICK |= {"layer_norm", "eps+bf16", "bf16+shaken", "bf16+shaken_later", "constant", "flipped", "small_batch"}
HARMLESS = ["stream", "checkpoint", "evaluates", "closure", "renamed", "freeze", "short"]
COMPILED = ["compile", "compile+graph_break", "compile_step", "compile_in_place"]


def diverge(baseline, candidate, *options, exit_code):
    arms = "--baseline", shlex.join(baseline), "--candidate", shlex.join(candidate)
    return ask("tensors", "diverge", *arms, *options, exit_code=exit_code)


def printed(text):
    return {line.pop("case"): line for line in map(json.loads, text.splitlines())}


class Recorded:
    """Many cases from one import of torch. Each is a process, whose files make an arm of their own."""

    def __init__(self, cases, folder):
        options = "--steps", 100, "--cwd", folder, "--out", folder
        self.folder = Path(diverge([*CASES, *sorted(cases)], ["true"], *options, exit_code=1)["run_dir"])
        self.results = printed((self.folder / "baseline/stdout.log").read_text())
        assert set(self.results) == set(cases), (self.folder / "baseline/stderr.log").read_text()[-3000:]

    def copy(self, case, folder):
        shutil.copytree(self.folder / "baseline", folder, ignore=shutil.ignore_patterns("[0-9]*"))
        for file in self.folder.glob(f"baseline/captures/{self.results[case]['pid']}[-.]*"):
            shutil.copy(file, f"{folder}/captures")

    def compare(self, baseline, candidate, **settings):
        manifest = json.loads((self.folder / "run.json").read_text())
        manifest["settings"] |= {"steps": 6, **settings}
        self.copy(baseline, "pair/baseline")
        self.copy(candidate, "pair/candidate")
        Path("pair/run.json").write_text(json.dumps(manifest))
        return ask("diagnose", "pair")

    def first_step_check(self, baseline, candidate):
        """As the warm-up runs of a comparison."""
        self.copy(baseline, "pair/warmup/baseline-0")
        self.copy(candidate, "pair/warmup/candidate-0")
        manifest = json.loads((self.folder / "run.json").read_text())
        manifest |= {"kind": "compare", "comparison": {"warmups": [{"baseline": True, "candidate": True}]}}
        Path("pair/run.json").write_text(json.dumps(manifest))
        return ask("diagnose", "pair")["first_step_check"]


@pytest.fixture(scope="module")
def eager(request, tmp_path_factory):
    selected = [
        item.callspec.params.get("row", ())
        for item in request.session.items
        if "eager" in item.fixturenames and hasattr(item, "callspec")
    ]
    return Recorded(QUICK | {case for row in selected for case in row[:2]}, tmp_path_factory.mktemp("eager"))


def each_of(rows):
    marked = [pytest.param(row, marks=() if set(row[:2]) <= QUICK else pytest.mark.full) for row in rows]
    return pytest.mark.parametrize("row", marked, ids=lambda row: f"{row[0]}-{row[1]}")


@each_of(PLANTED)
def test_a_planted_change_is_found_and_explained(eager, row):
    answer = eager.compare(*row[:2])
    first = answer["first"]
    assert answer["status"] == "mismatch"
    assert (first["step"], first["name"], first["phase"], first["likely"]) == row[2:6], first["reason"]
    assert row[6] in first["reason"]
    if "eval_mode" in row[1]:
        assert [place["source"] for place in first["cause"]["where"]] == ["model.eval()"]


@each_of([("plain", case) for case in HARMLESS])
def test_a_change_that_keeps_the_numbers_matches(eager, row):
    answer, case = eager.compare(*row), row[1]
    assert (answer["status"], answer["first"]) == ("match", None)
    assert answer["compared"]["steps"] == (3 if case == "short" else 6)
    assert ("The candidate ended after 3 steps." in answer["limits"]) == (case == "short")


@each_of([
    ("plain", "plain", True), ("plain", "bf16", True), ("plain", "reordered+drift", False), ("plain", "seed", False),
    ("dropout", "dropout+stream", False), ("plain", "fp16+overflow", False),
])  # fmt: skip
def test_only_rounding_is_allowed_as_rounding(eager, row):
    assert eager.compare(*row[:2], allow_rounding=True)["passed"] == row[2]


@each_of([
    ("plain", "lr", "identical", "outputs and gradients are identical"),
    ("plain", "bf16", "rounding", "agree up to rounding"),
    ("plain", "fp16+overflow", "rounding", "outputs agree"),
    ("plain", "accumulate", "rounding", "agree up to rounding"),
    ("plain", "flipped", "rounding", "step's gradients agree"),
    ("dropout", "dropout+stream", "randomness", "could hide a bug"),
    ("plain", "constant", "different", "same weights and batch, the output of `drop`"),
    ("plain", "frozen", "different", "the gradient of `first."),
    ("layer_norm", "eps+bf16", "different", "`block.norm.eps`"),
    ("plain", "bf16+shaken", "different", "the initial value of `first.weight`"),
    ("plain", "seed", "not checked", "different weights"),
    ("plain", "wider", "not checked", "different parameters"),
    ("plain", "shuffle", "not checked", "different batches"),
    ("plain", "small_batch", "not checked", "different batches"),
])  # fmt: skip
def test_what_compare_makes_of_a_first_step(eager, row):
    check = eager.first_step_check(*row[:2])
    assert check["status"] == row[2] and row[3] in check["reason"], check


def test_the_error_is_sized_placed_and_followed(eager):
    answer = eager.compare("plain", "reordered+drift")
    first, growth = answer["first"], answer["growth"]
    assert first["relative_error"] == pytest.approx(1e-3, rel=0.01)
    assert first["candidate"]["where"][0]["source"].startswith("return self.head(")
    assert (answer["rounding_from"]["step"], answer["rounding_from"]["name"]) == (1, "first")
    assert [row["outputs"] > 1e-4 for row in growth] == [False, False, True, True, True, True]
    assert [row["candidate_loss"] for row in growth] == pytest.approx(eager.results["reordered+drift"]["losses"])
    run("report", "pair", check=True)
    assert "How the error grows" in Path("pair/report.html").read_text()


def test_observing_changes_no_number_or_random_stream(eager):
    cases = ["dropout+stream+bf16", "norm+adam", "checkpoint", "fp16"]
    alone = printed(subprocess.run([*CASES, *cases], capture_output=True, text=True, check=True).stdout)
    for case in cases:
        assert alone[case] | {"pid": 0} == eager.results[case] | {"pid": 0}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    cases = {"plain", "compile+constant", "compile_step+bf16", "compile_step+lr", *COMPILED}
    cases |= {"deep", "deep+compile+bf16"}
    return Recorded(cases, tmp_path_factory.mktemp("compiled"))


@pytest.mark.full
def test_the_same_graphs_are_compiled(compiled):
    alone = printed(subprocess.run([*CASES, *COMPILED], capture_output=True, text=True, check=True).stdout)
    for case in COMPILED:
        assert alone[case]["compiled"][0]["unique_graphs"] > 0
        assert alone[case] | {"pid": 0} == compiled.results[case] | {"pid": 0}


@pytest.mark.full
@pytest.mark.parametrize(
    ("case", "expected"),
    [
        *((case, None) for case in COMPILED),
        ("compile+constant", ("", "forward", "bug")),
        ("compile_step+bf16", ("", "loss", "rounding")),
        ("compile_step+lr", ("first", "optimizer", "bug")),
    ],
)
def test_a_compiled_region_shows_through_what_leaves_it(compiled, case, expected):
    answer = compiled.compare("plain", case)
    first = answer["first"]
    assert (first and (first["name"], first["phase"], first["likely"])) == expected
    assert answer["compared"]["steps"] == 6 and any("torch.compile" in limit for limit in answer["limits"])


@pytest.mark.full
@pytest.mark.parametrize(
    ("baseline", "candidate", "status"),
    [("plain", "compile+constant", "different"), ("deep", "deep+compile+bf16", "not checked")],
)
def test_compare_allows_for_rounding_that_grows_inside_a_compiled_model(compiled, baseline, candidate, status):
    assert compiled.first_step_check(baseline, candidate)["status"] == status


LOOP = """
optimizer = sgd()
for step, (x, y) in enumerate(forever(DataLoader(data, 32)), 1):
    assert step < 3 or "crash" not in sys.argv, "planted"
    learn(optimizer, x, y)
    torch.save(model.state_dict(), "model.pt")
"""


def test_a_crash_is_no_match_and_files_are_kept():
    command = torch_script(LOOP)
    Path("model.pt").write_text("days of work")
    answer = diverge(command, [*command, "crash"], "--steps", 4, exit_code=1)
    assert (answer["status"], answer["failed"], answer["first"]) == ("inconclusive", "candidate", None)
    assert answer["compared"]["steps"] == 2 and "planted" in answer["error"]["stderr_tail"]
    assert Path("model.pt").read_text() == "days of work"


@pytest.mark.parametrize("text", ["print('loss 1.0')", "raise SystemExit(3)"])
def test_nothing_compared_is_inconclusive(text):
    answer = diverge(script(text), script(text), exit_code=1)
    assert (answer["status"], answer["first"], answer["compared"]["tensors"]) == ("inconclusive", None, 0)


def test_a_command_that_cannot_start_leaves_no_run():
    done = run("tensors", "diverge", "--baseline", "true", "--candidate", "no-such-program")
    assert done.returncode == 2 and "no-such-program" in done.stderr and not list(Path(".stepscope/runs").glob("2*"))


@pytest.mark.full
def test_the_rank_where_it_begins_is_named():
    command = torch_script("""
        torch.distributed.init_process_group("gloo")
        rank = torch.distributed.get_rank()
        inner, model = model, nn.parallel.DistributedDataParallel(model)
        optimizer = sgd()
        for step, (x, y) in enumerate(forever(DataLoader(data, 32, sampler=range(rank, 640, 2))), 1):
            if (step, rank) == (2, 1) and "drift" in sys.argv:
                inner[2].register_forward_hook(lambda module, args, out: out * 1.01)
            learn(optimizer, x, y)
    """)
    first = diverge(two_ranks(command), two_ranks([*command, "drift"]), exit_code=1)["first"]
    assert (first["step"], first["rank"], first["name"], first["likely"]) == (2, 1, "2", "bug")


@pytest.mark.full
def test_compare_hands_over_a_command_that_runs():
    command = torch_script("""
        optimizer = torch.optim.SGD(model.parameters(), lr=float(sys.argv[1]))
        for x, y in forever(DataLoader(data, 32)):
            learn(optimizer, x, y)
    """, name="it's.py")  # fmt: skip
    arms = "--baseline", shlex.join([*command, "0.1"]), "--candidate", shlex.join([*command, "1e30"])
    advice = ask("compare", *arms, "--repeats", 2, "--seconds", 0)["next_step"]
    words = shlex.split(advice[advice.index("stepscope tensors diverge") :])
    assert "`lr`" in ask(*words[1:], exit_code=1)["first"]["reason"]


@pytest.mark.full
@pytest.mark.parametrize("name", ["diverge_compile.py", "diverge_bf16.py"])
def test_the_examples_show_what_they_say(name):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run([sys.executable, ROOT / "examples/tensors" / name], env=os.environ | {"PATH": path}, check=True)


def test_the_stored_sample_opens():
    first = ask("diagnose", shutil.copytree(SAMPLE, "run"))["first"]
    assert (first["step"], first["name"], first["phase"], first["likely"]) == (2, "1", "forward", "bug")


def test_a_cut_record_is_used_as_far_as_it_goes():
    (file,) = Path(shutil.copytree(SAMPLE, "run")).glob("candidate/captures/*.observed")
    whole = file.read_bytes()
    for length in range(0, len(whole), 997):
        file.write_bytes(whole[:length])
        answer = ask("diagnose", "run")
        assert answer["first"] is None or (answer["first"]["step"], answer["first"]["name"]) == (2, "1")
        assert answer["first"] or any("damaged" in limit for limit in answer["limits"])
    file.write_bytes(whole[:8] + b"\x02" + whole[9:])
    done = run("diagnose", "run")
    assert done.returncode == 2 and "newer stepscope" in done.stderr


@pytest.mark.full
def test_missing_averaging_is_named_with_the_line_that_bypasses_it():
    command = torch_script("""
        torch.distributed.init_process_group("gloo")
        wrapped, optimizer = nn.parallel.DistributedDataParallel(model), sgd()
        for x, y in forever(DataLoader(data, 32, sampler=range(torch.distributed.get_rank(), 640, 2))):
            scores = (model if "bypass" in sys.argv else wrapped)(x)
            optimizer.zero_grad()
            nn.functional.cross_entropy(scores, y).backward()
            optimizer.step()
    """)
    first = diverge(two_ranks(command), two_ranks([*command, "bypass"]), exit_code=1)["first"]
    assert (first["step"], first["cause"]["id"], first["cause"]["arm"]) == (1, "ranks_diverge", "candidate")
    assert first["cause"]["where"][0]["source"].startswith("scores = ") and "goes around" in first["reason"]
