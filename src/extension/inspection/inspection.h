/* Logs the step graph: a dispatch mode for the operators, and hooks for the scopes around them. They exist only from
 * the window's end on. Both are C, so they add no frame to a warning and give dynamo none to compile. */
#ifndef SC_EXTENSION_INSPECTION_INSPECTION_H
#define SC_EXTENSION_INSPECTION_INSPECTION_H

#include "extension/hooks/intercept.h"
#include "recorder/graph_writer.h"

extern struct sc_inspection {
    PyObject *glue; /* a stepscope._recorder.graph_log.GraphLog; NULL unless steps are being logged */
    PyObject *running_node;
    PyObject *mark; /* puts a timing event in the device's queue; may be NULL */
    unsigned backward_depth;
} sc_inspection;

/* Set while this thread runs the logger's code, or an operator for it. Nothing is logged of what that calls. */
extern _Thread_local bool sc_inspection_is_busy;

static inline bool sc_inspection_is_on(void) {
    return sc_inspection.glue && !sc_inspection_is_busy && sc_graph_writer_is_open();
}

/* Calls a method of the glue. `args` is stolen. If it raises, the log ends there and this gives NULL. */
PyObject *sc_inspection_ask(const char *method, PyObject *args);

/* Borrowed: what `ask` has said of a thing that lives for good, or NULL. It is kept in `*answers` by the thing's
 * address, since an operator's own hash is Python code. */
PyObject *sc_inspection_remember(PyObject **answers, PyObject *thing,
                                 PyObject *(*ask)(const void *context, PyObject *thing), const void *context);

/* Fills in what every event has but its times. Call it unseen. */
void sc_inspection_locate(sc_graph_event_record *event);

/* Counts in the event, if the device took it. */
void sc_inspection_mark(sc_graph_event_record *event);

/* The number of a new name. */
uint32_t sc_inspection_name(const char *text, uint32_t traits);

/* storages.c: the number of a tensor's storage, or 0. Its end is logged too. */
uint32_t sc_inspection_storage(PyObject *tensor);
void sc_inspection_forget_storages(void);

/* operators.c: the mode's `__torch_dispatch__`. */
PyObject *sc_inspection_dispatch(PyObject *module, PyObject *args);

/* scopes.c */
extern const sc_role sc_inspection_roles[];

#endif
