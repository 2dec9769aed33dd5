"""One pass over each feature. scripts/smoke-test runs it on the release wheel, in old and new environments."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest
from support import SHORT, ask, finding, output_of, run, script, torch_script

pytestmark = pytest.mark.full

TIMEOUT = ("--timeout", 400)


def profile(command, *options):
    answer = ask("profile", *(options or SHORT), *TIMEOUT, command=command)
    assert answer["error"] is None and answer["source"] == "hook"
    assert "stepscope" not in output_of(answer, "stderr")  # no warning, and the recorder has not switched off
    return answer


def arms(command, baseline, candidate):
    return "--baseline", shlex.join([*command, baseline]), "--candidate", shlex.join([*command, candidate])


def run_alone(command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0 and "stepscope" not in done.stderr, done.stderr
    return done.stdout


def source_of(found):
    return found["where"][0]["source"]


class TestPythonAlone:
    LOOP = """
    import os, sys, stepscope
    from stepscope.monitor import PerformanceMonitor
    monitor = PerformanceMonitor()
    for step in range(int(os.environ.get("STEPS", 10**9))):
        with monitor.measure("work"):
            sum(i * i for i in range(int(sys.argv[1])))
        with open("model.new", "w") as file:
            file.write(str(step))
        os.replace("model.new", "model.txt")
        stepscope.step(samples=8, loss=1 / (1 + step))
    print(monitor.metrics["work"].call_count)
    """

    def test_profile(self):
        Path("model.txt").write_text("precious")
        answer = profile([*script(self.LOOP), "500000"], "--warmup-steps", 4, "--steps", 30, "--seconds", 0)
        assert answer["steps"]["measured"] == 30 and answer["per_step"]["samples"] == 8
        assert answer["loss"] == pytest.approx({"first": 1, "last": 1 / 34})
        assert "i * i" in source_of(finding(answer, "hot_line"))
        assert [span["name"] for span in answer["spans"]] == ["work"]
        assert Path("model.txt").read_text() == "precious"

    def test_compare(self):
        answer = ask("compare", *arms(script(self.LOOP), "400000", "1000"), "--steps", 30, "--seconds", 0, *TIMEOUT)
        assert answer["decision"] == "keep"

    def test_record(self, monkeypatch):
        monkeypatch.setenv("STEPS", "40")
        done = run("record", "--json", "--", *script(self.LOOP), 1000)
        assert (done.returncode, done.stdout, Path("model.txt").read_text()) == (0, "40\n", "39")
        assert json.loads(done.stderr)["steps"]["total"] == 40

    def test_the_overlay_calls_the_current_versions_of_libcs_functions(self):
        Path("no_shebang").write_text("true\n")
        Path("no_shebang").chmod(0o755)
        Path("dangling").symlink_to("nowhere")
        body = """
        import ctypes, os, stepscope
        for spawn in os.posix_spawn, os.posix_spawnp:
            try:
                spawn("./no_shebang", ["no_shebang"], {})
            except OSError as error:
                print(error.strerror)
        print(ctypes.CDLL(None).glob(b"dangling", 0, None, ctypes.create_string_buffer(200)), flush=True)
        while True:
            stepscope.step()
        """
        assert output_of(profile(script(body))).splitlines() == ["Exec format error", "Exec format error", "0"]

    def test_a_spawned_child_finds_semaphores_and_shared_memory(self):
        body = """
        import multiprocessing, stepscope
        from multiprocessing.shared_memory import SharedMemory
        def answer(memory, done):
            memory.buf[0] = 7
            done.set()
        if __name__ == "__main__":
            stepscope.step()
            context = multiprocessing.get_context("spawn")
            memory, done = SharedMemory(create=True, size=1), context.Event()
            child = context.Process(target=answer, args=(memory, done))
            child.start()
            child.join()
            print(done.is_set(), memory.buf[0])
            memory.unlink()
            for _ in range(10):
                stepscope.step()
        """
        answer = profile(script(body))
        assert output_of(answer) == "True 7\n" and not any("/dev/shm" in limit for limit in answer["limits"])

    def test_every_module_imports(self):
        body = """
        import importlib, pkgutil, warnings, stepscope
        warnings.simplefilter("error")
        for module in pkgutil.iter_modules(stepscope.__path__, "stepscope."):
            if not module.name.startswith(("stepscope._", "stepscope.lib")):
                print(importlib.import_module(module.name).__name__)
        """
        assert run_alone(script(body)).split() == ["stepscope.memory", "stepscope.monitor", "stepscope.tensors"]


class TestPyTorch:
    def test_profile(self):
        body = """
        class Remote(TensorDataset):
            def __getitem__(self, i):
                time.sleep(0.005)
                return super().__getitem__(i)
        optimizer = torch.optim.Adam(model.parameters())
        for x, y in forever(DataLoader(Remote(X, Y), 16)):
            print(learn(optimizer, x, y).item(), flush=True)
            torch.save(model.state_dict(), "model.pt")
        """
        Path("model.pt").write_text("precious")
        answer = profile(torch_script(body), *SHORT, "--profiler-steps", 3)
        assert answer["steps"]["measured"] == 12 and answer["per_step"]["samples"] == 16
        assert all(answer["phases"][phase] > 0 for phase in ("data", "forward", "backward", "optimizer", "checkpoint"))
        losses = [float(line) for line in output_of(answer).split()]
        assert answer["loss"] == pytest.approx({"first": losses[0], "last": losses[15]})
        assert source_of(finding(answer, "storage_bound")) == "time.sleep(0.005)"
        [traced] = ask("trace", answer["operators"]["trace"], "--top", 999)["ranks"]
        calls = {operator["name"]: operator["count"] for operator in traced["top_operators"]}
        assert answer["operators"]["steps"] == 3 and calls["aten::addmm"] == 3 * 2
        assert not [limit for limit in answer["limits"] if "PyTorch" in limit]  # no hook is missing
        assert Path("model.pt").read_text() == "precious"

    def test_compiling_sees_the_same_graphs(self):
        body = """
        from torch._dynamo.utils import counters
        from stepscope.monitor import PerformanceMonitor
        from stepscope.tensors import RecordAction, TensorProbe
        monitor, probe = PerformanceMonitor(), TensorProbe("logits", [RecordAction()], when="always")
        optimizer = torch.optim.AdamW(model.parameters())
        @torch.compile(backend="aot_eager", fullgraph=True)
        def loss_of(x, y):
            with monitor.measure("inside"):
                return nn.functional.cross_entropy(probe(model(x)), y)
        update = torch.compile(lambda: optimizer.step(), backend="eager")
        for x, y in itertools.islice(forever(DataLoader(data, 32)), 12):
            optimizer.zero_grad()
            loss_of(x, y).backward()
            expected = model(x).detach()
            update()
        assert torch.equal(probe.snapshot().observations[0].tensor(), expected)
        print(counters["stats"]["unique_graphs"], sum(counters["graph_break"].values()), model[0].weight.sum().item())
        """
        command = torch_script(body)
        answer = profile(command, "--warmup-steps", 4, "--steps", 1000)
        assert output_of(answer) == run_alone(command)
        assert answer["steps"]["total"] == 12 and answer["per_step"]["compiled_graphs"] >= 1
        assert not any(finding(answer, name) for name in ("recompiles", "compile_not_running", "graph_breaks"))

    def test_compare(self):
        body = """
        optimizer = sgd()
        for x, y in forever(DataLoader(data, 16)):
            sum(range(int(sys.argv[1])))
            learn(optimizer, x, y)
        """
        answer = ask("compare", *arms(torch_script(body), "2000000", "0"), "--steps", 30, "--seconds", 0, *TIMEOUT)
        assert answer["decision"] == "keep"

    def test_memory_profile(self):
        body = """
        optimizer, kept = torch.optim.Adam(model.parameters()), []
        for x, y in forever(DataLoader(data, 16)):
            learn(optimizer, x, y)
            kept.append(torch.zeros(2**18))
        """
        answer = ask("memory", "profile", "--steps", 20, *TIMEOUT, command=torch_script(body))
        assert "torch.zeros" in source_of(finding(answer, "memory_leak"))
        assert answer["rank_reports"][0]["peak"]["parts_mib"]["parameters"] * 2**20 == pytest.approx(4 * 676, rel=0.01)

    def test_a_leak_outside_tensors_in_a_heap_that_outgrows_32_bits(self):
        body = """
        untouched, optimizer, kept = bytes(2**32 - 80 * 2**20), sgd(), []
        for x, y in forever(DataLoader(data, 16)):
            learn(optimizer, x, y)
            kept.append(bytearray(2**22))
        """
        answer = ask("memory", "profile", "--steps", 20, *TIMEOUT, command=torch_script(body))
        leak = finding(answer, "memory_leak")["numbers"]
        assert leak["holder"] == "kept" and leak["growth_mib_per_step"] == pytest.approx(4, rel=0.1)

    def test_record_with_a_monitor_and_recorded_tensors(self):
        body = """
        from stepscope.monitor import PerformanceMonitor
        from stepscope.tensors import TensorRecorder
        if __name__ == "__main__":  # from Python 3.14, workers import the script
            monitor, optimizer = PerformanceMonitor(), sgd()
            for epoch in range(2):
                for x, y in DataLoader(data, 32, num_workers=1):
                    with monitor.measure("learn", track_memory=True, wait=True):
                        learn(optimizer, x, y)
                recorder = TensorRecorder(execution="eager", bundle_dir=f"epoch{epoch}")
                with recorder, recorder.record_point("end"):
                    recorder.observe(model[0].weight, name="weight")
            torch.save(model.state_dict(), "model.pt")
        """
        done = run("record", "--json", "--", *torch_script(body))
        assert done.returncode == 0 and Path("model.pt").exists(), done.stderr
        answer = ask("diagnose")
        assert [epoch["samples"] for epoch in answer["epochs"]] == [640, 640]
        assert answer["checkpoints"]["count"] == 1 and [span["name"] for span in answer["spans"]] == ["learn"]
        assert ask("tensors", "compare-runs", "epoch0", "epoch1", exit_code=1)["status"] == "mismatch"

    def test_diverge(self):
        body = """
        optimizer = sgd()
        for step, (x, y) in enumerate(forever(DataLoader(data, 16)), 1):
            optimizer.param_groups[0]["lr"] = float(sys.argv[1]) if step == 3 else 0.05
            learn(optimizer, x, y)
        """
        answer = ask("tensors", "diverge", *arms(torch_script(body), "0.05", "0.1"), *TIMEOUT, exit_code=1)
        first = answer["first"]
        assert (answer["status"], first["step"], first["phase"], first["likely"]) == ("mismatch", 3, "optimizer", "bug")
