/* The remedies of the table in remedy.c. Each adds its change to the proposal, or returns false with the reason there.
 */
#ifndef SC_FIX_REMEDIES_REMEDIES_H
#define SC_FIX_REMEDIES_REMEDIES_H

#include "fix/remedies/proposal.h"

/* remedy_input.c */
bool sc_remedy_workers(sc_proposal *proposal);
bool sc_remedy_persistent_workers(sc_proposal *proposal);
bool sc_remedy_pin_memory(sc_proposal *proposal);

/* remedy_loop.c */
bool sc_remedy_anomaly_detection(sc_proposal *proposal);
bool sc_remedy_thread_count(sc_proposal *proposal);
bool sc_remedy_forced_gc(sc_proposal *proposal);
bool sc_remedy_empty_cache(sc_proposal *proposal);
bool sc_remedy_optimizer(sc_proposal *proposal);
bool sc_remedy_unused_parameters(sc_proposal *proposal);

/* remedy_model.c */
bool sc_remedy_cudnn_benchmark(sc_proposal *proposal);
bool sc_remedy_tf32(sc_proposal *proposal);
bool sc_remedy_autocast(sc_proposal *proposal);
bool sc_remedy_compile(sc_proposal *proposal);

#endif
