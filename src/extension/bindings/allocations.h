/* What the files behind stepscope._native.allocations share. */
#ifndef SC_EXTENSION_BINDINGS_ALLOCATIONS_H
#define SC_EXTENSION_BINDINGS_ALLOCATIONS_H

#include "extension/extension.h"

/* Whether the tap is installed, and has been seen to work. */
bool sc_allocations_are_exact(void);

/* The table as a dict in the shape of torch.cuda.memory._snapshot(), or NULL with an exception set. */
PyObject *sc_allocations_snapshot(void);

/* Records memory at each phase boundary from now on. `glue` is a stepscope._recorder.memory.Memory. */
void sc_allocations_profile(PyObject *glue);

/* A loader gave a batch, which the recorder does not time inside a framework's evaluation. */
void sc_allocations_batch(unsigned loader);

/* For a thread that is inside the allocator. */
static inline bool sc_allocations_may_take_gil(void) {
    return Py_IsInitialized() && PyGILState_GetThisThreadState();
}

#endif
