/* The runs of `check`. */
#ifndef SC_LAUNCH_BOUNDED_REHEARSE_H
#define SC_LAUNCH_BOUNDED_REHEARSE_H

#include "launch/spec.h"

/* Runs the command within `spec->rehearsal`. A script that evaluates every so many steps may run out of short epochs
 * before it gets there. It is then run again with whole ones, in SC_RUN_WHOLE_EPOCHS, for the rest of the budget. */
SC_MUST_USE sc_status sc_rehearse(sc_arena *arena, const sc_run_spec *spec, sc_error *err);

#endif
