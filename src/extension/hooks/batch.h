/* Looks into a batch of any shape: tensors inside tuples, lists, mappings, dataclasses and other plain objects. */
#ifndef SC_EXTENSION_HOOKS_BATCH_H
#define SC_EXTENSION_HOOKS_BATCH_H

#include "extension/hooks/tokens.h"

/* What is known of one loader's batches, or of the model's inputs. Zeroed, it knows nothing. */
typedef struct {
    int64_t full_size; /* the loader's batch size; 0 if it has none */
    unsigned size_at;  /* which of a batch's lengths was last seen to be that size, from 1 */
    sc_padding_habit padding;
} sc_batch_habit;

/* What a loader's batch holds. `text` is zeroed unless that is tokens. */
sc_amount sc_batch_measure(PyObject *batch, sc_batch_habit *habit, sc_token_count *text);

/* The same for a call's arguments. A compiled graph also takes the weights as arguments, which `skip_weights` passes
 * over, as `skip_derived` does a call on what autograd has already followed. `kwargs` may be None. */
sc_amount sc_batch_measure_input(PyObject *args, PyObject *kwargs, bool skip_weights, bool skip_derived);

/* A tensor's first two lengths and their product with the rest. Returns its rank, or 0 if it is empty or has none. */
int64_t sc_batch_shape(PyObject *item, int64_t lengths[2], int64_t *values);

/* The batch's first few tensors, as a new list. */
PyObject *sc_batch_tensors(PyObject *batch);

/* Writes a hash of each sample, if the batch has CPU tensors with one row for each. */
void sc_batch_write_fingerprints(PyObject *batch, int64_t samples);

#endif
