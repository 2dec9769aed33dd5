/* What a comparison keeps of one run of one of its two commands. */
#ifndef SC_COMPARE_ARM_RUN_H
#define SC_COMPARE_ARM_RUN_H

#include "diverge/arms.h"

typedef struct {
    double seconds;
    double samples; /* of all ranks; 0 if unknown */
    bool has_loss;
    double loss, second_loss; /* the second is 0 if there is none */
} sc_arm_step;

typedef struct {
    uint64_t hash;
    bool starts_epoch;
} sc_arm_sample;

typedef struct {
    const char *folder;
    sc_source source;
    const sc_failure *failure; /* NULL unless it crashed or timed out */
    bool ended_early;
    sc_strings limits;
    const char *leftovers; /* a sentence about `created`, or NULL */
    sc_strings created;    /* paths that it made for real, before its first step */

    SC_VECTOR(sc_arm_step) steps; /* the warm-up, and then the window */
    size_t warmup;
    SC_VECTOR(sc_arm_sample) samples; /* empty unless fingerprints were taken */

    size_t ranks;
    bool on_accelerator;
    double waiting_share, longest_wait_s, stall_period;
    double time_to_first_step_s, host_peak_bytes, device_peak_bytes; /* NaN if unknown */
} sc_arm_run;

SC_MUST_USE sc_status sc_arm_run_load(sc_arena *arena, const char *folder, sc_arm_run *out, sc_error *err);

/* Whether it has a window, and did not fail. */
bool sc_arm_run_is_usable(const sc_arm_run *run);

bool sc_arm_run_counts_samples(const sc_arm_run *run);

/* Work is counted in samples, or else in steps. */
static inline double sc_arm_step_work(const sc_arm_step *step, bool by_samples) {
    return by_samples ? step->samples : 1;
}

typedef struct {
    double work, seconds;
    size_t steps;
} sc_arm_stretch;

/* The window from its start to the first step that brings it to `work`, or all of it. */
sc_arm_stretch sc_arm_run_stretch(const sc_arm_run *run, bool by_samples, double work);

#endif
