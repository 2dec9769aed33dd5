#include "platform/process_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

enum { MOST_SWEEPS = 8 };

bool sc_process_read(pid_t pid, sc_process_usage *out) {
    char text[1024];
    snprintf(text, sizeof text, "/proc/%ld/stat", (long)pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    text[length > 0 ? length : 0] = '\0';
    char *at = strrchr(text, ')'); /* the name before it may hold anything */
    if (!at || strlen(at) < 4)
        return false;
    char state = at[2];
    int64_t field[25] = {0}; /* numbered as in proc(5) */
    at += 3;
    for (size_t i = 4; i < SC_COUNT(field); i++)
        field[i] = strtoll(at, &at, 10);
    *out = (sc_process_usage){
        .parent = (pid_t)field[4],
        .state = state,
        .cpu_ns = (field[14] + field[15] + field[16] + field[17]) * (1000000000 / sysconf(_SC_CLK_TCK)),
        .rss_bytes = field[24] * sysconf(_SC_PAGESIZE),
    };
    return true;
}

static void add_children(sc_arena *arena, pid_t parent, sc_pids *found) {
    const char *folder = sc_format(arena, "/proc/%ld/task", (long)parent);
    sc_strings threads = sc_file_list(arena, folder);
    SC_EACH (thread, &threads) {
        const char *list = sc_file_text(arena, sc_format(arena, "%s/%s/children", folder, *thread));
        char *end;
        for (long pid; list && (pid = strtol(list, &end, 10)) > 0; list = end)
            *SC_PUSH(arena, found) = (pid_t)pid;
    }
}

/* For kernels built without the `children` files. */
static sc_pids scan_all(sc_arena *arena, pid_t root) {
    sc_pids all = {0}, parents = {0}, found = {0};
    sc_strings names = sc_file_list(arena, "/proc");
    SC_EACH (name, &names) {
        sc_process_usage usage;
        pid_t pid = (pid_t)strtol(*name, NULL, 10);
        if (pid > 0 && sc_process_read(pid, &usage)) {
            *SC_PUSH(arena, &all) = pid;
            *SC_PUSH(arena, &parents) = usage.parent;
        }
    }
    for (size_t next = 0; next <= found.count && found.count <= all.count; next++) {
        pid_t parent = next ? found.items[next - 1] : root;
        for (size_t i = 0; i < all.count; i++)
            if (parents.items[i] == parent)
                *SC_PUSH(arena, &found) = all.items[i];
    }
    return found;
}

sc_pids sc_process_descendants(sc_arena *arena, pid_t root) {
    if (!sc_file_exists("/proc/thread-self/children"))
        return scan_all(arena, root);
    sc_pids found = {0};
    add_children(arena, root, &found);
    for (size_t i = 0; i < found.count; i++)
        add_children(arena, found.items[i], &found);
    return found;
}

int64_t sc_process_proportional_bytes(sc_arena *arena, pid_t pid) {
    const char *text = sc_file_text(arena, sc_format(arena, "/proc/%ld/smaps_rollup", (long)pid));
    const char *line = text ? strstr(text, "\nPss:") : NULL;
    return line ? 1024 * strtoll(line + strlen("\nPss:"), NULL, 10) : 0;
}

const char *sc_process_command_line(sc_arena *arena, pid_t pid) {
    return sc_file_tail(arena, sc_format(arena, "/proc/%ld/cmdline", (long)pid), 4096);
}

static bool has(const sc_pids *pids, pid_t pid) {
    SC_EACH (known, pids)
        if (*known == pid)
            return true;
    return false;
}

void sc_process_signal_tree(pid_t root, int signal_number) {
    sc_arena *arena = sc_arena_new();
    sc_pids signalled = {0};
    for (size_t sweep = 0, before = SIZE_MAX; sweep < MOST_SWEEPS && signalled.count != before; sweep++) {
        before = signalled.count;
        sc_pids tree = sc_process_descendants(arena, root);
        SC_EACH (pid, &tree)
            if (!has(&signalled, *pid))
                kill(*SC_PUSH(arena, &signalled) = *pid, signal_number);
    }
    sc_arena_free(arena);
}

const char *sc_process_output(sc_arena *arena, const char *const *argv) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t pid;
    bool started = posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    sc_text output = {.arena = arena};
    char chunk[4096];
    for (ssize_t got; (got = read(ends[0], chunk, sizeof chunk)) > 0 || (got < 0 && errno == EINTR);)
        sc_text_add_bytes(&output, chunk, got > 0 ? (size_t)got : 0);
    close(ends[0]);
    int status = -1;
    while (started && waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    return status == 0 ? sc_text_string(&output) : NULL;
}
