/* Allocations summed by what they are for and by the stack that made them. */
#ifndef SC_RECORDER_ALLOCATIONS_SITES_H
#define SC_RECORDER_ALLOCATIONS_SITES_H

#include "recorder/allocations/table.h"

/* An allocation's tag. It starts as the phase's own part, and PyTorch's objects then say which ones are theirs. */
typedef enum {
    SC_PART_OTHER,
    SC_PART_PARAMETERS,
    SC_PART_GRADIENTS,
    SC_PART_OPTIMIZER_STATE,
    SC_PART_ACTIVATIONS,
    SC_PART_TEMPORARIES, /* of the backward pass and the optimizer */
    SC_PART_HELD_OVER,   /* one of the last two, left from an earlier step */
    SC_PART_EVALUATION,
    SC_PART_COUNT
} sc_part;

const char *sc_part_name(sc_part part);

/* SC_PART_COUNT if there is none. */
sc_part sc_part_named(const char *name);

typedef struct {
    uint32_t stack;
    sc_part part;
    int64_t bytes, count;
} sc_allocation_site;

/* Fills `out`, which has room for `count`, largest first, and returns how many sites that made. Serials up to
 * `step_began` belong to earlier steps. */
size_t sc_sites_sum(const sc_allocation *allocations, size_t count, uint64_t step_began, sc_allocation_site *out);

#endif
