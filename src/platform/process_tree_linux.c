#include "platform/process_tree.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "platform/proc.h"

enum { LARGEST_ENVIRONMENT_BYTES = 4 << 20 };

bool sc_process_read(pid_t pid, sc_process_usage *out) {
    char path[32], text[1024];
    snprintf(path, sizeof path, "/proc/%ld/stat", (long)pid);
    sc_proc_read(path, text, sizeof text);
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

const char *sc_process_variable(sc_arena *arena, pid_t pid, const char *name) {
    sc_bytes all;
    if (sc_file_read(arena, sc_format(arena, "/proc/%ld/environ", (long)pid), LARGEST_ENVIRONMENT_BYTES, &all, NULL) !=
        SC_OK)
        return NULL;
    for (const char *at = all.bytes; at < all.bytes + all.length; at += strlen(at) + 1)
        if (sc_starts_with(at, name) && at[strlen(name)] == '=')
            return at + strlen(name) + 1;
    return NULL;
}

/* The kernel gives the first namespace a fixed number. */
bool sc_process_ids_are_private(void) {
    char target[32] = "";
    return readlink("/proc/self/ns/pid", target, sizeof target - 1) > 0 && !sc_equal(target, "pid:[4026531836]");
}
