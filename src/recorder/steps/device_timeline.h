/* Works out what a device did, and when it stood idle, from timing events that the host put in its queue. It reads no
 * clock and knows no framework: marks come in as they are made, and again as the device passes them. */
#ifndef SC_RECORDER_STEPS_DEVICE_TIMELINE_H
#define SC_RECORDER_STEPS_DEVICE_TIMELINE_H

#include <stdbool.h>
#include <stddef.h>

#include "capture/format.h"

enum { SC_MOST_DEVICE_MARKS = 1024 };

/* An event, and the stretch of the host's time that it ends. */
typedef struct {
    int64_t at_ns;       /* just before it was recorded */
    int64_t left_out_ns; /* the ledger's total */
    int64_t wait_ns;     /* at the stretch's end, in which the host waited for the device */
    sc_phase phase;
    bool runs_model;  /* the phase keeps launching work, rather than being the host's own */
    bool opens_step;  /* the stretch before it does not count */
    bool closes_step; /* and the next stretch begins another */
} sc_device_mark;

/* Zeroed to begin. */
typedef struct {
    sc_device_mark marks[SC_MOST_DEVICE_MARKS]; /* a ring of those that the device has not been seen to pass */
    size_t first, count;
    int64_t not_before_ns; /* when it was last seen not to have passed the first of them */
    sc_device_mark passed; /* the latest that it has */
    int64_t passed_ns;     /* when, on the host's clock */
    sc_device_step_record step;
} sc_device_timeline;

/* There must be room. */
void sc_device_timeline_add(sc_device_timeline *timeline, const sc_device_mark *mark);

/* The device had passed the first waiting mark by `seen_ns`, `elapsed_ns` after the one before. Returns whether that
 * ends a step, which is then in *out. */
bool sc_device_timeline_pass(sc_device_timeline *timeline, int64_t elapsed_ns, int64_t seen_ns,
                             sc_device_step_record *out);

/* The latest mark proves to have ended a step. Returns the same. */
bool sc_device_timeline_close(sc_device_timeline *timeline, sc_device_step_record *out);

#endif
