"""What stepscope itself costs is not put down to the script, and has a bound."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from overlay_support import Sandbox
from support import SHORT, STEPS, arms, ask, output_of, profile, script, torch_script


@pytest.mark.parametrize("append", ["append()", "subprocess.run(['sh', '-c', 'echo >> big.log'])"])
def test_a_copy_is_left_out_of_the_steps(append):
    with open("big.log", "wb") as file:
        file.writelines(b"x" * 2**20 for _ in range(200))
    body = f"""
    import subprocess
    def append(): open("big.log", "a").close()
    began = time.monotonic()
    train(9)
    {append}
    train(5)
    time.sleep(0.002)
    print(time.monotonic() - began, flush=True)
    stepscope.step()
    train()
    """
    answer = profile(script(body, prelude=STEPS), "--warmup-steps", 4, "--steps", 11, "--seconds", 0)
    Path("big.log").unlink()
    copying_s = json.loads(Path(answer["run_dir"], "run.json").read_text())["overlay"]["copying_s"]
    measured_s = 11 * answer["step_time_ms"]["mean"] / 1e3
    # The script's own clock covers the copy, the window and the warm-up, whose 8 ms make up for its last line.
    assert copying_s > 0.01 and 11 * 0.002 <= measured_s < float(output_of(answer)) - copying_s


MANY_OPERATORS = """
import torch, stepscope, sys
one = torch.ones(1)
while True:
    for _ in range(int(sys.argv[1])):
        one.neg_()
    stepscope.step()
"""


@pytest.mark.full
def test_traced_steps_stop_at_their_budget():
    window = "--warmup-steps", 1, "--steps", 1, "--seconds", 0
    answer = profile([*script(MANY_OPERATORS), "100000"], *window, "--profiler-steps", 50)
    assert 1 <= answer["operators"]["steps"] < 8 and Path(answer["operators"]["trace"]).stat().st_size < 100e6

    answer = profile([*script(MANY_OPERATORS), "500000"], *window)
    assert answer["operators"] is None and any("more than 64 MiB" in limit for limit in answer["limits"])
    assert answer["error"] is None and not list(Path(answer["run_dir"]).glob("traces/*"))


def test_one_step_that_outgrows_the_profiler_ends_the_run():
    body = """
    import stepscope
    while True:
        stepscope.step()
        if torch.autograd._profiler_enabled():
            kept = b"x" * 1200_000_000
            time.sleep(600)
    """
    answer = profile(torch_script(body))
    assert answer["steps"]["measured"] == 12 and any("more than 1 GiB" in limit for limit in answer["limits"])


SWITCHES_OFF = """
train(int(sys.argv[1]))
stepscope._native.fault("no room")
time.sleep(600)
"""


def test_a_bounded_run_ends_when_the_recorder_switches_off():
    command = script(SWITCHES_OFF, prelude=STEPS)
    error = profile([*command, "0"], exit_code=1)["error"]
    assert "switched itself off (no room)" in error["hint"] and not error["timed_out"]

    answer = profile([*command, "8"])
    assert answer["steps"]["measured"] == 4 and any("(no room)" in limit for limit in answer["limits"])

    answer = ask("compare", *SHORT, *arms([*command, "8"], [*command, "8"]), exit_code=1)
    assert answer["verdict"] == "error" and "(no room)" in json.dumps(answer)


def make_database(box, journal):
    with closing(sqlite3.connect(box.tree / "set.db")) as database:
        database.executescript(f"""
            pragma journal_mode={journal}; create table t(x, filling);
            with recursive n(i) as (select 1 union all select i + 1 from n where i < 1000)
            insert into t select i, randomblob(4000) from n
        """)


def stored_bytes(box):
    return sum(512 * path.lstat().st_blocks for part in ("copies", "hollow") for path in (box.folder / part).iterdir())


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_database_that_is_only_read_is_not_copied(tmp_path, journal):
    box = Sandbox(tmp_path)
    make_database(box, journal)
    box.python("""
        import sqlite3
        for mapped in 0, 1 << 30:
            database = sqlite3.connect("set.db")
            database.execute(f"pragma mmap_size={mapped}")
            assert database.execute("select sum(x), sum(length(filling)) from t").fetchone() == (500500, 4000000)
            assert database.execute("pragma integrity_check").fetchone() == ("ok",)
            database.close()
    """)
    assert box.created() == [] and stored_bytes(box) < 100_000


@pytest.mark.parametrize("journal", ["delete", "wal"])
@pytest.mark.parametrize("writer", ["write_rows()", "in_a_child(write_rows)", "write('set.db', '', 'a'); write_rows()"])
def test_its_first_write_reaches_every_connection(tmp_path, journal, writer):
    box = Sandbox(tmp_path)
    make_database(box, journal)
    box.python(f"""
        import sqlite3, subprocess, sys
        CHANGE = "delete from t where x > 10; pragma wal_checkpoint(truncate); vacuum"
        def write_rows(): sqlite3.connect("set.db").executescript(CHANGE)
        def in_a_child(_):
            code = f"import sqlite3; sqlite3.connect('set.db').executescript('{{CHANGE}}')"
            subprocess.run([sys.executable, "-c", code], check=True)
        reader = sqlite3.connect("set.db", isolation_level=None)
        assert reader.execute("select sum(x) from t").fetchall() == [(500500,)]
        {writer}
        assert reader.execute("select sum(x) from t").fetchall() == [(55,)]
        reader.execute("insert into t values (1, 1)")
        assert sqlite3.connect("set.db").execute("pragma integrity_check").fetchall() == [("ok",)]
    """)
    assert box.created() == []
