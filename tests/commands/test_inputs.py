"""Files as people really save them give the same result, or a message that names the cause."""

import json
import locale
import pickle
import shutil
import struct
import subprocess
import tomllib
from pathlib import Path

import pytest
from allocator_support import MIB, Allocator
from stepscope.memory import MemoryRun
from support import ROOT, ask, run, script

SAMPLES = ROOT / "tests/samples"
AWKWARD = "mes données (é) 日本"
NAME = "café 日本 \U0001f680"

# What Windows tools do to a text file.
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "utf-16-le": lambda text: text.encode("utf-16-le"),
}


def write_json(name, value):
    Path(name).write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def trace():
    write_json("in", {"traceEvents": [{"ph": "X", "cat": "kernel", "name": NAME, "ts": 0.5, "dur": 2.25}]})
    return ["trace"], ["in"]


def memory_report():
    write_json("in", {"case": NAME, "rank_reports": [{"indicators": {"model_init_alloc_mib": 1.5}}]})
    return ["memory", "table"], ["in"]


def snapshot():
    allocator = Allocator()
    allocator.allocate(3 * MIB // 2)
    Path("in").write_bytes(pickle.dumps(allocator.snapshot()))
    return ["memory", "summary"], []


def memory_bundle():
    shutil.copytree(SAMPLES / "memory-bundle-v1", "in")
    return ["memory", "timeline"], ["in/manifest.json", "in/points.jsonl"]


def run_folder():
    shutil.copytree(SAMPLES / "profile-v1", "in")
    return ["diagnose"], ["in/run.json", "in/sources.json"]


def checkpoint():
    header = json.dumps({NAME: {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}}).encode()
    Path("in").mkdir()
    Path("in/1.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + struct.pack("<2f", 0.5, 1.25))
    write_json("in/model.safetensors.index.json", {"weight_map": {NAME: "1.safetensors"}})
    return ["tensors", "summary"], ["in/model.safetensors.index.json"]


# Each makes a file or folder named "in", and gives the command that reads it and the text files in it.
READERS = [trace, memory_report, snapshot, memory_bundle, run_folder, checkpoint]


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("make", [trace, memory_report, memory_bundle, run_folder, checkpoint])
def test_text_saved_on_windows(make, saved):
    words, files = make()
    expected = ask(*words, "in")
    for file in map(Path, files):
        original = file.read_text()
        file.write_bytes(SAVED[saved](original))
        if saved.startswith("utf-16") and make in (trace, memory_bundle):
            done = run(*words, "in")
            assert done.returncode == 2 and "UTF-16" in done.stderr and str(file) in done.stderr
        else:
            assert ask(*words, "in") == expected
        file.write_text(original)


def test_a_pickle_that_went_through_a_redirect():
    words, _ = snapshot()
    Path("in").write_bytes(Path("in").read_bytes().decode("cp437").encode("utf-16"))
    done = run(*words, "in")
    assert done.returncode == 2 and "UTF-16" in done.stderr


@pytest.mark.parametrize("make", READERS)
def test_paths_with_spaces_and_accents(make):
    words, _ = make()
    Path("in").rename("PLAIN")
    expected = run(*words, "PLAIN", "--json").stdout
    Path("PLAIN").rename(AWKWARD)
    assert ask(*words, AWKWARD) == json.loads(expected.replace("PLAIN", AWKWARD))


@pytest.fixture
def comma_locale(tmp_path, monkeypatch):
    """The name of a locale that writes 1234.5 as 1.234,5. Few machines have one installed, so it is compiled here."""
    if not shutil.which("localedef"):
        pytest.skip("localedef is missing")
    characters = "".join(f"<U{code:04X}> \\x{code:02x}\n" for code in range(128))
    Path("charmap").write_text(f"<code_set_name> ANSI_X3.4-1968\nCHARMAP\n{characters}END CHARMAP\n")
    Path("source").write_text('LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n')
    subprocess.run(["localedef", "-c", "-f", "./charmap", "-i", "./source", "./comma"], capture_output=True)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    before = locale.setlocale(locale.LC_NUMERIC)
    locale.setlocale(locale.LC_NUMERIC, "comma")
    assert locale.str(0.5) == "0,5"
    locale.setlocale(locale.LC_NUMERIC, before)
    yield "comma"
    locale.setlocale(locale.LC_NUMERIC, before)


@pytest.mark.parametrize("make", READERS)
def test_commands_in_a_decimal_comma_locale(make, comma_locale, monkeypatch):
    words, _ = make()
    expected = run(*words, "in").stdout, ask(*words, "in")
    monkeypatch.setenv("LC_NUMERIC", comma_locale)
    assert (run(*words, "in").stdout, ask(*words, "in")) == expected


def test_the_python_api_after_setlocale(comma_locale):
    def reports(folder):
        MemoryRun.load(SAMPLES / "memory-bundle-v1").timeline().write(folder)
        return {path.name: path.read_text() for path in Path(folder).iterdir()}

    expected = reports("before")
    locale.setlocale(locale.LC_NUMERIC, comma_locale)
    assert reports("after") == expected and "4.00 MiB" in expected["report.txt"]
    assert locale.str(0.5) == "0,5"


def test_losses_printed_with_a_decimal_comma(comma_locale):
    text = f"""
        import itertools, locale, time
        locale.setlocale(locale.LC_NUMERIC, "{comma_locale}")
        for step in itertools.count(1):
            print("step", step, "loss:", locale.str(0.75), end="\\r\\n", flush=True)
            time.sleep(0.002)
    """
    Path(AWKWARD).mkdir()
    command = script(text, f"{AWKWARD}/entraîne.py")
    answer = ask("profile", "--steps", 5, "--seconds", 0, "--out", AWKWARD, command=command)
    assert answer["loss"]["first"] == answer["loss"]["last"] == 0.75


@pytest.mark.full
def test_a_capture_cut_at_every_byte():
    run_folder()
    for capture in Path("in/captures").iterdir():
        whole, measured = capture.read_bytes(), []
        for length in range(len(whole) + 1):
            capture.write_bytes(whole[:length])
            measured.append(ask("diagnose", "in")["steps"]["measured"])
        assert max(measured) == measured[-1] == 20


def test_what_the_toml_editor_writes_is_toml(tmp_path):
    """Python's parser judges the editor on the fuzzer's corpus, where that is valid TOML."""
    path, judged = tmp_path / ".codex/config.toml", 0
    path.parent.mkdir()

    def others():
        content = tomllib.loads(path.read_bytes().decode("utf-8-sig"), parse_float=str)
        servers = content.pop("mcp_servers", {})
        return (content, servers), servers.pop("stepscope", None) if isinstance(servers, dict) else None

    def set_up(*words):
        command = [shutil.which("stepscope"), "setup", "--yes", "--agent", "codex", *words]
        return subprocess.run(command, env={"HOME": str(tmp_path)}, capture_output=True).returncode == 0

    for sample in (ROOT / "fuzz/corpus/config_toml").iterdir():
        path.write_bytes(sample.read_bytes())
        try:
            before, _ = others()
        except ValueError:
            continue
        if set_up():
            assert others()[0] == before and others()[1]["args"] == ["mcp"]
            assert set_up("--remove") and others() == (before, None)
            judged += 1
    assert judged >= 3
