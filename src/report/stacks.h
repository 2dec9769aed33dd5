/* Where a job stands: whether it is stuck, and the stacks of its threads. */
#ifndef SC_REPORT_STACKS_H
#define SC_REPORT_STACKS_H

#include "document/result.h"
#include "evidence/standstill.h"

/* `state` and `still_s`. */
void sc_report_state(sc_result to, const sc_evidence *evidence, const sc_standstill *standstill);

/* `processes`, of a job that was sampled from outside. People see each stack once, with all who have it. The terminal
 * gets the ends of the trainers' and workers', if `is_brief_shown`. */
void sc_report_processes(sc_result to, const sc_evidence *evidence, bool is_brief_shown);

#endif
