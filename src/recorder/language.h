/* The calls that the recorder makes out of itself: to the language that it sits in, and to an instrument. */
#ifndef SC_RECORDER_LANGUAGE_H
#define SC_RECORDER_LANGUAGE_H

#include "capture/control.h"
#include "capture/format.h"
#include "recorder/steps/settling.h"

typedef enum {
    SC_MOMENT_NEW_THREAD,  /* this thread has become the training thread */
    SC_MOMENT_EARLY_STEP,  /* one of the first few steps has ended */
    SC_MOMENT_SYNCHRONISE, /* wait for the device, because an edge of the window follows */
    SC_MOMENT_WINDOW_START,
    SC_MOMENT_HOLD, /* a time to write down what is known: before a hold, or every so often in a recording */
    SC_MOMENT_WINDOW_END,
} sc_moment;

/* Time spent in `moment` belongs to no step, except for
 * SC_MOMENT_SYNCHRONISE and a recording's SC_MOMENT_HOLD. */
typedef struct {
    void (*moment)(sc_moment moment, int64_t steps);
    /* At the window's end and after each later step, until it returns false. */
    bool (*trace)(int64_t steps_done, int64_t steps_wanted);
    /* If it `records`, puts a timing event in the device's queue: this thread's current one if it `follows`, and else
     * the same as before. If it `reads`, gives the time from the one before for each event that the device has now
     * passed, and returns how many those are. Negative if it did nothing. */
    int (*look_at_device)(bool records, bool follows, bool reads, double *elapsed_ms, size_t most);
    double (*device_utilisation)(void); /* lately, from 0 to 1; negative if the framework cannot say */
    uint32_t (*current_frame)(void);
    void (*without_lock)(void (*work)(sc_control *), sc_control *control);
    sc_reserves (*reserves)(void); /* its memory is only the device's */
    /* Whether to add up this thread's time inside the hooks from now on. Returns the sum so far, and clears it. */
    int64_t (*meter)(bool on);
} sc_language;

typedef enum { SC_EVENT_SPAN_BEGINS, SC_EVENT_SPAN_ENDED, SC_EVENT_STEP_ENDED } sc_event;

/* For an instrument that records more. It is called on the training thread, with the lock; hooks that it sets off are
 * not timed. `steps` have been closed so far. The first step is closed only in hindsight: see cadence.c. */
typedef void (*sc_listener)(sc_event event, sc_span_kind kind, int64_t steps);

#endif
