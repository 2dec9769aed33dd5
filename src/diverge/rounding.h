/* How large an error rounding can explain, given the precision and the errors that went before. */
#ifndef SC_DIVERGE_ROUNDING_H
#define SC_DIVERGE_ROUNDING_H

#include "diverge/differences.h"

typedef struct {
    unsigned bits;
    const char *name;
    double error; /* the largest relative error of a first difference */
    double scale; /* the largest change of scale: rounding errors point every way, so this is far smaller */
} sc_precision;

const sc_precision *sc_precision_of(unsigned bits);

/* A run of neighbouring differences, such as one optimizer's gradients. */
typedef struct {
    const sc_difference *begin, *end;
} sc_difference_span;

/* What has been put down to rounding so far. Zeroed, the runs have been the same. */
typedef struct {
    bool has_begun;
    bool saw_outputs;              /* some module's output has been compared */
    bool weights_have_parted;      /* so far that the runs no longer train one model */
    unsigned bits;                 /* of the first difference; 0 before it */
    double forward, backward;      /* the largest relative errors */
    double latest;                 /* that of the last output */
    double allowed;                /* the most that an output has been allowed */
    sc_difference_span weights[2]; /* as of the last two updates, or the start */
} sc_rounding;

/* Whether an output, input, loss or buffer is off by more than rounding explains. If not, it joins the record. */
bool sc_rounding_exceeded(sc_rounding *rounding, const sc_difference *difference);

/* These give the tensor to blame, or NULL if rounding explains them all. */
const sc_difference *sc_rounding_check_gradients(sc_rounding *rounding, sc_difference_span gradients);
const sc_difference *sc_rounding_check_weights(sc_rounding *rounding, sc_difference_span weights);

/* Over the span's parameters. */
sc_error_sums sc_span_sums(sc_difference_span span);
sc_error_sums sc_span_update_sums(sc_difference_span weights);

/* The arm whose gradients are the other's plus its own from the step before; SC_ARMS if there is none. */
sc_arm sc_span_accumulating_arm(sc_difference_span gradients);

#endif
