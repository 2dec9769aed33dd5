#include "evidence/process.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "capture/reader.h"

enum { LARGEST_ID = 1 << 20 };
static const int64_t largest_ns = (int64_t)1 << 60; /* sums and differences of a few cannot overflow */

typedef struct {
    sc_arena *arena;
    sc_process *process;
    SC_VECTOR(sc_loss_record) losses;
} loader;

static bool is_time(int64_t ns) {
    return ns >= 0 && ns < largest_ns;
}

static bool add_step(loader *l, const sc_record *record) {
    sc_step step = {0};
    const sc_step_record *r = &step.record;
    sc_record_take(record, &step.record, sizeof step.record);
    if (!is_time(r->start_ns) || !is_time(r->end_ns) || r->end_ns < r->start_ns || !is_time(r->samples))
        return false;
    int64_t rest_ns = r->end_ns - r->start_ns;
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
        if (!is_time(r->phase_ns[phase]) || (rest_ns -= r->phase_ns[phase]) < 0)
            return false;
    sc_process *process = l->process;
    if (r->number == 1) /* a marker has taken over */
        process->steps.count = process->window_start_step = process->window_end_step = 0;
    if (rest_ns || r->number != (int64_t)process->steps.count + 1)
        return false;
    *SC_PUSH(l->arena, &process->steps) = step;
    return true;
}

static bool add_function(loader *l, const sc_record *record) {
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

static bool add_frame(loader *l, const sc_record *record) {
    sc_frame_record r;
    sc_process *process = l->process;
    sc_record_take(record, &r, sizeof r);
    if (r.id > LARGEST_ID || r.caller >= r.id || r.function >= process->functions.count)
        return false;
    sc_frame unknown = process->frames.items[0];
    while (process->frames.count <= r.id)
        *SC_PUSH(l->arena, &process->frames) = unknown;
    process->frames.items[r.id] = (sc_frame){r.caller, process->functions.items[r.function], (int)(r.line & INT32_MAX)};
    return true;
}

static bool add_fact(loader *l, const sc_record *record) {
    sc_fact_record fixed;
    sc_bytes text = sc_record_take(record, &fixed, sizeof fixed);
    yyjson_val *data;
    if (fixed.frame >= l->process->frames.count ||
        sc_json_parse(l->arena, text.bytes, text.length, "", &data, NULL) != SC_OK)
        return false;
    sc_fact fact = {fixed.at_ns, fixed.frame, sc_json_string(data, "topic", ""), data};
    yyjson_val *id = sc_json_get(data, "id");
    SC_EACH (known, &l->process->facts) { /* a later fact replaces one with the same topic and id */
        if (sc_equal(known->topic, fact.topic) && (!id || yyjson_equals(id, sc_json_get(known->data, "id")))) {
            *known = fact;
            return true;
        }
    }
    *SC_PUSH(l->arena, &l->process->facts) = fact;
    return true;
}

static bool add_fingerprints(loader *l, const sc_record *record) {
    sc_fingerprints_record fixed;
    sc_bytes hashes = sc_record_take(record, &fixed, sizeof fixed);
    for (size_t at = 0; at + sizeof(uint64_t) <= hashes.length; at += sizeof(uint64_t)) {
        sc_fingerprint *added = SC_PUSH(l->arena, &l->process->fingerprints);
        added->at_ns = fixed.at_ns;
        memcpy(&added->hash, hashes.bytes + at, sizeof added->hash);
    }
    return true;
}

static bool add_sample(loader *l, const sc_record *record) {
    sc_sample_record r;
    sc_record_take(record, &r, sizeof r);
    if (r.frame >= l->process->frames.count || r.phase >= SC_PHASE_COUNT)
        return false;
    *SC_PUSH(l->arena, &l->process->samples) = (sc_sample){r};
    return true;
}

static bool add_span(loader *l, const sc_record *record) {
    sc_span_record r;
    sc_record_take(record, &r, sizeof r);
    if (r.frame >= l->process->frames.count || !is_time(r.end_ns) || !is_time(r.duration_ns))
        return false;
    *SC_PUSH(l->arena, &l->process->spans) = r;
    return true;
}

static bool add_clocks(loader *l, const sc_record *record) {
    sc_clocks_record r;
    sc_record_take(record, &r, sizeof r);
    if (!is_time(r.at_ns) || !is_time(r.cpu_ns) || !is_time(r.run_queue_ns))
        return false;
    *SC_PUSH(l->arena, &l->process->clocks) = r;
    return true;
}

static bool add_resources(loader *l, const sc_record *record) {
    sc_resources_record r;
    sc_record_take(record, &r, sizeof r);
    if (!is_time(r.at_ns) || !is_time(r.tree_cpu_ns) || !is_time(r.machine_busy_ns))
        return false;
    *SC_PUSH(l->arena, &l->process->resources) = r;
    return true;
}

static bool add_logged_loss(loader *l, const sc_record *record) {
    sc_logged_loss_record r;
    sc_record_take(record, &r, sizeof r);
    if (!is_time(r.at_ns) || !is_time(r.step))
        return false;
    *SC_PUSH(l->arena, &l->process->logged_losses) = r;
    return true;
}

static bool add_user_span(loader *l, const sc_record *record) {
    sc_user_span_record r;
    sc_record_take(record, &r, sizeof r);
    if (!is_time(r.end_ns) || !is_time(r.duration_ns))
        return false;
    *SC_PUSH(l->arena, &l->process->user_spans) = r;
    return true;
}

static bool add_device(loader *l, const sc_record *record) {
    sc_device_record r;
    sc_record_take(record, &r, sizeof r);
    if (!is_time(r.at_ns))
        return false;
    *SC_PUSH(l->arena, &l->process->devices) = r;
    return true;
}

static bool add_window(loader *l, const sc_record *record) {
    sc_window_record r;
    sc_record_take(record, &r, sizeof r);
    if (r.after_step < 1)
        return false;
    *(r.is_end ? &l->process->window_end_step : &l->process->window_start_step) = r.after_step;
    return true;
}

static bool add_loss(loader *l, const sc_record *record) {
    sc_record_take(record, SC_PUSH(l->arena, &l->losses), sizeof(sc_loss_record));
    return true;
}

/* False if the record cannot be right. One of an unknown type is skipped. */
static bool add_record(loader *l, const sc_record *record) {
    static bool (*const adders[])(loader *, const sc_record *) = {
        [SC_RECORD_STEP] = add_step,           [SC_RECORD_WINDOW] = add_window,
        [SC_RECORD_LOSS] = add_loss,           [SC_RECORD_FACT] = add_fact,
        [SC_RECORD_FUNCTION] = add_function,   [SC_RECORD_FRAME] = add_frame,
        [SC_RECORD_SAMPLE] = add_sample,       [SC_RECORD_SPAN] = add_span,
        [SC_RECORD_CLOCKS] = add_clocks,       [SC_RECORD_FINGERPRINTS] = add_fingerprints,
        [SC_RECORD_RESOURCES] = add_resources, [SC_RECORD_LOGGED_LOSS] = add_logged_loss,
        [SC_RECORD_USER_SPAN] = add_user_span, [SC_RECORD_DEVICE] = add_device,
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

static void assign_losses(loader *l) {
    SC_SORT(&l->losses, by_time);
    size_t next = 0;
    SC_EACH (step, &l->process->steps) {
        loss_total first = {0}, second = {0}, marked = {0};
        for (; next < l->losses.count && l->losses.items[next].at_ns <= step->record.end_ns; next++) {
            const sc_loss_record *loss = &l->losses.items[next];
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
}

sc_process *sc_process_new(sc_arena *arena, const char *name) {
    sc_process *process = SC_NEW(arena, sc_process);
    sc_function *unknown = SC_NEW(arena, sc_function);
    *unknown = (sc_function){"?", "<unknown>", false};
    process->name = name;
    *SC_PUSH(arena, &process->functions) = unknown;
    *SC_PUSH(arena, &process->frames) = (sc_frame){.function = unknown};
    return process;
}

static sc_status read_segment(loader *l, const char *path, sc_error *err) {
    sc_arena *scratch = sc_arena_new();
    sc_reader reader;
    sc_status status = sc_reader_open_file(scratch, &reader, path, err);
    if (status == SC_OK) {
        sc_process *process = l->process;
        if (!process->pid) {
            process->pid = reader.header.pid;
            process->parent_pid = reader.header.parent_pid;
        }
        for (sc_record record; !process->damaged && sc_reader_next(&reader, &record);)
            process->damaged = !add_record(l, &record);
        process->damaged |= reader.cut;
    }
    sc_arena_free(scratch);
    return status;
}

sc_status sc_process_load(sc_arena *arena, const char *folder, const char *name, size_t segments, sc_process **out,
                          sc_error *err) {
    loader l = {arena, *out = sc_process_new(arena, name)};
    for (size_t segment = 0; segment < segments && !l.process->damaged; segment++) {
        const char *path = sc_format(arena, "%s/%s.%zu" SC_CAPTURE_SUFFIX, folder, name, segment);
        l.process->damaged = !sc_file_exists(path);
        sc_status status = l.process->damaged ? SC_OK : read_segment(&l, path, err);
        if (status != SC_OK)
            return status;
    }
    assign_losses(&l);
    return SC_OK;
}

const sc_fact *sc_process_fact(const sc_process *process, const char *topic) {
    for (size_t i = process->facts.count; i--;)
        if (sc_equal(process->facts.items[i].topic, topic))
            return &process->facts.items[i];
    return NULL;
}

yyjson_val *sc_process_data(const sc_process *process, const char *topic) {
    const sc_fact *fact = sc_process_fact(process, topic);
    return fact ? fact->data : NULL;
}

bool sc_process_is_worker_of(const sc_process *process, const sc_process *trainer, int64_t loader_id) {
    SC_EACH_FACT (workers, trainer, "workers") {
        yyjson_val *pids = sc_json_get(workers->data, "pids"), *pid;
        size_t i, n;
        yyjson_arr_foreach (pids, i, n, pid)
            if (yyjson_get_sint(pid) == process->pid && process->node == trainer->node &&
                (!loader_id || sc_json_int(workers->data, "loader", 0) == loader_id))
                return true;
    }
    return false;
}
