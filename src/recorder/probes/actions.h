/* What a probe does with a copy besides keeping it: print it, or check it. */
#ifndef SC_RECORDER_PROBES_ACTIONS_H
#define SC_RECORDER_PROBES_ACTIONS_H

#include "base/error.h"
#include "tensors/kernels/difference.h"

/* A tensor in the user's code. */
typedef struct {
    const char *name;
    sc_tensor values;       /* row-major, with no gaps */
    const int64_t *strides; /* the original's, in elements */
    const char *device;     /* the original's */
    bool summary_only;      /* for whoever reads it */
} sc_probe_tensor;

typedef struct {
    const sc_probe_tensor *tensor;
    size_t order, invocation; /* among all the calls, and among those with its name */
    int64_t replay;           /* 0 for an eager call */
} sc_probe_sample;

typedef struct {
    size_t max_items;
    int64_t every; /* at least 1 */
    bool summary;
    int fd;
} sc_probe_print;

typedef struct {
    const char *name; /* if NULL, `index` is an order; else it is an invocation */
    size_t index;
    sc_tensor values;
} sc_probe_expected;

typedef struct {
    /* Either every element is finite, */
    bool finite, allow_infinity;
    /* or each tensor is close to its entry here. */
    const sc_probe_expected *expected;
    size_t expected_count;
    sc_tolerance tolerance;
} sc_probe_check;

typedef struct {
    const char *name; /* the tensor's own pointer */
    size_t order, invocation;
    int64_t replay;
    char message[1024];
} sc_probe_failure;

typedef struct sc_probe_actions sc_probe_actions;

/* Copies all it is given, the expected values too. The caller frees *out. */
SC_MUST_USE sc_status sc_probe_actions_new(sc_probe_actions **out, const char *probe_name, const sc_probe_print *prints,
                                           size_t print_count, const sc_probe_check *checks, size_t check_count,
                                           sc_error *err);

/* Accepts NULL. */
void sc_probe_actions_free(sc_probe_actions *actions);

bool sc_probe_actions_any(const sc_probe_actions *actions);

/* SC_ERR_USAGE unless each check has an expected tensor of this shape and dtype. Reads no values. */
SC_MUST_USE sc_status sc_probe_actions_admit(const sc_probe_actions *actions, const sc_probe_sample *sample,
                                             sc_error *err);

/* For a sample that was admitted. `turn` counts from 1, for `every`. Takes no lock, and may run on several threads. */
void sc_probe_actions_run(sc_probe_actions *actions, const sc_probe_sample *sample, int64_t turn);

/* The first check that failed, or NULL. */
const sc_probe_failure *sc_probe_actions_failure(const sc_probe_actions *actions);

#endif
