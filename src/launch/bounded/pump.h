/* A thread that keeps a run's output, follows the losses in it, and samples the process tree. */
#ifndef SC_LAUNCH_BOUNDED_PUMP_H
#define SC_LAUNCH_BOUNDED_PUMP_H

#include <sys/types.h>

#include "launch/launch.h"

typedef struct sc_pump sc_pump;

/* The window, as the log shows it. */
typedef struct {
    int64_t total_steps, steps, active_ns;
    bool done;
} sc_logged_window;

/* Gives the descriptors for the command's stdout and stderr. They are terminals, so that the command buffers its output
 * by line, as it does when run by hand. */
SC_MUST_USE sc_status sc_pump_open(sc_pump **out, sc_launch *launch, int command_fds[2], sc_error *err);

/* Closes those descriptors, and starts reading. `root` is the process above the command. */
SC_MUST_USE sc_status sc_pump_start(sc_pump *pump, pid_t root, sc_error *err);

sc_logged_window sc_pump_logged_window(sc_pump *pump);

/* Reads what is left, and closes everything. Accepts NULL, and may be called again. */
void sc_pump_stop(sc_pump *pump);

#endif
