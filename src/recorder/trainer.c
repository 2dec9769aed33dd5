#include "recorder/trainer.h"

#include <string.h>

#include "platform/host_memory.h"

enum { EARLY_STEPS = 3, CLOCKS_PERIOD_NS = 250000000, UPKEEP_PERIOD_NS = 2000000000, SHORT_SPANS_IN_UPKEEP = 32 };

void sc_trainer_take_thread(sc_trainer *trainer) {
    trainer->thread = pthread_self();
    trainer->thread_id = sc_thread_own_id();
    trainer->own_ns = -1; /* asking may wait, which a child must not do in the middle of its fork */
}

void sc_trainer_tell_language(sc_trainer *trainer, sc_moment moment) {
    trainer->in_moment = true;
    trainer->language->moment(moment, trainer->window.total_steps);
    trainer->in_moment = false;
}

static void write_clocks(sc_trainer *trainer) {
    sc_output_clocks(sc_thread_own_id(), sc_thread_own_clock());
    trainer->clocks_at_ns = trainer->loop.ledger.totals.at_ns;
}

static void write_window(const sc_trainer *trainer, bool is_end) {
    sc_window_record record = {.after_step = trainer->window.total_steps, .is_end = is_end};
    sc_output_write(SC_RECORD_WINDOW, &record, sizeof record, NULL, 0);
}

/* Steps after the window are told apart as before, but only the step graph and the framework's profiler record them. */
static void trace_next_step(sc_trainer *trainer, sc_control *control) {
    sc_window_state *window = &trainer->window;
    int64_t wanted = sc_window_ended_early(window, control) ? control->traced_slow_steps : control->traced_steps;
    trainer->in_moment = true;
    bool goes_on = trainer->language->trace(window->traced_steps, wanted);
    trainer->in_moment = false;
    window->traced_steps++;
    if (goes_on)
        return;
    window->stage = SC_STAGE_DONE;
    window->slot->window_done = true;
    sc_control_signal(&control->events);
}

static void cross_edge(sc_trainer *trainer, sc_control *control) {
    sc_window_state *window = &trainer->window;
    if (window->stage == SC_STAGE_WARMUP) {
        sc_trainer_tell_language(trainer, SC_MOMENT_WINDOW_START);
        window->gated = control->gated && !trainer->has_other_ranks && control->trainers == 1;
        window->stage = SC_STAGE_MEASURING;
        memset(trainer->short_spans, 0, sizeof trainer->short_spans);
        write_window(trainer, false);
    } else if (window->gated) {
        write_clocks(trainer);
        sc_trainer_tell_language(trainer, SC_MOMENT_HOLD);
    } else {
        write_clocks(trainer);
        write_window(trainer, true);
        sc_trainer_tell_language(trainer, SC_MOMENT_WINDOW_END);
        window->slot->window_measured = true;
        window->stage = SC_STAGE_TRACING;
        trace_next_step(trainer, control);
        return;
    }
    if (window->gated) {
        trainer->in_moment = true;
        trainer->language->without_lock(sc_window_hold, control);
        trainer->in_moment = false;
    }
    write_clocks(trainer);
}

/* A recording has no end to wait for, so every so often it passes on what it has, and takes a few more stacks. */
static void keep_up(sc_trainer *trainer) {
    trainer->upkeep_at_ns = trainer->loop.ledger.totals.at_ns;
    for (int kind = 0; kind < SC_SPAN_COUNT; kind++)
        if (trainer->short_spans[kind] > SC_SHORT_SPANS_WITH_STACK - SHORT_SPANS_IN_UPKEEP)
            trainer->short_spans[kind] = SC_SHORT_SPANS_WITH_STACK - SHORT_SPANS_IN_UPKEEP;
    sc_trainer_tell_language(trainer, SC_MOMENT_HOLD);
}

static void read_reserves(sc_trainer *trainer) {
    trainer->in_moment = true;
    sc_reserves reserves = trainer->language->reserves();
    trainer->in_moment = false;
    reserves.memory_bytes += sc_host_resident_bytes();
    sc_settling_add_reserves(&trainer->window.settling, &trainer->window.so_far, &reserves);
}

/* If the step's end would be an edge of the window, the device is synchronised first. */
static void at_boundary(void *context, const sc_step_record *step, bool is_tentative) {
    sc_trainer *trainer = context;
    const sc_control *control = sc_output_control;
    if (sc_trainer_marks_device(trainer))
        sc_device_marks_boundary(&trainer->device);
    sc_step_record with_phases; /* which a step otherwise gets only when it is closed */
    if (control && sc_settling_is_in_reach(&trainer->window.so_far, control)) {
        with_phases = sc_loop_tail(&trainer->loop);
        with_phases.samples = step->samples;
        step = &with_phases;
    }
    trainer->boundary_is_edge = control && !is_tentative && sc_window_is_edge(&trainer->window, control, step);
    if (trainer->boundary_is_edge && !control->recording) {
        sc_trainer_tell_language(trainer, SC_MOMENT_SYNCHRONISE);
        sc_trainer_catch_up(trainer);
    }
}

static void closed(void *context, const sc_step_record *step, const sc_step_work *work) {
    sc_trainer *trainer = context;
    sc_ledger *ledger = &trainer->loop.ledger;
    sc_control *control = sc_output_control;
    if (!control)
        return;
    if (trainer->window.stage == SC_STAGE_TRACING) {
        trace_next_step(trainer, control);
        return;
    }
    bool has_work = work->values || work->environment_ns || work->acting_ns;
    sc_output_write(SC_RECORD_STEP, step, sizeof *step, work, has_work ? sizeof *work : 0);
    sc_window_count(&trainer->window, control, step);
    if (sc_settling_is_in_reach(&trainer->window.so_far, control))
        read_reserves(trainer);
    if (trainer->window.stage == SC_STAGE_MEASURING)
        sc_hook_cost_step(&trainer->hook_cost, trainer->language);
    sc_device_marks_close(&trainer->device, trainer->boundary_is_edge && !control->recording);
    sc_trainer_tell_listener(trainer, SC_EVENT_STEP_ENDED, SC_SPAN_COUNT);

    bool early = trainer->window.total_steps <= EARLY_STEPS;
    if (early)
        sc_trainer_tell_language(trainer, SC_MOMENT_EARLY_STEP);
    if (trainer->boundary_is_edge)
        cross_edge(trainer, control);
    else if (ledger->totals.at_ns - trainer->clocks_at_ns > CLOCKS_PERIOD_NS)
        write_clocks(trainer);
    if (early || trainer->boundary_is_edge) /* what was just done belongs to no step */
        sc_ledger_leave_out(ledger, INT64_MAX, sc_trainer_read_clock(trainer));
    else if (control->recording && ledger->totals.at_ns - trainer->upkeep_at_ns > UPKEEP_PERIOD_NS)
        keep_up(trainer);
    if (trainer->device.language && trainer->window.stage == SC_STAGE_MEASURING && sc_trainer_is_timing(trainer))
        sc_device_marks_begin(&trainer->device, ledger->phase);
}

void sc_trainer_reset(sc_trainer *trainer) {
    size_t kept = offsetof(sc_trainer, thread);
    memset((char *)trainer + kept, 0, sizeof *trainer - kept);
    trainer->loop.at_boundary = at_boundary;
    trainer->loop.closed = closed;
    trainer->loop.context = trainer;
    sc_trainer_take_thread(trainer);
    sc_loop_start(&trainer->loop, sc_clock_ns());
}

void sc_trainer_finish(sc_trainer *trainer) {
    if (!sc_trainer_is_recording(trainer) || trainer->window.stage == SC_STAGE_TRACING)
        return;
    trainer->boundary_is_edge = false;
    sc_loop_finish(&trainer->loop);
    if (trainer->window.total_steps && sc_trainer_is_timing(trainer))
        write_clocks(trainer);
    const sc_control *control = sc_output_control;
    if (!trainer->window.total_steps || !control || !control->recording)
        return;
    sc_trainer_catch_up(trainer);
    sc_step_record tail = sc_loop_tail(&trainer->loop);
    sc_output_write(SC_RECORD_TAIL, &tail, sizeof tail, NULL, 0);
}
