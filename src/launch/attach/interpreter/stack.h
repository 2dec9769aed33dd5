/* One thread's Python stack, read while the thread runs. */
#ifndef SC_LAUNCH_ATTACH_INTERPRETER_STACK_H
#define SC_LAUNCH_ATTACH_INTERPRETER_STACK_H

#include "launch/attach/interpreter/code.h"

enum { SC_DEEPEST_STACK = 1024, SC_STACK_PAGE_BYTES = 4096 };

typedef struct {
    uint64_t address;
    const sc_code *code;
    int line;
} sc_stack_frame;

/* The pages that a thread's stack was on the last time. Zeroed to begin. */
typedef struct {
    size_t count;
    uint64_t addresses[SC_REMOTE_MOST_BLOCKS];
} sc_stack_pages;

/* Large, and can be used for one thread after another. */
typedef struct {
    size_t depth;
    sc_stack_frame frames[SC_DEEPEST_STACK]; /* the innermost first; a deeper stack loses its outer ones */

    const sc_python *python;
    sc_stack_pages copied;
    bool is_used[SC_REMOTE_MOST_BLOCKS];
    char content[SC_REMOTE_MOST_BLOCKS][SC_STACK_PAGE_BYTES];
} sc_stack;

/* False if the thread is gone, or changed its stack so that it made no sense. One that is in no Python code has a depth
 * of 0. */
bool sc_stack_read(sc_stack *stack, sc_codes *codes, const sc_python_thread *thread, sc_stack_pages *pages);

/* These are for the stack that was read last. Both give an object's address, or 0. */
uint64_t sc_stack_local(sc_stack *stack, const sc_stack_frame *frame, size_t index);
uint64_t sc_stack_globals(sc_stack *stack, const sc_stack_frame *frame);

/* The same, by the variable's name. */
uint64_t sc_stack_local_named(sc_arena *arena, sc_stack *stack, const sc_stack_frame *frame, const char *name);

#endif
