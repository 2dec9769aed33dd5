/* For diagnosis.c. */
#ifndef SC_FINDINGS_REHEARSAL_SCHEDULES_H
#define SC_FINDINGS_REHEARSAL_SCHEDULES_H

#include "findings/rule.h"

/* Why it cannot be said that the schedulers are stepped as they should be; or NULL. */
const char *sc_schedules_doubt(const sc_case *c);

#endif
