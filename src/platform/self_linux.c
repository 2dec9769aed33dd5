#include "platform/self.h"

#include <sched.h>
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

int sc_self_core(void) {
    return sched_getcpu();
}

void sc_self_move_to_core(int core) {
    cpu_set_t allowed, only;
    if (core < 0 || core >= CPU_SETSIZE || core == sched_getcpu() ||
        sched_getaffinity(0, sizeof allowed, &allowed) != 0 || !CPU_ISSET(core, &allowed))
        return;
    CPU_ZERO(&only);
    CPU_SET(core, &only);
    if (sched_setaffinity(0, sizeof only, &only) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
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
