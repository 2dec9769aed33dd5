/* Sets of moments, as sorted intervals that do not touch. */
#ifndef SC_TRACE_INTERVALS_H
#define SC_TRACE_INTERVALS_H

#include <stdint.h>

#include "base/vector.h"

typedef struct {
    int64_t start_ns, end_ns;
    int64_t before_ns; /* the length of all earlier ones */
} sc_stretch;

typedef SC_VECTOR(sc_stretch) sc_stretches;

/* Calls must come in order of `start_ns`. */
void sc_stretches_add(sc_arena *arena, sc_stretches *set, int64_t start_ns, int64_t end_ns);

/* The union of intervals in any order. Sorts `loose`. */
sc_stretches sc_stretches_unite(sc_arena *arena, sc_stretches *loose);

int64_t sc_stretches_total_ns(const sc_stretches *set);

/* How much of the set lies between two moments. */
int64_t sc_stretches_within_ns(const sc_stretches *set, int64_t start_ns, int64_t end_ns);

#endif
