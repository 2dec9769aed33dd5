/* Which processes belong to the job that one process is part of. Only their arguments and variables are read. */
#ifndef SC_LAUNCH_ATTACH_JOB_H
#define SC_LAUNCH_ATTACH_JOB_H

#include "platform/remote.h"

/* The job is these processes and all their descendants. There are several where a shell or a scheduler started each
 * rank. The first is `pid` or lies above it. */
sc_pids sc_job_find_roots(sc_arena *arena, pid_t pid);

/* Parents come before their children. */
sc_pids sc_job_list(sc_arena *arena, const sc_pids *roots);

#endif
