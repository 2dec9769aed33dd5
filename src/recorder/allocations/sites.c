#include "recorder/allocations/sites.h"

#include <string.h>

#include "base/vector.h"

const char *sc_part_name(sc_part part) {
    static const char *const names[SC_PART_COUNT] = {"other",       "parameters",  "gradients", "optimizer_state",
                                                     "activations", "temporaries", "held_over", "evaluation"};
    return names[part];
}

sc_part sc_part_named(const char *name) {
    sc_part part = 0;
    while (part < SC_PART_COUNT && strcmp(sc_part_name(part), name) != 0)
        part++;
    return part;
}

static int by_origin(const void *a, const void *b) {
    const sc_allocation_site *left = a, *right = b;
    return left->stack != right->stack ? SC_ORDER(left->stack, right->stack) : SC_ORDER(left->part, right->part);
}

static int largest_first(const void *a, const void *b) {
    const sc_allocation_site *left = a, *right = b;
    return left->bytes != right->bytes ? SC_ORDER(right->bytes, left->bytes) : by_origin(a, b);
}

size_t sc_sites_sum(const sc_allocation *allocations, size_t count, uint64_t step_began, sc_allocation_site *out) {
    for (size_t i = 0; i < count; i++) {
        const sc_allocation *one = &allocations[i];
        bool belongs_to_a_step = one->tag == SC_PART_ACTIVATIONS || one->tag == SC_PART_TEMPORARIES;
        sc_part part = belongs_to_a_step && one->serial <= step_began ? SC_PART_HELD_OVER : one->tag;
        out[i] = (sc_allocation_site){one->stack, part, one->bytes, 1};
    }
    qsort(out, count, sizeof *out, by_origin);
    size_t sites = 0;
    for (size_t i = 0; i < count; i++) {
        if (sites && by_origin(&out[sites - 1], &out[i]) == 0) {
            out[sites - 1].bytes += out[i].bytes;
            out[sites - 1].count++;
        } else {
            out[sites++] = out[i];
        }
    }
    qsort(out, sites, sizeof *out, largest_first);
    return sites;
}
