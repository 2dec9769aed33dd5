/* Evidence, run through every rule. */
#ifndef SC_FINDINGS_DIAGNOSIS_H
#define SC_FINDINGS_DIAGNOSIS_H

#include "document/document.h"
#include "evidence/steps/traced.h"

typedef struct {
    const sc_evidence *evidence;
    sc_traced traced;
    sc_findings findings;   /* ranked */
    double avoidable_share; /* of wall time, over all measured findings, with no time counted twice */
    sc_strings limits;      /* the evidence's, and what could not be checked */
    const char *verdict, *next_step;
    sc_tone tone;
} sc_diagnosis;

sc_diagnosis *sc_diagnose(const sc_evidence *evidence);

/* How much faster a run would be without this share of its time. */
double sc_speedup_bound(double share);

/* The answer of `profile`, and the start of that of `record`. */
sc_json sc_diagnosis_json(const sc_diagnosis *diagnosis);
sc_document *sc_diagnosis_document(const sc_diagnosis *diagnosis);

#endif
