"""The seccomp filter, which catches Rust's inline system calls: only where it is needed, and fatal to no child."""

import platform

import pytest
from overlay_support import Sandbox, compile_program
from support import CUDA_PYTHON, output_of, profile, script

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the test programs have x86-64 assembly")

# It imports all that Rust's standard library does, and renames without libc.
LIBRARY = r"""
extern char __cxa_thread_atexit_impl[], _Unwind_GetIP[], open64[], __xpg_strerror_r[];
void *imports[] = {__cxa_thread_atexit_impl, _Unwind_GetIP, open64, __xpg_strerror_r};
const char message[] = MESSAGE;
long move(const char *from, const char *to) {
    long result;
    __asm__ volatile("mov $82, %%eax; syscall" : "=a"(result) : "D"(from), "S"(to) : "rcx", "r11", "memory");
    return result;
}
"""

FILTERS = """
def filters(): return [line for line in open("/proc/self/status") if line.startswith(("Seccomp", "NoNewPrivs"))]
"""


def library(tmp_path, message):
    return compile_program(tmp_path, "library.c", LIBRARY, f'-DMESSAGE="{message}"', "-shared", "-fPIC", "-lgcc_s")


def test_a_library_that_only_imports_what_rust_does_gets_no_filter(tmp_path):
    body = f"""
import ctypes
before = filters()
ctypes.CDLL("{library(tmp_path, "C++")}")
write("new", "")
assert filters() == before
"""
    Sandbox(tmp_path).python(FILTERS + body)


# It makes a system call at the address that it is given, as a libc that has landed there would.
CHILD = r"""
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
int main(int count, char **arguments) {
    char *at = (char *)strtoul(arguments[1], 0, 10), *page = (char *)((long)at & -4096) - 4096;
    if (mmap(page, 3 * 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != page)
        return 77;
    memcpy(at - 5, "\xb8\x15\0\0\0\x0f\x05\xc3", 8); /* access() */
    return ((long (*)(const char *, int))(at - 5))("/", 0) != 0;
}
"""


def test_a_child_whose_code_lands_in_the_library_lives(tmp_path):
    box = Sandbox(tmp_path)
    box.add({"model.pt": "precious"})
    alone = compile_program(tmp_path, "alone.c", CHILD, "-static")  # which never loads the overlay
    covered = compile_program(tmp_path, "covered.c", CHILD)
    box.python(f"""
        import ctypes, subprocess
        move = ctypes.CDLL("{library(tmp_path, " (os error ")}").move
        write("part", "new")
        assert move(b"part", b"model.pt") == 0 and read("model.pt") == "new"
        start = ctypes.cast(move, ctypes.c_void_p).value
        site = start + ctypes.string_at(start, 64).index(b"\\x0f\\x05")
        for program, address in ("{alone}", site - 1), ("{alone}", site + 16), ("{covered}", site):
            assert subprocess.run([program, str(address)]).returncode in (0, 77), (program, address - site)
    """)
    assert box.created() == []


@pytest.mark.full
def test_twenty_thousand_children_of_a_cuda_build_with_safetensors():
    body = """
import collections, subprocess, stepscope
before = filters()
import torch, torchvision
open("first", "w").close()
print(torch.version.cuda is not None, filters() == before)
from safetensors.torch import save_file
save_file({"w": torch.ones(3)}, "model.safetensors")
ends = collections.Counter(subprocess.call(["ls", "-d", "."], stdout=subprocess.DEVNULL) for _ in range(20_000))
print(filters() == before, dict(ends), flush=True)
while True:
    stepscope.step()
"""
    answer = profile([CUDA_PYTHON, script(FILTERS + body)[1]], "--steps", 1, "--seconds", 0, "--timeout", 550)
    assert output_of(answer) == "True True\nFalse {0: 20000}\n"
