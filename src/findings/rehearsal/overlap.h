/* For diagnosis.c. */
#ifndef SC_FINDINGS_REHEARSAL_OVERLAP_H
#define SC_FINDINGS_REHEARSAL_OVERLAP_H

#include "findings/rule.h"

/* Why the training data could not be searched for the evaluation's; or NULL. */
const char *sc_overlap_doubt(const sc_case *c);

#endif
