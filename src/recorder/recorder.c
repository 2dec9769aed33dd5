#include "recorder/recorder.h"

#include "recorder/trainer.h"

enum { IDLE_THREAD_NS = 1000000000 };

static sc_trainer trainer;
static sc_loop *const loop = &trainer.loop;
static sc_ledger *const ledger = &trainer.loop.ledger;
static sc_feed *const feed = &trainer.loop.feed;
static bool expects_optimizer, is_in_scaler;

/* The optimizers that step in the hooks of a backward pass, however many, count as one, which steps as it ends. */
static struct {
    unsigned open_passes;
    bool have_stepped;
} in_backward;

static struct {
    unsigned under_way; /* on any thread */
    bool is_trainers;
    sc_graph graph; /* what the training thread's has held so far */
} capture;

static void forked(void) {
    sc_output_forked();
    sc_trainer_reset(&trainer);
    in_backward.open_passes = in_backward.have_stepped = 0;
    capture.under_way = capture.is_trainers = 0;
}

sc_status sc_recorder_start(const char *control_path, const char *about, const sc_language *language, sc_error *err) {
    sc_status status = sc_output_open(control_path, about, err);
    if (status != SC_OK)
        return status;
    trainer.language = language;
    sc_trainer_reset(&trainer);
    pthread_atfork(NULL, NULL, forked);
    return SC_OK;
}

void sc_recorder_finish(void) {
    sc_trainer_finish(&trainer);
}

void sc_recorder_listen(sc_listener listener) {
    trainer.listener = listener;
}

bool sc_recorder_is_timing(void) {
    return sc_trainer_is_timing(&trainer);
}

bool sc_recorder_takes_steps(void) {
    if (!sc_trainer_is_recording(&trainer) || sc_recorder_is_timing())
        return sc_trainer_is_recording(&trainer);
    if (trainer.depth || (trainer.has_begun && sc_clock_ns() - ledger->totals.at_ns < IDLE_THREAD_NS))
        return false;
    sc_trainer_take_thread(&trainer);
    sc_trainer_tell_language(&trainer, SC_MOMENT_NEW_THREAD);
    return true;
}

static void begin_training(void) {
    const sc_control *control = sc_output_control;
    if (trainer.has_begun || !control)
        return;
    trainer.has_begun = true;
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
    if (kind == SC_SPAN_GC || !sc_trainer_marks_device(&trainer))
        return;
    if (kind == SC_SPAN_SYNC)
        sc_device_marks_waited(&trainer.device, ended_after_ns);
    if (kind == SC_SPAN_SYNC || ledger->phase == SC_PHASE_LOGGING || ledger->phase == SC_PHASE_HOST_SYNC)
        return;
    sc_phase phase = sc_recorder_phase();
    sc_device_marks_turn(&trainer.device, phase,
                         phase == SC_PHASE_FORWARD || phase == SC_PHASE_BACKWARD || phase == SC_PHASE_OPTIMIZER ||
                             phase == SC_PHASE_EVALUATION || (phase == SC_PHASE_DATA && feed->rollout.gathers));
}

void sc_recorder_tick(void) {
    sc_phase phase = ledger->phase;
    if (sc_trainer_marks_device(&trainer) && phase != SC_PHASE_HOST_SYNC && phase != SC_PHASE_GC &&
        phase != SC_PHASE_COMPILE)
        sc_device_marks_tick(&trainer.device);
}

void sc_recorder_end_inner_call(void) {
    if (sc_trainer_marks_device(&trainer) && ledger->phase == SC_PHASE_FORWARD)
        sc_device_marks_inner_call(&trainer.device);
}

void sc_recorder_time_device(bool reading_waits) {
    const sc_control *control = sc_output_control;
    if (control && control->times_device && !trainer.device.language)
        sc_device_marks_start(&trainer.device, trainer.language, ledger, reading_waits);
}

static sc_span enter(sc_span_kind kind, int64_t now_ns) {
    sc_span span = {true, kind, ledger->phase, sc_output_generation(), now_ns - ledger->totals.left_out_ns};
    sc_ledger_switch(ledger, sc_span_phase(kind), now_ns);
    ledger->totals.tally[SC_TALLY_HOOKS]++;
    trainer.depth++;
    mark_device(kind, 0);
    sc_trainer_tell_listener(&trainer, SC_EVENT_SPAN_BEGINS, kind);
    return span;
}

/* False if the span was not timed, or began before a fork. */
static bool is_open(const sc_span *span) {
    return span->timed && span->generation == sc_output_generation();
}

static bool leave(const sc_span *span) {
    if (!is_open(span))
        return false;
    sc_ledger_switch(ledger, span->outer, sc_trainer_read_clock(&trainer));
    trainer.depth--;
    mark_device(span->kind, counted_ns() - span->start_ns);
    sc_trainer_tell_listener(&trainer, SC_EVENT_SPAN_ENDED, span->kind);
    return sc_trainer_is_recording(&trainer);
}

static void write_span(const sc_span *span, sc_span_kind kind, unsigned detail) {
    int64_t end_ns = ledger->totals.at_ns, duration_ns = counted_ns() - span->start_ns;
    if (!trainer.has_begun || trainer.window.stage == SC_STAGE_TRACING ||
        (duration_ns < SC_LONG_SPAN_NS && trainer.short_spans[kind]++ >= SC_SHORT_SPANS_WITH_STACK))
        return;
    /* An automatic collection has no line to blame, and may have interrupted the making of a frame. */
    sc_span_record record = {end_ns, duration_ns, kind == SC_SPAN_GC ? 0 : trainer.language->current_frame(), kind,
                             detail};
    sc_output_write(SC_RECORD_SPAN, &record, sizeof record, NULL, 0);
}

sc_span sc_recorder_begin(sc_span_kind kind) {
    return sc_recorder_would_time(kind) ? enter(kind, sc_trainer_read_clock(&trainer)) : (sc_span){0};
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
    if (!leave(span))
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
    if (!is_open(span))
        return;
    ledger->phase = span->outer;
    trainer.depth--;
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

/* ---- The training loop's calls ---- */

sc_span sc_recorder_begin_load(sc_span_kind kind, unsigned loader) {
    if (!sc_recorder_would_time(kind))
        return (sc_span){0};
    sc_trainer_catch_up(&trainer);
    sc_loop_ask(loop, loader);
    return enter(kind, ledger->totals.at_ns);
}

bool sc_recorder_end_load(const sc_span *span, unsigned loader, const sc_amount *batch, bool is_first) {
    bool timed = leave(span);
    bool fetched_ahead =
        sc_trainer_is_recording(&trainer) && !sc_recorder_is_timing() && ledger->phase != SC_PHASE_EVALUATION;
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
    sc_trainer_catch_up(&trainer);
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
    if (leave(span))
        sc_feed_forward_done(feed, ledger);
}

sc_span sc_recorder_begin_environment(bool is_scored) {
    sc_trainer_catch_up(&trainer);
    sc_feed_environment(feed, ledger, is_scored);
    return enter(SC_SPAN_ENVIRONMENT, ledger->totals.at_ns);
}

void sc_recorder_end_environment(const sc_span *span, int64_t steps) {
    if (leave(span))
        sc_rollout_stepped(&feed->rollout, ledger, steps);
}

bool sc_recorder_begin_generation(void) {
    if (!sc_recorder_would_time(SC_SPAN_FORWARD) || feed->rollout.gathers)
        return false;
    sc_trainer_catch_up(&trainer);
    return sc_feed_generate(feed, ledger);
}

void sc_recorder_end_generation(void) {
    if (!sc_recorder_is_timing())
        return;
    sc_trainer_catch_up(&trainer);
    sc_feed_generated(feed, ledger);
}

uint32_t sc_recorder_backwards(void) {
    return sc_loop_backwards(loop);
}

bool sc_recorder_is_past_optimizer(void) {
    return sc_loop_is_past_optimizer(loop);
}

sc_span sc_recorder_begin_backward(bool trains, bool all_reduced) {
    if (trains && !sc_recorder_takes_steps())
        return (sc_span){0};
    sc_span span = sc_recorder_begin(SC_SPAN_BACKWARD);
    in_backward.open_passes += span.timed;
    if (!span.timed || !trains)
        return span;
    if (capture.is_trainers) {
        capture.graph.backwards++;
        capture.graph.pass = sc_passes_take(&feed->passes);
        return span;
    }
    begin_training();
    sc_loop_backward(loop, all_reduced);
    return span;
}

static void before_optimizer(const void *optimizer) {
    begin_training();
    if (!capture.is_trainers && sc_loop_is_repeat(loop, optimizer)) {
        sc_trainer_catch_up(&trainer);
        sc_loop_close(loop);
    }
}

static void after_optimizer(const void *optimizer) {
    if (capture.is_trainers) {
        capture.graph.optimizer_steps++;
        capture.graph.optimizer = optimizer;
    } else {
        sc_loop_stepped(loop, optimizer);
    }
}

/* `optimizer` has stepped within it, or is NULL. */
static void after_backward(const void *optimizer, bool trains) {
    if (optimizer)
        before_optimizer(optimizer);
    if (optimizer && sc_trainer_is_recording(&trainer))
        after_optimizer(optimizer);
    else if (trains && !expects_optimizer && !capture.is_trainers)
        sc_loop_end_at_backward(loop);
}

void sc_recorder_end_backward(const sc_span *span, bool trains) {
    bool has_stepped = is_open(span) && !--in_backward.open_passes && in_backward.have_stepped;
    in_backward.have_stepped &= !has_stepped;
    if (leave(span))
        after_backward(has_stepped ? &in_backward : NULL, trains);
}

bool sc_recorder_is_in_backward(void) {
    return in_backward.open_passes;
}

sc_span sc_recorder_begin_hooked_optimizer(void) {
    in_backward.have_stepped = true;
    return sc_recorder_begin(SC_SPAN_OPTIMIZER);
}

void sc_recorder_expect_optimizer(void) {
    sc_control *control = sc_output_control;
    expects_optimizer = true;
    if (control)
        control->expects_steps = true;
}

sc_span sc_recorder_begin_optimizer(const void *optimizer) {
    if (!sc_recorder_takes_steps() || !sc_recorder_would_time(SC_SPAN_OPTIMIZER))
        return (sc_span){0};
    before_optimizer(optimizer);
    return sc_recorder_begin(SC_SPAN_OPTIMIZER);
}

void sc_recorder_end_optimizer(const sc_span *span, const void *optimizer) {
    if (leave(span) && !in_backward.open_passes)
        after_optimizer(optimizer);
}

bool sc_recorder_is_capturing(void) {
    return capture.under_way;
}

bool sc_recorder_is_capturing_here(void) {
    return capture.is_trainers && sc_recorder_is_timing();
}

void sc_recorder_begin_capture(void) {
    capture.under_way++;
    capture.is_trainers |= sc_recorder_is_timing();
}

sc_graph sc_recorder_end_capture(void) {
    capture.under_way -= capture.under_way > 0;
    if (capture.under_way && !sc_recorder_is_timing())
        return (sc_graph){0};
    sc_graph graph = capture.graph;
    capture.graph = (sc_graph){0};
    capture.is_trainers = false;
    return graph;
}

sc_span sc_recorder_begin_replay(const sc_graph *graph) {
    if (!graph->backwards)
        return sc_recorder_begin_optimizer(graph->optimizer);
    sc_span span = sc_recorder_takes_steps() ? sc_recorder_begin(SC_SPAN_BACKWARD) : (sc_span){0};
    for (uint32_t i = 0; span.timed && i < graph->backwards; i++) {
        begin_training();
        if (graph->pass.input.samples)
            sc_passes_add(&feed->passes, &graph->pass);
        sc_loop_backward(loop, false);
    }
    return span;
}

void sc_recorder_end_replay(const sc_span *span, const sc_graph *graph) {
    if (!leave(span))
        return;
    if (graph->optimizer_steps > 1)
        ledger->totals.tally[SC_TALLY_OPTIMIZER_STEPS] += graph->optimizer_steps - 1;
    if (graph->backwards)
        after_backward(graph->optimizer, true);
    else
        after_optimizer(graph->optimizer);
}

void sc_recorder_mark(int64_t samples) {
    sc_window_state *window = &trainer.window;
    if (!sc_recorder_takes_steps() || ((window->gated || window->stage == SC_STAGE_TRACING) && !loop->is_marked))
        return; /* in lockstep, the launcher is already counting in the optimizer's steps */
    begin_training();
    sc_trainer_catch_up(&trainer);
    if (!loop->is_marked)
        *window = (sc_window_state){.slot = window->slot};
    ledger->totals.tally[SC_TALLY_HOOKS]++;
    sc_loop_mark(loop, samples);
}

void sc_recorder_set_job(uint32_t local_ranks, uint32_t world_size) {
    sc_control *control = sc_output_control;
    trainer.has_other_ranks = world_size > 1;
    if (control && local_ranks > control->expected_trainers)
        control->expected_trainers = local_ranks;
}

void sc_recorder_set_device_memory(int64_t reserved_bytes, int64_t free_bytes) {
    if (!trainer.window.slot)
        return;
    trainer.window.slot->device_reserved_bytes = reserved_bytes;
    trainer.window.slot->device_free_bytes = free_bytes;
}
