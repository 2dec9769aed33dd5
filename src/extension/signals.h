/* Keeps the script's signal handlers out of the recorder's code, where whatever they raise would be taken for a fault
 * of ours, or suppressed. A handler that comes due there runs as soon as the script's own code does again. */
#ifndef SC_EXTENSION_SIGNALS_H
#define SC_EXTENSION_SIGNALS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>

/* These nest, and count for the calling thread. */
void sc_signals_hold(void);
void sc_signals_release(void);

/* Handlers are held for as long as the recorder's code runs, so the time for which they are is what that code costs.
 * The first is an sc_language's `meter`. The second leaves out a stretch whose cost is counted elsewhere. */
int64_t sc_signals_meter(bool on);
void sc_signals_pause_meter(bool is_paused);

/* What to register with Python in place of `handler`, and the way back. Both give new references. */
PyObject *sc_signals_guard(PyObject *handler);
PyObject *sc_signals_unguard(PyObject *registered);

/* A callable that calls `function` with the handlers held. */
PyObject *sc_signals_shield(PyObject *function);

/* Python drops the signals that were due when a process forked, and so must we. */
void sc_signals_forked(void);

#endif
