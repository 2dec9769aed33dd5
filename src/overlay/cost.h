/* Counts the time that the overlay costs, so that the recorder can leave it out of its figures. */
#ifndef SC_OVERLAY_COST_H
#define SC_OVERLAY_COST_H

#include "overlay/kernel.h"

/* Around work that the program would not do alone. They nest. */
void sc_cost_begin(void);
void sc_cost_end(void);

/* Within such work, around a call that it would make anyway. */
int sc_cost_pause(void);
void sc_cost_resume(int depth);

/* Around a copy that takes long enough to hold other threads and processes up. Only while the lock is held. */
void sc_cost_begin_copy(void);
void sc_cost_end_copy(void);

/* For whoever has just taken the lock: a copy that is still under way was killed. */
void sc_cost_end_abandoned_copy(void);

/* As capture/overlay_link.h describes them, but none waits. */
int64_t sc_cost_lost_ns(pid_t id);
int64_t sc_cost_lost_cpu_ns(pid_t id);
bool sc_cost_is_copying(void);

#endif
