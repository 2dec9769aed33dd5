/* Facts about this machine, as this process sees it. */
#ifndef SC_PLATFORM_MACHINE_H
#define SC_PLATFORM_MACHINE_H

#include "base/json.h"

void sc_machine_add_json(sc_json to, const char *key);

/* Processor time used by everything on the machine since it started. */
int64_t sc_machine_busy_ns(void);

/* The tightest processor quota, in cores, of a control group and its ancestors; infinite without one. `membership` is
 * the text of /proc/self/cgroup, and `root` is where control groups are mounted. Linux only. */
double sc_machine_quota_cores(sc_arena *arena, const char *membership, const char *root);

#endif
