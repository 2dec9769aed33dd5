#include "platform/self.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

const char *sc_self_executable(sc_arena *arena) {
    const char *path = sc_path_absolute(arena, "/proc/self/exe");
    return sc_starts_with(path, "/proc/") ? NULL : path;
}

char **sc_self_environment(void) {
    return environ;
}

void sc_self_set_name(const char *name) {
    prctl(PR_SET_NAME, name);
}

void sc_self_adopt_orphans(void) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

void sc_self_die_with_parent(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

int sc_self_watch_children(void) {
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    return signalfd(-1, &children, SFD_CLOEXEC);
}
