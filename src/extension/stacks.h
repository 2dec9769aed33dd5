/* Python stacks as small numbers. Each function and frame is written to the capture once, when it is first used. */
#ifndef SC_EXTENSION_STACKS_H
#define SC_EXTENSION_STACKS_H

#include "extension/extension.h"

/* The id of the stack that ends in `frame`, or 0. An id stays valid in a forked child. Runs no Python code. */
uint32_t sc_stacks_identify(PyFrameObject *frame);

/* Makes sure that this process's capture describes `id`, and returns it. */
uint32_t sc_stacks_write(uint32_t id);

/* Identifies the calling thread's stack, and may write it. An exception that is on its way is kept. */
uint32_t sc_stacks_current(bool writes);

/* The code object (borrowed) and line of a stack's innermost frame, or NULL at its end. Moves *id to the caller. */
PyObject *sc_stacks_unwind(uint32_t *id, int *line);

/* Makes every id invalid, and lets go of the code objects. */
void sc_stacks_forget(void);

#endif
