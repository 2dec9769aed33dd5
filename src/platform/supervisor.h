/* A small process between stepscope and the command, which sees to it that no part of the command outlives stepscope.
 */
#ifndef SC_PLATFORM_SUPERVISOR_H
#define SC_PLATFORM_SUPERVISOR_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

enum { SC_SUPERVISED_FD = 3 };

typedef struct {
    const char *program; /* a path */
    char *const *argv, *const *environment;
    const char *cwd;
    int stdout_fd, stderr_fd;
    int other_fd;                    /* becomes its SC_SUPERVISED_FD; 0 for none */
    void (*clean_up)(void *context); /* called in the supervisor, after the command has ended, if stepscope dies */
    void *context;
} sc_supervised;

typedef struct {
    pid_t pid; /* the root of the tree; 0 once stopped */
    int socket;
    bool is_adopted; /* and so no child of this process */
    bool exited;
    int exit_code; /* 128 + N after signal N */
} sc_supervisor;

/* Returns once the program is running. */
SC_MUST_USE sc_status sc_supervisor_start(sc_supervisor *supervisor, const sc_supervised *command, sc_error *err);

/* Makes the calling process a supervisor, which the launcher adopts through the other end of `socket`. Returns only in
 * its child, which is the command's first process. */
void sc_supervisor_branch(int socket, int stdout_fd, int stderr_fd);

/* Takes over `socket`. False if no supervisor answers. */
bool sc_supervisor_adopt(sc_supervisor *supervisor, int socket);

/* Whether the command's first process has ended. Does not wait. */
bool sc_supervisor_has_exited(sc_supervisor *supervisor);

/* Kills the whole tree, and returns when it is gone. May be called again. */
void sc_supervisor_stop(sc_supervisor *supervisor);

#endif
