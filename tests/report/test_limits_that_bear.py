"""A report prints a limit where it bears on the answer, and not otherwise."""

import pytest
from made_up import write_manifest, write_trainer
from support import arms, ask, script, torch_script
from timeline import Timeline

CPU = {"torch": {"device": "cpu"}}
GPU = {"torch": {"device": "cuda"}, "loader": {"id": 1, "num_workers": 0}}
MODEL = {"forward": 30, "backward": 70}
TRAIN = "optimizer = sgd()\nfor _ in range(40):\n    learn(optimizer, X, Y)\n"


def says(answer, words):
    return any(words in limit for limit in answer["limits"])


def diagnosed(phase_ms, facts, **how):
    write_trainer("run", 100, phase_ms, facts, **how)
    write_manifest("run")
    return ask("diagnose", "run")


@pytest.mark.parametrize(
    "phase_ms, facts, bears",
    [
        (MODEL, CPU, False),
        ({**MODEL, "other": 30}, CPU, True),  # the script may make its own batches there
        (MODEL, {**CPU, "loader": {"id": 2, "num_workers": 0}}, True),  # it has one, which no step was seen to use
    ],
)
def test_a_missing_dataloader(phase_ms, facts, bears):
    assert says(diagnosed(phase_ms, facts), "no DataLoader") == bears


@pytest.mark.parametrize("is_timed", [True, False])
def test_that_phases_are_timed_on_the_cpu(is_timed):
    answer = diagnosed(MODEL, GPU, device_ms={"forward": (30, 0), "backward": (70, 0)} if is_timed else None)
    assert says(answer, "Phases are timed on the CPU") != is_timed


@pytest.mark.parametrize("has_ddp", [False, True])
def test_the_wait_for_an_all_reduce(has_ddp):
    answer = diagnosed(MODEL, {**CPU, "ddp": {}} if has_ddp else CPU)
    assert says(answer, "all-reduce counts as backward") == has_ddp


@pytest.mark.parametrize("kernel_us", [500, 2000])
def test_that_two_traces_prove_no_speed_up(kernel_us):
    def trace(path, duration):
        return Timeline().steps(lambda t: (t.launch("gemm", duration), t.item())).save(path)

    answer = ask("trace", trace("new.json", kernel_us), "--baseline", trace("old.json", 1000))
    assert says(answer, "prove no speed-up") == (kernel_us < 1000)


@pytest.mark.parametrize("world_size", [1, 2])
def test_that_the_ranks_were_not_compared(world_size):
    """Any other rank is on another node."""
    join = (
        "from torch.testing._internal.distributed.fake_pg import FakeStore\n"
        f"torch.distributed.init_process_group('fake', rank=0, world_size={world_size}, store=FakeStore())\n"
    )
    answer = ask("check", command=torch_script(join + TRAIN))
    assert "of 12 checks" in answer["verdict"]
    assert "ranks_diverge" not in answer["checked"] and says(answer, "ranks_diverge") == (world_size > 1)


def test_what_a_memory_profile_leaves_out():
    passed = ask("memory", "profile", "--max-peak", "1GiB", command=torch_script(TRAIN))
    assert says(passed, "CPU allocator") and says(passed, "may need more")
    over = ask("memory", "profile", "--max-peak", "1KiB", command=torch_script(TRAIN), exit_code=3)
    last = over["rank_reports"][0]["samples"][-1]
    assert says(over, "CPU allocator") == (last["reserved_mib"] - last["allocated_mib"] > 512)
    assert not says(over, "may need more")


@pytest.mark.full
def test_memory_beside_the_tensors():
    answer = ask("memory", "profile", command=torch_script("held = b'x' * 2**29\n" + TRAIN))
    assert says(answer, "CPU allocator")


@pytest.mark.parametrize("loss", ["1 / step", "9.0"])
def test_that_later_steps_were_not_compared(loss):
    loop = """
        import itertools, stepscope
        for step in itertools.count(1):
            sum(range(20_000))
            stepscope.step(samples=8, loss={})
    """
    sides = arms(script(loop.format("1 / step"), "old.py"), script(loop.format(loss), "new.py"))
    answer = ask("compare", *sides, "--repeats", 2, "--steps", 20, "--seconds", 0)
    assert says(answer, "Only the first") == (answer["loss_check"]["status"] == "identical") == (loss == "1 / step")
