/* The sentence that opens the answer about a run's steps, and what to do next. */
#ifndef SC_FINDINGS_STEPS_VERDICT_H
#define SC_FINDINGS_STEPS_VERDICT_H

#include "document/document.h"
#include "findings/rule.h"

typedef struct {
    const char *text, *next_step;
    sc_tone tone;
} sc_steps_verdict;

/* `avoidable_share` is what the ranked `findings` cover together. Its text is NULL unless they cover a good deal, and
 * it has no next step. */
sc_steps_verdict sc_verdict_of_waste(const sc_case *c, const sc_findings *findings, double avoidable_share);

sc_steps_verdict sc_verdict_of_steps(const sc_case *c, const sc_findings *findings, double avoidable_share);

/* `cause` is the first finding of a job that is stuck. */
sc_steps_verdict sc_verdict_of_standstill(const sc_case *c, const sc_finding *cause);

sc_steps_verdict sc_verdict_of_failure(const sc_evidence *evidence);

/* For a recording that goes on, or did not end well: adds to the verdict so far, or says where the ranks are instead.
 */
void sc_verdict_add_ending(const sc_whole_run *run, sc_steps_verdict *verdict);

#endif
