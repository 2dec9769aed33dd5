#include "recorder/rehearsal.h"

#include "recorder/parts.h"
#include "recorder/recorder.h"

enum {
    FIRST_WATCHED = 48,
    WATCHED_TOGETHER = 4,
    FIRST_WATCHED_BYTES = 16 << 20,
    MOST_WATCHED_BYTES = 256 << 20,
    LONGEST_TAIL = 48 << 10,
    UPDATES_IN_AN_EPOCH = 2,
    MOST_BATCHES_WITHOUT_UPDATE = 512,
    UPDATES_AFTER_EVALUATION = 3,
    ENOUGH_EPOCHS = 12,
    ENOUGH_STEPS = 256,
};

static sc_course course;
static uint32_t watched_until = FIRST_WATCHED;
static uint32_t backward_step;
static size_t state_bytes;
static bool is_over;

const sc_course *sc_rehearsal_course(void) {
    return &course;
}

/* The first step is closed only in hindsight, since another optimizer may follow. */
uint32_t sc_rehearsal_step(void) {
    uint32_t closed = (uint32_t)sc_recorder_trainer.window.total_steps;
    return 1 + (closed || course.optimizers != 1 ? closed : course.updates);
}

static double spent_share(void) {
    const sc_control *control = sc_output_control;
    int64_t began_ns = control ? control->rehearsal_began_ns : 0;
    return began_ns ? (double)(sc_clock_ns() - began_ns) / (double)control->rehearsal_ns : 0;
}

/* A script with few epochs is given a little longer to reach its end, where it saves and tests. */
static bool has_seen_enough(const sc_control *control) {
    if (control->rehearsal_steps && sc_rehearsal_step() > control->rehearsal_steps)
        return true;
    bool awaits_epoch = course.cuts && course.epochs && course.epochs < 3 && sc_rehearsal_step() <= ENOUGH_STEPS;
    if (sc_course_updates_after_evaluation(&course) < UPDATES_AFTER_EVALUATION || awaits_epoch)
        return false;
    return course.epochs > ENOUGH_EPOCHS || sc_rehearsal_step() > ENOUGH_STEPS || spent_share() > 0.25;
}

static void keep_pace(sc_control *control, const sc_act_record *act) {
    int64_t unset = 0;
    bool trains = act->kind == SC_ACT_BACKWARD || act->kind == SC_ACT_STEP;
    if (trains)
        atomic_compare_exchange_strong(&control->rehearsal_began_ns, &unset, act->at_ns);
    if (act->kind == SC_ACT_PASS_END && (act->flags & SC_ACT_IS_CUT))
        sc_control_mark_started(control); /* what is made from a part of the data must not be kept */
    if (watched_until == FIRST_WATCHED && state_bytes > FIRST_WATCHED_BYTES && course.updates >= WATCHED_TOGETHER)
        watched_until = course.updates; /* to leave room for what follows an evaluation */
    if (course.updates >= watched_until + watched_until / 4)
        sc_rehearsal_watch_next();
    sc_trainer_slot *slot = sc_recorder_trainer.window.slot;
    if (trains && slot && !slot->window_done && (is_over || has_seen_enough(control))) {
        slot->window_done = true;
        sc_control_signal(&control->events);
    }
}

/* An agent chooses its action before the environment's step shows that this was a rollout. */
static uint16_t purpose_of(const sc_act_record *call) {
    sc_phase phase = sc_recorder_phase();
    bool acts = sc_recorder_trainer.loop.feed.has_environment && !course.loader && !(call->flags & SC_ACT_WITH_GRAD);
    return phase == SC_PHASE_EVALUATION ? SC_ACT_IN_EVALUATION : phase == SC_PHASE_DATA || acts ? SC_ACT_IN_ROLLOUT : 0;
}

void sc_rehearsal_write(sc_act_record *act, const void *tail, size_t tail_bytes, size_t item_bytes) {
    sc_control *control = sc_output_control;
    if (!control)
        return;
    act->at_ns = sc_clock_ns();
    act->step =
        act->kind == SC_ACT_STEP && backward_step ? backward_step : sc_rehearsal_step(); /* which it has ended */
    backward_step = act->kind == SC_ACT_BACKWARD ? act->step : backward_step;
    act->flags |= act->kind == SC_ACT_CALL ? purpose_of(act) : 0;
    size_t most = LONGEST_TAIL - LONGEST_TAIL % item_bytes, at = 0;
    do {
        size_t bytes = tail_bytes - at < most ? tail_bytes - at : most;
        sc_output_write(SC_RECORD_ACT, act, sizeof *act, bytes ? (const char *)tail + at : NULL, bytes);
        at += bytes;
    } while (at < tail_bytes);
    state_bytes += act->kind == SC_ACT_STATES ? tail_bytes : 0;

    uint32_t edges = course.evaluations + course.epochs;
    sc_course_follow(&course, act);
    if (act->kind == SC_ACT_PASS || course.evaluations + course.epochs > edges)
        sc_rehearsal_watch_next();
    keep_pace(control, act);
}

bool sc_rehearsal_watches(void) {
    return course.updates < watched_until && state_bytes < MOST_WATCHED_BYTES;
}

void sc_rehearsal_watch_next(void) {
    if (watched_until < course.updates + WATCHED_TOGETHER)
        watched_until = course.updates + WATCHED_TOGETHER;
}

bool sc_rehearsal_scans(void) {
    return spent_share() < 0.5 || course.updates < FIRST_WATCHED;
}

/* Past the first epochs each is longer than the last. A script that counts steps, and cycles through its loader, would
 * otherwise spend its time on starting workers, and learn the same few batches by heart. */
uint32_t sc_rehearsal_epoch_batches(uint32_t accumulated) {
    const sc_control *control = sc_output_control;
    uint64_t batches = control ? (uint64_t)control->epoch_batches : 0;
    if (!batches || !accumulated)
        return 0;
    batches *= course.epochs > ENOUGH_EPOCHS ? course.epochs - ENOUGH_EPOCHS : 1;
    uint64_t updates = (batches + accumulated - 1) / accumulated;
    batches = accumulated * (accumulated > 1 && updates < UPDATES_IN_AN_EPOCH ? UPDATES_IN_AN_EPOCH : updates);
    return batches < INT32_MAX ? (uint32_t)batches : INT32_MAX;
}

bool sc_rehearsal_epoch_is_over(uint32_t loader) {
    const sc_course_pass *pass = &course.passes[loader % SC_REHEARSAL_LOADERS];
    uint32_t most = sc_rehearsal_epoch_batches(1);
    if (!most || pass->batches < most)
        return false;
    uint32_t updates = course.updates - pass->first_update;
    return !pass->trained || (updates >= UPDATES_IN_AN_EPOCH && !course.has_gradients) ||
           pass->batches >= most + MOST_BATCHES_WITHOUT_UPDATE;
}

void sc_rehearsal_end(void) {
    is_over = true;
}
