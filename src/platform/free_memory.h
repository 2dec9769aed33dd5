/* Whether a second copy of a training process would fit. */
#ifndef SC_PLATFORM_FREE_MEMORY_H
#define SC_PLATFORM_FREE_MEMORY_H

#include "base/arena.h"

/* What new processes can take: the least that the machine and our control groups leave. NaN if unknown. `root` holds
 * proc and sys; it is "" outside tests. */
double sc_free_memory_bytes(sc_arena *arena, const char *root);

#endif
