/* What a stack's frames in libraries say about the call that the user's line made. */
#ifndef SC_EVIDENCE_STACKS_CALLS_H
#define SC_EVIDENCE_STACKS_CALLS_H

#include "evidence/process/process.h"

/* The recorder's own frames, decorators and call machinery, which say nothing of what a line asked for. */
bool sc_function_is_plumbing(const sc_function *function);

bool sc_function_is_framework_loop(const sc_function *function);

/* "json.loads", from ".../lib/python3.11/json/__init__.py". */
const char *sc_function_say(sc_arena *arena, const sc_function *function);

bool sc_frames_share_line(const sc_frame *a, const sc_frame *b);

/* The first frame below a stack's innermost user line, which is in a library; NULL if the stack ends in user code. */
const sc_frame *sc_library_entry(const sc_process *process, uint32_t frame);

/* Whether any frame of the stack, from `frame` outwards, is in `path`, as sc_origin_is_in takes it. */
bool sc_stack_is_in(const sc_process *process, uint32_t frame, const char *path);

/* Whether the stack entered a training framework's own loop from the user's innermost line. */
bool sc_stack_is_in_framework_loop(const sc_process *process, uint32_t frame);

#endif
