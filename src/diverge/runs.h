/* Runs both commands of `tensors diverge`, one after the other, and leaves the folder that sc_divergence_load reads. */
#ifndef SC_DIVERGE_RUNS_H
#define SC_DIVERGE_RUNS_H

#include "diverge/arms.h"
#include "launch/bounded/run.h"

/* `launch` is what both runs share. Its `window.steps` counts from the very first step. */
SC_MUST_USE sc_status sc_divergence_run(sc_arena *arena, const sc_run_spec *launch, const sc_arm_commands *commands,
                                        bool allow_rounding, sc_error *err);

#endif
