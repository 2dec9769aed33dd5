/* Samples the training thread's Python stack, telling running from waiting. */
#ifndef SC_EXTENSION_SAMPLER_H
#define SC_EXTENSION_SAMPLER_H

#include "extension/extension.h"

/* Call on the main thread, once sc_sampler_on_signal is Python's handler for SIGURG. Sampling then starts when the
 * launcher asks it of every process, or on sc_sampler_activate. */
void sc_sampler_prepare(void);

/* Samples the calling thread from now on. Does nothing if the sampler was not prepared. */
void sc_sampler_activate(void);

void sc_sampler_on_signal(void);

/* For the interpreter's exit. */
void sc_sampler_stop(void);

#endif
