/* What the bindings of stepscope.memory and stepscope.tensors share. Requests and answers are JSON, and the work is
 * done without the GIL. */
#ifndef SC_EXTENSION_BINDINGS_EXCHANGE_H
#define SC_EXTENSION_BINDINGS_EXCHANGE_H

#include "extension/extension.h"

#include "bundle/bundle.h"

typedef struct {
    sc_arena *arena;
    yyjson_val *request;
    sc_bundle_source source; /* the request's `manifest` and `folder` */
    Py_buffer bytes;         /* empty if none were given */
    sc_json answer;
    const char *cause; /* of a failure, where its status does not say enough */
    sc_error err;
} sc_exchange;

typedef struct {
    const char *name;
    sc_status (*run)(sc_exchange *);
    bool needs_folder;
} sc_operation;

/* A binding that takes an operation's name, its request, and perhaps bytes. `operations` ends with {0}. */
PyObject *sc_exchange_run(PyObject *args, const sc_operation *operations);

/* A failure is an answer too, (cause, message), so that Python chooses the exception. Without a `cause`, the status
 * gives one. */
PyObject *sc_exchange_failure(const sc_error *err, const char *cause);

/* (None, value). `value` is stolen, and may be NULL after a failure to build it. */
PyObject *sc_exchange_success(PyObject *value);

/* A copy of `value` that can be added to. */
sc_json sc_exchange_editable(sc_arena *arena, yyjson_val *value);

/* Opens the bundle in the request's folder, and answers with its `manifest` and `points`. */
SC_MUST_USE sc_status sc_exchange_load(sc_exchange *x, sc_bundle **out);

#endif
