/* This process's link to the launcher: the control block, and its capture. On any failure it warns once and switches
 * the recorder off. */
#ifndef SC_RECORDER_OUTPUT_H
#define SC_RECORDER_OUTPUT_H

#include <stddef.h>

#include "base/json.h"
#include "capture/control.h"
#include "capture/curves.h"
#include "capture/overlay_link.h"
#include "capture/writer.h"
#include "platform/threads.h"

/* NULL until opened, and after a fault. The block itself stays mapped. */
extern sc_control *_Atomic sc_output_control;

/* NULL unless this process runs under the overlay. */
extern const sc_overlay_link *sc_output_overlay;

/* Of this process's steps, for stepscope.metrics(). */
extern sc_curves sc_output_curves;

/* Only output.c writes through it. */
extern sc_writer sc_output_writer;

/* Whether the time that is passing is stepscope's own, and will be left out. Safe in a signal handler. */
static inline bool sc_output_is_busy(void) {
    return sc_output_writer.is_rolling || (sc_output_overlay && sc_output_overlay->is_copying());
}

/* How much of that there has been for a thread: the overlay's copying, and the changes of segment. */
static inline int64_t sc_output_own_ns(sc_thread_id thread) {
    return sc_output_writer.rolling_ns + (sc_output_overlay ? sc_output_overlay->lost_ns(thread) : 0);
}

/* `about` is the JSON of the fact that opens the capture of this process and of each forked child; it is copied. */
SC_MUST_USE sc_status sc_output_open(const char *control_path, const char *about, sc_error *err);

/* Lets sc_output_open be called again. Nothing may be writing. The control block stays mapped, since a call on another
 * thread may still hold it. */
void sc_output_close(void);

/* For the child of a fork, which gets a capture of its own. */
void sc_output_forked(void);

/* A trainer has the first claim on a recording's disk budget. */
void sc_output_begin_training(void);

/* Changes in the child of a fork, so that what was written once can be written again. Never 0 once open. */
uint32_t sc_output_generation(void);

void sc_output_write(sc_record_type type, const void *fixed, size_t fixed_bytes, const void *tail, size_t tail_bytes);

/* A fact lives in an arena of its own, which writing it frees. `frame` has been written already, or is 0. */
sc_json sc_output_new_fact(const char *topic);
void sc_output_fact(sc_json fact, uint32_t frame, int64_t at_ns);

/* Writes how long a thread of this process has run, and has stood in the run queue. */
void sc_output_clocks(sc_thread_id thread, sc_thread_clock cpu_clock);

void sc_output_fault(const char *why);

#endif
