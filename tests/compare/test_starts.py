"""Pairs that are forked from a parent: that they pass for fresh starts, and that fresh starts are used where not."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from cuda_standin import build_driver
from support import ask

LOOP = """
import stepscope
for step in range(10**6):
    {step}
    stepscope.step(samples=1, loss={loss})
"""

FACTS = """
import atexit, json, os, random, signal, sys, traceback
import heavy
main = vars(sys.modules["__main__"])
print(json.dumps(dict(
    same=dict(
        argv=sys.argv, orig_argv=sys.orig_argv, path=sys.path, variables=sorted(os.environ),
        main={name: str(main[name]) for name in ("__name__", "__file__", "__cached__", "__package__", "__doc__")},
        loader=type(__loader__).__name__, stack=[frame.name for frame in traceback.extract_stack()],
        blocked=sorted(signal.pthread_sigmask(signal.SIG_BLOCK, [])), ctrl_c=str(signal.getsignal(signal.SIGINT)),
        descriptors=len(os.listdir("/proc/self/fd")), terminal=[sys.stdout.isatty(), sys.stderr.isatty()],
        name=open("/proc/self/comm").read(), leads_session=os.getsid(0) == os.getpid(), random=random.random(),
        temporary=os.path.isdir(heavy.folder), files=sorted(os.listdir()),
    ),
    was_forked=heavy.pid != os.getpid(), hash=hash("text"),
    # Any one size may be shifted alike by chance, so each heap is tried with many.
    python_heap=list(map(id, [bytes(size) for size in range(16, 480, 16)])),
    c_heap=list(map(id, [bytes(1 << bits) for bits in range(10, 17)])),
)))
"""

TORCH = """
import os, sys, torch
from torch.utils.data import DataLoader, TensorDataset
if __name__ == "__main__":
    torch.set_num_threads(1)
    data = TensorDataset(torch.randn(4000, 16), torch.randn(4000, 1))
    model = torch.nn.Sequential(torch.nn.Dropout(0.1), torch.nn.Linear(16, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for x, y in DataLoader(data, 16, shuffle=True, num_workers=1, multiprocessing_context=sys.argv[1]):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        print(loss.item().hex())
        torch.save(model.state_dict(), "last.pt")
"""


@pytest.fixture(autouse=True)
def site(tmp_path_factory, monkeypatch):
    """A folder of installed libraries, with one that is slow to import."""
    folder = tmp_path_factory.mktemp("site")
    (folder / "heavy-1.dist-info").mkdir()
    install(folder, "heavy", "import tempfile\nfolder = (kept := tempfile.TemporaryDirectory()).name")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    return folder


def install(site, name, code=""):
    (site / f"{name}.py").write_text(f"import os, sys, time\npid = os.getpid()\ntime.sleep(0.26)\n{code}\n")


def write(before, step="pass", loss="1.0", name="train.py"):
    Path(name).write_text(before + LOOP.format(step=step, loss=loss))


def words(baseline="train.py", candidate="train.py", *options):
    python = shlex.quote(sys.executable)
    arms = [arm.format(python) if "{}" in arm else f"{python} {arm}" for arm in (baseline, candidate)]
    window = ["--steps", "5", "--seconds", "0", "--repeats", "2"]
    return ["compare", "--baseline", arms[0], "--candidate", arms[1], *window, *map(str, options)]


def compare(*arguments, exit_code=0):
    return ask(*words(*arguments), exit_code=exit_code)


def printed(answer, phase, arm):
    runs = [run for run in answer["runs"] if (run["phase"], run["arm"]) == (phase, arm)]
    return [Path(run["dir"], "stdout.log").read_text().splitlines() for run in runs]


def test_a_fork_passes_for_a_fresh_start():
    Path("code").mkdir()
    write(FACTS, name="code/train.py")
    write(FACTS, name="other.py")
    answer = compare("-u code/train.py a 'b c' ''", "-u -m other --flag", "--repeats", 4)
    assert answer["start"] == "forked" and "heavy" in answer["start_reason"]
    parents = [pair["parent"] for pair in answer["pairs"]]
    assert len(set(parents)) > 1 and parents[0] != parents[2]  # no parent gets only the pairs that one arm begins
    facts = {}
    for arm in ("baseline", "candidate"):
        fresh = json.loads(printed(answer, "warmup", arm)[0][0])
        facts[arm] = [json.loads(lines[0]) for lines in printed(answer, "measure", arm)]
        assert facts[arm][0]["same"] == fresh["same"] and facts[arm][0]["hash"] == fresh["hash"]
        assert not fresh["was_forked"] and all(each["was_forked"] for each in facts[arm])
        assert len({each["same"]["random"] for each in facts[arm]}) == 4
        for heap in ("python_heap", "c_heap"):
            assert len({tuple(each[heap]) for each in facts[arm]}) == 4, heap
        assert answer["time_to_first_step_s"][arm] > 0.26
    hashes = [[each["hash"] for each in arm] for arm in facts.values()]
    assert hashes[0] == hashes[1] and len(set(hashes[0])) > 1
    assert not list(Path(answer["run_dir"]).glob("parents")) and ask("report") == answer


def test_forks_have_overlays_of_their_own():
    Path("state").write_text("1")
    write(
        "import heavy\nn = int(open('state').read())", "open('state', 'w').write('2'); step and open('new', 'w')", "n"
    )
    answer = compare()
    assert (answer["start"], answer["loss_check"]["status"]) == ("forked", "identical")
    assert Path("state").read_text() == "1" and not Path("new").exists()


@pytest.mark.parametrize(
    ("ending", "code", "words"),
    [("1 / 0", 1, "line 5, in <module>\n    1 / 0"), pytest.param("exit(7)", 7, "", marks=pytest.mark.full)],
)
def test_a_fork_ends_as_a_script_does(ending, code, words):
    write(
        "import atexit, random, sys, heavy\natexit.register(print, 'the end', file=sys.stderr)\n"
        f"unlucky = random.random() == random.Random(1).random()\nif unlucky:\n    {ending}\n"
    )
    answer = compare(exit_code=1)
    tail = answer["error"]["stderr_tail"].replace("\r", "")
    assert (answer["start"], answer["error"]["exit_code"]) == ("forked", code)
    assert words in tail and "the end" in tail and tail.count('File "') == bool(words)


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("before", "library", "reason"),
    [
        ("import os\nos.environ['THREADS'] = '1'", "", "sets THREADS before it imports heavy"),
        ("", "import threading\nthreading.Thread(target=time.sleep, args=(99,), daemon=True).start()", "a thread"),
        ("", "fast = '--fast' in sys.argv", "reads the command's arguments"),
        ("", "import random\nrandom.seed(42)", "other losses"),
        full("import os\nos.putenv('THREADS', '1')", "", "sets THREADS"),
        full("import os\nos.chdir('..')", "", "changes its working folder"),
        full("import ctypes\nctypes.CDLL('libm.so.6')", "", "loads libm.so.6"),
        full("import heavy\nheavy.time = lambda: 0", "", "replaces heavy.time"),
        full("import colorsys", "import colorsys", "loads colorsys, which the script has from another file"),
        full("", "import colorsys", "which is not an installed library's"),
        full("", "data = open(__file__)", "keeps"),
        full("", "open('colorsys.py', 'a').write('#')", "writes"),
        full("", "import subprocess\nhelper = subprocess.Popen(['sleep', '99'])", "starts a process"),
        full("import os, heavy\nassert heavy.pid == os.getpid()", "", "did not finish"),
    ],
)
def test_what_a_fork_would_get_wrong_starts_afresh(site, before, library, reason):
    install(site, "heavy", library)
    Path("colorsys.py").write_text("")
    write(f"{before}\nimport heavy, random\n", loss="random.random()")
    answer = compare("train.py", "train.py --fast")
    assert answer["start"] == "fresh" and reason in answer["start_reason"]
    assert [pair["parent"] for pair in answer["pairs"]] == [None, None]


@pytest.mark.parametrize(
    ("candidate", "option", "reason"),
    [
        ("train.py", "--fresh-starts", "asked for"),
        full("THREADS=1 {} train.py", "--quiet", "differ in their interpreter"),
        full("-O train.py", "--quiet", "differ in their interpreter"),
        full("nice {} train.py", "--quiet", "the command itself"),
        full("launcher.py", "--quiet", "the command itself"),
    ],
)
def test_other_commands_start_afresh(candidate, option, reason):
    write("import heavy")
    Path("launcher.py").write_text("import heavy, subprocess, sys\nsubprocess.run([sys.executable, 'train.py'])")
    answer = compare("train.py", candidate, option)
    assert answer["start"] == "fresh" and reason in answer["start_reason"]


def test_only_the_candidates_forks_have_the_patch(site):
    install(site, "heavy", "import traceback\ntraceback.extract_stack()")
    Path("model.py").write_text("print(1)\n")
    write("import heavy, model\nprint(3)")
    patch = "--- a/model.py\n+++ b/model.py\n@@ -1 +1 @@\n-print(1)\n+print(2)\n--- a/train.py\n+++ b/train.py\n"
    hunk = "@@ -1,3 +1,3 @@\n import heavy, model\n-print(3)\n+print(4)\n import stepscope\n"
    Path("change.patch").write_text(patch + hunk)
    window = ["--steps", 5, "--seconds", 0, "--repeats", 2]
    answer = ask("compare", "--patch", "change.patch", *window, command=[sys.executable, "train.py"])
    assert answer["start"] == "forked"
    assert printed(answer, "measure", "baseline") == [["1", "3"]] * 2
    assert printed(answer, "measure", "candidate") == [["2", "4"]] * 2


@pytest.mark.full
@pytest.mark.parametrize(("name", "library"), [("colorsys.py", "import colorsys"), ("setting", "open('setting')")])
def test_a_patch_to_what_a_library_reads_starts_afresh(site, name, library):
    install(site, "heavy", library)
    write("import heavy")
    Path("setting").write_text("")
    Path("change.patch").write_text(f"--- a/{name}\n+++ b/{name}\n@@ -0,0 +1 @@\n+changed = True\n")
    window = ["--steps", 5, "--seconds", 0, "--repeats", 2]
    answer = ask("compare", "--patch", "change.patch", *window, command=[sys.executable, "train.py"])
    assert answer["start"] == "fresh" and name in answer["start_reason"]


@pytest.mark.full
def test_a_library_that_starts_the_driver_is_left_to_the_forks(site):
    load = f"import ctypes\ndriver = ctypes.CDLL({str(build_driver(site))!r})\n"
    install(site, "heavy", load)
    install(site, "eager", load + "driver.cuInit(0)")
    write("import os, heavy, eager\nprint(heavy.pid == os.getpid(), eager.pid == os.getpid())")
    answer = compare()
    assert answer["start"] == "forked" and "importing eager starts the CUDA driver" in answer["start_reason"]
    assert printed(answer, "measure", "candidate") == [["False True"]] * 2


@pytest.mark.full
def test_a_speed_that_depends_on_the_parent_is_not_taken_for_a_gain(site):
    install(site, "heavy", "is_slow = os.environ['PYTHONHASHSEED'] == '0'")
    write("import heavy, sys, time", "time.sleep(0.2 if heavy.is_slow and sys.argv[1:] else 0.02)")
    answer = compare("train.py slow", "train.py", "--repeats", 10, "--steps", 1, "--warmup-steps", 1)
    assert answer["start"] == "fresh" and "from one parent to another" in answer["start_reason"]
    assert answer["verdict"] == "no clear difference"


def processes_here():
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (entry / "cwd").readlink() == Path.cwd() and int(entry.name) != os.getpid():
                found.append(int(entry.name))
    return found


def test_nothing_outlives_a_killed_comparison(tmp_path_factory, monkeypatch):
    temporary = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(temporary))
    daemon = "subprocess.run('setsid sleep 99 &', shell=True)"
    write(
        f"import os, subprocess, tempfile, time, heavy\n{daemon}\ntempfile.mkdtemp()",
        "if step == 8 and heavy.pid != os.getpid(): print('stuck'); time.sleep(99)",
    )
    with subprocess.Popen(
        ["stepscope", *words("train.py", "train.py", "--echo")], stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if "stuck" in line)
        running = processes_here()
        process.send_signal(signal.SIGKILL)
    assert len(running) >= 9
    deadline = time.monotonic() + 30
    while processes_here() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not processes_here() and not list(temporary.iterdir()) and not list(Path().rglob("scratch"))


@pytest.mark.full
def test_pytorch_with_forked_and_spawned_workers_computes_what_it_does_afresh():
    Path("train.py").write_text(TORCH)
    Path("last.pt").write_text("the real model")
    answer = compare("train.py fork", "train.py spawn")
    assert answer["start"] == "forked" and "torch" in answer["start_reason"]
    for arm in ("baseline", "candidate"):
        assert printed(answer, "measure", arm)[0][:9] == printed(answer, "warmup", arm)[0][:9]
    assert Path("last.pt").read_text() == "the real model"


@pytest.mark.full
def test_a_fork_is_charged_for_its_parents_memory(site):
    Path("table").write_bytes(bytes(60 << 20))
    mapped = "import ctypes\nmmap = ctypes.CDLL(None).mmap\nmmap.restype = ctypes.c_void_p\n"
    mapped += "with open('table') as file:\n    at = mmap(None, 60 << 20, 1, 2, file.fileno(), ctypes.c_long(0))\n"
    install(site, "heavy", mapped + "kept = ctypes.string_at(at, 60 << 20)")
    write("import heavy")
    forked, fresh = compare(), compare("train.py", "train.py", "--fresh-starts")
    assert forked["start"] == "forked"
    assert forked["peak_memory_bytes"]["host"] == pytest.approx(fresh["peak_memory_bytes"]["host"], rel=0.1)
