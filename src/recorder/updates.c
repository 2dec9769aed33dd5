/* The recorder's calls that can end a step: backward passes, optimizers, replayed graphs and stepscope.step(). */
#include "recorder/parts.h"
#include "recorder/recorder.h"

static sc_trainer *const trainer = &sc_recorder_trainer;
static sc_loop *const loop = &sc_recorder_trainer.loop;
static sc_ledger *const ledger = &sc_recorder_trainer.loop.ledger;
static sc_feed *const feed = &sc_recorder_trainer.loop.feed;
static bool expects_optimizer;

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

void sc_recorder_forget_updates(void) {
    in_backward.open_passes = in_backward.have_stepped = 0;
    capture.under_way = capture.is_trainers = 0;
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
    sc_recorder_begin_training();
    sc_loop_backward(loop, all_reduced);
    return span;
}

static void before_optimizer(const void *optimizer) {
    sc_recorder_begin_training();
    if (!capture.is_trainers && sc_loop_is_repeat(loop, optimizer)) {
        sc_trainer_catch_up(trainer);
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
    if (optimizer && sc_trainer_is_recording(trainer))
        after_optimizer(optimizer);
    else if (trains && !expects_optimizer && !capture.is_trainers)
        sc_loop_end_at_backward(loop);
}

void sc_recorder_end_backward(const sc_span *span, bool trains) {
    bool has_stepped = sc_span_is_open(span) && !--in_backward.open_passes && in_backward.have_stepped;
    in_backward.have_stepped &= !has_stepped;
    if (sc_span_leave(span))
        after_backward(has_stepped ? &in_backward : NULL, trains);
}

bool sc_recorder_is_in_backward(void) {
    return in_backward.open_passes;
}

sc_span sc_recorder_begin_hooked_optimizer(void) {
    in_backward.have_stepped = true;
    return sc_recorder_begin(SC_SPAN_OPTIMIZER);
}

void sc_recorder_expect_optimizer(bool expects) {
    sc_control *control = sc_output_control;
    expects_optimizer = expects;
    if (control && expects)
        control->expects_steps = true;
}

sc_span sc_recorder_begin_optimizer(const void *optimizer) {
    if (!sc_recorder_takes_steps() || !sc_recorder_would_time(SC_SPAN_OPTIMIZER))
        return (sc_span){0};
    before_optimizer(optimizer);
    return sc_recorder_begin(SC_SPAN_OPTIMIZER);
}

void sc_recorder_end_optimizer(const sc_span *span, const void *optimizer) {
    if (sc_span_leave(span) && !in_backward.open_passes)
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
        sc_recorder_begin_training();
        if (graph->pass.input.samples)
            sc_passes_add(&feed->passes, &graph->pass);
        sc_loop_backward(loop, false);
    }
    return span;
}

void sc_recorder_end_replay(const sc_span *span, const sc_graph *graph) {
    if (!sc_span_leave(span))
        return;
    if (graph->optimizer_steps > 1)
        ledger->totals.tally[SC_TALLY_OPTIMIZER_STEPS] += graph->optimizer_steps - 1;
    if (graph->backwards)
        after_backward(graph->optimizer, true);
    else
        after_optimizer(graph->optimizer);
}

void sc_recorder_mark(int64_t samples) {
    sc_window_state *window = &trainer->window;
    if (!sc_recorder_takes_steps() || ((window->gated || window->stage == SC_STAGE_TRACING) && !loop->is_marked))
        return; /* in lockstep, the launcher is already counting in the optimizer's steps */
    sc_recorder_begin_training();
    sc_trainer_catch_up(trainer);
    if (!loop->is_marked)
        *window = (sc_window_state){.slot = window->slot};
    ledger->totals.tally[SC_TALLY_HOOKS]++;
    sc_loop_mark(loop, samples);
}
