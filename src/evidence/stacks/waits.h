/* What a stack that does not change is waiting for. */
#ifndef SC_EVIDENCE_STACKS_WAITS_H
#define SC_EVIDENCE_STACKS_WAITS_H

#include "evidence/process/process.h"

/* Whether it is one of a library's collectives, or its rendezvous. */
bool sc_function_communicates(const sc_function *function);

/* Whether the line reads like a blocking read, copy or synchronisation. Accepts NULL. */
bool sc_line_waits_for_device(const char *source);

/* The collective, for a sentence, if the stack's library frames are in one; otherwise NULL. `has_peers` says that
 * a backward pass may be in one. */
const char *sc_stack_collective(sc_arena *arena, const sc_process *process, uint32_t frame, bool has_peers);

bool sc_stack_awaits_workers(const sc_process *process, uint32_t frame);

/* The innermost frame of a function that has this name, in `path` as sc_origin_is_in takes it; or 0. */
uint32_t sc_stack_find(const sc_process *process, uint32_t frame, const char *path, const char *name);

/* The frame of a loader worker's loop; 0 in any other process. Its callers are the parent's. */
uint32_t sc_stack_worker_loop(const sc_process *process, uint32_t frame);

#endif
