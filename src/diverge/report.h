/* The answer of `tensors diverge`, from its run directory. */
#ifndef SC_DIVERGE_REPORT_H
#define SC_DIVERGE_REPORT_H

#include "document/result.h"

/* It has `failed` unless the runs match, or differ only as was allowed. */
SC_MUST_USE sc_status sc_divergence_report(sc_arena *arena, const char *folder, sc_result *out, bool *failed,
                                           sc_error *err);

#endif
