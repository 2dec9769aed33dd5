/* Samples the other Python threads: those that were seen with the GIL. */
#ifndef SC_EXTENSION_HOLDERS_H
#define SC_EXTENSION_HOLDERS_H

#include "extension/extension.h"

/* For the start of a process, forked or not. */
void sc_holders_reset(void);

/* Counts ticks in which `holder` had the GIL and, if `blocks`, the sampled thread waited for it. Needs no GIL. */
void sc_holders_count(PyThreadState *holder, sc_phase phase, unsigned ticks, bool blocks);

/* Writes what was counted, with each holder's name and the stack that it has now. Call with the collector off. Runs no
 * Python code. */
void sc_holders_write(void);

#endif
