/* The training thread: its clock, and what is done at the end of each of its steps. That is to write the step down,
 * to follow the window that the launcher has set, and to give the language and an instrument their turns. */
#ifndef SC_RECORDER_TRAINER_H
#define SC_RECORDER_TRAINER_H

#include <pthread.h>

#include "base/clock.h"
#include "recorder/device_marks.h"
#include "recorder/hook_cost.h"
#include "recorder/language.h"
#include "recorder/output.h"
#include "recorder/steps/loop.h"
#include "recorder/steps/window.h"

/* A stack costs some microseconds. It is taken for every long call, but only for the first short ones. */
enum { SC_LONG_SPAN_NS = 200000, SC_SHORT_SPANS_WITH_STACK = 256 };

typedef struct {
    const sc_language *language;
    sc_listener listener; /* may be NULL */

    pthread_t thread; /* from here on, all is cleared by a reset */
    sc_thread_id thread_id;
    int64_t own_ns; /* as far as it has been left out */
    unsigned depth; /* of open spans */
    bool in_moment, has_begun, has_other_ranks, boundary_is_edge;
    sc_loop loop;
    sc_window_state window;
    sc_device_marks device;
    _Atomic bool times_device; /* for the sampler */
    sc_hook_cost hook_cost;
    uint32_t short_spans[SC_SPAN_COUNT];
    int64_t clocks_at_ns, upkeep_at_ns;
} sc_trainer;

/* Starts afresh on the calling thread, as the child of a fork must. */
void sc_trainer_reset(sc_trainer *trainer);

void sc_trainer_take_thread(sc_trainer *trainer);
void sc_trainer_tell_language(sc_trainer *trainer, sc_moment moment);
void sc_trainer_finish(sc_trainer *trainer);

static inline bool sc_trainer_is_recording(const sc_trainer *trainer) {
    return sc_output_control && trainer->window.stage != SC_STAGE_DONE && !trainer->in_moment;
}

static inline bool sc_trainer_is_timing(const sc_trainer *trainer) {
    return sc_trainer_is_recording(trainer) && pthread_equal(trainer->thread, pthread_self());
}

/* Whether the step under way is being timed on the device, by this thread. */
static inline bool sc_trainer_marks_device(const sc_trainer *trainer) {
    return trainer->device.is_open && sc_trainer_is_timing(trainer);
}

static inline void sc_trainer_tell_listener(sc_trainer *trainer, sc_event event, sc_span_kind kind) {
    if (!trainer->listener || !sc_trainer_is_recording(trainer))
        return;
    trainer->in_moment = true;
    trainer->listener(event, kind, trainer->window.total_steps);
    trainer->in_moment = false;
}

/* The time now, once the ledger has left out what stepscope has cost since the last reading. */
static inline int64_t sc_trainer_read_clock(sc_trainer *trainer) {
    int64_t lost_ns = sc_output_own_ns(trainer->thread_id), now_ns = sc_clock_ns();
    if (trainer->own_ns >= 0 && lost_ns > trainer->own_ns)
        sc_ledger_leave_out(&trainer->loop.ledger, lost_ns - trainer->own_ns, now_ns);
    trainer->own_ns = lost_ns;
    return now_ns;
}

/* Brings the ledger up to date. */
static inline void sc_trainer_catch_up(sc_trainer *trainer) {
    int64_t now_ns = sc_trainer_read_clock(trainer);
    sc_ledger_switch(&trainer->loop.ledger, trainer->loop.ledger.phase, now_ns);
}

#endif
