/* What the wrappers do around each kind of call. The glue picks a role by name. */
#ifndef SC_EXTENSION_HOOKS_H
#define SC_EXTENSION_HOOKS_H

#include "extension/wrapper.h"

/* Each list ends with a role that has no name. */
extern const sc_role sc_loader_roles[], sc_training_roles[], sc_device_roles[], sc_general_roles[];

/* A number for a new loader, which the glue stores on its iterators as `_stepscope_loader`. */
unsigned sc_hooks_add_loader(int64_t batch_size);

/* The object to store as the class attribute Module._compiled_call_impl. */
PyObject *sc_hooks_forward_descriptor(void);

/* Calls a graph that dynamo compiled, as a forward pass if it is not inside one. */
PyObject *sc_hooks_call_graph(sc_wrapper *wrapper, PyObject *args, PyObject *kwargs);

/* While this is on, the glue is shown the first module calls of each forward pass. */
void sc_hooks_show_forwards(bool on);

/* `reference` is a weak reference to a DistributedDataParallel. */
void sc_hooks_watch_ddp(PyObject *reference);
bool sc_hooks_last_forward_synchronises(void);

/* Records a loss now if that needs no wait for a device, and otherwise hands it to the glue to read later. */
void sc_hooks_record_loss(PyObject *loss, uint32_t flags);

/* Times indexing of a device tensor by a mask. Returns whether that could be arranged. */
bool sc_hooks_watch_mask_indexing(void);

/* An entry for gc.callbacks. */
void sc_hooks_on_collection(bool starting);

#endif
