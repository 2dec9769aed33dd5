/* What the files behind stepscope._native.allocations share. */
#ifndef SC_EXTENSION_ALLOCATIONS_H
#define SC_EXTENSION_ALLOCATIONS_H

#include "extension/extension.h"

/* The table as a dict in the shape of torch.cuda.memory._snapshot(), or NULL with an exception set. */
PyObject *sc_allocations_snapshot(void);

#endif
