#include "recorder/steps/window.h"

#include <unistd.h>

#include "platform/self.h"

static int64_t fewest_steps(const sc_window_state *window, const sc_control *control) {
    int64_t enough = !control->settles       ? 0
                     : control->trainers > 1 ? control->agreed_steps
                                             : sc_settling_enough_steps(&window->settling, &window->so_far, control, 0);
    return enough ? enough : control->window_steps;
}

/* Ranks must end together, or their traces would not match. So once all have settled, they agree on a later step. */
static void agree(const sc_window_state *window, sc_control *control) {
    int64_t agreed = 0, none = 0;
    window->slot->enough_steps = sc_settling_enough_steps(&window->settling, &window->so_far, control, 1);
    if (control->trainers < control->expected_trainers || control->trainers > SC_MAX_TRAINERS)
        return;
    for (uint32_t i = 0; i < control->trainers; i++) {
        int64_t enough = control->slots[i].enough_steps;
        if (!enough)
            return;
        agreed = enough > agreed ? enough : agreed;
    }
    atomic_compare_exchange_strong(&control->agreed_steps, &none, agreed);
}

static void add_step(sc_window_state *window, const sc_control *control, const sc_step_record *step) {
    sc_look_ahead *so_far = &window->so_far;
    int64_t step_ns = step->end_ns - step->start_ns;
    window->total_steps++;
    if (control->look_ahead_ns || control->settles)
        sc_recurrences_add(&so_far->seen, step, window->total_steps);
    if (window->stage != SC_STAGE_MEASURING)
        return;
    window->samples += step->samples;
    so_far->steps++;
    so_far->active_ns += step_ns;
    so_far->longest_ns = step_ns > so_far->longest_ns ? step_ns : so_far->longest_ns;
    if (control->settles)
        sc_settling_add_step(&window->settling, so_far, step);
    if (so_far->steps < fewest_steps(window, control) || so_far->active_ns < control->window_ns ||
        (window->samples && window->samples < control->window_samples))
        so_far->since_ns = 0;
    else if (!so_far->since_ns)
        so_far->since_ns = so_far->active_ns > 0 ? so_far->active_ns : 1;
}

bool sc_window_is_edge(const sc_window_state *window, const sc_control *control, const sc_step_record *step) {
    if (window->stage == SC_STAGE_WARMUP)
        return window->total_steps + 1 >= control->warmup_steps;
    if (window->stage != SC_STAGE_MEASURING || control->recording)
        return false;
    sc_window_state next = *window;
    add_step(&next, control, step);
    if (window->gated)
        return next.so_far.steps >= control->allowed_steps &&
               (!next.samples || next.samples >= control->allowed_samples);
    return next.so_far.since_ns && (!control->look_ahead_ns || sc_look_ahead_is_over(&next.so_far, control));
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
    add_step(window, control, step);
    if (control->settles && control->trainers > 1)
        agree(window, control);
    if (control->look_ahead_ns)
        window->slot->looks_ahead = window->so_far.since_ns;
    atomic_store_explicit(&window->slot->total_steps, window->total_steps, memory_order_relaxed);
    atomic_store_explicit(&window->slot->steps, window->so_far.steps, memory_order_relaxed);
    atomic_store_explicit(&window->slot->samples, window->samples, memory_order_relaxed);
    atomic_store_explicit(&window->slot->active_ns, window->so_far.active_ns, memory_order_relaxed);
}

bool sc_window_ended_early(const sc_window_state *window, const sc_control *control) {
    return window->so_far.steps < control->window_steps;
}

void sc_window_hold(sc_control *control) {
    control->held_pid = getpid();
    control->held_core = sc_self_core();
    uint32_t released = control->releases;
    control->holds = released + 1;
    sc_control_signal(&control->events);
    while (control->releases == released)
        sc_control_wait(&control->releases, released, 1000000000);
    sc_self_move_to_core(control->next_core);
}
