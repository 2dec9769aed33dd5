/* A recording of the process that asks for it, as `with stepscope.profile()` does. Nothing is started or stopped. */
#ifndef SC_LAUNCH_RECORD_HOSTED_H
#define SC_LAUNCH_RECORD_HOSTED_H

#include "launch/launch.h"

/* Makes a run directory below `out`, and the control block for this process's recorder. `label` may be NULL. */
SC_MUST_USE sc_status sc_hosted_begin(sc_arena *arena, const char *out, const char *label, bool sample_stacks,
                                      sc_launch **launch, sc_error *err);

/* Once this process's recorder has stopped: switches off those of its children, and completes the run directory. */
SC_MUST_USE sc_status sc_hosted_end(sc_launch *launch, sc_error *err);

#endif
