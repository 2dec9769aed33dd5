/* Tells the causes of a difference apart, and puts the reason into words. For walk.c. */
#ifndef SC_DIVERGE_BLAME_H
#define SC_DIVERGE_BLAME_H

#include "diverge/cause.h"
#include "diverge/rounding.h"

typedef struct {
    sc_arena *arena;
    sc_difference_span all, step;
    sc_rounding rounding;
    sc_cause cause;
    bool has_uneven_calls;
    sc_strings resized; /* inner modules whose outputs differ in size at some step */
} sc_walk;

/* These check for one kind of cause. If they find it, they fill in the walk's and return true. */
bool sc_blame_structure(sc_walk *state);
bool sc_blame_constant(sc_walk *state, const sc_difference *at);
bool sc_blame_other_data(sc_walk *state, const sc_difference *at);
bool sc_blame_not_finite(sc_walk *state, const sc_difference *at);
bool sc_blame_missing_gradient(sc_walk *state, const sc_difference *from);
bool sc_blame_update(sc_walk *state, sc_difference_span span);

/* These explain a difference that is known to be beyond rounding, and always return true. */
bool sc_blame_initial(sc_walk *state, const sc_difference *at);
bool sc_blame_output(sc_walk *state, const sc_difference *at);
bool sc_blame_gradient(sc_walk *state, const sc_difference *at, sc_difference_span span);
bool sc_blame_skipped_step(sc_walk *state, const sc_difference *at);

/* For a walk that has found nothing else. */
void sc_blame_rounding(sc_walk *state);

#endif
