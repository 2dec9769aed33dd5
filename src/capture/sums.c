#include "capture/sums.h"

#include <math.h>

void sc_sums_add_step(sc_step_sums_record *sums, const sc_step_record *step, const sc_step_work *work) {
    if (step->number <= SC_HISTORY_WARMUP_STEPS) {
        *sums = (sc_step_sums_record){0};
        return;
    }
    sums->steps++;
    sums->fetch_ns += (double)step->fetch_ns;
    sums->tokens += (double)work->tokens;
    sums->positions += (double)work->positions;
    sums->values += (double)work->values;
    sums->environment_steps += (double)work->environment_steps;
    sums->environment_ns += (double)work->environment_ns;
    sums->acting_ns += (double)work->acting_ns;
    sums->environment_calls += work->environment_calls;
    sums->work_flags |= work->flags;
    for (int i = 0; i < SC_TALLY_COUNT; i++) {
        sc_tally_sum *tally = &sums->tallies[i];
        if (!step->tally[i])
            continue;
        tally->total += step->tally[i];
        tally->last_step = (double)step->number;
        tally->first_step = tally->steps++ ? tally->first_step : tally->last_step;
    }
}

void sc_sums_add_loss(sc_non_finite_record *sums, double step, bool is_estimate, double loss) {
    if (step > sums->latest_step) {
        sums->since_step = sums->last_step == sums->latest_step ? sums->since_step : 0;
        sums->latest_step = step;
        sums->steps++;
    }
    if (isfinite(loss) || sums->last_step == sums->latest_step)
        return;
    sums->last_step = sums->latest_step;
    if (!sums->bad_steps++) {
        sums->first_step = sums->last_step;
        sums->first_loss = loss;
    }
    if (!sums->since_step) {
        sums->since_step = sums->last_step;
        sums->has_estimates |= is_estimate;
    }
}

void sc_sums_add_late_loss(sc_non_finite_record *sums, const sc_step_record *later, const sc_loss_record *loss) {
    double behind =
        ((double)later->start_ns - (double)loss->at_ns) / fmax(1, (double)(later->end_ns - later->start_ns));
    sc_sums_add_loss(sums, fmax(1, (double)later->number - ceil(behind)), true, loss->value);
}

void sc_sums_add_next_loss(sc_non_finite_record *sums, const sc_history *history, const sc_loss_record *loss) {
    int64_t number = history->steps + 1, oldest = number > SC_HISTORY_RECENT ? number - SC_HISTORY_RECENT : 1;
    while (number > oldest && loss->at_ns <= history->recent[(number - 1) % SC_HISTORY_RECENT].record.end_ns)
        number--;
    const sc_step_record *step = &history->recent[number % SC_HISTORY_RECENT].record;
    if (number > 1 && number == oldest && loss->at_ns < step->start_ns)
        sc_sums_add_late_loss(sums, step, loss);
    else
        sc_sums_add_loss(sums, (double)number, false, loss->value);
}

static bool is_amount(double value, double most) {
    return value >= 0 && value <= most;
}

bool sc_sums_read_device_step(const sc_record *record, sc_device_step_record *out) {
    if (record->type != SC_RECORD_DEVICE_STEP)
        return false;
    sc_record_take(record, out, sizeof *out);
    bool sound = is_amount((double)out->end_ns, 0x1p60) && is_amount((double)out->passed_ns, 0x1p60) &&
                 is_amount(out->steps - 1, 0x1p48) && is_amount(out->cost_ns, 0x1p60) &&
                 is_amount(out->idle_after_waits_ns, 0x1p60) && is_amount(out->read_ns, 0x1p60) &&
                 is_amount(out->read_busy_ns, 0x1p60);
    for (const sc_device_phase *phase = out->phases; phase < out->phases + SC_PHASE_COUNT; phase++)
        sound = sound && is_amount(phase->host_ns, 0x1p58) && is_amount(phase->device_ns, 0x1p58) &&
                is_amount(phase->idle_ns, phase->device_ns) && is_amount(phase->maybe_busy_ns, phase->idle_ns) &&
                is_amount(phase->maybe_idle_ns, phase->device_ns);
    return sound;
}

void sc_sums_add_device_step(sc_device_step_record *sum, const sc_device_step_record *step) {
    sum->end_ns = step->end_ns;
    sum->passed_ns = step->passed_ns;
    sum->steps += step->steps;
    sum->cost_ns += step->cost_ns;
    sum->read_ns += step->read_ns;
    sum->read_busy_ns += step->read_busy_ns;
    sum->idle_after_waits_ns += step->idle_after_waits_ns;
    for (int i = 0; i < SC_PHASE_COUNT; i++) {
        sum->phases[i].host_ns += step->phases[i].host_ns;
        sum->phases[i].device_ns += step->phases[i].device_ns;
        sum->phases[i].idle_ns += step->phases[i].idle_ns;
        sum->phases[i].maybe_busy_ns += step->phases[i].maybe_busy_ns;
        sum->phases[i].maybe_idle_ns += step->phases[i].maybe_idle_ns;
    }
}

bool sc_sums_read_stack(const sc_record *record, sc_stack_sum_record *out) {
    if (record->type == SC_RECORD_SAMPLE) {
        sc_sample_record r;
        sc_record_take(record, &r, sizeof r);
        *out = (sc_stack_sum_record){r.at_ns,
                                     r.frame,
                                     .kind = (uint8_t)r.phase,
                                     .ns = r.cost_ns,
                                     .running_ticks = r.running_ticks,
                                     r.waiting_ticks,
                                     .gil_ticks = r.gil_ticks};
    } else if (record->type == SC_RECORD_SPAN) {
        sc_span_record r;
        sc_record_take(record, &r, sizeof r);
        double ns = (double)r.duration_ns;
        *out = (sc_stack_sum_record){r.end_ns, r.frame, true, (uint8_t)r.kind, r.detail, ns, .calls = 1, ns};
    } else if (record->type == SC_RECORD_STACK_SUM) {
        sc_record_take(record, out, sizeof *out);
    } else {
        return false;
    }
    return out->kind < (out->is_call ? SC_SPAN_COUNT : SC_PHASE_COUNT) && is_amount((double)out->at_ns, 0x1p60) &&
           is_amount(out->ns, 0x1p60) && is_amount(out->longest_ns, 0x1p60) && is_amount(out->calls, 0x1p48) &&
           is_amount(out->running_ticks, 0x1p48) && is_amount(out->waiting_ticks, 0x1p48) &&
           is_amount(out->gil_ticks, out->waiting_ticks);
}

static uint64_t key_of(const sc_stack_sum_record *sum) {
    return (uint64_t)sum->frame << 32 | (uint64_t)sum->detail << 16 | (uint64_t)sum->kind << 8 | sum->is_call;
}

static double weight_of(const sc_stack_sum_record *sum) {
    return sum->is_call ? sum->ns : (sum->running_ticks + sum->waiting_ticks) * SC_RUNNING_TICK_NS;
}

static int by_key(const void *a, const void *b) {
    const sc_stack_sum_record *left = a, *right = b;
    return key_of(left) != key_of(right) ? SC_ORDER(key_of(left), key_of(right)) : SC_ORDER(left->at_ns, right->at_ns);
}

static int heaviest_first(const void *a, const void *b) {
    return weight_of(a) != weight_of(b) ? SC_ORDER(weight_of(b), weight_of(a)) : by_key(a, b);
}

static int earliest_first(const void *a, const void *b) {
    const sc_stack_sum_record *left = a, *right = b;
    return left->at_ns != right->at_ns ? SC_ORDER(left->at_ns, right->at_ns) : by_key(a, b);
}

static size_t add_alike(sc_stack_sum_record *sums, size_t count, int64_t last_step_ns) {
    qsort(sums, count, sizeof *sums, by_key);
    sc_stack_sum_record *sum = sums;
    for (const sc_stack_sum_record *next = sums + 1; next < sums + count; next++) {
        if (key_of(next) != key_of(sum) || (next->at_ns > last_step_ns) != (sum->at_ns > last_step_ns)) {
            *++sum = *next;
            continue;
        }
        sum->at_ns = next->at_ns;
        sum->ns += next->ns;
        sum->running_ticks += next->running_ticks;
        sum->waiting_ticks += next->waiting_ticks;
        sum->gil_ticks += next->gil_ticks;
        sum->calls += next->calls;
        sum->longest_ns = fmax(sum->longest_ns, next->longest_ns);
    }
    return (size_t)(sum - sums) + 1;
}

size_t sc_sums_merge_stacks(sc_stack_sum_record *sums, size_t count, int64_t last_step_ns) {
    if (!count)
        return 0;
    count = add_alike(sums, count, last_step_ns);
    if (count > SC_MOST_STACK_SUMS) {
        qsort(sums, count, sizeof *sums, heaviest_first);
        for (size_t i = SC_MOST_STACK_SUMS; i < count; i++)
            sums[i].frame = sums[i].detail = 0;
        count = add_alike(sums, count, last_step_ns);
    }
    qsort(sums, count, sizeof *sums, earliest_first);
    return count;
}
