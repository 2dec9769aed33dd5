/* Whether two runs compute the same outputs, loss and gradients in their first step. This is what `compare` asks of its
 * warm-up runs: a model that has lost its causal mask learns as well as ever, so its loss gives nothing away. */
#ifndef SC_DIVERGE_FIRST_STEP_H
#define SC_DIVERGE_FIRST_STEP_H

#include "base/arena.h"
#include "base/error.h"

/* From the worst answer to the best, since the worst rank counts. */
typedef enum {
    SC_FIRST_STEP_DIFFERENT,
    SC_FIRST_STEP_NOT_CHECKED,
    SC_FIRST_STEP_RANDOMNESS,
    SC_FIRST_STEP_ROUNDING,
    SC_FIRST_STEP_IDENTICAL,
} sc_first_step_status;

extern const char *const sc_first_step_status_names[];

typedef struct {
    sc_first_step_status status;
    const char *reason; /* a clause; for one that was not checked, it completes "because" */

    /* Of the difference that decided, or NULL and NaN. */
    const char *name, *phase, *detail;
    double relative_error;
    double hidden_error; /* how far a bug could have changed an output, and passed for rounding */
} sc_first_step;

sc_first_step sc_first_step_not_checked(const char *because);

/* The folders are those of two runs that were made with the instrument "divergence". */
SC_MUST_USE sc_status sc_first_step_check(sc_arena *arena, const char *baseline, const char *candidate,
                                          sc_first_step *out, sc_error *err);

#endif
