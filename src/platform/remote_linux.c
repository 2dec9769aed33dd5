#include "platform/remote.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/text.h"
#include "platform/proc.h"

enum { LARGEST_LIST_BYTES = 256 << 20, START_FIELD = 22 };

const char *sc_remote_why_unsupported(void) {
    return NULL;
}

size_t sc_remote_read(pid_t pid, const uint64_t *addresses, size_t count, size_t bytes, void *to) {
    struct iovec theirs[SC_REMOTE_MOST_BLOCKS];
    count = count < SC_REMOTE_MOST_BLOCKS ? count : SC_REMOTE_MOST_BLOCKS;
    for (size_t i = 0; i < count; i++)
        theirs[i] = (struct iovec){(void *)(uintptr_t)addresses[i], bytes}; /* NOLINT(performance-no-int-to-ptr) */
    ssize_t got = process_vm_readv(pid, &(struct iovec){to, count * bytes}, 1, theirs, count, 0);
    if (got >= 0)
        errno = EFAULT;
    return got < 0 ? 0 : bytes ? (size_t)got / bytes : count;
}

static const char *path_of(sc_arena *arena, pid_t pid, const char *name) {
    return sc_format(arena, "/proc/%ld/%s", (long)pid, name);
}

const char *sc_remote_explain_refusal(sc_arena *arena, pid_t pid) {
    struct stat info;
    const char *scope = sc_file_text(arena, "/proc/sys/kernel/yama/ptrace_scope");
    const char *again = sc_format(arena, "`sudo \"$(command -v stepscope)\" attach %ld`", (long)pid);
    const char *container = "In a container, that needs the capability SYS_PTRACE (`docker run --cap-add SYS_PTRACE`); "
                            "or attach from the host, with the host's process id.";
    if (sc_starts_with(scope, "3"))
        return "Yama's kernel.yama.ptrace_scope is 3, which lets nobody do that until the machine restarts.";
    if (!geteuid())
        return container;
    if (stat(path_of(arena, pid, "environ"), &info) == 0 && info.st_uid != geteuid())
        return sc_format(arena, "It belongs to user %ld. Attach as that user, or run %s.", (long)info.st_uid, again);
    if (scope && !sc_starts_with(scope, "0"))
        return sc_format(arena,
                         "Yama's kernel.yama.ptrace_scope is %c, which leaves that to root. Run %s, or "
                         "`sudo sysctl kernel.yama.ptrace_scope=0` once. %s",
                         *scope, again, container);
    return sc_format(arena, "Run %s. %s", again, container);
}

bool sc_remote_list_files(sc_arena *arena, pid_t pid, sc_remote_files *out) {
    sc_bytes text;
    *out = (sc_remote_files){0};
    if (sc_file_read(arena, path_of(arena, pid, "maps"), LARGEST_LIST_BYTES, &text, NULL) != SC_OK)
        return false;
    sc_strings lines = sc_split(arena, text.bytes, '\n');
    SC_EACH (line, &lines) { /* "start-end permissions offset device inode path" */
        const char *path = strchr(*line, '/'), *permissions = strchr(*line, ' ');
        const char *offset = permissions ? strchr(permissions + 1, ' ') : NULL;
        if (path && offset && (!strtoull(offset, NULL, 16) || sc_starts_with(path, "/dev/")))
            *SC_PUSH(arena, out) = (sc_remote_file){path, strtoull(*line, NULL, 16)};
    }
    return true;
}

const char *sc_remote_path(sc_arena *arena, pid_t pid, const char *which) {
    char target[PATH_MAX];
    ssize_t length = readlink(path_of(arena, pid, which), target, sizeof target);
    return length > 0 ? sc_copy_bytes(arena, target, (size_t)length) : NULL;
}

const char *sc_remote_root(sc_arena *arena, pid_t pid) {
    const char *theirs = sc_remote_path(arena, pid, "ns/mnt");
    return theirs && !sc_equal(theirs, sc_remote_path(arena, getpid(), "ns/mnt")) ? path_of(arena, pid, "root") : NULL;
}

sc_strings sc_remote_arguments(sc_arena *arena, pid_t pid) {
    sc_strings words = {0};
    sc_bytes all;
    if (sc_file_read(arena, path_of(arena, pid, "cmdline"), LARGEST_LIST_BYTES, &all, NULL) != SC_OK)
        return words;
    for (const char *at = all.bytes; at < all.bytes + all.length; at += strlen(at) + 1)
        *SC_PUSH(arena, &words) = at;
    while (words.count && !*words.items[words.count - 1]) /* as setproctitle leaves them */
        words.count--;
    return words;
}

int64_t sc_remote_started_unix_ns(sc_arena *arena, pid_t pid) {
    const char *text = sc_file_text(arena, path_of(arena, pid, "stat")), *at = text ? strrchr(text, ')') : NULL;
    for (int field = 2; at && field < START_FIELD; field++)
        at = strchr(at + 1, ' ');
    if (!at)
        return 0;
    int64_t since_boot_ns = strtoll(at, NULL, 10) * (1000000000 / sysconf(_SC_CLK_TCK));
    return sc_clock_read_ns(CLOCK_REALTIME) - sc_clock_read_ns(CLOCK_BOOTTIME) + since_boot_ns;
}

sc_pids sc_remote_children(sc_arena *arena, pid_t pid) {
    sc_pids below = sc_process_descendants(arena, pid), children = {0};
    sc_process_usage usage;
    SC_EACH (each, &below)
        if (sc_process_read(*each, &usage) && usage.parent == pid)
            *SC_PUSH(arena, &children) = *each;
    return children;
}

/* "NSpid:" lists a thread's ids from our namespace inwards. */
static pid_t innermost_id(sc_arena *arena, pid_t pid, pid_t id) {
    const char *status = sc_file_text(arena, sc_format(arena, "/proc/%ld/task/%ld/status", (long)pid, (long)id));
    const char *at = status ? strstr(status, "\nNSpid:") : NULL;
    pid_t innermost = status ? id : 0;
    for (char *end = at ? (char *)at + strlen("\nNSpid:") : NULL; end && *end == '\t';)
        innermost = (pid_t)strtol(end + 1, &end, 10);
    return innermost;
}

pid_t sc_remote_find_thread(sc_arena *arena, pid_t pid, pid_t own_id) {
    if (own_id <= 0)
        return 0;
    if (innermost_id(arena, pid, own_id) == own_id)
        return own_id;
    sc_strings names = sc_file_list(arena, path_of(arena, pid, "task"));
    SC_EACH (name, &names) {
        pid_t id = (pid_t)strtol(*name, NULL, 10);
        if (innermost_id(arena, pid, id) == own_id)
            return id;
    }
    return 0;
}

void sc_remote_allow_many_threads(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static int open_file(const sc_remote_thread *thread, const char *name) {
    char path[96];
    snprintf(path, sizeof path, "/proc/%ld/task/%ld/%s", (long)thread->pid, (long)thread->id, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* From `fd`, or with -1 by its name. */
static void read_file(const sc_remote_thread *thread, int fd, const char *name, char *text, size_t capacity) {
    int from = fd < 0 ? open_file(thread, name) : fd;
    ssize_t length = from < 0 ? 0 : pread(from, text, capacity - 1, 0);
    if (from != fd)
        close(from);
    text[length > 0 ? length : 0] = '\0';
}

/* The last descriptors are left for everything else. */
static int keep_open(const sc_remote_thread *thread, const char *name) {
    int fd = open_file(thread, name);
    if (fd < sysconf(_SC_OPEN_MAX) / 2)
        return fd;
    close(fd);
    return -1;
}

sc_remote_thread sc_remote_thread_open(pid_t pid, pid_t id) {
    sc_remote_thread thread = {pid, id};
    thread.state_fd = keep_open(&thread, "stat");
    thread.turns_fd = keep_open(&thread, "schedstat");
    return thread;
}

void sc_remote_thread_close(sc_remote_thread *thread) {
    if (thread->state_fd >= 0)
        close(thread->state_fd);
    if (thread->turns_fd >= 0)
        close(thread->turns_fd);
    thread->state_fd = thread->turns_fd = -1;
}

char sc_remote_thread_state(const sc_remote_thread *thread) {
    char text[64];
    read_file(thread, thread->state_fd, "stat", text, sizeof text);
    const char *name_end = strrchr(text, ')');
    if (!name_end || !name_end[1] || name_end[2] == 'Z' || name_end[2] == 'X')
        return 0;
    return name_end[2];
}

int64_t sc_remote_thread_turns(const sc_remote_thread *thread) {
    char text[96];
    read_file(thread, thread->turns_fd, "schedstat", text, sizeof text);
    const char *third = strrchr(text, ' ');
    return third ? strtoll(third, NULL, 10) : 0;
}

int64_t sc_remote_thread_moved_bytes(const sc_remote_thread *thread) {
    char text[96];
    read_file(thread, -1, "io", text, sizeof text);
    const char *in = strstr(text, "rchar:"), *out = strstr(text, "wchar:");
    return in && out ? strtoll(in + strlen("rchar:"), NULL, 10) + strtoll(out + strlen("wchar:"), NULL, 10) : 0;
}

uint64_t sc_remote_thread_awaited(const sc_remote_thread *thread) {
    char text[48];
    read_file(thread, -1, "syscall", text, sizeof text);
    const char *argument = strchr(text, ' ');
    return argument ? strtoull(argument, NULL, 16) : 0;
}

const char *sc_remote_thread_name(sc_arena *arena, const sc_remote_thread *thread) {
    char text[32];
    read_file(thread, -1, "comm", text, sizeof text);
    return sc_copy_bytes(arena, text, strcspn(text, "\n"));
}
