"""A run that has lost a capture says so, and gives what the rest holds."""

import shutil
from pathlib import Path

import pytest
from support import SHORT, ask, run, script, torch_script, two_ranks

STEPS = """
    import pathlib, time, stepscope
    while not any(pathlib.Path().rglob("launcher.0.capture")):  # the steps may be over before its first reading
        time.sleep(0.01)
    for number in range(1, 30_001):
        stepscope.step(samples=8, loss=0.5 if number < 29_000 else float("nan"))
"""
WITH_WORKER = """
torch.distributed.init_process_group("gloo")
model = nn.parallel.DistributedDataParallel(model)
optimizer = sgd()
for x, y in forever(DataLoader(data, 16, num_workers=1, persistent_workers=True)):
    time.sleep(0.05)
    learn(optimizer, x, y)
"""
DAMAGES = [
    Path.unlink,
    lambda path: path.write_bytes(b""),
    lambda path: path.write_bytes(bytes(path.stat().st_size)),
    lambda path: path.write_bytes(path.read_bytes()[:32] + bytes(path.stat().st_size - 32)),
]


def answers_without(path):
    """The answer after each kind of damage to a copy of that file's run."""
    for damage in DAMAGES:
        shutil.rmtree("copy", ignore_errors=True)
        shutil.copytree(path.parents[1], "copy")
        damage(Path("copy/captures", path.name))
        answer = ask("diagnose", "copy")
        said = [limit for limit in answer["limits"] if limit.startswith("The raw recording ")]
        assert len(said) == 1 and path.name.split(".")[0] in said[0]
        yield answer, said[0]


def test_a_recording_goes_on_past_a_lost_file():
    assert run("record", "--max-disk", "16MiB", "--", *script(STEPS)).returncode == 0
    whole = ask("diagnose")
    assert not any("raw recording" in limit for limit in whole["limits"])
    captures = Path(whole["run_dir"], "captures")
    segments = sorted(captures.glob("*-*.capture"), key=lambda path: int(path.name.split(".")[1]))
    for lost in segments[1], next(captures.glob("*.summary")):
        for answer, said in answers_without(lost):
            assert answer["steps"]["total"] == 30_000 and answer["per_step"]["samples"] == 8
            assert f"leave out {30_000 - answer['steps']['warmup'] - answer['steps']['measured']:,} of" in said
            assert answer["findings"][0]["numbers"]["step"] == 29_000
            assert answer["step_time_ms"]["median"] == pytest.approx(whole["step_time_ms"]["median"], rel=1)
    for answer, _ in answers_without(segments[-1]):
        assert 28_000 < answer["steps"]["total"] <= 30_000
    for answer, said in answers_without(captures / "launcher.0.capture"):
        assert answer["step_time_ms"] == whole["step_time_ms"] and "memory" in said


@pytest.mark.full
@pytest.mark.parametrize("command", [["profile", *SHORT], ["memory", "profile"]], ids=["profile", "memory"])
def test_a_bounded_run_does_without_any_one_process(command):
    assert run(*command, "--", *two_ranks(torch_script(WITH_WORKER))).returncode == 0
    whole = ask("diagnose")
    key = "ranks" if "ranks" in whole else "rank_reports"
    assert len(whole[key]) == 2
    ranks_left = set()
    for lost in Path(whole["run_dir"], "captures").glob("*.0.capture"):
        ranks_left |= {tuple(rank["rank"] for rank in answer[key]) for answer, _ in answers_without(lost)}
    assert ranks_left == {(0,), (1,), (0, 1)}
