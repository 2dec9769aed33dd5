/* Says so when a recording has stopped making steps. It does nothing else about it. */
#ifndef SC_LAUNCH_RECORD_ALARM_H
#define SC_LAUNCH_RECORD_ALARM_H

#include "launch/launch.h"

/* Zeroed to begin. */
typedef struct {
    int64_t steps; /* of all trainers together */
    int64_t checked_ns;
    double silent_s, longest_s; /* since that last changed, and the most between two changes */
    double next_check_s;        /* of silence; infinite once it has spoken */
} sc_alarm;

/* For about once a second. Returns what to tell the user, once for each standstill, and otherwise NULL. */
const char *sc_alarm_check(sc_arena *arena, sc_alarm *alarm, const sc_launch *launch);

#endif
