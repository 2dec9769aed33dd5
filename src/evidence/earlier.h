/* What earlier runs of a command can tell the next. */
#ifndef SC_EVIDENCE_EARLIER_H
#define SC_EVIDENCE_EARLIER_H

#include "base/vector.h"

/* The longest costly period, in steps, in the command's latest profiles and recordings among the runs in `out`; or 0.
 */
int64_t sc_earlier_period(const char *out, const char *cwd, const sc_strings *command);

#endif
