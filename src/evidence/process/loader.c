#include "evidence/process/loader.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "capture/holders.h"
#include "capture/sums.h"

enum { LARGEST_ID = 1 << 20, MOST_FOLDED_SAMPLES = 1 << 19 };
static const int64_t largest_ns = (int64_t)1 << 60; /* sums and differences of a few cannot overflow */

static bool is_time(int64_t ns) {
    return ns >= 0 && ns < largest_ns;
}

static bool has_frame(sc_loader *l, uint32_t id) {
    sc_frame unknown = l->process->frames.items[0];
    while (l->is_past_gap && id <= LARGEST_ID && l->process->frames.count <= id)
        *SC_PUSH(l->arena, &l->process->frames) = unknown;
    return id < l->process->frames.count;
}

/* The steps before the gap are then left to the history, as folded ones are. */
static void resume_at(sc_loader *l, int64_t number) {
    sc_process *process = l->process;
    sc_loader_assign_losses(l, 0);
    process->lost_steps += number - 1 - sc_process_total_steps(process);
    process->folded_steps = number - 1;
    process->steps.count = l->losses.count = 0;
    process->window_start_step = 0;
}

static bool add_step(sc_loader *l, const sc_record *record) {
    sc_step step = {0};
    const sc_step_record *r = &step.record;
    sc_bytes rest = sc_record_take(record, &step.record, sizeof step.record);
    sc_record_take(&(sc_record){record->type, rest.bytes, rest.length}, &step.work, sizeof step.work);
    if (!sc_step_is_sound(r))
        return false;
    sc_process *process = l->process;
    if (r->number == 1) { /* a marker has taken over */
        process->steps.count = process->folded_steps = process->window_start_step = process->window_end_step = 0;
        process->non_finite = (sc_non_finite_record){0};
    }
    if (l->is_past_gap && r->number > sc_process_total_steps(process) + 1 && r->number <= SC_MOST_STEPS)
        resume_at(l, r->number);
    if (r->number != sc_process_total_steps(process) + 1)
        return false;
    *SC_PUSH(l->arena, &process->steps) = step;
    sc_sums_add_step(&process->step_sums, r, &step.work);
    return true;
}

static bool add_function(sc_loader *l, const sc_record *record) {
    sc_function_record fixed;
    sc_bytes names = sc_record_take(record, &fixed, sizeof fixed);
    size_t name_length = strnlen(names.bytes, names.length);
    if (!fixed.id || fixed.id > LARGEST_ID || name_length == names.length)
        return false;
    sc_function *function = SC_NEW(l->arena, sc_function), *unknown = l->process->functions.items[0];
    function->name = sc_utf8_repair(l->arena, sc_copy_bytes(l->arena, names.bytes, name_length));
    function->file = sc_copy_bytes(l->arena, names.bytes + name_length + 1, names.length - name_length - 1);
    while (l->process->functions.count <= fixed.id)
        *SC_PUSH(l->arena, &l->process->functions) = unknown;
    l->process->functions.items[fixed.id] = function;
    return true;
}

static bool add_frame(sc_loader *l, const sc_record *record) {
    sc_frame_record r;
    sc_process *process = l->process;
    sc_record_take(record, &r, sizeof r);
    if (l->is_past_gap && r.function >= process->functions.count)
        r.function = 0;
    if (r.id > LARGEST_ID || r.caller >= r.id || r.function >= process->functions.count)
        return false;
    sc_frame unknown = process->frames.items[0];
    while (process->frames.count <= r.id)
        *SC_PUSH(l->arena, &process->frames) = unknown;
    process->frames.items[r.id] = (sc_frame){r.caller, process->functions.items[r.function], (int)(r.line & INT32_MAX)};
    return true;
}

static bool add_fact(sc_loader *l, const sc_record *record) {
    sc_fact_record fixed;
    sc_bytes text = sc_record_take(record, &fixed, sizeof fixed);
    yyjson_val *data;
    if (!has_frame(l, fixed.frame) || sc_json_parse(l->arena, text.bytes, text.length, "", &data, NULL) != SC_OK)
        return false;
    sc_facts_add(l->arena, &l->process->facts, fixed.at_ns, fixed.frame, data);
    return true;
}

static bool add_fingerprints(sc_loader *l, const sc_record *record) {
    sc_fingerprints_record fixed;
    sc_bytes hashes = sc_record_take(record, &fixed, sizeof fixed);
    for (size_t at = 0; at + sizeof(uint64_t) <= hashes.length; at += sizeof(uint64_t)) {
        sc_fingerprint *added = SC_PUSH(l->arena, &l->process->fingerprints);
        added->at_ns = fixed.at_ns;
        memcpy(&added->hash, hashes.bytes + at, sizeof added->hash);
    }
    return true;
}

static bool add_act(sc_loader *l, const sc_record *record) {
    sc_act act = {0};
    const sc_act_record *r = &act.record;
    sc_bytes rest = sc_record_take(record, &act.record, sizeof act.record);
    if (!is_time(r->at_ns) || !has_frame(l, r->frame) || !has_frame(l, r->other_frame) ||
        r->subject >= SC_REHEARSAL_MOST_SUBJECTS ||
        (r->kind != SC_ACT_ORIGIN && r->other >= SC_REHEARSAL_MOST_SUBJECTS))
        return false;
    act.tail = rest.length ? memcpy(sc_arena_alloc(l->arena, rest.length + 2, 1), rest.bytes, rest.length) : "\0";
    act.tail_bytes = rest.length;
    *SC_PUSH(l->arena, &l->process->acts) = act;
    return true;
}

static bool add_sample(sc_loader *l, const sc_record *record) {
    sc_sample_record r;
    sc_record_take(record, &r, sizeof r);
    if (!has_frame(l, r.frame) || r.phase >= SC_PHASE_COUNT || r.gil_ticks > r.waiting_ticks)
        return false;
    *SC_PUSH(l->arena, &l->process->samples) = (sc_sample){r};
    return true;
}

static bool add_holder(sc_loader *l, const sc_record *record) {
    sc_holder_record r;
    if (!sc_holders_read(record, &r) || !has_frame(l, r.frame))
        return false;
    *SC_PUSH(l->arena, &l->process->holders) = r;
    return true;
}

static bool add_span(sc_loader *l, const sc_record *record) {
    sc_span_record r;
    sc_record_take(record, &r, sizeof r);
    if (!has_frame(l, r.frame) || !is_time(r.end_ns) || !is_time(r.duration_ns))
        return false;
    *SC_PUSH(l->arena, &l->process->spans) = r;
    return true;
}

/* Samples come back as the fewest that can hold their ticks. */
static bool add_stack_sum(sc_loader *l, const sc_record *record) {
    sc_process *process = l->process;
    sc_stack_sum_record r;
    if (!sc_sums_read_stack(record, &r) || !has_frame(l, r.frame))
        return false;
    if (r.is_call)
        *SC_PUSH(l->arena, &process->folded_calls) = r;
    while (!r.is_call && r.running_ticks + r.waiting_ticks > 0) {
        double running = fmin(r.running_ticks, UINT16_MAX), waiting = fmin(r.waiting_ticks, UINT16_MAX);
        double cost_ns = fmin(r.ns, UINT32_MAX), gil = fmin(r.gil_ticks, waiting);
        if (process->samples.count >= MOST_FOLDED_SAMPLES)
            return false;
        *SC_PUSH(l->arena, &process->samples) = (sc_sample){
            {r.at_ns, r.frame, (uint16_t)running, (uint16_t)waiting, r.kind, (uint32_t)cost_ns, (uint32_t)gil}};
        r.running_ticks -= running;
        r.waiting_ticks -= waiting;
        r.gil_ticks -= gil;
        r.ns -= cost_ns;
    }
    return true;
}

/* Whether the record begins with that many bytes of doubles that could be counts or times. */
static bool has_amounts(const sc_record *record, size_t bytes) {
    bool sound = record->bytes >= bytes;
    for (size_t at = 0; sound && at < bytes; at += sizeof(double)) {
        double value;
        memcpy(&value, record->payload + at, sizeof value);
        sound = value >= 0 && value < 0x1p60;
    }
    return sound;
}

static bool add_step_sums(sc_loader *l, const sc_record *record) {
    if (!has_amounts(record, offsetof(sc_step_sums_record, work_flags)))
        return false;
    sc_record_take(record, &l->process->step_sums, sizeof l->process->step_sums);
    l->process->lacks_sums = false;
    return true;
}

static bool add_non_finite(sc_loader *l, const sc_record *record) {
    if (!has_amounts(record, offsetof(sc_non_finite_record, first_loss)))
        return false;
    sc_record_take(record, &l->process->non_finite, sizeof l->process->non_finite);
    return true;
}

static bool add_clocks(sc_loader *l, const sc_record *record) {
    sc_clocks_record r;
    sc_record_take(record, &r, sizeof r);
    if (!is_time(r.at_ns) || !is_time(r.cpu_ns) || !is_time(r.run_queue_ns))
        return false;
    *SC_PUSH(l->arena, &l->process->clocks) = r;
    return true;
}

static bool add_resources(sc_loader *l, const sc_record *record) {
    sc_resources_record r;
    sc_record_take(record, &r, sizeof r);
    if (!is_time(r.at_ns) || !is_time(r.tree_cpu_ns) || !is_time(r.machine_busy_ns))
        return false;
    *SC_PUSH(l->arena, &l->process->resources) = r;
    return true;
}

static bool add_logged_loss(sc_loader *l, const sc_record *record) {
    sc_logged_loss_record r;
    sc_record_take(record, &r, sizeof r);
    if (!is_time(r.at_ns) || !is_time(r.step))
        return false;
    *SC_PUSH(l->arena, &l->process->logged_losses) = r;
    return true;
}

static bool add_user_span(sc_loader *l, const sc_record *record) {
    sc_user_span_record r;
    sc_record_take(record, &r, sizeof r);
    if (!is_time(r.end_ns) || !is_time(r.duration_ns))
        return false;
    *SC_PUSH(l->arena, &l->process->user_spans) = r;
    return true;
}

static bool add_device(sc_loader *l, const sc_record *record) {
    sc_device_record r;
    sc_record_take(record, &r, sizeof r);
    if (!is_time(r.at_ns))
        return false;
    *SC_PUSH(l->arena, &l->process->devices) = r;
    return true;
}

static bool add_device_step(sc_loader *l, const sc_record *record) {
    sc_device_step_record r;
    if (!sc_sums_read_device_step(record, &r))
        return false;
    *SC_PUSH(l->arena, &l->process->device_steps) = r;
    return true;
}

static bool add_window(sc_loader *l, const sc_record *record) {
    sc_window_record r;
    sc_record_take(record, &r, sizeof r);
    if (r.after_step < 1)
        return false;
    *(r.is_end ? &l->process->window_end_step : &l->process->window_start_step) = r.after_step;
    return true;
}

static bool add_loss(sc_loader *l, const sc_record *record) {
    sc_record_take(record, SC_PUSH(l->arena, &l->losses), sizeof(sc_loss_record));
    return true;
}

bool sc_loader_add(sc_loader *l, const sc_record *record) {
    static bool (*const adders[])(sc_loader *, const sc_record *) = {
        [SC_RECORD_STEP] = add_step,
        [SC_RECORD_WINDOW] = add_window,
        [SC_RECORD_LOSS] = add_loss,
        [SC_RECORD_FACT] = add_fact,
        [SC_RECORD_FUNCTION] = add_function,
        [SC_RECORD_FRAME] = add_frame,
        [SC_RECORD_SAMPLE] = add_sample,
        [SC_RECORD_SPAN] = add_span,
        [SC_RECORD_CLOCKS] = add_clocks,
        [SC_RECORD_FINGERPRINTS] = add_fingerprints,
        [SC_RECORD_RESOURCES] = add_resources,
        [SC_RECORD_LOGGED_LOSS] = add_logged_loss,
        [SC_RECORD_USER_SPAN] = add_user_span,
        [SC_RECORD_DEVICE] = add_device,
        [SC_RECORD_STEP_SUMS] = add_step_sums,
        [SC_RECORD_STACK_SUM] = add_stack_sum,
        [SC_RECORD_NON_FINITE] = add_non_finite,
        [SC_RECORD_DEVICE_STEP] = add_device_step,
        [SC_RECORD_HOLDER] = add_holder,
        [SC_RECORD_ACT] = add_act,
    };
    return record->type >= SC_COUNT(adders) || !adders[record->type] || adders[record->type](l, record);
}

static int by_time(const void *a, const void *b) {
    return SC_ORDER(((const sc_loss_record *)a)->at_ns, ((const sc_loss_record *)b)->at_ns);
}

typedef struct {
    double sum;
    int count;
    bool scaled;
} loss_total;

/* Micro-batches whose losses were divided add up to the step's loss; undivided ones are averaged. */
static double combined(const loss_total *total) {
    return total->scaled ? total->sum : total->sum / total->count;
}

void sc_loader_assign_losses(sc_loader *l, size_t first_step) {
    SC_SORT(&l->losses, by_time);
    sc_non_finite_record *non_finite = &l->process->non_finite;
    size_t next = 0;
    for (size_t i = first_step; i < l->process->steps.count; i++) {
        sc_step *step = &l->process->steps.items[i];
        while (i == first_step && step->record.number > 1 && next < l->losses.count &&
               l->losses.items[next].at_ns < step->record.start_ns)
            sc_sums_add_late_loss(non_finite, &step->record, &l->losses.items[next++]);
        loss_total first = {0}, second = {0}, marked = {0};
        for (; next < l->losses.count && l->losses.items[next].at_ns <= step->record.end_ns; next++) {
            const sc_loss_record *loss = &l->losses.items[next];
            sc_sums_add_loss(non_finite, (double)step->record.number, false, loss->value);
            loss_total *total = loss->flags & SC_LOSS_MARKER      ? &marked
                                : loss->flags & SC_LOSS_SECONDARY ? &second
                                                                  : &first;
            *total = (loss_total){total->sum + loss->value, total->count + 1,
                                  total->scaled || (loss->flags & SC_LOSS_SCALED)};
        }
        const loss_total *chosen = marked.count ? &marked : first.count ? &first : &second;
        step->has_loss = chosen->count;
        step->loss = chosen->count ? combined(chosen) : NAN;
        step->has_second_loss = chosen == &first && second.count;
        step->second_loss = step->has_second_loss ? combined(&second) : NAN;
    }
    for (; next < l->losses.count && !l->process->window_end_step; next++) /* of a step that a crash cut short */
        sc_sums_add_loss(non_finite, (double)sc_process_total_steps(l->process) + 1, false,
                         l->losses.items[next].value);
}

double sc_loader_first_loss(sc_arena *arena, const sc_history *history) {
    sc_step first = {.record = {.number = 1, .end_ns = (int64_t)fmin(fmax(history->first.end_ns, -0x1p62), 0x1p62)}};
    sc_process only_first = {.steps = {&first, 1, 1}};
    sc_loader l = {arena, &only_first};
    for (size_t i = 0; i < history->loss_count; i++)
        *SC_PUSH(arena, &l.losses) = history->first_losses[i];
    sc_loader_assign_losses(&l, 0);
    return first.loss;
}
