/* Boils tensors down and appends them to this process's file for `tensors diverge`. Callers hold the recorder's lock.
 */
#ifndef SC_RECORDER_DIVERGENCE_WRITER_H
#define SC_RECORDER_DIVERGENCE_WRITER_H

#include <stdbool.h>

#include "capture/divergence_format.h"
#include "tensors/kernels/dtype.h"

/* Contiguous, in host memory. */
typedef struct {
    const void *data;
    sc_dtype dtype;
    uint64_t count;
    double factor; /* for every value: it undoes a GradScaler's scale */
} sc_observed_tensor;

/* One pass over the tensor. `samples` gets `sample_count` values, which must not be more than it has. */
void sc_observed_summarise(const sc_observed_tensor *tensor, sc_observed_values *values, float *samples,
                           size_t sample_count);

/* Completes `record` from the tensor, and appends it. A failure switches the recorder off. */
void sc_observed_write(sc_observed_record *record, const sc_observed_tensor *tensor,
                       const char *const texts[SC_OBSERVED_TEXTS]);

/* Each step gets an equal share of the file's room for samples. */
void sc_observed_next_step(void);

#endif
