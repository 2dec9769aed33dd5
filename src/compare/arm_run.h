/* What a comparison keeps of one run of one of its two commands. */
#ifndef SC_COMPARE_ARM_RUN_H
#define SC_COMPARE_ARM_RUN_H

#include "diverge/arms.h"
#include "evidence/steps/cycles.h"

typedef enum { SC_UNIT_OF_SAMPLES, SC_UNIT_OF_TOKENS, SC_UNIT_OF_POSITIONS, SC_WORK_UNITS } sc_work_unit;

extern const char *const sc_work_unit_names[];

typedef struct {
    double seconds;
    double work; /* in the run's unit, of all ranks; 0 if unknown */
    bool has_loss;
    double loss, second_loss; /* the second is 0 if there is none */
    double amounts[SC_WORK_UNITS];
} sc_arm_step;

/* What a sample held, on average over the window. 0 where unknown. */
typedef struct {
    double tokens, positions, values, environment_steps;
    bool is_marked, is_guessed, may_be_padded;
} sc_arm_sample_size;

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
    sc_arm_sample_size sample;
    sc_work_unit unit;

    size_t ranks;
    bool on_accelerator;
    double waiting_share, longest_wait_s; /* off the processor, and not for its device */
    double refill_s;                      /* that its device loses whenever the queue has been drained */
    double busy_cores;                    /* of its whole tree, on average; NaN if unknown */
    sc_cycles cycles;
    double stray_share; /* of its time, lost to stalls that show no period */
    double time_to_first_step_s, host_peak_bytes, device_peak_bytes; /* NaN if unknown */
} sc_arm_run;

SC_MUST_USE sc_status sc_arm_run_load(sc_arena *arena, const char *folder, sc_arm_run *out, sc_error *err);

/* Whether it has a window, and did not fail. */
bool sc_arm_run_is_usable(const sc_arm_run *run);

bool sc_arm_run_counts_samples(const sc_arm_run *run);

/* A run is loaded with its work in samples. */
void sc_arm_run_count_in(sc_arm_run *run, sc_work_unit unit);

/* How much of its work one sample is. A trainer follows its window in samples. */
double sc_arm_run_work_per_sample(const sc_arm_run *run);

/* Work is counted in the run's unit if its samples are known, or else in steps. */
static inline double sc_arm_step_work(const sc_arm_step *step, bool by_samples) {
    return by_samples ? step->work : 1;
}

typedef struct {
    double work, seconds;
    size_t steps;
} sc_arm_stretch;

/* The window from its start to the first step that brings it to `work`, or all of it. */
sc_arm_stretch sc_arm_run_stretch(const sc_arm_run *run, bool by_samples, double work);

#endif
