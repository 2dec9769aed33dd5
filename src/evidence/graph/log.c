#include "evidence/graph/log.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "capture/reader.h"

static const int64_t longest_ns = (int64_t)1 << 50;

typedef struct {
    uint32_t latest; /* value */
    bool was_seen, was_made;
} storage_state;

typedef struct {
    sc_step_graph *graph;
    size_t frames, most_storages;
    SC_VECTOR(storage_state) states;
    sc_doubles marks_ms;
    size_t edges, whole_events;
} reading;

static sc_graph_storage *storage_at(reading *r, uint32_t number) {
    if (number > r->most_storages)
        return NULL;
    while (r->graph->storages.count <= number) {
        *SC_PUSH(r->graph->arena, &r->graph->storages) = (sc_graph_storage){0};
        *SC_PUSH(r->graph->arena, &r->states) = (storage_state){0};
    }
    return &r->graph->storages.items[number];
}

static uint32_t known_frame(const reading *r, uint32_t frame) {
    return frame < r->frames ? frame : 0;
}

static uint32_t number_in(const sc_record *record) {
    uint32_t number;
    sc_record_take(record, &number, sizeof number);
    return number;
}

static const char *take_text(sc_arena *arena, sc_bytes *rest) {
    size_t length = strnlen(rest->bytes, rest->length);
    const char *text = sc_utf8_repair(arena, sc_copy_bytes(arena, rest->bytes, length));
    length += length < rest->length;
    *rest = (sc_bytes){rest->bytes + length, rest->length - length};
    return text;
}

static bool add_name(reading *r, const sc_record *record) {
    sc_graph_name_record fixed;
    sc_bytes rest = sc_record_take(record, &fixed, sizeof fixed);
    *SC_PUSH(r->graph->arena, &r->graph->names) = (sc_graph_name){take_text(r->graph->arena, &rest), fixed.traits};
    return true;
}

static bool add_module(reading *r, const sc_record *record) {
    sc_step_graph *graph = r->graph;
    sc_graph_module_record fixed;
    sc_bytes rest = sc_record_take(record, &fixed, sizeof fixed);
    if (fixed.parent >= graph->modules.count)
        return false;
    const char *name = take_text(graph->arena, &rest), *type = take_text(graph->arena, &rest);
    *SC_PUSH(graph->arena, &graph->modules) =
        (sc_graph_module){name, type, fixed.parent, known_frame(r, fixed.frame), fixed.is_loose};
    return true;
}

static bool add_holder(reading *r, const sc_record *record) {
    sc_graph_holder_record holder;
    sc_record_take(record, &holder, sizeof holder);
    sc_graph_storage *storage = holder.storage ? storage_at(r, holder.storage) : NULL;
    if (!storage || holder.module >= r->graph->modules.count)
        return false;
    storage->held |= holder.how;
    storage->module = storage->module ? storage->module : holder.module;
    return true;
}

static bool add_optimizer(reading *r, const sc_record *record) {
    sc_graph_optimizer_record *optimizer = SC_PUSH(r->graph->arena, &r->graph->optimizers);
    sc_record_take(record, optimizer, sizeof *optimizer);
    optimizer->frame = known_frame(r, optimizer->frame);
    return true;
}

static bool add_event(reading *r, const sc_record *record) {
    sc_step_graph *graph = r->graph;
    sc_graph_event event = {.name = "", .step = (uint32_t)r->edges, .first_tensor = (uint32_t)graph->tensors.count};
    sc_graph_event_record *e = &event.record;
    sc_record_take(record, e, sizeof *e);
    if (e->kind >= SC_GRAPH_KINDS || e->phase >= SC_PHASE_COUNT || e->marks > 2 || !storage_at(r, e->accumulates) ||
        e->subject >= (e->kind == SC_GRAPH_CALL ? graph->modules.count : graph->names.count) || e->gap_ns < 0 ||
        e->gap_ns > longest_ns || e->ns < 0 || e->ns > longest_ns || !(e->ignored_share >= 0 && e->ignored_share <= 1))
        return false;
    e->frame = known_frame(r, e->frame);
    event.name = e->kind == SC_GRAPH_CALL ? "" : graph->names.items[e->subject].text;
    if (r->edges)
        *SC_PUSH(graph->arena, &graph->events) = event;
    else
        *SC_PUSH(graph->arena, &graph->idle) = event;
    return true;
}

/* A result that lies in a storage which was seen before is a view of it, or the argument that was written. */
static void follow(reading *r, sc_graph_tensor *tensor, uint32_t index) {
    storage_state *state = &r->states.items[tensor->record.storage];
    bool is_returned = tensor->record.flags & SC_TENSOR_IS_RETURNED;
    bool is_lifted = sc_graph_is(&r->graph->events.items[tensor->event], "lift_fresh"); /* as `torch.tensor` makes it */
    if (is_lifted && !is_returned)
        return;
    tensor->is_value = is_returned ? !state->was_seen : tensor->record.flags & SC_TENSOR_IS_WRITTEN;
    if (!tensor->record.storage)
        return;
    const sc_graph_tensor *latest = &r->graph->tensors.items[state->latest];
    tensor->source = is_returned ? 0 : latest->event == tensor->event ? latest->source : state->latest;
    state->was_made |= is_returned && tensor->is_value;
    state->was_seen = true;
    state->latest = tensor->is_value ? index : state->latest;
    tensor->is_older = !state->was_made;
    r->graph->storages.items[tensor->record.storage].is_written |= !is_returned && tensor->is_value;
}

static bool add_tensors(reading *r, const sc_record *record) {
    sc_step_graph *graph = r->graph;
    for (size_t at = 0; r->edges && at + sizeof(sc_graph_tensor_record) <= record->bytes;
         at += sizeof(sc_graph_tensor_record)) {
        sc_graph_tensor tensor = {.event = (uint32_t)graph->events.count - 1};
        memcpy(&tensor.record, record->payload + at, sizeof tensor.record);
        if (tensor.event < r->whole_events || !storage_at(r, tensor.record.storage) ||
            tensor.record.dtype >= graph->names.count || tensor.record.dimensions > SC_GRAPH_DIMENSIONS)
            return false;
        follow(r, &tensor, (uint32_t)graph->tensors.count);
        *SC_PUSH(graph->arena, &graph->tensors) = tensor;
        graph->events.items[tensor.event].tensors++;
    }
    return true;
}

static bool add_read(reading *r, const sc_record *record) {
    if (!storage_at(r, number_in(record)))
        return false;
    r->graph->tensors.items[r->states.items[number_in(record)].latest].is_read = true;
    return true;
}

static bool add_freed(reading *r, const sc_record *record) {
    sc_graph_storage *storage = storage_at(r, number_in(record));
    if (storage)
        storage->freed_at = (uint32_t)r->graph->events.count;
    return storage;
}

static bool add_edge(reading *r, const sc_record *record) {
    (void)record;
    r->edges++;
    r->whole_events = r->graph->events.count;
    return true;
}

static bool add_marks(reading *r, const sc_record *record) {
    for (size_t at = 0; at + sizeof(double) <= record->bytes; at += sizeof(double)) {
        double ms;
        memcpy(&ms, record->payload + at, sizeof ms);
        *SC_PUSH(r->graph->arena, &r->marks_ms) = ms > 0 && ms < 1e9 ? ms : 0; /* two streams' may be out of order */
    }
    return true;
}

static bool add_peak(reading *r, const sc_record *record) {
    sc_graph_peak_record peak;
    sc_record_take(record, &peak, sizeof peak);
    if (peak.dtype >= r->graph->names.count || !(peak.per_s >= 0 && peak.per_s < 1e30))
        return false;
    *(peak.dtype ? &r->graph->names.items[peak.dtype].peak_per_s : &r->graph->peak_bytes_per_s) = peak.per_s;
    return true;
}

static bool add_widening(reading *r, const sc_record *record) {
    r->graph->widened_frame = known_frame(r, number_in(record));
    return true;
}

static bool add_failure(reading *r, const sc_record *record) {
    r->graph->failure = take_text(r->graph->arena, &(sc_bytes){record->payload, record->bytes});
    return true;
}

static bool add_took(reading *r, const sc_record *record) {
    int64_t ns;
    sc_record_take(record, &ns, sizeof ns);
    r->graph->took_s = 1e-9 * (double)ns;
    return true;
}

static bool add(reading *r, const sc_record *record) {
    static bool (*const adders[])(reading *, const sc_record *) = {
        [SC_GRAPH_NAME] = add_name,           [SC_GRAPH_MODULE] = add_module, [SC_GRAPH_HOLDER] = add_holder,
        [SC_GRAPH_OPTIMIZER] = add_optimizer, [SC_GRAPH_EVENT] = add_event,   [SC_GRAPH_TENSORS] = add_tensors,
        [SC_GRAPH_READ] = add_read,           [SC_GRAPH_FREED] = add_freed,   [SC_GRAPH_STEP] = add_edge,
        [SC_GRAPH_MARKS] = add_marks,         [SC_GRAPH_PEAK] = add_peak,     [SC_GRAPH_WIDENED] = add_widening,
        [SC_GRAPH_FAILURE] = add_failure,     [SC_GRAPH_TOOK] = add_took,
    };
    return record->type >= SC_COUNT(adders) || !adders[record->type] || adders[record->type](r, record);
}

static size_t take_marks(const reading *r, sc_graph_event *event, size_t taken) {
    double *const times[] = {&event->gap_device_s, &event->device_s};
    for (size_t i = 0; i < event->record.marks && i < SC_COUNT(times); i++, taken++)
        *times[i] = taken < r->marks_ms.count ? 1e-3 * r->marks_ms.items[taken] : 0;
    return taken;
}

/* What became of a value in a step that is not whole is not known, so it counts as kept. */
static void finish(reading *r) {
    sc_step_graph *graph = r->graph;
    size_t taken = 0;
    SC_EACH (event, &graph->idle)
        taken = take_marks(r, event, taken);
    SC_EACH_EVENT (event, graph)
        taken = take_marks(r, event, taken);
    graph->has_device_times = taken && taken == r->marks_ms.count;
    for (size_t i = 1; i < r->states.count; i++) {
        uint32_t last = r->states.items[i].latest;
        while (graph->tensors.items[last].event >= r->whole_events)
            last = graph->tensors.items[last].source;
        graph->tensors.items[last].is_final = true;
        if (graph->storages.items[i].freed_at > r->whole_events)
            graph->storages.items[i].freed_at = 0;
    }
    graph->events.count = r->whole_events;
    graph->steps = r->edges ? (uint32_t)r->edges - 1 : 0;
}

sc_status sc_step_graph_read(sc_arena *arena, sc_bytes content, const char *name, size_t frames, sc_step_graph *out,
                             sc_error *err) {
    sc_graph_header header = {0};
    memcpy(&header, content.bytes, content.length < sizeof header ? content.length : sizeof header);
    if (content.length &&
        (content.length < sizeof header || memcmp(header.magic, SC_GRAPH_MAGIC, sizeof header.magic) != 0))
        return sc_fail(err, SC_ERR_INPUT, "%s is damaged, or is no step graph", name);
    if (header.version > SC_GRAPH_VERSION)
        return sc_fail(err, SC_ERR_INPUT, "%s was written by a newer stepscope (format %u); upgrade to read it", name,
                       header.version);
    *out = (sc_step_graph){arena, .sees_reads = header.flags & SC_GRAPH_SEES_READS};
    *SC_PUSH(arena, &out->names) = (sc_graph_name){""};
    *SC_PUSH(arena, &out->modules) = (sc_graph_module){"", ""};
    *SC_PUSH(arena, &out->tensors) = (sc_graph_tensor){0};
    *SC_PUSH(arena, &out->events) =
        (sc_graph_event){.record.kind = SC_GRAPH_END, .name = "", .pass = SC_PASS_ELSEWHERE};
    reading r = {out, frames, content.length / sizeof(sc_record_header), .whole_events = 1};
    storage_at(&r, 0);
    sc_reader reader = {.content = content, .offset = content.length ? sizeof header : 0};
    bool is_sound = true;
    for (sc_record record; is_sound && sc_reader_next(&reader, &record);)
        is_sound = add(&r, &record);
    if (!is_sound)
        out->failure = sc_format(arena, "%s is damaged", name);
    finish(&r);
    return SC_OK;
}

sc_status sc_step_graph_load(const sc_evidence *evidence, const sc_process *process, sc_step_graph *out,
                             sc_error *err) {
    sc_arena *arena = evidence->arena;
    const char *path =
        sc_format(arena, "%s/captures/%d" SC_GRAPH_SUFFIX, sc_nodes_folder(evidence, process->node), process->pid);
    sc_bytes content = {""};
    sc_status status = sc_file_exists(path) ? sc_file_read(arena, path, SC_GRAPH_MOST_BYTES, &content, err) : SC_OK;
    return status == SC_OK ? sc_step_graph_read(arena, content, sc_path_name(path), process->frames.count, out, err)
                           : status;
}

const sc_graph_tensor *sc_graph_tensor_at(const sc_step_graph *graph, const sc_graph_event *event, unsigned flag,
                                          unsigned position) {
    SC_EACH_TENSOR (tensor, graph, event)
        if ((tensor->record.flags & flag) && tensor->record.position == position)
            return tensor;
    return graph->tensors.items;
}

double sc_graph_values(const sc_graph_tensor *tensor) {
    double values = tensor->event != 0;
    for (unsigned i = 0; i < tensor->record.dimensions; i++)
        values *= tensor->record.shape[i];
    return fmin(values, 1e18);
}

double sc_graph_length(const sc_graph_tensor *tensor, unsigned from_end) {
    return from_end < tensor->record.dimensions ? tensor->record.shape[tensor->record.dimensions - 1 - from_end] : 1;
}

bool sc_graph_is(const sc_graph_event *event, const char *names) {
    static const char space[] = "aten::";
    if (!sc_starts_with(event->name, space))
        return false;
    const char *own = event->name + strlen(space);
    size_t length = strlen(own);
    length -= length && own[length - 1] == '_';
    for (size_t word; *names; names += word + (names[word] == ' ')) {
        word = strcspn(names, " ");
        if (word == length && memcmp(names, own, length) == 0)
            return true;
    }
    return false;
}
