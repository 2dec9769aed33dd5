/* The answer of `compare`. */
#ifndef SC_COMPARE_REPORT_H
#define SC_COMPARE_REPORT_H

#include "compare/judgement.h"

sc_result sc_judgement_report(sc_arena *arena, const sc_judgement *judgement);

/* The same, from its run directory. It has `failed` if one of its commands did. */
SC_MUST_USE sc_status sc_comparison_report(sc_arena *arena, const char *folder, sc_result *out, bool *failed,
                                           sc_error *err);

/* Parts of it that the answer of `fix` shares: speed and loss; start-up and memory; and pictures for the files. */
void sc_judgement_report_measures(sc_result to, const sc_judgement *judgement);
void sc_judgement_report_costs(sc_result to, const sc_judgement *judgement);
void sc_judgement_report_pictures(sc_result to, const sc_judgement *judgement);
sc_strings sc_judgement_limits(sc_arena *arena, const sc_judgement *judgement);

#endif
