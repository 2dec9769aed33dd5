#include "evidence/steps/device_steps.h"

#include <math.h>

#include "capture/sums.h"

static const double least_read_ns = 1e9;

double sc_phases_total(const double *by_phase) {
    double total = 0;
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
        total += by_phase[phase];
    return total;
}

static sc_device_step_record sum_between(const sc_process *process, int64_t from_ns, int64_t to_ns) {
    sc_device_step_record sum = {0};
    SC_EACH (step, &process->device_steps)
        if (step->end_ns > from_ns && step->end_ns <= to_ns)
            sc_sums_add_device_step(&sum, step);
    return sum;
}

/* A bounded run waits for the device before its window, so its first step is like no other. */
static int64_t first_step_end_ns(const sc_evidence *evidence, const sc_process *process) {
    const sc_step_record *first = &process->steps.items[evidence->warmup].record;
    return evidence->is_recording || evidence->measured < 2 ? evidence->window_start_ns : first->end_ns;
}

static sc_device_step_record sum_window(const sc_evidence *evidence, const sc_process *process) {
    return sum_between(process, first_step_end_ns(evidence, process),
                       process->steps.items[evidence->warmup + evidence->measured - 1].record.end_ns);
}

/* In nanoseconds a step. */
static sc_device_split split_of(const sc_device_step_record *sum) {
    double steps = fmax(sum->steps, 1);
    sc_device_split split = {sum->steps, .idle_after_waits = sum->idle_after_waits_ns / steps,
                             .utilisation =
                                 sum->read_ns >= least_read_ns ? fmin(1, sum->read_busy_ns / sum->read_ns) : NAN};
    for (int i = 0; i < SC_PHASE_COUNT; i++) {
        const sc_device_phase *phase = &sum->phases[i];
        split.busy[i] = (phase->device_ns - phase->idle_ns) / steps;
        split.idle[i] = phase->idle_ns / steps;
        split.maybe_idle[i] = fmin(split.busy[i], phase->maybe_idle_ns / steps);
        split.maybe_busy[i] = phase->maybe_busy_ns / steps;
    }
    return split;
}

static sc_device_split as_shares(sc_device_split split) {
    double total = sc_phases_total(split.busy) + sc_phases_total(split.idle);
    if (total <= 0)
        return (sc_device_split){0};
    double *const parts[] = {split.busy, split.idle, split.maybe_idle, split.maybe_busy};
    for (size_t i = 0; i < SC_COUNT(parts); i++)
        for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
            parts[i][phase] /= total;
    split.step_s = 1e-9 * total;
    split.idle_after_waits = fmin(split.idle_after_waits / total, sc_phases_total(split.idle));
    return split;
}

/* The host waits in these for a device that has more to do. */
static bool follows_device(sc_phase phase) {
    return phase == SC_PHASE_FORWARD || phase == SC_PHASE_BACKWARD || phase == SC_PHASE_OPTIMIZER ||
           phase == SC_PHASE_HOST_SYNC;
}

/* The device's work in these comes only in some steps, so the timed ones may hold too much or too little of it. */
static bool is_occasional(sc_phase phase) {
    return phase == SC_PHASE_DATA || phase == SC_PHASE_EVALUATION || phase == SC_PHASE_CHECKPOINT ||
           phase == SC_PHASE_COMPILE;
}

static double fitted_ns(const sc_device_split *split, sc_phase phase) {
    return split->idle[phase] + (is_occasional(phase) ? split->busy[phase] : 0);
}

static void refit(sc_device_split *split, sc_phase phase, double ns) {
    double before_ns = fitted_ns(split, phase), factor = before_ns > 0 ? ns / before_ns : 0;
    split->idle[phase] = before_ns > 0 ? factor * split->idle[phase] : ns;
    split->maybe_busy[phase] = before_ns > 0 || phase != SC_PHASE_EVALUATION ? factor * split->maybe_busy[phase] : ns;
    split->busy[phase] *= is_occasional(phase) ? factor : 1;
    split->maybe_idle[phase] *= is_occasional(phase) ? factor : 1;
}

/* The host's clock covers every step, and also the phases that get no events of their own. Where it gives a phase more
 * than the timed steps did, the device lost that too: in a rare checkpoint, say. Where it gives less, the device lost
 * less by that amount or, at most, in that proportion. Either goes only as far as the device has time to spare. */
static void fit_to_host(sc_device_split *split, const sc_device_step_record *sum, const double *host_ns) {
    double timed_ns = sc_phases_total(split->busy) + sc_phases_total(split->idle);
    double idle_part = sc_phases_total(split->idle) / fmax(timed_ns, 1), spare_ns = sc_phases_total(host_ns) - timed_ns;
    double least_ns[SC_PHASE_COUNT], more_ns[SC_PHASE_COUNT];
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++) {
        double seen_ns = sum->phases[phase].host_ns / sum->steps, gap_ns = host_ns[phase] - seen_ns;
        double ns = fitted_ns(split, phase);
        least_ns[phase] = fmax(0, ns + fmin(0, gap_ns));
        more_ns[phase] = gap_ns >= 0 ? gap_ns * (follows_device(phase) ? idle_part : 1)
                                     : fmax(0, ns * host_ns[phase] / seen_ns - least_ns[phase]);
        spare_ns += ns - least_ns[phase];
    }
    double part = fmin(1, fmax(0, spare_ns) / fmax(sc_phases_total(more_ns), 1));
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++)
        refit(split, phase, least_ns[phase] + part * more_ns[phase]);
}

sc_device_split sc_device_split_of(const sc_evidence *evidence, const sc_rank *rank) {
    sc_device_step_record sum = sum_window(evidence, rank->process);
    if (!sum.steps)
        return (sc_device_split){0};
    double host_ns[SC_PHASE_COUNT];
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
        host_ns[phase] = 1e9 * rank->phase_share[phase] * rank->seconds / evidence->counted_steps;
    sc_device_split split = split_of(&sum);
    fit_to_host(&split, &sum, host_ns);
    return as_shares(split);
}

sc_device_split sc_device_split_since(const sc_process *process, int64_t from_ns) {
    sc_device_step_record sum = sum_between(process, from_ns, INT64_MAX);
    return as_shares(split_of(&sum));
}

void sc_device_split_correct(sc_device_split *split, double more) {
    const double *guesses = more > 0 ? split->maybe_busy : split->maybe_idle;
    double reach = sc_phases_total(guesses), moved = copysign(fmin(fabs(more), reach), more);
    for (int phase = 0; phase < SC_PHASE_COUNT && reach > 0; phase++) {
        double part = moved * guesses[phase] / reach;
        split->busy[phase] = fmax(0, split->busy[phase] + part);
        split->idle[phase] = fmax(0, split->idle[phase] - part);
    }
    split->idle_after_waits = fmin(split->idle_after_waits - fmin(0, moved), sc_phases_total(split->idle));
    memset(split->maybe_busy, 0, sizeof split->maybe_busy);
    memset(split->maybe_idle, 0, sizeof split->maybe_idle);
}

double sc_device_refill_s(const sc_evidence *evidence) {
    const sc_process *lead = evidence->lead;
    sc_device_step_record first = sum_between(lead, evidence->window_start_ns, first_step_end_ns(evidence, lead));
    sc_device_step_record rest = sum_window(evidence, lead);
    if (!first.steps || !rest.steps)
        return NAN;
    return 1e-9 * fmax(0, sc_phases_total(split_of(&first).idle) - sc_phases_total(split_of(&rest).idle));
}
