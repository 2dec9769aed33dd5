/* Looks into a batch of any shape: tensors inside tuples, lists, mappings, dataclasses and other plain objects. */
#ifndef SC_EXTENSION_HOOKS_BATCH_H
#define SC_EXTENSION_HOOKS_BATCH_H

#include "extension/extension.h"

/* What is known of one loader's batches. Zeroed, it knows nothing. */
typedef struct {
    int64_t full_size; /* the loader's batch size; 0 if it has none */
    unsigned size_at;  /* which of a batch's lengths was last seen to be that size, from 1 */
} sc_batch_habit;

/* The number of samples in a batch, or 0 if that cannot be told. */
int64_t sc_batch_size(PyObject *batch, sc_batch_habit *habit);

/* The first dimension of the first tensor among a call's arguments, or 0. A compiled graph also takes the weights as
 * arguments, which `skip_weights` passes over. `kwargs` may be None. */
int64_t sc_batch_input_rows(PyObject *args, PyObject *kwargs, bool skip_weights);

/* The batch's first few tensors, as a new list. */
PyObject *sc_batch_tensors(PyObject *batch);

/* Writes a hash of each sample, if the batch has CPU tensors with one row for each. */
void sc_batch_write_fingerprints(PyObject *batch, int64_t samples);

#endif
