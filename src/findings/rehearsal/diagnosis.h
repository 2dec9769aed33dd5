/* The verdict of `check`: what its rehearsal reached, what the rules found, and why the command failed. */
#ifndef SC_FINDINGS_REHEARSAL_DIAGNOSIS_H
#define SC_FINDINGS_REHEARSAL_DIAGNOSIS_H

#include "document/document.h"
#include "findings/rehearsal/failure.h"
#include "findings/rule.h"

typedef enum { SC_CHECK_CLEAN, SC_CHECK_FAULTS, SC_CHECK_ERROR } sc_check_status;

/* The furthest that any rank got. */
typedef struct {
    uint32_t steps, epochs, evaluations, checkpoints, scheduler_steps;
    bool has_returned; /* to training, after an evaluation */
    bool has_ended, has_short_epochs;
} sc_reach;

typedef struct {
    sc_check_status status;
    sc_reach reach;
    sc_findings findings, ignored;
    sc_strings checked, limits;
    const sc_check_failure *failure; /* may be NULL */

    sc_tone tone;
    const char *verdict, *next_step;
} sc_check_diagnosis;

/* `again` is a second run with whole epochs, or NULL. `ignored` holds ids. */
sc_check_diagnosis sc_check_diagnose(const sc_rehearsal *first, const sc_rehearsal *again, const sc_strings *ignored);

/* The ids of its rules. */
sc_strings sc_check_ids(sc_arena *arena);

#endif
