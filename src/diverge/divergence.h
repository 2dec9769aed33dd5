/* What a run of `tensors diverge` shows. A pure function of its folder, which holds run.json and one ordinary run
 * folder for each arm. */
#ifndef SC_DIVERGE_DIVERGENCE_H
#define SC_DIVERGE_DIVERGENCE_H

#include "diverge/cause.h"

/* Relative errors, which are NaN where nothing was compared. */
typedef struct {
    double data, outputs; /* of the worst tensor */
    double loss, gradients, weights;
    double losses[SC_ARMS]; /* the mean of the step's */
} sc_step_errors;

typedef struct {
    sc_arena *arena;
    const char *folder;
    sc_manifest manifest;
    sc_arm_commands commands;
    sc_evidence *evidence[SC_ARMS]; /* NULL for an arm that was never started */
    sc_observed_ranks ranks[SC_ARMS];
    sc_arm failed;             /* the first that crashed or timed out; SC_ARMS if neither did */
    size_t steps;              /* that both arms finished */
    size_t rows;               /* the same, or one more if an unfinished step was compared */
    size_t tensors, differing; /* of all ranks */
    bool compared_training;    /* a loss or a gradient */
    bool matches;              /* training was compared, and is the same */
    bool passes;               /* it matches, or rounding is allowed, and explains every step */

    /* The rest is of one rank: that with the earliest cause. */
    size_t rank_index;
    sc_differences differences;
    sc_cause cause;
    sc_step_errors *growth; /* `rows` of them */
    sc_strings limits;
} sc_divergence;

SC_MUST_USE sc_status sc_divergence_load(sc_arena *arena, const char *folder, sc_divergence *divergence, sc_error *err);

#endif
