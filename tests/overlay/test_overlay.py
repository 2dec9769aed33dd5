"""The overlay library, under Python, shells and C and C++ programs."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from overlay_support import LIBRARY, Sandbox, compile_program, snapshot


@pytest.fixture
def box(tmp_path):
    sandbox = Sandbox(tmp_path)
    sandbox.add({"model.pt": "precious", "log.txt": "old\n", "out/a/weights": "a", "out/b/weights": "b"})
    return sandbox


def test_without_the_variable_everything_is_real(box):
    environment = os.environ | {"LD_PRELOAD": str(LIBRARY)}
    script = "echo new > model.pt; mv log.txt moved; chmod 600 moved; rm -r out; ls"
    done = subprocess.run(["sh", "-ec", script], cwd=box.tree, env=environment, capture_output=True, check=True)
    assert done.stdout.split() == [b"model.pt", b"moved"]
    assert (box.tree / "model.pt").read_text() == "new\n"
    assert (box.tree / "moved").stat().st_mode & 0o777 == 0o600


def test_new_files_are_real_only_until_the_first_step(box):
    box.python("""
        os.makedirs("data/part.tmp")
        write("data/part.tmp/set.incomplete", "data")
        os.rename("data/part.tmp/set.incomplete", "data/part.tmp/set")
        os.rename("data/part.tmp", "data/part")
        write("data/part/set", " and more", "a")
        write("tmp", "early"); os.replace("tmp", "model.pt")
        write("last.pt", "step 0")
        write("run.lock", "")
        start()
        write("last.pt", "step 50"); write("late.pt", "step 50")
        os.unlink("run.lock")
        assert [read(name) for name in ("model.pt", "last.pt", "late.pt")] == ["early", "step 50", "step 50"]
    """)
    assert box.created() == ["data", "data/part", "data/part/set", "last.pt"]
    assert (box.tree / "data/part/set").read_text() == "data and more"
    assert (box.tree / "last.pt").read_text() == "step 0"


def test_a_file_of_the_users_stays_theirs_inside_a_folder_of_the_runs(box):
    box.python("""
        import shutil
        os.mkdir("mine"); os.rename("model.pt", "mine/model.pt"); os.link("log.txt", "mine/log")
        os.rename("mine", "moved")
        write("moved/model.pt", "!", "a"); write("moved/log", "new", "a")
        assert read("moved/model.pt") == "precious!" and read("log.txt") == "old\\nnew"
        shutil.rmtree("moved")
    """)
    assert set(box.created()) <= {"mine"}


def test_rmtree_copytree_and_attributes(box):
    box.start()
    box.python("""
        import shutil, tempfile
        shutil.copytree("out", "copy")
        shutil.rmtree("out")
        assert not os.path.exists("out/a/weights")
        os.makedirs("out/a")
        assert os.listdir("out") == ["a"] and os.listdir("out/a") == [] and read("copy/b/weights") == "b"
        fd = os.open("model.pt", os.O_RDONLY)
        os.fchmod(fd, 0o600); os.utime(fd, (5, 5)); os.fchown(fd, -1, os.getgid())
        assert (os.stat("model.pt").st_mode & 0o777, os.stat("model.pt").st_mtime) == (0o600, 5)
        write(f"/proc/self/fd/{fd}", "through proc")
        assert read("model.pt") == "through proc"
        os.close(os.open("log.txt", os.O_RDONLY | os.O_TRUNC))
        assert read("log.txt") == ""
        with tempfile.TemporaryDirectory(dir=".") as folder, tempfile.TemporaryFile(dir=folder) as nameless:
            nameless.write(b"x")
    """)
    assert box.created() == []


def test_extended_attributes(box):
    try:
        os.setxattr(box.tree / "model.pt", "user.kept", b"1")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    box.python("""
        os.setxattr(os.open("model.pt", os.O_RDONLY), "user.added", b"2")
        assert os.getxattr("model.pt", "user.kept") == b"1"
        os.removexattr("model.pt", "user.kept")
        assert [name for name in os.listxattr("model.pt") if name.startswith("user.")] == ["user.added"]
    """)
    assert box.created() == []


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_shell_tools(box, shell):
    script = """
        echo new >> log.txt; sed -i s/old/edited/ log.txt; cat log.txt
        tar cf all.tar out; rm -rf out; tar xf all.tar; cat out/*/weights; echo
        cp -a out backup; mv backup out/c; mv model.pt out/c; ln -s out/c latest; cat latest/model.pt; echo
        mkdir -p x/y; cd x/y; touch ../../log.txt; basename "$(pwd -P)"; realpath --relative-to=. ../../latest
        printf '#!/bin/sh\\necho "$0" "$1"\\n' > tool; chmod +x tool; ./tool ran
        cp "$(command -v cat)" cat; PATH=$PWD:$PATH env cat ../../log.txt
        cd ../..; truncate -s 1 log.txt; find . -type f | sort; echo end > /dev/stdout; echo > /dev/null
    """
    plain = shutil.copytree(box.tree, box.tree.with_name("plain"))
    expected = subprocess.run([shell, "-ec", script], cwd=plain, capture_output=True, text=True, check=True).stdout
    box.start()
    assert box.run(shell, "-ec", script) == expected
    assert box.created() == []


def test_children_with_a_scrubbed_environment(box):
    box.python("""
        import subprocess
        start()
        subprocess.run(["/bin/sh", "-c", "echo 1 >> log.txt"], env={}, check=True)
        subprocess.run(["env", "-i", "sh", "-c", "echo 2 >> log.txt"], check=True)
        actions = [(os.POSIX_SPAWN_OPEN, 1, "log.txt", os.O_WRONLY | os.O_APPEND, 0)]
        os.waitpid(os.posix_spawnp("sh", ["sh", "-c", "echo 3; echo 4 >> log.txt"], {}, file_actions=actions), 0)
        os.environ.clear()
        os.system("echo 5 >> log.txt")
        assert read("log.txt").split() == ["old", "1", "2", "3", "4", "5"]
    """)
    assert box.created() == []


def test_many_writers_share_one_copy(box):
    box.start()
    box.python("""
        import threading
        def work():
            for _ in range(20):
                write("log.txt", "x", "a"); write("new.txt", "x", "a")
        threads = [threading.Thread(target=work) for _ in range(4)]
        for thread in threads: thread.start()
        for _ in range(4):
            if os.fork() == 0:
                work(); os._exit(0)
        for thread in threads: thread.join(); os.wait()
        assert read("log.txt") == "old\\n" + "x" * 160 and read("new.txt") == "x" * 160
    """)
    assert box.created() == []


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_kill_in_the_middle_of_a_transaction_and_a_save(box, journal):
    with closing(sqlite3.connect(box.tree / "runs.db")) as database:
        database.executescript(f"pragma journal_mode={journal}; create table t(x); insert into t values (1)")
    code = """
        import shutil, sqlite3
        first = sqlite3.connect("runs.db")
        first.execute("insert into t values (2)"); first.commit()
        assert sqlite3.connect("runs.db").execute("select sum(x) from t").fetchone() == (3,)
        first.execute("delete from t")
        shutil.rmtree("out/a"); os.rename("out", "out.old")
        half = open("model.pt", "w"); half.write("ha"); half.flush()
        os.kill(os.getpid(), 9)
    """
    box.python(code, status=-signal.SIGKILL)
    assert box.created() == []


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_database_made_before_the_first_step_stays_in_one_piece(box, journal):
    box.python(f"""
        import sqlite3
        first = sqlite3.connect("new.db", isolation_level=None)
        first.executescript("pragma journal_mode={journal}; create table t(x)")
        start()
        second = sqlite3.connect("new.db", isolation_level=None)
        first.execute("insert into t values (1)"); second.execute("insert into t values (2)")
        assert first.execute("select sum(x) from t").fetchone() == (3,)
        first.close(); second.close()
    """)
    assert box.created() == ["new.db"]


def test_a_full_disk_loses_nothing(box):
    mount = f'mount -t tmpfs -o size=400k,nr_inodes=64 none "{box.folder}"'
    private = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    if not shutil.which("unshare") or subprocess.run([*private, mount], check=False).returncode:
        pytest.skip("cannot mount a small disk here")
    box.add({"large": "x" * 1_000_000})
    script = """
        touch "$STEPSCOPE_OVERLAY/started"
        (echo more >> large) || echo refused
        head -c 1000000 large > model.pt || echo full
        for name in $(seq 100); do touch "$name" || break; done
        rm log.txt || echo kept; mv out moved || echo kept
        wc -c < large; cat log.txt out/a/weights
    """
    box.variables = {"LD_PRELOAD": "", "SCRIPT": script, "LIBRARY": str(LIBRARY)}
    output = box.run(*private, mount + '; LD_PRELOAD=$LIBRARY sh -c "$SCRIPT"')
    assert output.split() == ["refused", "full", "kept", "kept", "1000000", "old", "a"]
    assert box.created() == []


def test_a_script_that_copies_and_removes_the_folder_above_the_overlay(box):
    box.folder = box.tree / "out/overlay"
    box.before = snapshot(box.tree)
    box.folder.mkdir()
    box.python("""
        import shutil
        shutil.copytree("out", "copy"); shutil.rmtree("out")
        start()
        write("late.pt", "late")
        assert sorted(os.listdir("copy")) == ["a", "b"] and not os.path.exists("out")
    """)
    assert "late.pt" not in box.created()


def test_a_copy_that_fails_leaves_nothing_behind(box):
    box.add({"large": "x" * 100_000})
    box.start()
    box.python("""
        import errno, resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        try:
            open("large", "a")
        except OSError as error:
            assert error.errno == errno.EFBIG
        else:
            raise AssertionError("the copy cannot have fitted")
        assert len(read("large")) == 100_000
    """)
    assert box.created() == []
    assert os.listdir(box.folder / "staging") == []


def test_without_its_folder_it_refuses_changes(box):
    box.folder.rmdir()
    script = (
        "cat model.pt; echo > /dev/null; (echo x > model.pt) || rm log.txt || mv out x || touch new || echo ' safe'"
    )
    assert box.run("sh", "-c", script) == "precious safe\n"
    assert box.created() == []


def test_a_sparse_file_is_copied_with_its_holes(box):
    with open(box.tree / "sparse", "wb") as file:
        file.seek(8 << 20)
        file.write(b"middle")
        file.truncate(16 << 20)
    box.python("""
        before = os.stat("sparse").st_blocks
        with open("sparse", "r+b") as file:
            assert file.read() == bytes(8 << 20) + b"middle" + bytes((8 << 20) - 6)
        assert os.stat("sparse").st_blocks <= before + 4096
    """)
    assert box.created() == []


def test_what_passes_through(box):
    box.add({"cap:ture/old": "old", "torchinductor_me/kernel.py": "cached", "capture2/old": "old"})
    box.variables["STEPSCOPE_OVERLAY_PASS"] = f"/nowhere:{box.tree}/cap%3Ature:{box.tree}/capture"
    box.start()
    box.python("""
        for folder in "cap:ture", "torchinductor_me", "capture2":
            write(f"{folder}/tmp", "new"); os.rename(f"{folder}/tmp", f"{folder}/new")
        write("torchinductor_me/kernel.py", "new"); write("cap:ture/old", "new")
    """)
    assert (box.tree / "cap:ture/old").read_text() == "new"
    del box.before["cap:ture/old"]
    assert box.created() == ["cap:ture/new", "cap:ture/old", "torchinductor_me/new"]


def test_checkpoints_in_shared_memory_are_the_users(box):
    if not os.access("/dev/shm", os.W_OK):
        pytest.skip("no /dev/shm")
    with tempfile.NamedTemporaryFile("w+", dir="/dev/shm", prefix="torch_model") as theirs:
        theirs.write("precious")
        theirs.flush()
        box.python(f"""
            write("{theirs.name}", "new"); assert read("{theirs.name}") == "new"
            os.unlink("{theirs.name}")
        """)
        assert Path(theirs.name).read_text() == "precious"


def test_sockets_and_fifos_in_a_new_folder(tmp_path):
    box = Sandbox(tmp_path, "overlay" + "_with_a_long_name" * 6)
    box.start()
    box.python("""
        import socket, subprocess
        os.mkdir("new")
        server = socket.socket(socket.AF_UNIX); server.bind("new/socket"); server.listen()
        for address in "new/socket", server.getsockname():
            socket.socket(socket.AF_UNIX).connect(address)
        os.mkfifo("new/fifo")
        child = subprocess.Popen("echo piped > new/fifo", shell=True)
        assert read("new/fifo") == "piped\\n" and child.wait() == 0
    """)
    assert box.created() == []


def test_bytecode_follows_its_source(box, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.delenv("PYTHONPYCACHEPREFIX", raising=False)
    box.add({"cached.py": "x = 1", "edited.py": "x = 1", "plain.py": "x = 1"})
    compile_all = [sys.executable, "-m", "compileall", "-q", "--invalidation-mode=unchecked-hash", "cached.py"]
    subprocess.run(compile_all, cwd=box.tree, check=True)
    box.python("""
        write("cached.py", "x = 2"); write("edited.py", "x = 2")
        import cached, edited, plain
        assert (cached.x, edited.x, plain.x) == (2, 2, 1)
    """)
    assert box.created() == [f"__pycache__/plain.{sys.implementation.cache_tag}.pyc"]


def test_permissions_still_apply():
    with tempfile.TemporaryDirectory() as base:
        box = Sandbox(Path(base))
        box.add({"locked/file": "old", "read_only": "old"})
        (box.folder / "lock").touch()
        for path in [base, box.folder, box.tree, *box.tree.rglob("*")] if os.getuid() == 0 else []:
            os.chown(path, 65534, 65534)
        (box.tree / "read_only").chmod(0o444)
        (box.tree / "locked").chmod(0o555)
        box.start()
        box.python("""
            if os.getuid() == 0:
                for folder, _, names in os.walk(os.environ["STEPSCOPE_OVERLAY"]):
                    for name in [".", *names]: os.chown(f"{folder}/{name}", 65534, 65534)
                os.setgid(65534); os.setuid(65534)
            acts = [lambda: write("read_only", ""), lambda: write("locked/new", ""), lambda: os.unlink("locked/file")]
            for act in acts:
                try: act()
                except PermissionError: continue
                raise AssertionError("allowed")
            os.chmod("read_only", 0o644); os.chmod("locked", 0o755)
            for act in acts: act()
            assert os.listdir("locked") == ["new"]
        """)
        assert box.created() == []


C_PROGRAM = r"""
#define _GNU_SOURCE
#include <assert.h>
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void early(void) { assert(write(open("log.txt", O_WRONLY | O_APPEND), "early", 5) == 5); }
__attribute__((section(".preinit_array"), used)) static void (*before_constructors)(void) = early;

int main(int count, char **arguments) {
    struct statx status;
    assert(syscall(SYS_statx, AT_FDCWD, "log.txt", 0, STATX_SIZE, &status) == 0 && status.stx_size == 9);
    FILE *file = freopen(NULL, "a", fopen("model.pt", "r"));
    assert(fputs("!", file) >= 0 && ftell(file) == 9 && fclose(file) == 0);
    assert(!fopen("model.pt", "wx") && fopen("fresh", "wx"));
    char name[] = "out/XXXXXX.tmp", folder[] = "out/XXXXXX";
    assert(mkstemps(name, 4) >= 0 && mkdtemp(folder) && remove(folder) == 0);
    assert(syscall(SYS_renameat2, AT_FDCWD, name, AT_FDCWD, "out/a/weights", 0) == 0);
    assert(remove("out/b/weights") == 0 && remove("out/b") == 0);
    glob_t found;
    assert(glob("*/*/w*", 0, NULL, &found) == 0 && found.gl_pathc == 1);
    struct dirent **entries;
    assert(scandir("out", &entries, NULL, alphasort) == 3 && strcmp(entries[2]->d_name, "a") == 0);
    assert(open("log.txt", count > 1 ? O_RDONLY : O_RDWR | O_TRUNC) >= 0); /* fortified, as __open_2 */
    if (vfork() == 0) {
        close(1);
        if (creat("model.pt", 0644) == 1)
            execle("/bin/echo", "echo", "child", NULL, (char *[]){NULL});
        _exit(1);
    }
    int result;
    return wait(&result) < 0 || result;
}
"""


def test_c(box, tmp_path):
    program = compile_program(tmp_path, "program.c", C_PROGRAM, "-O2", "-D_FORTIFY_SOURCE=2")
    box.start()
    box.run(program)
    assert box.run("cat", "model.pt", "log.txt", "out/a/weights") == "child\n"
    assert box.created() == []


CPP_PROGRAM = r"""
#include <filesystem>
#include <fstream>
#include <iostream>
namespace fs = std::filesystem;
int main() {
    std::ofstream("model.pt", std::ios::app) << "!";
    fs::create_directories("new/deep");
    fs::copy("out", "new/deep", fs::copy_options::recursive);
    fs::copy_file("model.pt", "log.txt", fs::copy_options::overwrite_existing);
    fs::permissions("out/a/weights", fs::perms::owner_read);
    std::cout << fs::remove_all("out") << " " << std::ifstream("log.txt").rdbuf() << " "
              << fs::canonical("new/deep/a/../b/weights").lexically_relative(fs::current_path()).string();
}
"""


def test_cpp(box, tmp_path):
    program = compile_program(tmp_path, "program.cpp", CPP_PROGRAM, "-std=c++17")
    box.start()
    assert box.run(program) == "5 precious! new/deep/b/weights"
    assert box.created() == []


def test_dlopen_finds_a_new_library_and_keeps_the_callers_search_path(box, tmp_path):
    compile_program(tmp_path, "libbeside.so.c", "int answer = 42;", "-shared", "-fPIC")
    source = '#include <dlfcn.h>\nint main(void) { return !dlopen("libbeside.so", 1) || !dlopen("./built.so", 1); }'
    program = compile_program(tmp_path, "loader.c", source, "-ldl", "-Wl,--enable-new-dtags,-rpath,$ORIGIN")
    box.start()
    box.run("cc", "-shared", "-fPIC", tmp_path / "libbeside.so.c", "-o", "built.so")
    box.run(program)
    assert box.created() == []
