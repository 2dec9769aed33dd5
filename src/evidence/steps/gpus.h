/* The GPUs that a job used, and what their driver said of them during the window. */
#ifndef SC_EVIDENCE_STEPS_GPUS_H
#define SC_EVIDENCE_STEPS_GPUS_H

#include "evidence/evidence.h"

/* How a GPU was tied to the job, surest first. */
typedef enum {
    SC_GPU_BY_TRAINER, /* a trainer gave its UUID */
    SC_GPU_BY_PROCESS, /* the driver listed a process of the job on it */
    SC_GPU_ONLY_VISIBLE,
    SC_GPU_VISIBLE, /* one of several that the job may have used */
    SC_GPU_UNUSED,
} sc_gpu_tie;

/* Means are weighted by time. A figure that the driver did not give is NaN. */
typedef struct {
    const sc_process *launcher; /* of its machine; holds the readings */
    const sc_gpu_fact *gpu;
    uint32_t id;
    const char *label; /* "GPU 0", "GPU 0 of node 1" */
    bool is_mig;
    sc_gpu_tie tie;
    int64_t start_ns, end_ns; /* the readings that count, on that machine's clock */
    size_t readings;
    double seconds;                                          /* that they stand for */
    double utilisation, utilisation_max, memory_utilisation; /* 0 to 1 */
    double used_peak_bytes, job_peak_bytes;
    double power_w, clock_mhz, temperature_peak_c;
    double throttled_share; /* of the time: slowed by power or heat */
    bool is_throttled;      /* for enough of it to mention */
    int64_t throttle_reasons;
    sc_strings throttle_keys;   /* the same, for JSON */
    const char *throttle_words; /* and for people */
    double other_processes;
} sc_gpu_use;

typedef SC_VECTOR(sc_gpu_use) sc_gpu_uses;

/* By machine, and then in the driver's order. */
sc_gpu_uses sc_gpus_used(const sc_evidence *evidence);

/* The mean over the GPUs that surely trained, from 0 to 1; NaN if unknown. */
double sc_gpus_utilisation(const sc_evidence *evidence);

/* Why readings are missing, or NULL. */
const char *sc_gpus_fault(const sc_evidence *evidence);

#endif
