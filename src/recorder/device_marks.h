/* Decides when the training thread puts a timing event in its device's queue, and writes down the steps that come of
 * them. It never waits for the device, and leaves steps untimed to keep its cost below 1% of the time. */
#ifndef SC_RECORDER_DEVICE_MARKS_H
#define SC_RECORDER_DEVICE_MARKS_H

#include "recorder/language.h"
#include "recorder/steps/device_timeline.h"
#include "recorder/steps/ledger.h"

/* Zeroed to begin, which is off. */
typedef struct {
    const sc_language *language;
    const sc_ledger *ledger;
    bool reading_waits; /* for the device, so events are read only when it has nothing to do */
    bool is_open;       /* the step under way is timed */
    bool is_looking;
    bool follows_stream; /* at the next mark: the model's stream gets them, and never a prefetcher's */
    /* The host stood still inside the model and came back to an empty queue: in this timed step, and in the last. */
    bool has_paused, looks_closer;
    sc_device_mark latest; /* with the phase of the stretch that it began */
    int64_t credit_ns, credited_at_ns;
    int64_t read_at_ns; /* the device's utilisation; INT64_MAX if it will not be again */
    struct {
        double cost_ns, read_ns, read_busy_ns;
    } unwritten;
    sc_device_timeline timeline;
} sc_device_marks;

void sc_device_marks_start(sc_device_marks *marks, const sc_language *language, const sc_ledger *ledger,
                           bool reading_waits);

/* The next five are for a step that is open. All need the ledger up to date, unless they say otherwise. */

/* The host has turned to this phase, if it is another. */
void sc_device_marks_turn(sc_device_marks *marks, sc_phase phase, bool runs_model);

/* The host has just waited for the device. */
void sc_device_marks_waited(sc_device_marks *marks, int64_t wait_ns);

/* The script is between two of its instructions, somewhere in a phase. The ledger may be behind. */
void sc_device_marks_tick(sc_device_marks *marks);

/* A module inside the model has returned. The ledger may be behind. */
void sc_device_marks_inner_call(sc_device_marks *marks);

/* The step may have ended now. */
void sc_device_marks_boundary(sc_device_marks *marks);

/* It did. `is_drained` says that the device has been waited for since. */
void sc_device_marks_close(sc_device_marks *marks, bool is_drained);

/* At any step's start, once the marks are on. Decides whether to time it. */
void sc_device_marks_begin(sc_device_marks *marks, sc_phase phase);

#endif
