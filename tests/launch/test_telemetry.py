"""GPU readings, end to end, against a stand-in for NVML that is built on NVIDIA's header."""

import importlib.metadata
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from stepscope._recorder.devices import Devices
from support import ROOT, ask, is_running, run, script, started, wait_until

STANDINS = ROOT / "tests" / "standins"
H100S = """\
gpu GPU-aaaaaaaa 97 0 NVIDIA H100
gpu GPU-bbbbbbbb 40 0x25 NVIDIA H100
gpu GPU-cccccccc 7 0x1 NVIDIA H100
"""

# The window is one step, which lasts until the driver has been read. So no count depends on the machine's pace.
TRAINER = """\
import os, time
from pathlib import Path
import stepscope
def list_processes(text):
    Path("listed").write_text(text.replace("ME", str(os.getpid())))
    os.rename("listed", "processes")
def wait_for_log(word, times):
    wanted = Path("log").read_text().count(word) + times
    while Path("log").read_text().count(word) < wanted:
        time.sleep(0.02)
def wait_for_fault():
    while not any(b"gpu_fault" in path.read_bytes() for path in Path().rglob("launcher.*.capture")):
        time.sleep(0.02)
def step():
    stepscope.step(samples=8, device=os.environ.get("DEVICE", "cuda"))
def train(uuid):
    wait_for_log(uuid, 3)
    step()
    wait_for_log(uuid, 3)
    step()
"""
WINDOW = ("--warmup-steps", 1, "--steps", 1, "--seconds", 0, "--allow-writes")


def compile_with_nvml(*arguments):
    header = next(file for file in importlib.metadata.files("nvidia-nvml-dev") if file.name == "nvml.h").locate()
    flags = ["-Wall", "-Wextra", "-Werror", "-Wno-deprecated-declarations", "-isystem", header.parent]
    done = subprocess.run(["cc", *flags, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def drivers(tmp_path_factory):
    folders = {age: tmp_path_factory.mktemp(age) for age in ("NEW_DRIVER", "OLD_DRIVER")}
    for age, folder in folders.items():
        compile_with_nvml("-shared", "-fPIC", f"-D{age}", STANDINS / "nvml.c", "-o", folder / "libnvidia-ml.so.1")
    return folders


@pytest.fixture
def measure(drivers, monkeypatch):
    def measure(body, gpus=H100S, variables=(), age="NEW_DRIVER"):
        monkeypatch.setenv("LD_LIBRARY_PATH", str(drivers[age]), prepend=":")
        Path("gpus").write_text(gpus)
        return ask("profile", *WINDOW, command=[*variables, *script(body, prelude=TRAINER)])

    monkeypatch.setenv("NVML_STANDIN", str(Path.cwd()))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    Path("log").touch()
    return measure


@pytest.mark.parametrize("uuid, busy, ids", [("GPU-aaaaaaaa", 0.97, []), ("GPU-cccccccc", 0.07, ["hot_line"])])
def test_from_outside_a_line_costs_only_what_the_device_lost(measure, drivers, monkeypatch, uuid, busy, ids):
    """CUDA maps a device of this name."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(drivers["NEW_DRIVER"]), prepend=":")
    Path("gpus").write_text(H100S)
    Path("nvidia-uvm").write_bytes(bytes(4096))
    body = f"""
        import mmap, itertools
        mapped = mmap.mmap(os.open("nvidia-uvm", os.O_RDWR), 0)
        list_processes("{uuid} ME 1000 compute\\n")
        print(flush=True)
        for number in itertools.count():
            time.sleep(0.01)
    """
    with started(script(body, prelude=TRAINER)) as job:
        answer = ask("attach", job.pid, "--seconds", 3)
    assert answer["device"] == "cuda" and found(answer) == [(uuid, "process")]
    assert answer["device_time"]["busy_share"] == pytest.approx(busy)
    assert [finding["id"] for finding in answer["findings"]] == ids


def found(answer):
    return [(gpu["uuid"], gpu["found_by"]) for gpu in answer["gpus"]]


def launcher_capture(answer):
    return Path(answer["run_dir"], "captures", "launcher.0.capture").read_bytes()


def reader_pid():
    return int(Path("log").read_text().split()[1])


def test_our_declarations_are_nvidias():
    compile_with_nvml("-fsyntax-only", "-I", ROOT / "src", STANDINS / "nvml_declarations.c")


def test_only_the_gpu_that_lists_the_job_is_shown(measure):
    others = "".join(f"GPU-bbbbbbbb {5_000_000 + n} 10 compute\\n" for n in range(20))
    answer = measure(f"""
        list_processes("GPU-aaaaaaaa 1 9000 compute\\n{others}GPU-bbbbbbbb ME 2048 compute")
        train("GPU-bbbbbbbb")
    """)
    (gpu,) = answer["gpus"]
    assert gpu.pop("n_samples") >= 1 and gpu.pop("duration_s") > 0
    assert gpu == {
        **{"node": 0, "index": 1, "name": "NVIDIA H100", "uuid": "GPU-bbbbbbbb", "mig": False, "found_by": "process"},
        **{"backend": "nvidia", "driver": "580.1", "util_pct_mean": 40, "util_pct_max": 40, "mem_util_pct_mean": 20},
        **{"mem_used_mib_max": 2248, "mem_job_mib_max": 2048, "mem_total_mib": 81920, "other_processes": 20},
        **{"power_w_mean": 312.5, "power_limit_w": 700, "clock_mhz_mean": 1410, "clock_limit_mhz": 1980},
        **{"temperature_c_max": 61, "throttled_share": 1, "throttle_reasons": ["power_cap", "thermal"]},
    }
    assert answer["resources"]["processes_max"] == 1
    wait_until(lambda: not is_running(reader_pid()))
    row = next(line for line in run("diagnose").stdout.splitlines() if "H100" in line)
    assert " ".join(row.split()) == "GPU 1 H100 40% 2.2/80.0 GiB 312/700 W 1410/1980 MHz power cap, heat, shared"


def test_an_old_driver_gives_what_it_has(measure):
    answer = measure('list_processes("GPU-bbbbbbbb ME 100 compute"); train("GPU-bbbbbbbb")', age="OLD_DRIVER")
    (gpu,) = answer["gpus"]
    assert (gpu["mem_used_mib_max"], gpu["throttled_share"], gpu["other_processes"]) == (600, 1, 0)


def test_a_client_of_the_multi_process_service_is_found(measure):
    answer = measure('list_processes("GPU-cccccccc ME 100 mps"); train("GPU-cccccccc")')
    assert found(answer) == [("GPU-cccccccc", "process")]
    assert answer["gpus"][0]["throttled_share"] == 0  # an idle GPU lowers its clock, and loses nothing by it


def test_a_mig_instance_has_its_own_memory_and_the_boards_power(measure):
    gpus = """\
denied GPU-aaaaaaaa 0 0 NVIDIA A100
divided GPU-bbbbbbbb 0 0 NVIDIA A100
instance MIG-11111111 0 0 NVIDIA A100 MIG 1g.10gb
instance MIG-22222222 0 0 NVIDIA A100 MIG 1g.10gb
"""
    answer = measure('list_processes("MIG-22222222 ME 100 compute"); train("MIG-22222222")', gpus)
    (gpu,) = answer["gpus"]
    assert (gpu["uuid"], gpu["index"], gpu["mig"], gpu["mem_total_mib"]) == ("MIG-22222222", 1, True, 10240)
    assert gpu["util_pct_mean"] is None and gpu["power_w_mean"] == 312.5


CONTAINED = 'list_processes("GPU-cccccccc 5000000 100 compute"); train("GPU-cccccccc")'


def test_in_a_container_the_commands_own_variable_decides(measure, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2")
    answer = measure(CONTAINED, variables=["CUDA_VISIBLE_DEVICES=2"])
    assert found(answer) == [("GPU-cccccccc", "only_visible")]
    assert answer["gpus"][0]["other_processes"] is None and answer["gpus"][0]["mem_job_mib_max"] is None


def test_in_a_container_an_inherited_variable_counts_too(measure, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-c,GPU-a")
    assert found(measure(CONTAINED)) == [("GPU-aaaaaaaa", "visible"), ("GPU-cccccccc", "visible")]


def test_a_number_among_different_models_is_not_trusted(measure):
    answer = measure(CONTAINED, H100S.replace("H100", "T4", 1), ["CUDA_VISIBLE_DEVICES=2"])
    assert [how for _, how in found(answer)] == ["visible"] * 3


def test_a_job_on_the_processor_is_not_given_anothers_gpu(measure):
    assert measure(CONTAINED, variables=["DEVICE=cpu"])["gpus"] == []


@pytest.mark.parametrize(
    ("fault", "why"),
    [("crash", b"the process that read the driver died"), ("lost", b"stopped answering (GPU is lost)")],
)
def test_a_driver_that_fails_keeps_its_earlier_readings(measure, fault, why):
    answer = measure(f"""
        list_processes("GPU-aaaaaaaa ME 100 compute")
        step()
        wait_for_log("GPU-aaaaaaaa", 4)
        Path("fault").write_text("{fault}")
        wait_for_fault()
        step()
    """)
    assert answer["error"] is None and answer["gpus"][0]["util_pct_mean"] == 97
    assert why in launcher_capture(answer)


def test_a_driver_that_is_not_loaded_is_named(measure):
    Path("fault").write_text("not_loaded")
    answer = measure("step(); wait_for_fault(); step()")
    assert answer["gpus"] == [] and b"NVML did not start (Driver Not Loaded)" in launcher_capture(answer)


def test_a_driver_that_hangs_holds_nothing_up(measure):
    Path("fault").write_text("hang_at_start")
    answer = measure("""
        while not Path("log").read_text():
            time.sleep(0.02)
        step(), step()
    """)
    assert answer["window"]["complete"] and b"had not answered" in launcher_capture(answer)
    wait_until(lambda: not is_running(reader_pid()))


@pytest.mark.full
def test_a_driver_that_hangs_later_is_given_up(measure):
    answer = measure("""
        list_processes("GPU-aaaaaaaa ME 100 compute")
        step()
        wait_for_log("GPU-aaaaaaaa", 4)
        Path("fault").write_text("hang")
        wait_for_fault()
        step()
    """)
    assert answer["gpus"][0]["util_pct_mean"] == 97 and b"the driver stopped answering" in launcher_capture(answer)


def test_mps_keeps_its_highest_memory_and_waits_without_an_argument():
    readings, waits = iter([(50, 120), (30, 60)]), []
    mps = SimpleNamespace(recommended_max_memory=lambda: 100, synchronize=lambda: waits.append(1))
    devices = Devices(SimpleNamespace(mps=mps, get_device_module=lambda _: mps), SimpleNamespace(patch=lambda *_: None))
    devices.use(SimpleNamespace(type="mps"))
    seen = []
    for allocated, held in readings:
        mps.current_allocated_memory, mps.driver_allocated_memory = allocated.__int__, held.__int__
        seen.append(devices.memory())
    devices.synchronise()
    assert seen[0]["free"] == 0 and waits == [1]
    assert seen[1] == {"allocated": 30, "peak_allocated_max": 50, "reserved_max": 120, "free": 40, "total": 100}


def test_a_recording_shows_its_gpu(drivers, measure, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(drivers["NEW_DRIVER"]), prepend=":")
    Path("gpus").write_text(H100S)
    body = """
        list_processes("GPU-aaaaaaaa ME 100 compute")
        wait_for_log("GPU-aaaaaaaa", 3)
        for _ in range(50):
            step()
        train("GPU-aaaaaaaa")
    """
    assert run("record", "--", *script(body, prelude=TRAINER)).returncode == 0
    (gpu,) = ask("diagnose")["gpus"]
    assert (gpu["uuid"], gpu["util_pct_mean"], gpu["other_processes"]) == ("GPU-aaaaaaaa", 97, 0)
    wait_until(lambda: not is_running(reader_pid()))
