/* Tells the model's real work from everything else that the user's code does. */
#ifndef SC_FINDINGS_STEPS_REAL_WORK_H
#define SC_FINDINGS_STEPS_REAL_WORK_H

#include "findings/steps/blame.h"

/* A sample filter, whose context is the sc_case: true for time on a user's line that is neither the model's real work
 * nor in a phase that has its own rule. */
bool sc_sample_is_side_work(const sc_process *process, const sc_sample *sample, const void *c);

/* A phase's entry in `share`, less the side work that all ranks did in it. */
double sc_case_real_share(const sc_case *c, const double *share, sc_phase phase);

/* The sum of that for forward, backward and the optimizer. */
double sc_case_model_share(const sc_case *c, const double *share);

#endif
