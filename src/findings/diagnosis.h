/* The answer about a run's steps, whether a window, a recording of any length or a look from outside: findings, with no
 * time counted twice, limits and a verdict. */
#ifndef SC_FINDINGS_DIAGNOSIS_H
#define SC_FINDINGS_DIAGNOSIS_H

#include "document/document.h"
#include "evidence/graph/model.h"
#include "evidence/history/whole_run.h"
#include "evidence/standstill.h"
#include "evidence/steps/coverage.h"
#include "evidence/steps/device_time.h"

typedef struct {
    const sc_evidence *evidence;
    const sc_whole_run *run;  /* NULL unless it is a recording */
    bool is_unfinished;       /* the recording goes on, or did not end well, so the answer says where each rank is */
    sc_standstill standstill; /* of a recording, or from outside */
    sc_coverage coverage;     /* of a window */
    sc_traced traced;
    sc_device_time device;
    const sc_model *model;  /* NULL without measured steps */
    sc_findings findings;   /* ranked */
    double avoidable_share; /* of wall time, over all measured findings, with no time counted twice */
    sc_strings limits;      /* the evidence's, and what could not be checked */
    const char *verdict, *next_step;
    sc_tone tone;
} sc_diagnosis;

sc_diagnosis *sc_diagnose(sc_evidence *evidence);

/* How much faster a run would be without this share of its time. */
double sc_speedup_bound(double share);

#endif
