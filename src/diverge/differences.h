/* Sets each tensor that one rank of the baseline observed beside its counterpart in the candidate. */
#ifndef SC_DIVERGE_DIFFERENCES_H
#define SC_DIVERGE_DIFFERENCES_H

#include "diverge/arms.h"
#include "diverge/observed.h"

/* Sums over the values a of the baseline and their changes d. They can be added up over tensors. */
typedef struct {
    double count;
    double aa, bb, dd;                      /* b is a + d */
    double sketch_aa, sketch_ad, sketch_dd; /* in which the errors of the sketches cancel */
} sc_error_sums;

void sc_error_sums_add(sc_error_sums *to, const sc_error_sums *more);

/* From the sketches alone, for tensors that are differences of observed ones. */
sc_error_sums sc_error_sums_of(const double *a, const double *b);

/* |d| / |a|; 1 if the baseline is all zeros and the candidate is not. */
double sc_relative_error(const sc_error_sums *sums);

/* The factor by which the candidate is the baseline scaled, if that is nearly all of the difference; else NaN. */
double sc_error_scale(const sc_error_sums *sums);

typedef struct {
    const sc_observation *arms[SC_ARMS]; /* one is NULL for a parameter or gradient that only the other has */
    const sc_observation *any;
    bool differs;
    bool same_size; /* if not, nothing below is known */
    unsigned bits;  /* the shortest significand in either arm so far */
    sc_error_sums sums;
    double error;    /* relative */
    double largest;  /* absolute, among the samples */
    double spread;   /* the share of the sampled values, zeros aside, that have a part in the error */
    bool is_sampled; /* not all values are among the samples */
} sc_difference;

static inline bool sc_difference_is(const sc_difference *at, sc_observed_kind kind) {
    return sc_observation_is(at->any, kind);
}

static inline bool sc_difference_is_paired(const sc_difference *at) {
    return at->arms[SC_BASELINE] && at->arms[SC_CANDIDATE];
}

static inline bool sc_difference_is_of_training(const sc_difference *at) {
    return sc_difference_is(at, SC_OBSERVED_LOSS) || sc_difference_is(at, SC_OBSERVED_GRADIENT) ||
           sc_observation_is_parameter(at->any, SC_OBSERVED_WEIGHT);
}

/* "initial", "data", "forward", "loss", "backward" or "optimizer". */
const char *sc_difference_phase(const sc_difference *difference);

/* "the gradient of `head.weight`". */
const char *sc_difference_say(sc_arena *arena, const sc_difference *at);

/* A batch, or an argument of an outermost module call that autograd did not compute. */
bool sc_difference_is_of_data(const sc_difference *difference);

/* Modules are named as a report names them. */
typedef struct {
    SC_VECTOR(sc_difference) items; /* in the baseline's order */
    bool renamed;                   /* the parameters have other names, and were paired by their order */
    sc_strings uneven;          /* not compared in some step, since the arms called them a different number of times */
    sc_strings unseen[SC_ARMS]; /* modules whose output only the other arm showed */
} sc_differences;

/* Over the first `steps`. With `only_parameters`, batches, activations and losses are left out. */
sc_differences sc_differences_find(sc_arena *arena, const sc_observed *baseline, const sc_observed *candidate,
                                   size_t steps, bool only_parameters);

#endif
