"""`stepscope setup`, always in a scratch home folder and with none of the caller's environment."""

import json
import os
import pty
import re
import shutil
import stat
import subprocess
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

EXECUTABLE = os.path.realpath(shutil.which("stepscope"))
ENTRY = {"command": EXECUTABLE, "args": ["mcp"]}
BOM = "\ufeff"


def setup(home, *words, program=EXECUTABLE, code=0, **variables):
    env = {"HOME": str(home), "PATH": str(home / "bin"), **variables}
    done = subprocess.run([program, "setup", "--json", *words], env=env, capture_output=True, text=True, cwd=home)
    assert done.returncode == code, done.stdout + done.stderr
    return json.loads(done.stdout)


def config(home, agent, text):
    path = home / {"cursor": ".cursor/mcp.json", "codex": ".codex/config.toml", "claude": ".claude.json"}[agent]
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def text_of(path):
    return path.read_bytes().decode()


def without_variables(path):
    return re.sub(r"env_vars = .*\n", "", text_of(path))


def files(home):
    return {str(path.relative_to(home)): path.read_bytes() for path in home.rglob("*") if path.is_file()}


def drop_backups(home):
    for path in home.rglob("*.stepscope-backup-*"):
        path.unlink()


def test_shows_a_plan_then_applies_it_once_then_undoes_it(tmp_path):
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".codex").mkdir()
    plan = setup(tmp_path)
    assert [(c["agent"], c["action"]) for c in plan["changes"]] == [("claude", "create")] * 2 + [
        ("codex", "create")
    ] * 2
    assert "--yes" in plan["next_step"] and files(tmp_path) == {}

    assert setup(tmp_path, "--yes")["applied"]
    assert json.loads(text_of(tmp_path / ".claude.json")) == {"mcpServers": {"stepscope": ENTRY}}
    codex = tomllib.loads(text_of(tmp_path / ".codex/config.toml"))
    assert {"CUDA_VISIBLE_DEVICES", "VIRTUAL_ENV"} < set(codex["mcp_servers"]["stepscope"].pop("env_vars"))
    assert codex == {"mcp_servers": {"stepscope": {**ENTRY, "tool_timeout_sec": 3600}}}
    assert text_of(tmp_path / ".claude/skills/stepscope/SKILL.md").startswith("---\nname: stepscope\ndescription: ")

    installed = files(tmp_path)
    assert {c["action"] for c in setup(tmp_path, "--yes")["changes"]} == {"none"}
    setup(tmp_path, "--remove")
    assert files(tmp_path) == installed
    setup(tmp_path, "--remove", "--yes")
    drop_backups(tmp_path)
    assert files(tmp_path) == {}


def test_finds_agents_by_program_and_by_moved_folder(tmp_path):
    assert setup(tmp_path, "--yes")["changes"] == []
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/cursor").touch(0o755)
    (tmp_path / "moved").mkdir()
    setup(tmp_path, "--yes", CLAUDE_CONFIG_DIR=str(tmp_path / "moved"))
    assert set(files(tmp_path)) == {
        "bin/cursor",
        ".cursor/mcp.json",
        "moved/.claude.json",
        "moved/skills/stepscope/SKILL.md",
    }


def test_a_project_gets_only_its_own_file_and_the_given_command(tmp_path):
    (tmp_path / ".cursor").mkdir()
    setup(tmp_path, "--yes", "--project", ".", "--command", r"""'/a b/"c\d' mcp""")
    assert set(files(tmp_path)) == {".mcp.json"}
    assert json.loads(text_of(tmp_path / ".mcp.json"))["mcpServers"]["stepscope"]["command"] == r'/a b/"c\d'


ADDED = '"stepscope": {\n      "command": "x",\n      "args": ["mcp"]\n    }'
WHOLE = '{\n  "mcpServers": {\n    ' + ADDED + "\n  }\n}\n"
TABLE = '[mcp_servers.stepscope]\ncommand = "x"\nargs = ["mcp"]\ntool_timeout_sec = 3600\n'


@pytest.mark.parametrize(
    ("agent", "before", "after"),
    [
        ("cursor", "", WHOLE),
        ("cursor", "{}\n", WHOLE),
        ("cursor", "// nothing yet", "// nothing yet\n" + WHOLE),
        ("cursor", BOM + "{\r\n}\r\n", BOM + WHOLE.replace("\n", "\r\n")),
        (
            "cursor",
            '{\n  "mcpServers": {\n    "a": {"url": "http://x/*y"} // mine }\n  },\n  "n": 1.50\n}',
            '{\n  "mcpServers": {\n    "a": {"url": "http://x/*y"}, // mine }\n    ' + ADDED + '\n  },\n  "n": 1.50\n}',
        ),
        (
            "cursor",
            '{\n  /* c */ "mcpServers": {\n    "a": {},\n  },\n}',
            '{\n  /* c */ "mcpServers": {\n    "a": {},\n    ' + ADDED + ",\n  },\n}",
        ),
        (
            "claude",
            '{\n  "projects": {"/p": {"mcpServers": {}}}\n}\n',
            '{\n  "projects": {"/p": {"mcpServers": {}}},' + WHOLE[1:],
        ),
        ("codex", "", TABLE),
        ("codex", BOM + "# mine\r\na = 1\r\n", BOM + ("# mine\na = 1\n\n" + TABLE).replace("\n", "\r\n")),
        ("codex", 'a = """\n[mcp_servers.stepscope]\n"""', 'a = """\n[mcp_servers.stepscope]\n"""\n\n' + TABLE),
    ],
)
def test_files_as_people_save_them(tmp_path, agent, before, after):
    path = config(tmp_path, agent, before)
    change = setup(tmp_path, "--yes", "--agent", agent, "--command", "x mcp")["changes"][0]
    assert without_variables(path) == after
    assert text_of(Path(change["backup"])) == before
    assert setup(tmp_path, "--yes", "--command", "x mcp")["changes"][0]["action"] == "none"
    setup(tmp_path, "--yes", "--remove")
    assert text_of(path) == before


@pytest.mark.parametrize(
    ("agent", "before", "updated", "removed"),
    [
        (
            "cursor",
            '{"mcpServers": { // c\n "stepscope": {"command": "old", "env": {"A": "1"}}, "b": {}}}',
            '{"mcpServers": { // c\n "stepscope": {"command": "x", "env": {"A": "1"}, "args": ["mcp"]}, "b": {}}}',
            '{"mcpServers": { // c\n  "b": {}}}',
        ),
        (
            "codex",
            "[ mcp_servers.'stepscope' ]\ncommand = 'old' # why\nargs = [\n 'mcp',\n]\n"
            "[mcp_servers.stepscope.env]\nA = '1'\n# about b\n[b]\n",
            "[ mcp_servers.'stepscope' ]\ncommand = \"x\" # why\nargs = [\n 'mcp',\n]\n"
            "[mcp_servers.stepscope.env]\nA = '1'\n# about b\n[b]\n",
            "# about b\n[b]\n",
        ),
    ],
)
def test_an_older_entry_is_updated_and_keeps_its_settings(tmp_path, agent, before, updated, removed):
    path = config(tmp_path, agent, before)
    setup(tmp_path, "--yes", "--command", "x mcp")
    assert without_variables(path) == updated
    setup(tmp_path, "--yes", "--remove")
    assert text_of(path) == removed


def test_removal_keeps_what_was_added_since(tmp_path):
    path = config(tmp_path, "cursor", "{}")
    setup(tmp_path, "--yes")
    path.write_text(text_of(path).replace("{", '{\n  "later": true,', 1))
    setup(tmp_path, "--yes", "--remove")
    assert json.loads(text_of(path)) == {"later": True, "mcpServers": {}}


@pytest.mark.parametrize(
    ("agent", "content", "reason"),
    [
        ("cursor", '{"a": 1', "not valid JSON"),
        ("cursor", "{} /* open", "not valid JSON"),
        ("cursor", "[]", "not a JSON object"),
        ("cursor", '{"mcpServers": null}', "mcpServers is not a JSON object"),
        ("cursor", '{"mcpServers": {}, "mcp\\u0053ervers": {}}', "twice"),
        ("cursor", '{"mcpServers": {"stepscope": {"url": "x"}}}', "remote server"),
        ("cursor", "{}".encode("utf-16"), "not UTF-8"),
        ("codex", "a = 1\nb = oops\n", "line 2 is not valid TOML"),
        ("codex", 'a = "open\n', "line 1 is not valid TOML"),
        ("codex", "a = " + "[" * 5000, "nested more than 100 deep"),
        ("codex", "mcp_servers = {}\n", "not written as a table"),
        ("codex", "[mcp_servers.stepscope]\nenv_vars = 'A'\n", "env_vars is not an array"),
        ("codex", "[mcp_servers]\nstepscope.command = 'a'\n", "not written as a table"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_is_not_understood_is_left_alone(tmp_path, agent, content, reason):
    path = config(tmp_path, agent, content)
    before = path.read_bytes()
    result = setup(tmp_path, "--yes", "--agent", agent, "--agent", "claude", code=1)
    assert reason in result["limits"][0]
    assert path.read_bytes() == before and not list(tmp_path.rglob("*backup*"))
    assert (tmp_path / ".claude.json").exists()


def test_links_and_permissions_survive(tmp_path):
    target = tmp_path / "dotfiles.json"
    link = config(tmp_path, "cursor", "")
    link.unlink()
    link.symlink_to(target)
    assert "does not exist" in setup(tmp_path, "--yes", code=1)["limits"][0]
    target.write_text("{}")
    target.chmod(0o440)
    assert "read-only" in setup(tmp_path, "--yes", code=1)["limits"][0]
    target.chmod(0o640)
    backup = setup(tmp_path, "--yes")["changes"][0]["backup"]
    assert link.is_symlink() and "stepscope" in target.read_text()
    assert stat.S_IMODE(target.stat().st_mode) == 0o640 and stat.S_IMODE(os.stat(backup).st_mode) == 0o600


def test_an_edited_skill_is_backed_up(tmp_path):
    setup(tmp_path, "--yes", "--agent", "codex")
    (tmp_path / ".codex/skills/stepscope/SKILL.md").write_text("my notes")
    assert Path(setup(tmp_path, "--yes", "--remove")["changes"][1]["backup"]).read_text() == "my notes"


def test_registers_its_real_path_unless_that_is_in_a_cache(tmp_path):
    environment = tmp_path / "cache/archive-v0/abc"
    (environment / "bin").mkdir(parents=True)
    (environment / "CACHEDIR.TAG").touch()
    program = shutil.copy(EXECUTABLE, environment / "bin")
    (tmp_path / "link").symlink_to(program)
    assert setup(tmp_path, program=tmp_path / "link")["command"] == [program, "mcp"]

    (tmp_path / "cache/CACHEDIR.TAG").touch()
    assert setup(tmp_path, program=program)["command"] == ["uvx", "stepscope", "mcp"]

    version = subprocess.check_output([program, "--version"], text=True).split()[1]
    metadata = environment / f"lib/python3.12/site-packages/stepscope-{version}.dist-info"
    metadata.mkdir(parents=True)
    origin = {"url": "file:///src", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    (metadata / "direct_url.json").write_text(json.dumps(origin))
    assert setup(tmp_path, program=program)["command"] == ["uvx", "--from", "git+file:///src@abc", "stepscope", "mcp"]


@pytest.mark.parametrize(("reply", "changed"), [(b"y\n", True), (b"\n", False)])
def test_asks_at_a_terminal(tmp_path, reply, changed):
    ours, theirs = pty.openpty()
    os.write(ours, reply)
    command = [EXECUTABLE, "setup", "--agent", "cursor"]
    subprocess.run(command, env={"HOME": str(tmp_path)}, stdin=theirs, stdout=theirs, stderr=theirs, check=True)
    os.close(theirs)
    os.close(ours)
    assert (tmp_path / ".cursor/mcp.json").exists() == changed


awkward = st.text("ab \"'\\/*{}[],:#=.\né", max_size=6)
values = st.recursive(
    awkward | st.booleans() | st.integers(-9, 9) | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(awkward, inner, max_size=3),
    max_leaves=6,
)
tables = st.dictionaries(awkward, values, max_size=3)


@settings(max_examples=60, deadline=None, database=None, derandomize=True)
@given(rest=tables, servers=tables, indent=st.sampled_from([None, 0, 4, "\t"]))
def test_any_json_keeps_its_meaning(tmp_path_factory, rest, servers, indent):
    home = tmp_path_factory.mktemp("home")
    before = {"mcpServers": servers, **rest}
    path = config(home, "cursor", json.dumps(before, indent=indent))
    setup(home, "--yes")
    assert json.loads(text_of(path)) == {"mcpServers": {**servers, "stepscope": ENTRY}, **rest}
    drop_backups(home)
    setup(home, "--yes", "--remove")
    assert (json.loads(text_of(path)) if path.exists() else {"mcpServers": {}}) == before


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {as_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[ # it's a list\n" + "".join(as_toml(item) + ",\n" for item in value) + "]"
    return json.dumps(value)


@settings(max_examples=60, deadline=None, database=None, derandomize=True)
@given(rest=tables, servers=tables)
def test_any_toml_keeps_its_meaning(tmp_path_factory, rest, servers):
    home = tmp_path_factory.mktemp("home")
    top, ours = ("".join(f"{json.dumps(k)} = {as_toml(v)}\n" for k, v in t.items()) for t in (rest, servers))
    before = f"when = 1979-05-27 07:32:00Z\nraw = '''it's''''\n{top}[mcp_servers]\n{ours}"
    path = config(home, "codex", before)
    setup(home, "--yes")
    after = tomllib.loads(text_of(path))
    assert after["mcp_servers"].pop("stepscope")["command"] == EXECUTABLE
    assert after == tomllib.loads(before)
    drop_backups(home)
    setup(home, "--yes", "--remove")
    assert text_of(path) == before


@pytest.mark.parametrize("own", ["[]", "['MINE', 'HF_HOME']", "[ # why\n {name = 'MINE', source = 'local'},\n]"])
def test_codex_is_told_to_pass_on_what_training_needs_and_no_secret(tmp_path, own):
    path = config(tmp_path, "codex", f"[mcp_servers.stepscope]\nenv_vars = {own}\n")
    shell = {"NCCL_P2P_DISABLE": "1", "IMAGENET_DIR": "/data", "HF_TOKEN": "secret", "EDITOR": "vi"}
    setup(tmp_path, "--yes", **shell)
    names = tomllib.loads(text_of(path))["mcp_servers"]["stepscope"]["env_vars"]
    for wanted in [
        "CUDA_VISIBLE_DEVICES",
        "HF_HOME",
        "NCCL_P2P_DISABLE",
        "IMAGENET_DIR",
        *tomllib.loads(f"a={own}")["a"],
    ]:
        assert names.count(wanted) == 1
    assert "HF_TOKEN" not in names and "EDITOR" not in names
    assert setup(tmp_path, "--yes")["changes"][0]["action"] == "none"
