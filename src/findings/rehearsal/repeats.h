/* For diagnosis.c. */
#ifndef SC_FINDINGS_REHEARSAL_REPEATS_H
#define SC_FINDINGS_REHEARSAL_REPEATS_H

#include "findings/rule.h"

/* Whether two training epochs of one loader could be compared. */
bool sc_repeats_have_epochs(const sc_rehearsed *rank);

#endif
