"""The reader, against every real interpreter that is here: the system's, pyenv's, and those in .venv/pythons."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, ask, run, script, started

FOUND = [
    Path(sys.executable).resolve(),
    *Path("/usr/bin").glob("python3.1[0-9]"),
    *Path.home().glob(".pyenv/versions/3.1[0-9]*/bin/python"),
    *ROOT.glob(".venv/pythons/*/bin/python"),
]
ABOUT = "import sys, sysconfig; print(sys.version_info[1], sysconfig.get_path('include'), 't' in sys.abiflags)"
PYTHONS = {
    python: subprocess.check_output([python, "-c", ABOUT], text=True).split()
    for python in sorted({path.resolve() for path in FOUND})
}
KNOWN = [python for python, (minor, _, free) in PYTHONS.items() if 11 <= int(minor) <= 14 and free == "False"]
UNKNOWN = [python for python in PYTHONS if python not in KNOWN]


def name(python):
    return f"{python.parents[1].name}-{python.name}"


# Each process prints its threads' stacks as Python itself sees them, once they have all come to rest.
STACKS = (
    """
import json, os, sys, threading, time, traceback
os.environ["RANK"] = "300"
never = threading.Lock()
never.acquire()
def rest():
    never.acquire()
def größe_ǅ_𠀀():
    rest()
def stream():
    yield [rest() for _ in "a"]
class Built:
    def __init__(self):
        next(stream())
def deep(n):
    return deep(n - 1) if n else sorted([1, 2], key=lambda _: rest())
def far_and_back(never_true=False):
    print(
        "a long way down",
"""
    + "\n" * 300
    + """
        rest(),
    )
async def waits():
    rest()
def tell():
    time.sleep(0.2)
    names, stacks = {thread.ident: thread.name for thread in threading.enumerate()}, {}
    while not stacks or any(stack[0][2] != "rest" for stack in stacks.values()):
        frames = {names[ident]: frame for ident, frame in sys._current_frames().items() if names[ident] != "teller"}
        stacks = {
            name: [[at.f_code.co_filename, line, at.f_code.co_qualname] for at, line in traceback.walk_stack(frame)]
            for name, frame in frames.items()
        }
    os.write(told, (json.dumps([os.getpid(), stacks]) + "\\n").encode())
told = os.open("told", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
os.fork()
targets = [größe_ǅ_𠀀, Built, lambda: deep(700), far_and_back, lambda: waits().send(None)]
for number, target in enumerate(targets):
    thread = threading.Thread(target=target, name=f"fáden {number}")
    if number % 2:
        vars(thread)  # gives it a real dict
    thread.start()
threading.Thread(target=lambda: (tell(), os.write(1, b"\\n")), name="teller").start()
rest()
"""
)


@pytest.mark.parametrize("python", KNOWN, ids=name)
def test_every_stack_is_as_python_itself_sees_it(python):
    with started([python, script(STACKS, "träin.py")[1]], lines=2) as job:
        answer = ask("attach", job.pid, "--seconds", 0.5)
    seen = {
        process["pid"]: {
            thread["name"]: [[at["file"], at["line"], at["function"]] for at in thread["stack"]]
            for thread in process["threads"]
            if thread["name"] != "teller"
        }
        for process in answer["processes"]
    }
    assert seen == dict(map(json.loads, Path("told").read_text().splitlines())) and len(seen) == 2
    assert answer["state"] == "stuck" and answer["findings"][0]["where"][0]["source"] == "never.acquire()"
    assert answer["processes"][0]["rank"] == 300


CHURN = """
import gc, itertools, threading
heap = [[] for _ in range(200_000)]
def stream(n):
    yield from stream(n - 1) if n else range(3)
def churn():
    for number in itertools.count():
        made = {}
        exec(compile(f"def made(n):\\n    return made(n - 1) if n else {number}", "made.py", "exec"), made)
        made["made"](number % 400)
        list(stream(number % 20))
        if number % 50 == 0:
            threading.Thread(target=made["made"], args=(300,)).start()
        if number % 400 == 0:
            gc.collect()
print(flush=True)
churn()
"""


@pytest.mark.parametrize("python", KNOWN, ids=name)
def test_frames_code_and_threads_that_come_and_go_do_no_harm(python):
    with started([python, script(CHURN)[1]]) as job:
        answer = ask("attach", job.pid, "--seconds", 1)
        assert job.poll() is None
    assert answer["state"] == "running" and answer["phases"]["gc"] > 0
    lengths = {"train.py": len(CHURN.splitlines()), "made.py": 2}
    assert all(1 <= line["line"] <= lengths[Path(line["file"]).name] for line in answer["lines"])


@pytest.mark.parametrize("python", UNKNOWN, ids=name)
def test_another_python_is_refused_with_advice(python):
    with started([python, "-c", "import time; print(flush=True); time.sleep(600)"]) as job:
        done = run("attach", job.pid)
    assert done.returncode == 2 and re.search(r"Python 3\.11 to 3\.14.*(py-spy|Upgrade)", done.stderr)


# Ours, the member in CPython's structs, and the one in _Py_DebugOffsets that holds its offset from 3.13.
MEMBERS = """
interpreters           _PyRuntimeState.interpreters.head     runtime_state.interpreters_head
interpreter.next       PyInterpreterState.next               interpreter_state.next
interpreter.threads    PyInterpreterState.threads.head       interpreter_state.threads_head
interpreter.modules    PyInterpreterState.imports.modules    interpreter_state.imports_modules
interpreter.sys        PyInterpreterState.sysdict            interpreter_state.sysdict
interpreter.collecting PyInterpreterState.gc.collecting      interpreter_state.gc+gc.collecting
interpreter.gil        PyInterpreterState._gil               interpreter_state.gil_runtime_state
thread.next            PyThreadState.next                    thread_state.next
thread.interpreter     PyThreadState.interp                  thread_state.interp
thread.id              PyThreadState.thread_id               thread_state.thread_id
thread.native_id       PyThreadState.native_thread_id        thread_state.native_thread_id
thread.frame           PyThreadState.cframe                  thread_state.current_frame
c_frame                _PyCFrame.current_frame               -
frame.previous         _PyInterpreterFrame.previous          interpreter_frame.previous
frame.code             _PyInterpreterFrame.f_code            interpreter_frame.executable
frame.instruction      _PyInterpreterFrame.prev_instr        interpreter_frame.instr_ptr
frame.owner            _PyInterpreterFrame.owner             interpreter_frame.owner
frame.locals           _PyInterpreterFrame.localsplus        interpreter_frame.localsplus
code.file              PyCodeObject.co_filename              code_object.filename
code.name              PyCodeObject.co_qualname              code_object.qualname
code.lines             PyCodeObject.co_linetable             code_object.linetable
code.first_line        PyCodeObject.co_firstlineno           code_object.firstlineno
code.variables         PyCodeObject.co_localsplusnames       code_object.localsplusnames
code.instructions      PyCodeObject.co_code_adaptive         code_object.co_code_adaptive
frame.globals          _PyInterpreterFrame.f_globals
tuple_items            PyTupleObject.ob_item
shared_keys            PyHeapTypeObject.ht_cached_keys
split_values           PyDictValues.values
SC_OBJECT_TYPE         PyObject.ob_type
SC_OBJECT_SIZE         PyVarObject.ob_size
SC_OBJECT_SIZE         PyASCIIObject.length
SC_TYPE_BASIC_SIZE     PyTypeObject.tp_basicsize
SC_TYPE_FLAGS          PyTypeObject.tp_flags
SC_TYPE_DICT_OFFSET    PyTypeObject.tp_dictoffset
SC_INTEGER_DIGITS      PyLongObject.long_value.ob_digit
SC_BYTES_CONTENT       PyBytesObject.ob_sval
SC_STRING_STATE        PyASCIIObject.state
SC_LIST_ITEMS          PyListObject.ob_item
SC_DICT_KEYS           PyDictObject.ma_keys
SC_DICT_VALUES         PyDictObject.ma_values
SC_KEYS_LOG_INDEX_BYTES PyDictKeysObject.dk_log2_index_bytes
SC_KEYS_KIND           PyDictKeysObject.dk_kind
SC_KEYS_ENTRIES        PyDictKeysObject.dk_nentries
SC_KEYS_INDICES        PyDictKeysObject.dk_indices
SC_GIL_HOLDER          Gil.last_holder
SC_GIL_LOCKED          Gil.locked
"""
IN_3_11 = {"imports.": "", "PyInterpreterState._gil": "_PyRuntimeState.ceval.gil", "long_value.": ""}

# Each word of the made-up table holds its own number, so the layout shows which words it was taken from.
CHECKER = """
#define Py_BUILD_CORE
#include <Python.h>
#include "internal/pycore_dict.h"
#include "internal/pycore_frame.h"
#include "internal/pycore_interp.h"
#include "internal/pycore_runtime.h"
#if PY_MINOR_VERSION >= 14
#include "internal/pycore_interpframe.h"
#endif
#include "launch/attach/interpreter/layout.c"
typedef struct _gil_runtime_state Gil;
static size_t read_table(void *context, const uint64_t *addresses, size_t count, size_t bytes, void *to) {
    for (uint64_t i = 0; i < bytes / 8; i++)
        ((uint64_t *)to)[i] = i;
    memcpy(to, "xdebugpy", 8);
    return 1;
}
#define WORD(member) (offsetof(_Py_DebugOffsets, member) / 8)
#define CHECK(ours, theirs) if ((ours) != (theirs)) printf("%s is %zu, not %zu\\n", #ours, (size_t)(ours), theirs);
int main(void) {
    sc_python_layout l;
    CHECK(sc_python_layout_find(&(sc_foreign){NULL, read_table}, 8, PY_MINOR_VERSION, &l), (size_t)1)
    CHECK(l.ascii_bytes, sizeof(PyASCIIObject))
    CHECK(l.compact_bytes, sizeof(PyCompactUnicodeObject))
"""


def check_of(minor, ours, member, word=None):
    for old, new in IN_3_11.items() if minor == 11 else ():
        member = member.replace(old, new)
    theirs = f"offsetof({member.replace('.', ', ', 1)})"
    if minor >= 13 and word:
        theirs = "(size_t)0" if word == "-" else " + ".join(f"WORD({part})" for part in word.split("+"))
    return f"CHECK({ours if ours.isupper() else f'l.{ours}'}, {theirs})\n"


@pytest.mark.parametrize("python", KNOWN, ids=name)
def test_every_offset_is_as_the_headers_have_it(python):
    minor, include = int(PYTHONS[python][0]), Path(PYTHONS[python][1])
    if not (include / "internal").is_dir():
        pytest.skip("its headers are not installed")
    checks = [check_of(minor, *line.split()) for line in MEMBERS.strip().splitlines()]
    Path("check.c").write_text(CHECKER + "".join(checks) + "}\n")
    folders = [f"-I{folder}" for folder in (include, include / "internal/mimalloc", ROOT / "src")]
    subprocess.run(["cc", "-w", *folders, "check.c", "-o", "check"], check=True)
    assert subprocess.check_output(["./check"], text=True) == ""
