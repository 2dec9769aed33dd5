/* What can and cannot be said of a job that was sampled from outside. */
#ifndef SC_FINDINGS_STEPS_OUTSIDE_H
#define SC_FINDINGS_STEPS_OUTSIDE_H

#include "findings/steps/verdict.h"

void sc_outside_add_limits(const sc_case *c, sc_strings *limits);

/* Of a job that is not stuck. */
sc_steps_verdict sc_outside_verdict(const sc_case *c, const sc_findings *findings, double avoidable_share);

#endif
