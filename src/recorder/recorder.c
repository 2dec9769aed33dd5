#include "recorder/recorder.h"

#include "recorder/parts.h"

enum { IDLE_THREAD_NS = 1000000000 };

sc_trainer sc_recorder_trainer;
static sc_trainer *const trainer = &sc_recorder_trainer;
static sc_loop *const loop = &sc_recorder_trainer.loop;
static sc_ledger *const ledger = &sc_recorder_trainer.loop.ledger;
static sc_feed *const feed = &sc_recorder_trainer.loop.feed;
static bool is_in_scaler;

static void forked(void) {
    sc_output_forked();
    sc_trainer_reset(trainer);
    sc_recorder_forget_updates();
}

sc_status sc_recorder_start(const char *control_path, const char *about, const sc_language *language, sc_error *err) {
    sc_status status = sc_output_open(control_path, about, err);
    if (status != SC_OK)
        return status;
    trainer->language = language;
    sc_trainer_reset(trainer);
    static bool follows_forks;
    follows_forks = follows_forks || pthread_atfork(NULL, NULL, forked) == 0;
    return SC_OK;
}

void sc_recorder_stop(void) {
    sc_output_close();
    sc_trainer_reset(trainer);
    sc_recorder_forget_updates();
    sc_recorder_expect_optimizer(false);
    is_in_scaler = false;
}

void sc_recorder_finish(void) {
    sc_trainer_finish(trainer);
}

void sc_recorder_listen(sc_listener listener) {
    trainer->listener = listener;
}

bool sc_recorder_is_timing(void) {
    return sc_trainer_is_timing(trainer);
}

bool sc_recorder_is_training_thread(void) {
    return pthread_equal(trainer->thread, pthread_self());
}

bool sc_recorder_takes_steps(void) {
    if (!sc_trainer_is_recording(trainer) || sc_recorder_is_timing())
        return sc_trainer_is_recording(trainer);
    if (trainer->depth || (trainer->has_begun && sc_clock_ns() - ledger->totals.at_ns < IDLE_THREAD_NS))
        return false;
    sc_trainer_take_thread(trainer);
    sc_trainer_tell_language(trainer, SC_MOMENT_NEW_THREAD);
    return true;
}

void sc_recorder_begin_training(void) {
    const sc_control *control = sc_output_control;
    if (trainer->has_begun || !control)
        return;
    trainer->has_begun = true;
    sc_output_begin_training();
    sc_control_mark_started(control);
}

/* ---- Spans ---- */

/* The ledger's time, on a clock without what it has left out. */
static int64_t counted_ns(void) {
    return ledger->totals.at_ns - ledger->totals.left_out_ns;
}

bool sc_recorder_would_time(sc_span_kind kind) {
    bool is_scalers_wait = is_in_scaler && kind == SC_SPAN_SYNC && ledger->phase == SC_PHASE_OPTIMIZER;
    return (is_scalers_wait || sc_span_interrupts(kind, ledger->phase)) && sc_recorder_is_timing();
}

void sc_recorder_set_in_scaler(bool is_in) {
    is_in_scaler = is_in && sc_recorder_is_timing();
}

/* Writing to a log and collecting garbage come often and launch nothing, so they stay in the stretch around them. A
 * wait gets one mark, at its end, since only then is it sure to have been one. */
static void mark_device(sc_span_kind kind, int64_t ended_after_ns) {
    if (kind == SC_SPAN_GC || !sc_trainer_marks_device(trainer))
        return;
    if (kind == SC_SPAN_SYNC)
        sc_device_marks_waited(&trainer->device, ended_after_ns);
    if (kind == SC_SPAN_SYNC || ledger->phase == SC_PHASE_LOGGING || ledger->phase == SC_PHASE_HOST_SYNC)
        return;
    sc_phase phase = sc_recorder_phase();
    sc_device_marks_turn(&trainer->device, phase,
                         phase == SC_PHASE_FORWARD || phase == SC_PHASE_BACKWARD || phase == SC_PHASE_OPTIMIZER ||
                             phase == SC_PHASE_EVALUATION || (phase == SC_PHASE_DATA && feed->rollout.gathers));
}

void sc_recorder_tick(void) {
    sc_phase phase = ledger->phase;
    if (sc_trainer_marks_device(trainer) && phase != SC_PHASE_HOST_SYNC && phase != SC_PHASE_GC &&
        phase != SC_PHASE_COMPILE)
        sc_device_marks_tick(&trainer->device);
}

void sc_recorder_end_inner_call(void) {
    if (sc_trainer_marks_device(trainer) && ledger->phase == SC_PHASE_FORWARD)
        sc_device_marks_inner_call(&trainer->device);
}

void sc_recorder_time_device(bool reading_waits) {
    const sc_control *control = sc_output_control;
    if (control && control->times_device && !trainer->device.language)
        sc_device_marks_start(&trainer->device, trainer->language, ledger, reading_waits);
    trainer->times_device = trainer->device.language;
}

bool sc_recorder_times_device(void) {
    return trainer->times_device;
}

double sc_recorder_hook_cost_ns(void) {
    return sc_hook_cost_ns(&trainer->hook_cost);
}

static sc_span enter(sc_span_kind kind, int64_t now_ns) {
    sc_span span = {true, kind, ledger->phase, sc_output_generation(), now_ns - ledger->totals.left_out_ns};
    sc_ledger_switch(ledger, sc_span_phase(kind), now_ns);
    ledger->totals.tally[SC_TALLY_HOOKS]++;
    trainer->depth++;
    mark_device(kind, 0);
    sc_trainer_tell_listener(trainer, SC_EVENT_SPAN_BEGINS, kind);
    return span;
}

bool sc_span_leave(const sc_span *span) {
    if (!sc_span_is_open(span))
        return false;
    sc_ledger_switch(ledger, span->outer, sc_trainer_read_clock(trainer));
    trainer->depth--;
    mark_device(span->kind, counted_ns() - span->start_ns);
    sc_trainer_tell_listener(trainer, SC_EVENT_SPAN_ENDED, span->kind);
    return sc_trainer_is_recording(trainer);
}

static void write_span(const sc_span *span, sc_span_kind kind, unsigned detail) {
    int64_t end_ns = ledger->totals.at_ns, duration_ns = counted_ns() - span->start_ns;
    if (!trainer->has_begun || trainer->window.stage == SC_STAGE_TRACING ||
        (duration_ns < SC_LONG_SPAN_NS && trainer->short_spans[kind]++ >= SC_SHORT_SPANS_WITH_STACK))
        return;
    /* An automatic collection has no line to blame, and may have interrupted the making of a frame. */
    sc_span_record record = {end_ns, duration_ns, kind == SC_SPAN_GC ? 0 : trainer->language->current_frame(), kind,
                             detail};
    sc_output_write(SC_RECORD_SPAN, &record, sizeof record, NULL, 0);
}

sc_span sc_recorder_begin(sc_span_kind kind) {
    return sc_recorder_would_time(kind) ? enter(kind, sc_trainer_read_clock(trainer)) : (sc_span){0};
}

void sc_recorder_end(const sc_span *span) {
    static const sc_tally tallies[SC_SPAN_COUNT] = {
        [SC_SPAN_SYNC] = SC_TALLY_SYNCS,
        [SC_SPAN_SAVE] = SC_TALLY_SAVES,
        [SC_SPAN_LOG] = SC_TALLY_LOG_CALLS,
        [SC_SPAN_FORCED_GC] = SC_TALLY_FORCED_COLLECTIONS,
        [SC_SPAN_EMPTY_CACHE] = SC_TALLY_EMPTY_CACHES,
        [SC_SPAN_EVALUATION] = SC_TALLY_EVALUATIONS,
    };
    if (!sc_span_leave(span))
        return;
    bool is_moved = span->kind == SC_SPAN_SYNC && (feed->evaluating || feed->rollout.gathers || feed->rollout.scores);
    if (tallies[span->kind] && !is_moved)
        ledger->totals.tally[tallies[span->kind]]++;
    if (span->kind == SC_SPAN_FETCH)
        ledger->totals.fetch_ns += feed->evaluating ? 0 : counted_ns() - span->start_ns;
    else if (span->kind != SC_SPAN_CLOSURE && span->kind != SC_SPAN_OPTIMIZER && !is_moved)
        write_span(span, span->kind, 0);
}

void sc_recorder_cancel(const sc_span *span) {
    if (!sc_span_is_open(span))
        return;
    ledger->phase = span->outer;
    trainer->depth--;
}

void sc_recorder_tally(sc_tally tally, uint32_t count) {
    if (sc_recorder_is_timing())
        ledger->totals.tally[tally] += count;
}

sc_phase sc_recorder_phase(void) {
    sc_phase phase = ledger->phase;
    bool movable = phase == SC_PHASE_DATA || phase == SC_PHASE_FORWARD || phase == SC_PHASE_OTHER;
    if (movable && feed->rollout.gathers)
        return SC_PHASE_DATA;
    return movable && (feed->evaluating || feed->rollout.scores) ? SC_PHASE_EVALUATION : phase;
}

/* ---- Batches, forward passes and rollouts ---- */

sc_span sc_recorder_begin_load(sc_span_kind kind, unsigned loader) {
    if (!sc_recorder_would_time(kind))
        return (sc_span){0};
    sc_trainer_catch_up(trainer);
    sc_loop_ask(loop, loader);
    return enter(kind, ledger->totals.at_ns);
}

bool sc_recorder_end_load(const sc_span *span, unsigned loader, const sc_amount *batch, bool is_first) {
    bool timed = sc_span_leave(span);
    bool fetched_ahead =
        sc_trainer_is_recording(trainer) && !sc_recorder_is_timing() && ledger->phase != SC_PHASE_EVALUATION;
    if (!timed && !fetched_ahead)
        return false;
    if (batch)
        sc_feed_batch(feed, loader, batch, is_first);
    if (timed && span->kind == SC_SPAN_LOADER_START)
        sc_feed_restarted(feed, ledger, loader);
    else if (timed && !batch)
        sc_feed_exhausted(feed, ledger, loader);
    if (timed && (!batch || is_first))
        write_span(span, SC_SPAN_EPOCH_EDGE, loader);
    return !sc_feed_only_evaluates(feed, loader);
}

sc_span sc_recorder_begin_forward(const void *module, bool training_mode, bool gradients, bool *wants_input) {
    *wants_input = false;
    if (!sc_recorder_would_time(SC_SPAN_FORWARD))
        return (sc_span){0};
    sc_trainer_catch_up(trainer);
    *wants_input = sc_feed_forward(feed, ledger, module, training_mode, gradients);
    return enter(SC_SPAN_FORWARD, ledger->totals.at_ns);
}

sc_passes *sc_recorder_passes(void) {
    return &feed->passes;
}

void sc_recorder_sequences(int64_t rows, int64_t length) {
    sc_feed_sequences(feed, rows, length);
}

void sc_recorder_end_forward(const sc_span *span) {
    if (sc_span_leave(span))
        sc_feed_forward_done(feed, ledger);
}

sc_span sc_recorder_begin_environment(bool is_scored) {
    sc_trainer_catch_up(trainer);
    sc_feed_environment(feed, ledger, is_scored);
    return enter(SC_SPAN_ENVIRONMENT, ledger->totals.at_ns);
}

void sc_recorder_end_environment(const sc_span *span, int64_t steps) {
    if (sc_span_leave(span))
        sc_rollout_stepped(&feed->rollout, ledger, steps);
}

bool sc_recorder_begin_generation(void) {
    if (!sc_recorder_would_time(SC_SPAN_FORWARD) || feed->rollout.gathers)
        return false;
    sc_trainer_catch_up(trainer);
    return sc_feed_generate(feed, ledger);
}

void sc_recorder_end_generation(void) {
    if (!sc_recorder_is_timing())
        return;
    sc_trainer_catch_up(trainer);
    sc_feed_generated(feed, ledger);
}

/* ---- For the launcher ---- */

void sc_recorder_set_job(uint32_t local_ranks, uint32_t world_size) {
    sc_control *control = sc_output_control;
    trainer->has_other_ranks = world_size > 1;
    if (control && local_ranks > control->expected_trainers)
        control->expected_trainers = local_ranks;
}

void sc_recorder_set_device_memory(int64_t reserved_bytes, int64_t free_bytes) {
    if (!trainer->window.slot)
        return;
    trainer->window.slot->device_reserved_bytes = reserved_bytes;
    trainer->window.slot->device_free_bytes = free_bytes;
}
