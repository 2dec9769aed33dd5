/* Gives a recording's disk budget back from processes that have ended. Those that run look after their own. */
#ifndef SC_LAUNCH_RECORD_SWEEP_H
#define SC_LAUNCH_RECORD_SWEEP_H

#include "capture/control.h"

/* Zeroed to begin, but for `control`. */
typedef struct {
    sc_control *control;
    uint32_t trainers_at_end[SC_MAX_TRAINERS]; /* by slot: how many there were when it was first seen to have ended */
    uint32_t dropped_trainers;
} sc_sweeper;

/* Keeps only the latest of the ended processes that took no step, such as loader workers. When room is short, folds the
 * trainers that later ones have followed, and in the end deletes the oldest of those too. */
void sc_sweeper_sweep(sc_sweeper *sweeper);

/* Gives back the unused room in the last segment of the launcher and of each process that has ended. */
void sc_sweeper_finish(const sc_sweeper *sweeper);

#endif
