/* Who holds the GIL and who waits for it, seen without taking it. Nothing of the interpreter's is ever written. */
#ifndef SC_EXTENSION_GIL_H
#define SC_EXTENSION_GIL_H

#include "extension/extension.h"

/* Call on the main thread, with the GIL. Returns NULL, or why the others here will see nothing. */
const char *sc_gil_find(void);

/* NULL if it is free. The state may be freed at any moment, so it is only good for comparing. Needs no GIL. */
PyThreadState *sc_gil_holder(void);

typedef enum { SC_GIL_RUNNABLE, SC_GIL_AWAITED, SC_GIL_NOT_AWAITED } sc_gil_wait;

/* Whether a thread sleeps and, if so, whether that is for the GIL. Needs no GIL. */
sc_gil_wait sc_gil_wait_of(sc_thread_id thread);

typedef struct {
    unsigned long python; /* as threading.get_ident() gives it */
    sc_thread_id system;
} sc_gil_ids;

/* False if the thread that had this state has ended. Otherwise the state is valid until the GIL is let go. */
bool sc_gil_identify(PyThreadState *state, sc_gil_ids *out);

#endif
