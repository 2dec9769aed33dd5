/* What the bindings of stepscope.tensors share. */
#ifndef SC_EXTENSION_BINDINGS_TENSORS_H
#define SC_EXTENSION_BINDINGS_TENSORS_H

#include "extension/extension.h"

#include "base/json.h"

/* A failure is an answer too, (cause, message), so that Python chooses the exception. Without a `cause`, the status
 * gives one. */
PyObject *sc_tensors_failure(const sc_error *err, const char *cause);

/* (None, value). `value` is stolen, and may be NULL after a failure to build it. */
PyObject *sc_tensors_success(PyObject *value);

/* A copy of `value` that can be added to. */
sc_json sc_tensors_editable(sc_arena *arena, yyjson_val *value);

#endif
