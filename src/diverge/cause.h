/* The difference between two runs that matters, and what it looks like. */
#ifndef SC_DIVERGE_CAUSE_H
#define SC_DIVERGE_CAUSE_H

#include "diverge/differences.h"

typedef enum { SC_LIKELY_ROUNDING, SC_LIKELY_RANDOMNESS, SC_LIKELY_DATA, SC_LIKELY_BUG } sc_likely;

typedef struct {
    const sc_difference *first;    /* the first that rounding does not explain, or else the first; NULL if none */
    const sc_difference *rounding; /* the first that rounding does explain, if it comes before that */
    sc_likely likely;
    const char *reason;
    double hidden_error;   /* for rounding: how far a bug could have changed a later output, and passed for it;
                              infinite if the runs then no longer train one model */
    bool reaches_training; /* some loss, gradient or parameter differs */
    struct {
        const char *id; /* that `check` gives it; NULL if it is none of those */
        sc_arm arm;
        const sc_process *process;
        uint32_t frame; /* may be 0 */
    } mistake;
} sc_cause;

/* Whether rounding grew so large that its size rules nothing out. */
static inline bool sc_cause_is_swamped(const sc_cause *cause) {
    return cause->likely == SC_LIKELY_ROUNDING && cause->hidden_error > 0.5;
}

#endif
