/* Snapshots and their stacks, as JSON and in words. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "memory/snapshot/snapshot.h"
#include "run/origin.h"

void sc_pool_add_id(sc_json to, const char *key, sc_pool pool) {
    sc_json id = sc_json_add_array(to, key);
    sc_json_add_int(id, NULL, pool.id[0]);
    sc_json_add_int(id, NULL, pool.id[1]);
}

void sc_call_stack_add_json(sc_json to, const char *key, const sc_call_stack *stack) {
    sc_json frames = sc_json_add_array(to, key);
    for (size_t i = 0; stack && i < stack->count; i++) {
        sc_json frame = sc_json_add_object(frames, NULL);
        sc_json_add_string(frame, "filename", stack->frames[i]->file);
        sc_json_add_int(frame, "line", stack->frames[i]->line);
        sc_json_add_string(frame, "name", stack->frames[i]->function);
    }
}

/* In rising order of how much a frame tells. The backward pass has no Python frames. */
typedef enum { NATIVE, OPERATOR, BACKWARD_NODE, LIBRARY, OWN_CODE } frame_kind;

static frame_kind interest(const sc_call_frame *frame) {
    const char *file = frame->file;
    if (sc_starts_with(frame->function, "torch::autograd::generated::"))
        return BACKWARD_NODE;
    if (!sc_ends_with(file, ".py") && file[0] != '<')
        return sc_starts_with(frame->function, "at::_ops::") ? OPERATOR : NATIVE;
    return sc_origin_of(NULL, file, frame->function).owner == SC_OWNER_USER ? OWN_CODE : LIBRARY;
}

const char *sc_call_stack_label(sc_arena *arena, const sc_call_stack *stack, size_t depth) {
    if (!stack)
        return "<unattributed>";
    frame_kind best = NATIVE;
    for (size_t i = 0; i < stack->count && best < OWN_CODE; i++)
        if (interest(stack->frames[i]) > best)
            best = interest(stack->frames[i]);
    sc_text label = {.arena = arena};
    for (size_t i = 0, shown = 0; i < stack->count && shown < depth; i++) {
        const sc_call_frame *frame = stack->frames[i];
        if (interest(frame) != best)
            continue;
        if (best < LIBRARY) {
            const char *function = sc_copy_bytes(arena, frame->function, strcspn(frame->function, "("));
            sc_text_format(&label, "%s%s", shown++ ? " < " : "", sc_shorten(arena, function, 60));
            continue;
        }
        const char *name = frame->file + strlen(frame->file);
        while (name > frame->file && name[-1] != '/' && name[-1] != '\\')
            name--;
        sc_text_format(&label, "%s%s:%" PRId64 " %s", shown++ ? " < " : "", name, frame->line,
                       sc_shorten(arena, frame->function, 60));
    }
    return sc_text_string(&label);
}

typedef struct {
    sc_json stacks; /* only when compact */
    sc_index numbers;
} writer;

static void add_frames(writer *w, sc_json to, const sc_call_stack *stack) {
    if (!stack || !w->stacks.value) {
        sc_call_stack_add_json(to, "frames", stack);
        return;
    }
    uint64_t *number = sc_index_at(&w->numbers, stack->id);
    if (!*number) {
        *number = w->numbers.count;
        sc_call_stack_add_json(w->stacks, NULL, stack);
    }
    sc_json_add_int(to, "frames", (int64_t)*number - 1);
}

static void add_segment(writer *w, sc_json json, const sc_memory_segment *segment, bool with_addresses) {
    static const char *const states[] = {"inactive", "active_allocated", "active_pending_free"};
    sc_json_add_int(json, "device", segment->pool.device);
    if (with_addresses)
        sc_json_add_int(json, "address", segment->address);
    sc_json_add_int(json, "total_size", segment->size);
    sc_json_add_int(json, "stream", segment->stream);
    sc_pool_add_id(json, "segment_pool_id", segment->pool);
    sc_json_add_bool(json, "is_expandable", segment->is_expandable);
    sc_json blocks = sc_json_add_array(json, "blocks");
    int64_t by_state[3] = {0}, requested = 0;
    SC_EACH (block, &segment->blocks) {
        sc_json each = sc_json_add_object(blocks, NULL);
        sc_json_add_int(each, "address", block->address);
        sc_json_add_int(each, "size", block->size);
        sc_json_add_int(each, "requested_size", block->requested);
        sc_json_add_string(each, "state", states[block->state]);
        add_frames(w, each, block->stack);
        by_state[block->state] += block->size;
        requested += block->requested;
    }
    sc_json_add_int(json, "allocated_size", by_state[SC_ALLOCATED]);
    sc_json_add_int(json, "active_size", by_state[SC_ALLOCATED] + by_state[SC_AWAITING_FREE]);
    sc_json_add_int(json, "requested_size", requested);
}

static void add_event(writer *w, sc_json json, const sc_memory_event *event) {
    sc_json_add_string(json, "action", event->name);
    sc_json_add_int(json, event->action == SC_ACTION_OOM ? "device_free" : "addr", event->address);
    sc_json_add_int(json, "size", event->size);
    sc_json_add_int(json, "stream", event->stream);
    if (event->confidence == SC_POOL_REPORTED)
        sc_pool_add_id(json, "pool_id", event->pool);
    add_frames(w, json, event->stack);
}

sc_json sc_snapshot_json(sc_arena *arena, const sc_snapshot *snapshot, bool compact) {
    sc_json json = sc_json_new(arena);
    writer w = {.numbers.arena = arena};
    if (compact)
        w.stacks = sc_json_add_array(json, "stacks");
    sc_json_add_built(json, "allocator_settings", snapshot->settings);
    sc_json segments = sc_json_add_array(json, "segments");
    SC_EACH (segment, &snapshot->segments)
        add_segment(&w, sc_json_add_object(segments, NULL), segment, !snapshot->lacks_addresses);
    if (!snapshot->events.count)
        return json;
    sc_json traces = sc_json_add_array(json, "device_traces"), trace = {0};
    int64_t device = -1;
    SC_EACH (event, &snapshot->events) {
        for (; device < event->pool.device; device++)
            trace = sc_json_add_array(traces, NULL);
        add_event(&w, sc_json_add_object(trace, NULL), event);
    }
    return json;
}
