#include "diverge/observed.h"

#include "base/file.h"
#include "base/text.h"

enum { DOUBLE_BITS = 53, BFLOAT16_BITS = 8 };

static bool read_record(const char *bytes, size_t available, sc_observation *out) {
    const sc_observed_record *record = (const sc_observed_record *)(const void *)bytes;
    if (available < sizeof *record || record->bytes > available || record->bytes % 8 ||
        record->kind >= SC_OBSERVED_KINDS || record->dimensions > SC_OBSERVED_MOST_DIMENSIONS ||
        record->samples > SC_OBSERVED_MOST_SAMPLES || record->samples > record->values.count ||
        record->values.count > INT64_MAX)
        return false;
    *out = (sc_observation){.record = record, .samples = (const float *)(const void *)(record + 1)};
    const char **texts[SC_OBSERVED_TEXTS] = {&out->name, &out->tensor, &out->module_class, &out->dtype};
    size_t at = sizeof *record + record->samples * sizeof(float);
    for (size_t i = 0; i < SC_OBSERVED_TEXTS; i++) {
        const char *end = at < record->bytes ? memchr(bytes + at, '\0', record->bytes - at) : NULL;
        if (!end || end - (bytes + at) > SC_OBSERVED_LONGEST_TEXT)
            return false;
        *texts[i] = bytes + at;
        at = (size_t)(end - bytes) + 1;
    }
    return true;
}

const char *sc_observed_say_module(sc_arena *arena, const char *name) {
    size_t length = strlen(name);
    const char *noun = strspn(name, "0123456789") ? "module " : ""; /* a Sequential's children have only numbers */
    return length ? sc_format(arena, "%s`%.*s`", noun, (int)(length - sc_ends_with(name, ":")), name) : "the model";
}

int sc_observation_compare_keys(const sc_observation *a, const sc_observation *b) {
    int order = SC_ORDER(a->record->kind, b->record->kind);
    order = order ? order : sc_observation_has(a, SC_OBSERVED_NO_GRAD) - sc_observation_has(b, SC_OBSERVED_NO_GRAD);
    order = order ? order : strcmp(a->name, b->name);
    return order ? order : strcmp(a->tensor, b->tensor);
}

/* Initial weights count as weights here, so that each comes just before its first update. */
static int compare_histories(const sc_observation *a, const sc_observation *b) {
    bool are_weights = (sc_observation_is(a, SC_OBSERVED_INITIAL) || sc_observation_is(a, SC_OBSERVED_WEIGHT)) &&
                       (sc_observation_is(b, SC_OBSERVED_INITIAL) || sc_observation_is(b, SC_OBSERVED_WEIGHT));
    int order = strcmp(a->name, b->name);
    order = order ? order : strcmp(a->tensor, b->tensor);
    if (order || are_weights)
        return order;
    if (sc_observation_is(a, SC_OBSERVED_INITIAL) || sc_observation_is(b, SC_OBSERVED_INITIAL))
        return sc_observation_is(a, SC_OBSERVED_INITIAL) ? 1 : -1;
    return sc_observation_compare_keys(a, b);
}

static int by_history(const void *left, const void *right) {
    const sc_observation *a = *(sc_observation *const *)left, *b = *(sc_observation *const *)right;
    int order = compare_histories(a, b);
    return order ? order : SC_ORDER(a, b);
}

static void number_calls(sc_arena *arena, sc_observed *observed) {
    SC_VECTOR(sc_observation *) sorted = {0};
    SC_EACH (item, &observed->items)
        *SC_PUSH(arena, &sorted) = item;
    SC_SORT(&sorted, by_history);
    for (size_t i = 1; i < sorted.count; i++) {
        sc_observation *item = sorted.items[i], *before = sorted.items[i - 1];
        item->previous = compare_histories(item, before) == 0 ? before : NULL;
        if (item->previous && item->step == before->step && item->record->kind == before->record->kind)
            item->call = before->call + 1;
    }
    for (size_t i = sorted.count; i--;) {
        bool is_last = i + 1 == sorted.count || !sorted.items[i + 1]->call;
        sorted.items[i]->calls = is_last ? sorted.items[i]->call + 1 : sorted.items[i + 1]->calls;
    }
}

static size_t step_at(const sc_process *process, int64_t at_ns) {
    size_t low = 0, high = process->steps.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (process->steps.items[middle].record.end_ns < at_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low + 1;
}

static unsigned shorter(unsigned bits, unsigned other) {
    return other && other < bits ? other : bits;
}

/* Autocast that is switched on inside a compiled graph is known only from the graph, and without its dtype. */
static unsigned first_bits(const sc_process *process) {
    SC_EACH (autocast, &process->facts.autocasts)
        if (autocast->is_compiled)
            return BFLOAT16_BITS;
    return DOUBLE_BITS;
}

sc_status sc_observed_parse(sc_arena *arena, const char *bytes, size_t length, const char *path, sc_observed *observed,
                            sc_error *err) {
    sc_observed_header header = {0};
    memcpy(&header, bytes, length < sizeof header ? 0 : sizeof header);
    if (length >= sizeof header && memcmp(header.magic, SC_OBSERVED_MAGIC, sizeof header.magic) != 0)
        return sc_fail(err, SC_ERR_INPUT, "%s is not a file of observed tensors; run `tensors diverge` again", path);
    if (header.version > SC_OBSERVED_VERSION)
        return sc_fail(err, SC_ERR_INPUT, "%s: written by a newer stepscope (format %u); upgrade to read it", path,
                       header.version);
    observed->rank = header.rank;
    observed->steps = observed->process->steps.count;
    unsigned bits = first_bits(observed->process);
    size_t at = sizeof header, step = 1;
    sc_observation item;
    for (; at < length && read_record(bytes + at, length - at, &item); at += item.record->bytes) {
        item.step = step = step_at(observed->process, item.record->at_ns);
        if ((observed->is_full = sc_observation_is(&item, SC_OBSERVED_FULL)))
            break;
        bits = shorter(bits, item.record->compute_bits);
        item.bits = shorter(bits, item.record->dtype_bits);
        if (!sc_observation_is(&item, SC_OBSERVED_BATCH) && !sc_observation_has(&item, SC_OBSERVED_BUFFER))
            bits = item.bits; /* those two may only be stored in a short dtype */
        *SC_PUSH(arena, &observed->items) = item;
    }
    /* The launcher may stop a process in the middle of a record, but only after its last step. */
    if (step <= observed->steps && (at != length || observed->is_full))
        observed->steps = step - 1;
    else if (step < observed->steps)
        observed->steps = observed->items.count ? step : 0;
    number_calls(arena, observed);
    return SC_OK;
}

static sc_status load_process(const sc_evidence *evidence, const sc_process *process, sc_observed *out, sc_error *err) {
    sc_arena *arena = evidence->arena;
    const char *path = sc_format(arena, "%s/captures/%d" SC_OBSERVED_SUFFIX, evidence->folder, process->pid);
    *out = (sc_observed){.process = process};
    if (!sc_file_exists(path))
        return SC_OK;
    sc_bytes content;
    sc_status status = sc_file_read(arena, path, SC_OBSERVED_MOST_BYTES, &content, err);
    return status == SC_OK ? sc_observed_parse(arena, content.bytes, content.length, path, out, err) : status;
}

sc_status sc_observed_load(const sc_evidence *evidence, sc_observed_ranks *out, sc_error *err) {
    *out = (sc_observed_ranks){0};
    sc_observed observed, first = {0};
    sc_status status = SC_OK;
    if (evidence->source == SC_SOURCE_HOOK) {
        SC_EACH (rank, &evidence->ranks) {
            if ((status = load_process(evidence, rank->process, &observed, err)) != SC_OK)
                return status;
            observed.rank = rank->rank;
            *SC_PUSH(evidence->arena, out) = observed;
        }
        return SC_OK;
    }
    SC_EACH (process, &evidence->processes) {
        if ((status = load_process(evidence, *process, &observed, err)) != SC_OK)
            return status;
        if (observed.items.count && (!first.process || observed.rank < first.rank))
            first = observed;
    }
    if (first.process)
        *SC_PUSH(evidence->arena, out) = first;
    return SC_OK;
}
