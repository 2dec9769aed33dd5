/* Facts about this machine, as this process sees it. */
#ifndef SC_PLATFORM_MACHINE_H
#define SC_PLATFORM_MACHINE_H

#include "base/json.h"

void sc_machine_add_json(sc_json to, const char *key);

/* Processor time used by everything on the machine since it started. */
int64_t sc_machine_busy_ns(void);

/* The cores that this process may run on, or its quota if that is less. */
double sc_machine_usable_cores(sc_arena *arena);

/* For these two, `root` holds proc and sys; it is "" outside tests. */

/* What new processes can take: the least memory that the machine and our control groups leave. NaN if unknown. */
double sc_machine_free_bytes(sc_arena *arena, const char *root);

/* The tightest processor quota, in cores, of our control groups; infinite without one. Linux only. */
double sc_machine_quota_cores(sc_arena *arena, const char *root);

#endif
