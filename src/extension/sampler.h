/* Samples the training thread's Python stack, telling running from waiting. */
#ifndef SC_EXTENSION_SAMPLER_H
#define SC_EXTENSION_SAMPLER_H

#include "extension/extension.h"

/* A new reference to what must be Python's handler for SIGURG. */
PyObject *sc_sampler_handler(void);
bool sc_sampler_is_handler(PyObject *handler);

/* Call on the main thread, once that handler is set. Sampling then starts when the
 * launcher asks it of every process, or on sc_sampler_activate. */
void sc_sampler_prepare(void);

/* Samples the calling thread from now on. Does nothing if the sampler was not prepared. */
void sc_sampler_activate(void);

/* The script is about to take SIGURG for itself. No more are raised, so only waiting is sampled from now on. */
void sc_sampler_give_up_signal(void);

/* The script is about to set a wake-up descriptor, to which the sampler must write nothing. */
void sc_sampler_spare_wakeup_fd(void);

/* For the interpreter's exit. */
void sc_sampler_stop(void);

/* After that, for a process that lives on: gives SIGURG and the wake-up descriptor back. */
void sc_sampler_release(void);

#endif
