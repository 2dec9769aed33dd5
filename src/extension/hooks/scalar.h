/* Reads a loss straight from its memory. `item()` goes through the dispatcher twice and lets go of the GIL, which is a
 * quarter of all that the hooks cost a step. */
#ifndef SC_EXTENSION_HOOKS_SCALAR_H
#define SC_EXTENSION_HOOKS_SCALAR_H

#include "extension/extension.h"

/* False unless it is a plain tensor on the CPU that holds one float32 of its own. Call it unseen. */
bool sc_scalar_read(PyObject *tensor, double *out);

#endif
