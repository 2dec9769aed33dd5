#include "recorder/steps/loop.h"

void sc_loop_start(sc_loop *loop, int64_t now_ns) {
    loop->ledger.phase = SC_PHASE_OTHER;
    loop->base.at_ns = loop->ledger.totals.at_ns = now_ns;
}

/* Where the open step would have begun, had nothing been left out of it. */
static int64_t start_ns(const sc_loop *loop) {
    return loop->base.at_ns + loop->ledger.totals.left_out_ns - loop->base.left_out_ns;
}

/* Fills in what happened between two totals. */
static void measure(sc_step_record *step, const sc_totals *start, const sc_totals *end) {
    step->end_ns = end->at_ns;
    for (int i = 0; i < SC_PHASE_COUNT; i++)
        step->phase_ns[i] = end->phase_ns[i] - start->phase_ns[i];
    for (int i = 0; i < SC_TALLY_COUNT; i++)
        step->tally[i] = end->tally[i] - start->tally[i];
    step->fetch_ns = end->fetch_ns - start->fetch_ns;
}

static void measure_rollouts(sc_step_work *work, const sc_totals *start, const sc_totals *end) {
    work->environment_steps = end->environment_steps - start->environment_steps;
    work->environment_calls = (uint32_t)(end->environment_calls - start->environment_calls);
    work->environment_ns = end->environment_ns - start->environment_ns;
    work->acting_ns = end->acting_ns - start->acting_ns;
}

static void set_boundary(sc_loop *loop, sc_boundary kind) {
    loop->step.boundary = kind;
    loop->step.start_ns = start_ns(loop);
    loop->step.end_ns = loop->ledger.totals.at_ns;
    loop->at_boundary(loop->context, &loop->step,
                      kind == SC_BOUNDARY_OPTIMIZER && loop->closed_steps && sc_cadence_is_learning(&loop->cadence));
    loop->step.start_ns = start_ns(loop);
    loop->boundary = loop->ledger.totals;
    loop->has_boundary = true;
}

void sc_loop_close(sc_loop *loop) {
    sc_step_record step = loop->step;
    sc_step_work work = loop->work;
    step.number = ++loop->closed_steps;
    measure(&step, &loop->base, &loop->boundary);
    measure_rollouts(&work, &loop->base, &loop->boundary);
    loop->closed_samples += step.samples;
    loop->step.samples = loop->step.samples_source = loop->step.loader = 0;
    loop->work = (sc_step_work){0};
    loop->base = loop->boundary;
    loop->has_boundary = false;
    sc_cadence_closed(&loop->cadence);
    loop->closed(loop->context, &step, &work);
}

void sc_loop_ask(sc_loop *loop, unsigned loader) {
    if (!loop->is_marked) {
        sc_cadence_batch(&loop->cadence);
        if (loop->has_boundary && loop->step.loader)
            sc_loop_close(loop);
    }
    sc_feed_ask(&loop->feed, &loop->ledger, loader);
}

uint32_t sc_loop_backwards(const sc_loop *loop) {
    return loop->ledger.totals.tally[SC_TALLY_BACKWARDS] - loop->base.tally[SC_TALLY_BACKWARDS];
}

bool sc_loop_is_past_optimizer(const sc_loop *loop) {
    /* Without a loader, the first step is still open while the second runs. */
    return loop->has_boundary && (loop->closed_steps || loop->step.loader);
}

void sc_loop_backward(sc_loop *loop, bool all_reduced) {
    bool accumulates = !sc_loop_is_past_optimizer(loop);
    sc_feed_train(&loop->feed, &loop->ledger);
    uint32_t *tally = loop->ledger.totals.tally;
    tally[SC_TALLY_BACKWARDS]++;
    tally[SC_TALLY_ACCUMULATED] += accumulates;
    tally[SC_TALLY_SYNCED_BACKWARDS] += accumulates && all_reduced;
}

void sc_loop_end_at_backward(sc_loop *loop) {
    if (loop->is_marked)
        return;
    sc_feed_settle(&loop->feed, &loop->ledger, &loop->step, &loop->work);
    set_boundary(loop, SC_BOUNDARY_BACKWARD);
    sc_loop_close(loop);
}

bool sc_loop_is_repeat(const sc_loop *loop, const void *optimizer) {
    return loop->has_boundary && !loop->is_marked && sc_cadence_is_repeat(&loop->cadence, optimizer);
}

static void settle_samples(sc_loop *loop) {
    if (!sc_loop_backwards(loop)) /* gradients came from autograd.grad(), or from another framework */
        sc_feed_train(&loop->feed, &loop->ledger);
    sc_feed_settle(&loop->feed, &loop->ledger, &loop->step, &loop->work);
}

void sc_loop_stepped(sc_loop *loop, const void *optimizer) {
    loop->ledger.totals.tally[SC_TALLY_OPTIMIZER_STEPS]++;
    settle_samples(loop);
    if (loop->is_marked)
        return;
    set_boundary(loop, SC_BOUNDARY_OPTIMIZER);
    if (sc_cadence_stepped(&loop->cadence, optimizer))
        sc_loop_close(loop);
}

static void let_markers_take_over(sc_loop *loop) {
    const sc_totals *totals = &loop->ledger.totals;
    loop->is_marked = true;
    loop->closed_steps = 0;
    loop->step.samples += loop->closed_samples;
    loop->base = (sc_totals){.at_ns = totals->at_ns, .left_out_ns = totals->left_out_ns};
    for (int i = 0; i < SC_PHASE_COUNT; i++)
        loop->base.at_ns -= totals->phase_ns[i];
}

void sc_loop_mark(sc_loop *loop, int64_t samples) {
    if (!loop->is_marked)
        let_markers_take_over(loop);
    settle_samples(loop);
    if (samples >= 0) {
        loop->step.samples = samples;
        loop->step.samples_source = SC_SAMPLES_MARKER;
    }
    set_boundary(loop, SC_BOUNDARY_MARKER);
    sc_loop_close(loop);
}

void sc_loop_finish(sc_loop *loop) {
    if (loop->has_boundary && (!loop->closed_steps || loop->step.samples))
        sc_loop_close(loop);
}

sc_step_record sc_loop_tail(const sc_loop *loop) {
    sc_step_record tail = {.start_ns = start_ns(loop)};
    measure(&tail, &loop->base, &loop->ledger.totals);
    return tail;
}
