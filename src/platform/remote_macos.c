/* macOS shows another process's memory only to a signed debugger. */
#include "platform/remote.h"

#include <errno.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

const char *sc_remote_why_unsupported(void) {
    return "macOS does not let one program read another's memory";
}

size_t sc_remote_read(pid_t pid, const uint64_t *addresses, size_t count, size_t bytes, void *to) {
    return 0;
}

const char *sc_remote_explain_refusal(sc_arena *arena, pid_t pid) {
    return NULL;
}

bool sc_remote_list_files(sc_arena *arena, pid_t pid, sc_remote_files *out) {
    errno = ENOSYS;
    return false;
}

const char *sc_remote_path(sc_arena *arena, pid_t pid, const char *which) {
    return NULL;
}

const char *sc_remote_root(sc_arena *arena, pid_t pid) {
    return NULL;
}

sc_strings sc_remote_arguments(sc_arena *arena, pid_t pid) {
    return (sc_strings){0};
}

int64_t sc_remote_started_unix_ns(sc_arena *arena, pid_t pid) {
    return 0;
}

sc_pids sc_remote_children(sc_arena *arena, pid_t pid) {
    return (sc_pids){0};
}

pid_t sc_remote_find_thread(sc_arena *arena, pid_t pid, pid_t own_id) {
    return 0;
}

void sc_remote_allow_many_threads(void) {
}

sc_remote_thread sc_remote_thread_open(pid_t pid, pid_t id) {
    return (sc_remote_thread){0};
}

void sc_remote_thread_close(sc_remote_thread *thread) {
}

char sc_remote_thread_state(const sc_remote_thread *thread) {
    return 0;
}

int64_t sc_remote_thread_turns(const sc_remote_thread *thread) {
    return 0;
}

int64_t sc_remote_thread_moved_bytes(const sc_remote_thread *thread) {
    return 0;
}

uint64_t sc_remote_thread_awaited(const sc_remote_thread *thread) {
    return 0;
}

const char *sc_remote_thread_name(sc_arena *arena, const sc_remote_thread *thread) {
    return NULL;
}
