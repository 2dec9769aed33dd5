/* For `check`: looks at each operator's results, to know where a NaN or an infinity began. */
#ifndef SC_EXTENSION_INSPECTION_VALUES_H
#define SC_EXTENSION_INSPECTION_VALUES_H

#include "extension/extension.h"

extern struct sc_values {
    PyObject *describe; /* gives an operator's name and traits; NULL outside a rehearsal */
    PyObject *running_node, *float32;
    bool is_paused;     /* in an optimizer, whose results are looked at as a whole */
    bool in_module;     /* a comparison there is no metric */
    bool has_origin;    /* an operator has made such a value since this was cleared */
    unsigned use_flags; /* SC_ACT_IS_USED and SC_ACT_IS_SCORED, since this was cleared */
} sc_values;

/* These are called unseen. */
void sc_values_watch(PyObject *function, PyObject *args, PyObject *kwargs, PyObject *result);

/* Whether the tensor holds such a value. If so, and if its origin is known, that is written as an act. */
bool sc_values_trace(PyObject *tensor);

#endif
