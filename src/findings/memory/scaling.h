/* The largest batch that fits, predicted from one run. */
#ifndef SC_FINDINGS_MEMORY_SCALING_H
#define SC_FINDINGS_MEMORY_SCALING_H

#include "evidence/memory/profile.h"

/* NaN and NULL where unknown. */
typedef struct {
    double capacity_bytes, usable_bytes; /* the second is the part that tensors can have */
    double profiled_batch;
    double batch, peak_bytes; /* 0 if none fits, and then the peak is that of one sample */
    const char *phase;        /* of that peak */
    const char *unknown;      /* why `batch` is no promise; it completes "because" */
    const char *summary;
    sc_strings limits;
} sc_memory_scaling;

/* With a NaN for `capacity_bytes`, it is the device's. Of several ranks, the one with least room counts. */
sc_memory_scaling sc_memory_scale(const sc_memory_profile *run, double capacity_bytes, bool leaks);

#endif
