#include "platform/self.h"

#include <crt_externs.h>
#include <errno.h>
#include <fcntl.h>
#include <libproc.h>
#include <signal.h>
#include <unistd.h>

#include "base/file.h"

static int child_ended_fd = -1; /* a signal handler has no other way to it */

const char *sc_self_executable(sc_arena *arena) {
    char path[PROC_PIDPATHINFO_MAXSIZE];
    return proc_pidpath(getpid(), path, sizeof path) > 0 ? sc_path_absolute(arena, path) : NULL;
}

char **sc_self_environment(void) {
    return *_NSGetEnviron();
}

void sc_self_set_name(const char *name) {
    (void)name;
}

int sc_self_core(void) {
    return -1;
}

void sc_self_move_to_core(int core) {
    (void)core;
}

void sc_self_adopt_orphans(void) {
}

void sc_self_die_with_parent(void) {
}

static void on_child_ended(int signal_number) {
    (void)signal_number;
    int saved_errno = errno;
    write(child_ended_fd, "", 1);
    errno = saved_errno;
}

int sc_self_watch_children(void) {
    int ends[2];
    if (!sc_file_pipe(ends))
        return -1;
    child_ended_fd = ends[1];
    fcntl(child_ended_fd, F_SETFL, O_NONBLOCK);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = on_child_ended, .sa_flags = SA_NOCLDSTOP | SA_RESTART}, NULL);
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_UNBLOCK, &children, NULL);
    return ends[0];
}
