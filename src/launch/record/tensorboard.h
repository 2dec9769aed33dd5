/* Follows a recording's trainers, and writes the first rank's curves and every rank's alerts for TensorBoard. */
#ifndef SC_LAUNCH_RECORD_TENSORBOARD_H
#define SC_LAUNCH_RECORD_TENSORBOARD_H

#include "launch/launch.h"

typedef struct sc_tensorboard sc_tensorboard;

/* Checks that `folder` could be written to. It is made only after the first steps, since a script may expect to make
 * or to empty it. */
SC_MUST_USE sc_status sc_tensorboard_new(sc_arena *arena, const char *folder, sc_tensorboard **out, sc_error *err);

/* Writes what the captures have gained. `alert` is one of the launcher's own, and may be NULL. After a failure it says
 * so once, and does no more. For one thread at a time. */
void sc_tensorboard_update(sc_tensorboard *board, const sc_launch *launch, const char *alert, bool is_last);

#endif
