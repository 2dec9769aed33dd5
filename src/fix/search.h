/* The work of `fix`: profile, try remedies one on top of another, and prove the stack against the original. */
#ifndef SC_FIX_SEARCH_H
#define SC_FIX_SEARCH_H

#include "fix/candidates.h"

/* Leaves a run directory that sc_fix_report reads, also when it is cancelled. */
SC_MUST_USE sc_status sc_search_run(sc_arena *arena, const sc_search_request *request, sc_error *err);

/* A trial's part of `available_s`, where other candidates wait: half, unless that is too few pairs for any verdict. */
double sc_search_time_to_share_s(double available_s, double run_s, const sc_comparison_settings *settings);

#endif
