/* Records of the threads that held the GIL, and their sums. */
#ifndef SC_CAPTURE_HOLDERS_H
#define SC_CAPTURE_HOLDERS_H

#include "capture/reader.h"

enum { SC_MOST_HOLDER_SUMS = 1024 };

/* False unless the record is a holder's, and can be right. */
bool sc_holders_read(const sc_record *record, sc_holder_record *out);

/* As strcmp, but blind to digits, so that a pool's threads are one, and so are those that are started for each job. */
int sc_holders_order_names(const char *a, const char *b);

/* Adds up those of one name, stack and phase, but keeps what came after `last_step_ns` apart. Returns how many are
 * left. Beyond SC_MOST_HOLDER_SUMS, the lightest lose their names and stacks. */
size_t sc_holders_merge(sc_holder_record *sums, size_t count, int64_t last_step_ns);

#endif
