/* Runs a command as a shell would have, in our process group and on our descriptors, and stands in for it: a signal
 * reaches it exactly once whether it was sent to us alone, to the group or to every process of a job. */
#ifndef SC_LAUNCH_RECORD_RELAY_H
#define SC_LAUNCH_RECORD_RELAY_H

#include <sys/types.h>

#include "launch/environment.h"

/* How many processes besides the command the relay keeps below us. */
enum { SC_RELAY_HELPERS = 1 };

typedef struct sc_relay sc_relay;

/* Call with no other thread running. From here on, the relayed signals no longer act on this process. */
SC_MUST_USE sc_status sc_relay_start(sc_arena *arena, sc_relay **out, sc_environment *environment, const char *cwd,
                                     sc_error *err);

pid_t sc_relay_pid(const sc_relay *relay);

/* Returns when the command has ended, with its status as waitpid gives it. */
int sc_relay_wait(sc_relay *relay);

#endif
