/* The latest minutes of a recording, in equal stretches of time. */
#ifndef SC_EVIDENCE_HISTORY_LATELY_H
#define SC_EVIDENCE_HISTORY_LATELY_H

#include "evidence/steps/device_steps.h"

/* Each series has `count` values, oldest first, and NaN where nothing is known. */
typedef struct {
    size_t count;
    double seconds;   /* that they cover together */
    bool has_samples; /* otherwise the throughput is of the lead's steps */
    double *throughput, *step_s, *resident_bytes, *device_bytes, *busy_share;
    double loss; /* the latest; NaN if `has_loss` is false, or if it is NaN */
    bool has_loss;
    double phase_share[SC_PHASE_COUNT]; /* of the lead, over all of them; 0 without a step */
    sc_device_split device;             /* likewise */
} sc_lately;

sc_lately sc_lately_of(sc_arena *arena, const sc_evidence *evidence, size_t count);

/* A process's mean step time over its last few seconds of steps, and the share of that in which it waited for data. */
void sc_lately_pace(const sc_process *process, double *step_s, double *data_share);

#endif
