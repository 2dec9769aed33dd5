#include "recorder/recorder.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "platform/threads.h"
#include "recorder/steps/cadence.h"
#include "recorder/steps/window.h"

enum {
    EARLY_STEPS = 3,
    /* A stack costs some microseconds. It is taken for every long call, but only for the first short ones. */
    LONG_SPAN_NS = 200000,
    SHORT_SPANS_WITH_STACK = 256,
    CLOCKS_PERIOD_NS = 250000000,
    IDLE_THREAD_NS = 1000000000,
    UPKEEP_PERIOD_NS = 2000000000,
    SHORT_SPANS_IN_UPKEEP = 32,
};

static sc_host host;
static sc_listener listener;
static bool expects_optimizer;

static struct {
    pthread_t thread;
    sc_thread_id thread_id;
    int64_t lost_to_overlay_ns; /* as far as it has been left out */
    unsigned depth;             /* of open spans */
    bool in_moment, training_began, marked, several_ranks;
    sc_ledger ledger;
    sc_feed feed;
    sc_cadence cadence;
    sc_window_state window;

    sc_totals base;     /* at the open step's start */
    sc_totals boundary; /* at the last optimizer step, where the open step may have ended */
    bool has_boundary, boundary_is_edge;
    sc_step_record step; /* the open step, as far as the boundary */
    int64_t closed_samples;

    uint32_t short_spans[SC_SPAN_COUNT];
    int64_t clocks_at_ns, upkeep_at_ns;
} state;

static int64_t lost_to_overlay_ns(void) {
    return sc_output_overlay ? sc_output_overlay->lost_ns(state.thread_id) : 0;
}

static void time_this_thread(void) {
    state.thread = pthread_self();
    state.thread_id = sc_thread_own_id();
    state.lost_to_overlay_ns = -1; /* asking may wait, which a child must not do in the middle of its fork */
}

static void reset(void) {
    memset(&state, 0, sizeof state);
    time_this_thread();
    state.ledger.phase = SC_PHASE_OTHER;
    state.base.at_ns = state.ledger.totals.at_ns = sc_clock_ns();
}

static void forked(void) {
    sc_output_forked();
    reset();
}

sc_status sc_recorder_start(const char *control_path, const char *about, const sc_host *language, sc_error *err) {
    sc_status status = sc_output_open(control_path, about, err);
    if (status != SC_OK)
        return status;
    host = *language;
    reset();
    pthread_atfork(NULL, NULL, forked);
    return SC_OK;
}

static bool is_recording(void) {
    return sc_output_control && state.window.stage != SC_STAGE_DONE && !state.in_moment;
}

bool sc_recorder_is_timing(void) {
    return is_recording() && pthread_equal(state.thread, pthread_self());
}

/* The time now, once the ledger has left out what the overlay has cost since the last reading. */
static int64_t read_clock(void) {
    int64_t lost_ns = lost_to_overlay_ns(), now_ns = sc_clock_ns();
    if (state.lost_to_overlay_ns >= 0 && lost_ns > state.lost_to_overlay_ns)
        sc_ledger_leave_out(&state.ledger, lost_ns - state.lost_to_overlay_ns, now_ns);
    state.lost_to_overlay_ns = lost_ns;
    return now_ns;
}

/* The ledger's time, on a clock without what it has left out. */
static int64_t counted_ns(void) {
    return state.ledger.totals.at_ns - state.ledger.totals.left_out_ns;
}

/* Where the open step would have begun, had nothing been left out of it. */
static int64_t step_start_ns(void) {
    return state.base.at_ns + state.ledger.totals.left_out_ns - state.base.left_out_ns;
}

static int64_t catch_up(void) {
    int64_t now_ns = read_clock();
    sc_ledger_switch(&state.ledger, state.ledger.phase, now_ns);
    return now_ns;
}

static void tell_host(sc_moment moment) {
    state.in_moment = true;
    host.moment(moment, state.window.total_steps);
    state.in_moment = false;
}

void sc_recorder_listen(sc_listener added) {
    listener = added;
}

static void tell_listener(sc_event event, sc_span_kind kind) {
    if (!listener || !is_recording())
        return;
    state.in_moment = true;
    listener(event, kind, state.window.total_steps);
    state.in_moment = false;
}

bool sc_recorder_takes_steps(void) {
    if (!is_recording() || sc_recorder_is_timing())
        return is_recording();
    if (state.depth || (state.training_began && sc_clock_ns() - state.ledger.totals.at_ns < IDLE_THREAD_NS))
        return false;
    time_this_thread();
    tell_host(SC_MOMENT_NEW_THREAD);
    return true;
}

static void begin_training(void) {
    const sc_control *control = sc_output_control;
    if (state.training_began || !control)
        return;
    state.training_began = true;
    sc_output_begin_training();
    sc_control_mark_started(control);
}

/* ---- Steps ---- */

static void write_clocks(void) {
    sc_output_clocks(sc_thread_own_id(), sc_thread_own_clock());
    state.clocks_at_ns = state.ledger.totals.at_ns;
}

/* The open step may end here. If that would be an edge of the window, the device is synchronised first. */
static void set_boundary(sc_boundary kind) {
    const sc_control *control = sc_output_control;
    state.step.boundary = kind;
    state.step.start_ns = step_start_ns();
    state.step.end_ns = state.ledger.totals.at_ns;
    bool learning = kind == SC_BOUNDARY_OPTIMIZER && state.window.total_steps && sc_cadence_is_learning(&state.cadence);
    state.boundary_is_edge = control && !learning && sc_window_is_edge(&state.window, control, &state.step);
    if (state.boundary_is_edge && !control->recording) {
        tell_host(SC_MOMENT_SYNCHRONISE);
        catch_up();
        state.step.start_ns = step_start_ns();
    }
    state.boundary = state.ledger.totals;
    state.has_boundary = true;
}

static void write_window(bool is_end) {
    sc_window_record record = {.after_step = state.window.total_steps, .is_end = is_end};
    sc_output_write(SC_RECORD_WINDOW, &record, sizeof record, NULL, 0);
}

/* Steps after the window are told apart as before, but only the host's profiler records them. */
static void trace_next_step(sc_control *control) {
    sc_window_state *window = &state.window;
    state.in_moment = true;
    bool goes_on = host.trace(window->traced_steps, control->traced_steps);
    state.in_moment = false;
    window->traced_steps++;
    if (goes_on)
        return;
    window->stage = SC_STAGE_DONE;
    window->slot->window_done = true;
    sc_control_signal(&control->events);
}

static void cross_edge(sc_control *control) {
    sc_window_state *window = &state.window;
    if (window->stage == SC_STAGE_WARMUP) {
        tell_host(SC_MOMENT_WINDOW_START);
        window->gated = control->gated && !state.several_ranks && control->trainers == 1;
        window->stage = SC_STAGE_MEASURING;
        memset(state.short_spans, 0, sizeof state.short_spans);
        write_window(false);
    } else if (window->gated) {
        write_clocks();
        tell_host(SC_MOMENT_HOLD);
    } else {
        write_clocks();
        write_window(true);
        tell_host(SC_MOMENT_WINDOW_END);
        window->slot->window_measured = true;
        window->stage = SC_STAGE_TRACING;
        trace_next_step(control);
        return;
    }
    if (window->gated) {
        state.in_moment = true;
        host.without_lock(sc_window_hold, control);
        state.in_moment = false;
    }
    write_clocks();
}

/* Leaves what the recorder itself has just done out of the next step. */
static void skip_ahead(void) {
    sc_ledger_leave_out(&state.ledger, INT64_MAX, read_clock());
}

/* A recording has no end to wait for, so it passes on what it has gathered every so often, and takes a few more stacks.
 */
static void keep_up(void) {
    state.upkeep_at_ns = state.ledger.totals.at_ns;
    for (int kind = 0; kind < SC_SPAN_COUNT; kind++)
        if (state.short_spans[kind] > SHORT_SPANS_WITH_STACK - SHORT_SPANS_IN_UPKEEP)
            state.short_spans[kind] = SHORT_SPANS_WITH_STACK - SHORT_SPANS_IN_UPKEEP;
    tell_host(SC_MOMENT_HOLD);
}

/* Fills in what happened between the open step's start and `end`. */
static void measure(sc_step_record *step, const sc_totals *end) {
    step->end_ns = end->at_ns;
    for (int i = 0; i < SC_PHASE_COUNT; i++)
        step->phase_ns[i] = end->phase_ns[i] - state.base.phase_ns[i];
    for (int i = 0; i < SC_TALLY_COUNT; i++)
        step->tally[i] = end->tally[i] - state.base.tally[i];
    step->fetch_ns = end->fetch_ns - state.base.fetch_ns;
}

static void close_step(void) {
    sc_control *control = sc_output_control;
    if (!control)
        return;
    sc_step_record *step = &state.step;
    step->number = state.window.total_steps + 1;
    measure(step, &state.boundary);
    bool traced = state.window.stage == SC_STAGE_TRACING;
    if (!traced) {
        sc_output_write(SC_RECORD_STEP, step, sizeof *step, NULL, 0);
        sc_window_count(&state.window, control, step);
    }
    state.closed_samples += step->samples;
    step->samples = step->samples_source = step->loader = 0;
    state.base = state.boundary;
    state.has_boundary = false;
    sc_cadence_closed(&state.cadence);
    if (traced) {
        trace_next_step(control);
        return;
    }
    tell_listener(SC_EVENT_STEP_ENDED, SC_SPAN_COUNT);

    bool early = state.window.total_steps <= EARLY_STEPS;
    if (early)
        tell_host(SC_MOMENT_EARLY_STEP);
    if (state.boundary_is_edge)
        cross_edge(control);
    else if (state.ledger.totals.at_ns - state.clocks_at_ns > CLOCKS_PERIOD_NS)
        write_clocks();
    if (early || state.boundary_is_edge)
        skip_ahead();
    else if (control->recording && state.ledger.totals.at_ns - state.upkeep_at_ns > UPKEEP_PERIOD_NS)
        keep_up();
}

void sc_recorder_finish(void) {
    if (!is_recording() || state.window.stage == SC_STAGE_TRACING)
        return;
    state.boundary_is_edge = false;
    if (state.has_boundary && (!state.window.total_steps || state.step.samples))
        close_step();
    if (state.window.total_steps && sc_recorder_is_timing())
        write_clocks();
    const sc_control *control = sc_output_control;
    if (!state.window.total_steps || !control || !control->recording)
        return;
    catch_up();
    sc_step_record tail = {.start_ns = step_start_ns()};
    measure(&tail, &state.ledger.totals);
    sc_output_write(SC_RECORD_TAIL, &tail, sizeof tail, NULL, 0);
}

/* ---- Spans ---- */

bool sc_recorder_would_time(sc_span_kind kind) {
    return sc_span_interrupts(kind, state.ledger.phase) && sc_recorder_is_timing();
}

static sc_span enter(sc_span_kind kind, int64_t now_ns) {
    sc_span span = {true, kind, state.ledger.phase, sc_output_generation(), now_ns - state.ledger.totals.left_out_ns};
    sc_ledger_switch(&state.ledger, sc_span_phase(kind), now_ns);
    state.ledger.totals.tally[SC_TALLY_HOOKS]++;
    state.depth++;
    tell_listener(SC_EVENT_SPAN_BEGINS, kind);
    return span;
}

/* False if the span was not timed, or began before a fork. */
static bool is_open(const sc_span *span) {
    return span->timed && span->generation == sc_output_generation();
}

static bool leave(const sc_span *span) {
    if (!is_open(span))
        return false;
    sc_ledger_switch(&state.ledger, span->outer, read_clock());
    state.depth--;
    tell_listener(SC_EVENT_SPAN_ENDED, span->kind);
    return is_recording();
}

static void write_span(const sc_span *span, sc_span_kind kind, unsigned detail) {
    int64_t end_ns = state.ledger.totals.at_ns, duration_ns = counted_ns() - span->start_ns;
    if (!state.training_began || state.window.stage == SC_STAGE_TRACING ||
        (duration_ns < LONG_SPAN_NS && state.short_spans[kind]++ >= SHORT_SPANS_WITH_STACK))
        return;
    /* An automatic collection has no line to blame, and may have interrupted the making of a frame. */
    sc_span_record record = {end_ns, duration_ns, kind == SC_SPAN_GC ? 0 : host.current_frame(), kind, detail};
    sc_output_write(SC_RECORD_SPAN, &record, sizeof record, NULL, 0);
}

sc_span sc_recorder_begin(sc_span_kind kind) {
    return sc_recorder_would_time(kind) ? enter(kind, read_clock()) : (sc_span){0};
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
    bool part_of_evaluation = span->kind == SC_SPAN_SYNC && state.feed.evaluating;
    if (tallies[span->kind] && !part_of_evaluation)
        state.ledger.totals.tally[tallies[span->kind]]++;
    if (span->kind == SC_SPAN_FETCH)
        state.ledger.totals.fetch_ns += state.feed.evaluating ? 0 : counted_ns() - span->start_ns;
    else if (span->kind != SC_SPAN_CLOSURE && span->kind != SC_SPAN_OPTIMIZER && !part_of_evaluation)
        write_span(span, span->kind, 0);
}

void sc_recorder_cancel(const sc_span *span) {
    if (!is_open(span))
        return;
    state.ledger.phase = span->outer;
    state.depth--;
}

void sc_recorder_tally(sc_tally tally, uint32_t count) {
    if (sc_recorder_is_timing())
        state.ledger.totals.tally[tally] += count;
}

sc_phase sc_recorder_phase(void) {
    sc_phase phase = state.ledger.phase;
    bool movable = phase == SC_PHASE_DATA || phase == SC_PHASE_FORWARD || phase == SC_PHASE_OTHER;
    return state.feed.evaluating && movable ? SC_PHASE_EVALUATION : phase;
}

/* ---- The training loop's calls ---- */

sc_span sc_recorder_begin_load(sc_span_kind kind, unsigned loader) {
    if (!sc_recorder_would_time(kind))
        return (sc_span){0};
    catch_up();
    if (!state.marked) {
        sc_cadence_batch(&state.cadence);
        if (state.has_boundary && state.step.loader)
            close_step();
    }
    sc_feed_ask(&state.feed, &state.ledger, loader);
    return enter(kind, state.ledger.totals.at_ns);
}

bool sc_recorder_end_load(const sc_span *span, unsigned loader, int64_t samples, bool is_first) {
    bool timed = leave(span);
    bool fetched_ahead = is_recording() && !sc_recorder_is_timing() && state.ledger.phase != SC_PHASE_EVALUATION;
    if (!timed && !fetched_ahead)
        return false;
    if (samples >= 0)
        sc_feed_batch(&state.feed, loader, samples, is_first);
    if (timed && span->kind == SC_SPAN_LOADER_START) {
        sc_feed_end_pass(&state.feed, &state.ledger, loader, false);
        sc_feed_restarted(&state.feed, loader);
    } else if (timed && samples < 0) {
        sc_feed_end_pass(&state.feed, &state.ledger, loader, true);
        sc_feed_exhausted(&state.feed, &state.ledger);
    }
    if (timed && (samples < 0 || is_first))
        write_span(span, SC_SPAN_EPOCH_EDGE, loader);
    return !(((state.feed.evaluation_loaders & ~state.feed.training_loaders) >> loader) & 1);
}

sc_span sc_recorder_begin_forward(const void *module, bool training_mode, bool gradients, bool *wants_rows) {
    *wants_rows = false;
    if (!sc_recorder_would_time(SC_SPAN_FORWARD))
        return (sc_span){0};
    int64_t now_ns = catch_up();
    *wants_rows = sc_feed_forward(&state.feed, &state.ledger, module, training_mode, gradients);
    return enter(SC_SPAN_FORWARD, now_ns);
}

void sc_recorder_input(int64_t rows) {
    sc_feed_input(&state.feed, rows);
}

void sc_recorder_end_forward(const sc_span *span) {
    if (leave(span))
        sc_feed_forward_done(&state.feed, &state.ledger);
}

uint32_t sc_recorder_backwards(void) {
    return state.ledger.totals.tally[SC_TALLY_BACKWARDS] - state.base.tally[SC_TALLY_BACKWARDS];
}

bool sc_recorder_is_past_optimizer(void) {
    /* Without a loader, the first step is still open while the second runs. */
    return state.has_boundary && (state.window.total_steps || state.step.loader);
}

sc_span sc_recorder_begin_backward(bool trains, bool all_reduced) {
    if (trains && !sc_recorder_takes_steps())
        return (sc_span){0};
    sc_span span = sc_recorder_begin(SC_SPAN_BACKWARD);
    if (!span.timed || !trains)
        return span;
    begin_training();
    bool accumulates = !sc_recorder_is_past_optimizer();
    sc_feed_train(&state.feed, &state.ledger);
    uint32_t *tally = state.ledger.totals.tally;
    tally[SC_TALLY_BACKWARDS]++;
    tally[SC_TALLY_ACCUMULATED] += accumulates;
    tally[SC_TALLY_SYNCED_BACKWARDS] += accumulates && all_reduced;
    return span;
}

void sc_recorder_end_backward(const sc_span *span, bool trains) {
    if (!leave(span) || !trains || expects_optimizer || state.marked)
        return;
    sc_feed_settle(&state.feed, &state.ledger, &state.step);
    set_boundary(SC_BOUNDARY_BACKWARD);
    close_step();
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
    begin_training();
    if (state.has_boundary && !state.marked && sc_cadence_is_repeat(&state.cadence, optimizer)) {
        catch_up();
        close_step();
    }
    return sc_recorder_begin(SC_SPAN_OPTIMIZER);
}

static void settle_samples(void) {
    if (!sc_recorder_backwards()) /* gradients came from autograd.grad(), or from another framework */
        sc_feed_train(&state.feed, &state.ledger);
    sc_feed_settle(&state.feed, &state.ledger, &state.step);
}

void sc_recorder_end_optimizer(const sc_span *span, const void *optimizer) {
    if (!leave(span))
        return;
    state.ledger.totals.tally[SC_TALLY_OPTIMIZER_STEPS]++;
    settle_samples();
    if (state.marked)
        return;
    set_boundary(SC_BOUNDARY_OPTIMIZER);
    if (sc_cadence_stepped(&state.cadence, optimizer))
        close_step();
}

/* The steps that optimizers have ended so far become the first marked step. */
static void let_markers_take_over(void) {
    state.marked = true;
    state.step.samples += state.closed_samples;
    state.base = (sc_totals){.at_ns = state.ledger.totals.at_ns, .left_out_ns = state.ledger.totals.left_out_ns};
    for (int i = 0; i < SC_PHASE_COUNT; i++)
        state.base.at_ns -= state.ledger.totals.phase_ns[i];
    state.window = (sc_window_state){.slot = state.window.slot};
}

void sc_recorder_mark(int64_t samples) {
    if (!sc_recorder_takes_steps() || ((state.window.gated || state.window.stage == SC_STAGE_TRACING) && !state.marked))
        return; /* in lockstep, the launcher is already counting in the optimizer's steps */
    begin_training();
    catch_up();
    if (!state.marked)
        let_markers_take_over();
    settle_samples();
    if (samples >= 0) {
        state.step.samples = samples;
        state.step.samples_source = SC_SAMPLES_MARKER;
    }
    state.ledger.totals.tally[SC_TALLY_HOOKS]++;
    set_boundary(SC_BOUNDARY_MARKER);
    close_step();
}

void sc_recorder_set_job(uint32_t local_ranks, uint32_t world_size) {
    sc_control *control = sc_output_control;
    state.several_ranks = world_size > 1;
    if (control && local_ranks > control->expected_trainers)
        control->expected_trainers = local_ranks;
}

void sc_recorder_set_device_memory(int64_t reserved_bytes, int64_t free_bytes) {
    if (!state.window.slot)
        return;
    state.window.slot->device_reserved_bytes = reserved_bytes;
    state.window.slot->device_free_bytes = free_bytes;
}
