/* Whether a candidate still does the baseline's work: the same learning, from as many different samples. */
#ifndef SC_COMPARE_SAME_WORK_H
#define SC_COMPARE_SAME_WORK_H

#include "compare/arm_run.h"

/* One usable run of each arm. */
typedef struct {
    const sc_arm_run *arms[SC_ARMS];
} sc_run_pair;

typedef SC_VECTOR(sc_run_pair) sc_run_pairs;

typedef enum { SC_LOSS_UNAVAILABLE, SC_LOSS_IDENTICAL, SC_LOSS_WITHIN, SC_LOSS_OUTSIDE } sc_loss_status;

/* Why the status is SC_LOSS_OUTSIDE. */
typedef enum {
    SC_WORK_NO_FAULT,
    SC_WORK_NOT_FINITE,
    SC_WORK_REPEATED_SAMPLES,
    SC_WORK_STOPPED_LEARNING,
    SC_WORK_DIFFERENT_LOSS
} sc_work_fault;

/* A figure is NaN where it could not be had. */
typedef struct {
    sc_loss_status status;
    sc_work_fault cause;
    const char *reason; /* a clause for people */
    bool by_samples;
    double tolerance;

    /* Both curves, averaged over the pairs, at the same amounts of work. */
    size_t points, final_points;
    double *x, *curve[SC_ARMS];

    double mean_rel_diff, final_rel_diff, max_rel_diff;
    double mean_allowed, final_allowed; /* the tolerance, and what the curves' own noise adds to it */
    double final[SC_ARMS];
    double fall[SC_ARMS]; /* from the first third to the last */
    bool baseline_learns; /* its fall stands out from its noise */
    double repeat_rate[SC_ARMS];
} sc_same_work;

/* Losses are judged over all `pairs`; repeated samples, in the `fingerprinted` runs. */
sc_same_work sc_same_work_check(sc_arena *arena, const sc_run_pairs *pairs, sc_run_pair fingerprinted,
                                double tolerance);

#endif
