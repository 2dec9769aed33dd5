"""Signals belong to the script: what its handlers raise reaches it, and it gets no signal or byte of ours."""

import pytest
from support import ask, output_of, profile, run, script, torch_script

LONG = ("--steps", 100_000, "--seconds", 0)


def recorded(command):
    done = run("record", "--quiet", "--", *command)
    assert done.stderr == ""  # where it would say that it had given up
    return done.stdout


def outputs(command):
    """Under `record` and under `profile`, neither of which may have given up."""
    of_recording, profiled = recorded(command), profile(command, *LONG)
    assert output_of(profiled, "stderr") == ""
    return {of_recording, output_of(profiled)}


def test_a_handler_that_comes_due_inside_the_recorder_still_raises_in_the_script():
    body = """
    import signal
    class Preempted(Exception): pass
    def notice(place):
        global due
        if due == place:
            due = None
            signal.raise_signal(signal.SIGTERM)
    class Rows(TensorDataset):
        def __len__(self):
            notice("length")
            return 64
    class Batch:
        @property
        def shape(self):  # only the recorder asks
            notice("shape")
            return (32,)
    def stop(*_):
        raise kind(3)
    signal.signal(signal.SIGTERM, stop)
    optimizer, caught, due = sgd(), [], None
    for kind in SystemExit, Preempted, KeyboardInterrupt, ValueError:
        for due in "length", "shape":
            try:
                for _ in DataLoader(Rows(X, Y), 32, collate_fn=lambda _: Batch()):
                    learn(optimizer, X, Y)
            except kind as error:
                caught += error.args
    print(caught)
    """
    assert recorded(torch_script(body)) == f"{[3] * 8}\n"


def test_no_signal_is_swallowed_wherever_it_lands():
    body = """
    import random, signal
    class Preempted(Exception): pass
    raised = caught = 0
    def stop(*_):
        global raised
        raised += 1
        raise Preempted
    def lost_by_python_itself(_):  # in a finaliser
        global caught
        caught += 1
    sys.unraisablehook = lost_by_python_itself
    optimizer, rows = sgd(), TensorDataset(torch.ones(8, 16, dtype=torch.int64), Y[:8])
    learn(optimizer, X, Y)
    next(iter(DataLoader(rows)))
    signal.signal(signal.SIGALRM, stop)
    for _ in range(600):
        try:
            before = raised
            signal.setitimer(signal.ITIMER_REAL, random.uniform(0.0001, 0.003))
            while raised == before:
                for x, y in DataLoader(rows, 4):
                    learn(optimizer, x.float(), y)
        except (Preempted, RuntimeError, SystemError):  # PyTorch's bindings turn some into these
            caught += 1
            torch.set_grad_enabled(True)
    print(raised - caught)
    """
    assert int(recorded(torch_script(body))) <= 1  # PyTorch clears an exception in a few places of its own


def test_the_wakeup_descriptor_gets_the_scripts_signals_and_no_others():
    body = """
    import os, signal, time, stepscope
    theirs, ours = os.pipe2(os.O_NONBLOCK)
    signal.signal(signal.SIGTERM, lambda *_: None)
    signal.set_wakeup_fd(ours)
    for _ in range(100):
        for i in range(200_000): pass
        time.sleep(0.002)
        stepscope.step()
    signal.raise_signal(signal.SIGTERM)
    print(list(os.read(theirs, 4096)))
    """
    assert outputs(script(body)) == {"[15]\n"}
    assert ask("diagnose")["lines"][0]["line"] == 7  # Python code is still sampled where it is


@pytest.mark.parametrize("at_step", [0, 50])
def test_a_script_may_take_the_samplers_signal(at_step):
    body = f"""
    import signal, stepscope
    calls = []
    for step in range(100):
        if step == {at_step}:
            print(repr(signal.signal(signal.SIGURG, lambda *_: calls.append(1))))
        sum(range(200_000))
        stepscope.step()
    signal.raise_signal(signal.SIGURG)
    print(len(calls))
    """
    assert outputs(script(body)) == {"<Handlers.SIG_DFL: 0>\n1\n"}
