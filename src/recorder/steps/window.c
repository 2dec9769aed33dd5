#include "recorder/steps/window.h"

#include <unistd.h>

bool sc_window_is_edge(const sc_window_state *window, const sc_control *control, const sc_step_record *step) {
    if (window->stage == SC_STAGE_WARMUP)
        return window->total_steps + 1 >= control->warmup_steps;
    if (window->stage == SC_STAGE_TRACING || control->recording)
        return false;
    int64_t steps = window->steps + 1, samples = window->samples + step->samples;
    if (window->gated)
        return steps >= control->allowed_steps && (!samples || samples >= control->allowed_samples);
    return steps >= control->window_steps && (!samples || samples >= control->window_samples) &&
           window->active_ns + (step->end_ns - step->start_ns) >= control->window_ns;
}

static sc_trainer_slot *claim_slot(sc_control *control) {
    static sc_trainer_slot unseen; /* for trainers past the launcher's limit, which are still recorded */
    uint32_t index = control->trainers++;
    sc_trainer_slot *slot = index < SC_MAX_TRAINERS ? &control->slots[index] : &unseen;
    slot->pid = getpid();
    return slot;
}

void sc_window_count(sc_window_state *window, sc_control *control, const sc_step_record *step) {
    if (!window->slot)
        window->slot = claim_slot(control);
    window->total_steps++;
    if (window->stage == SC_STAGE_MEASURING) {
        window->steps++;
        window->samples += step->samples;
        window->active_ns += step->end_ns - step->start_ns;
    }
    atomic_store_explicit(&window->slot->total_steps, window->total_steps, memory_order_relaxed);
    atomic_store_explicit(&window->slot->steps, window->steps, memory_order_relaxed);
    atomic_store_explicit(&window->slot->samples, window->samples, memory_order_relaxed);
    atomic_store_explicit(&window->slot->active_ns, window->active_ns, memory_order_relaxed);
}

void sc_window_hold(sc_control *control) {
    control->held_pid = getpid();
    uint32_t released = control->releases;
    control->holds = released + 1;
    sc_control_signal(&control->events);
    while (control->releases == released)
        sc_control_wait(&control->releases, released, 1000000000);
}
