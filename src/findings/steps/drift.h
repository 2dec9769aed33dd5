/* The answer for a recording: a diagnosis of the detail that is left, with what the whole run adds to it. */
#ifndef SC_FINDINGS_STEPS_DRIFT_H
#define SC_FINDINGS_STEPS_DRIFT_H

#include "evidence/history/whole_run.h"
#include "findings/diagnosis.h"

/* Its `evidence` is a copy whose step time, throughput and phases are those of the whole run. */
sc_diagnosis *sc_history_diagnose(const sc_whole_run *run);

sc_json sc_history_json(const sc_whole_run *run, const sc_diagnosis *diagnosis);
sc_document *sc_history_document(const sc_whole_run *run, const sc_diagnosis *diagnosis);

/* "rank 1", "process 4242", or "it" where there is only one. */
const char *sc_position_say_who(const sc_whole_run *run, const sc_position *position);

/* "logging", or with several ranks "logging on rank 1". */
const char *sc_stall_say_cause(const sc_whole_run *run, const sc_explained_stall *stall);

/* Whether the answer should say where each rank is: the run goes on, or did not end well. */
bool sc_history_is_unfinished(const sc_whole_run *run);

#endif
