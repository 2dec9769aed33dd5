/* What a stall is: a step that takes far longer than those around it. A window and a history both go by this. */
#ifndef SC_CAPTURE_STALLS_H
#define SC_CAPTURE_STALLS_H

#include <stdbool.h>
#include <stddef.h>

#include "capture/format.h"

enum { SC_STALL_NEIGHBOURS = 64 };

typedef struct {
    size_t index; /* among the neighbours */
    int64_t excess_ns;
    sc_phase phase; /* where most of the excess went */
} sc_found_stall;

/* Judges `steps[from .. count)` against all `count`, which is at most SC_STALL_NEIGHBOURS, as is the room in `out`.
 * Returns how many are stalls. */
size_t sc_stalls_among(const sc_step_record *const *steps, size_t count, size_t from, sc_found_stall *out);

#endif
