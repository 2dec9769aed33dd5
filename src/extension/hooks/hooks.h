/* What the hooks do around each kind of call. The glue picks a role by name. */
#ifndef SC_EXTENSION_HOOKS_HOOKS_H
#define SC_EXTENSION_HOOKS_HOOKS_H

#include "extension/hooks/intercept.h"

/* Each list ends with a role that has no name. */
extern const sc_role sc_loader_roles[], sc_forward_roles[], sc_training_roles[], sc_device_roles[], sc_signal_roles[],
    sc_rollout_roles[], sc_graph_roles[], sc_general_roles[];

/* A number for a new loader. */
unsigned sc_hooks_add_loader(int64_t batch_size);

/* Says which loader an iterator belongs to. Only its address is kept. */
void sc_hooks_add_iterator(const PyObject *iterator, int64_t loader);

/* 1 for an iterator that is not known. */
unsigned sc_hooks_loader_of(const PyObject *iterator);

/* While this is on, the glue is shown the first module calls of each forward pass. */
void sc_hooks_show_forwards(bool on);

/* `reference` is a weak reference to a DistributedDataParallel, or NULL. */
void sc_hooks_watch_ddp(PyObject *reference);
bool sc_hooks_last_forward_synchronises(void);

/* A backward pass begins, so the environment that was stepped last is one that training learns from. */
void sc_hooks_rollout_is_used(void);

/* Records a loss now if that needs no wait for a device, and otherwise hands it to the glue to read later. */
void sc_hooks_record_loss(PyObject *loss, uint32_t flags);

/* The loss of a backward pass that is being captured, to be recorded after each replay. It must be called unseen. */
void sc_hooks_capture_loss(PyObject *loss, bool was_divided);

/* In a forked child: let go of tensors that were kept, without freeing them. The first calls the second. */
void sc_hooks_abandon_loss(void);
void sc_hooks_abandon_graphs(void);

/* A compiled or replayed graph is a forward pass, if it is not inside one. */
PyObject *sc_hooks_time_graph(const sc_intercepted *call);

/* Times indexing of a device tensor by a mask. Returns whether that could be arranged. */
bool sc_hooks_watch_mask_indexing(void);

/* Each forgets what its hooks have learnt, once they are off. */
void sc_hooks_forget_loaders(void);
void sc_hooks_forget_rollouts(void);
void sc_hooks_forget_graphs(void);
void sc_hooks_forget_mask_indexing(void);

/* An entry for gc.callbacks. */
void sc_hooks_on_collection(bool starting);

#endif
