/* Layouts are told apart by the keys that are present, never by a version. */
#include "memory/snapshot/snapshot.h"

#include <string.h>

#include "base/text.h"
#include "memory/snapshot/pickle.h"

/* clang-format off */
#define KEYS(X) \
    X(action) X(addr) X(size) X(stream) X(frames) X(pool_id) X(device_free) X(filename) X(line) X(name) \
    X(fx_node_name) X(address) X(requested_size) X(state) X(history) X(real_size) X(device) X(total_size) \
    X(segment_pool_id) X(is_expandable) X(blocks) X(segments) X(device_traces) X(allocator_settings) X(stacks)
/* clang-format on */
#define KEY_NUMBER(key) KEY_##key,
#define KEY_NAME(key) #key,
enum { KEYS(KEY_NUMBER) KEY_OTHER };
static const char *const key_names[] = {KEYS(KEY_NAME)};

/* A record with more keys than this is not PyTorch's. Records may be shared, so their number has a limit too. */
enum { MAX_KEYS = 256, MAX_SETTINGS = 64, SPARE_RECORDS = 1 << 20, MAX_TEXT_BYTES = 4096, MAX_MADE_BYTES = 256 << 20 };
static const int64_t max_total_bytes = (int64_t)1 << 60, max_address = (int64_t)1 << 62;

typedef struct {
    sc_ref at[KEY_OTHER + 1];
} fields;

typedef struct {
    sc_arena *arena;
    const sc_values *values;
    sc_snapshot *snapshot;
    uint8_t *keys;                           /* by value: its key number, plus 1 */
    sc_index frames, stacks, actions, texts; /* what is already read */
    sc_ref stack_table;
    size_t records, made_bytes;
    int64_t total_bytes;
    const char *problem;
} reader;

static void warn(reader *r, const char *warning) {
    sc_strings_add_once(r->arena, &r->snapshot->warnings, warning);
}

static uint8_t learn_key(reader *r, sc_ref key) {
    const char *text = sc_value_text(r->values, key, "");
    uint8_t number = 0;
    while (number < KEY_OTHER && strcmp(text, key_names[number]) != 0)
        number++;
    return r->keys[key] = number + 1;
}

static inline fields read_fields(reader *r, sc_ref dict) {
    fields found = {0};
    const sc_value *value = sc_value_of(r->values, dict);
    if (++r->records > r->values->all.count + SPARE_RECORDS)
        r->problem = "it repeats the same records millions of times";
    if (value->kind != SC_VALUE_DICT || value->count > 2 * MAX_KEYS) {
        r->problem = "a segment, block, frame or event is not a dict of at most 256 keys";
        return found;
    }
    const sc_ref *items = r->values->items.items;
    const uint8_t *keys = r->keys;
    for (size_t i = value->first, end = i + value->count; i < end; i += 2)
        found.at[(keys[items[i]] ? keys[items[i]] : learn_key(r, items[i])) - 1] = items[i + 1];
    return found;
}

/* A `fallback` of -1 makes it required. */
static int64_t read_size(reader *r, sc_ref ref, int64_t fallback) {
    int64_t size = ref ? sc_value_int(r->values, ref, -1) : fallback;
    if (size < 0 || size > max_total_bytes - r->total_bytes) {
        r->problem = "a size is missing, negative or impossibly large";
        return 0;
    }
    r->total_bytes += size;
    return size;
}

static int64_t read_address(reader *r, sc_ref ref, int64_t fallback) {
    int64_t address = sc_value_int(r->values, ref, fallback);
    if (address >= 0 && address <= max_address)
        return address;
    r->problem = "an address is out of range";
    return 0;
}

static bool read_pool_id(reader *r, sc_ref ref, sc_pool *pool) {
    if (ref && sc_value_length(r->values, ref) != 2)
        r->problem = "a pool id is not a pair";
    if (!ref || r->problem)
        return false;
    for (size_t i = 0; i < 2; i++)
        pool->id[i] = sc_value_int(r->values, sc_value_item(r->values, ref, i), 0);
    return true;
}

typedef struct {
    const char *text;
    uint64_t hash;
} hashed_text;

static hashed_text *keep_text(reader *r, const char *text) {
    hashed_text *kept = SC_NEW(r->arena, hashed_text);
    *kept = (hashed_text){text, sc_index_mix_text(0, text)};
    return kept;
}

/* Once for each value, however many frames share it. */
static const hashed_text *read_text(reader *r, sc_ref ref) {
    uint64_t *known = sc_index_at(&r->texts, ref);
    if (!*known) {
        const char *text = sc_value_text(r->values, ref, "");
        *known = (uintptr_t)keep_text(
            r, sc_utf8_repair(r->arena, sc_copy_bytes(r->arena, text, strnlen(text, MAX_TEXT_BYTES))));
    }
    return (const hashed_text *)(uintptr_t)*known;
}

static const char *copy_text(reader *r, sc_ref ref) {
    return read_text(r, ref)->text;
}

static const hashed_text *name_with_node(reader *r, const hashed_text *function, sc_ref node) {
    if (r->made_bytes > MAX_MADE_BYTES) {
        r->problem = "the names of its FX nodes take over 256 MiB";
        return function;
    }
    const char *name = sc_format(r->arena, "%s [%s]", function->text, copy_text(r, node));
    r->made_bytes += strlen(name);
    return keep_text(r, name);
}

static const sc_call_frame *read_frame(reader *r, sc_ref ref) {
    uint64_t *known = sc_index_at(&r->frames, ref);
    if (!*known) {
        fields f = read_fields(r, ref);
        sc_call_frame *frame = SC_NEW(r->arena, sc_call_frame);
        const hashed_text *file = read_text(r, f.at[KEY_filename]), *function = read_text(r, f.at[KEY_name]);
        if (f.at[KEY_fx_node_name])
            function = name_with_node(r, function, f.at[KEY_fx_node_name]);
        int64_t line = sc_value_int(r->values, f.at[KEY_line], 0);
        *frame = (sc_call_frame){file->text, function->text, line,
                                 sc_index_mix(sc_index_mix(sc_index_mix(0, line), file->hash), function->hash)};
        *known = (uintptr_t)frame;
    }
    return (const sc_call_frame *)(uintptr_t)*known;
}

static const sc_call_stack *read_stack(reader *r, sc_ref list) {
    int64_t number = sc_value_int(r->values, list, -1);
    if (number >= 0 && (size_t)number < sc_value_length(r->values, r->stack_table))
        list = sc_value_item(r->values, r->stack_table, number);
    size_t count = sc_value_length(r->values, list);
    if (!count)
        return NULL;
    count = count < SC_SNAPSHOT_MAX_FRAMES ? count : SC_SNAPSHOT_MAX_FRAMES;
    uint64_t *known = sc_index_at(&r->stacks, sc_value_of(r->values, list)->first << 16 | count);
    if (!*known) {
        sc_call_stack *stack = SC_NEW(r->arena, sc_call_stack);
        stack->frames = SC_NEW_ARRAY(r->arena, const sc_call_frame *, count);
        for (; stack->count < count; stack->count++) {
            stack->frames[stack->count] = read_frame(r, sc_value_item(r->values, list, stack->count));
            stack->id = sc_index_mix(stack->id, stack->frames[stack->count]->hash);
        }
        *known = (uintptr_t)stack;
    }
    return (const sc_call_stack *)(uintptr_t)*known;
}

static sc_block_state read_state(reader *r, sc_ref ref) {
    const char *state = sc_value_text(r->values, ref, "");
    if (sc_equal(state, "active_allocated"))
        return SC_ALLOCATED;
    if (sc_equal(state, "active_pending_free") || sc_equal(state, "active_awaiting_free"))
        return SC_AWAITING_FREE;
    if (!sc_equal(state, "inactive"))
        warn(r, "Some blocks have no known state, and count as inactive.");
    return SC_INACTIVE;
}

static sc_memory_block read_block(reader *r, sc_ref ref, int64_t expected_address) {
    fields f = read_fields(r, ref);
    if (sc_value_length(r->values, f.at[KEY_history])) { /* before PyTorch 2.1 */
        fields past = read_fields(r, sc_value_item(r->values, f.at[KEY_history], 0));
        f.at[KEY_frames] = past.at[KEY_frames];
        if (!f.at[KEY_requested_size])
            f.at[KEY_requested_size] = past.at[KEY_real_size];
    }
    sc_memory_block block = {.state = read_state(r, f.at[KEY_state])};
    block.address = read_address(r, f.at[KEY_address], expected_address);
    block.size = read_size(r, f.at[KEY_size], -1);
    if (block.state == SC_INACTIVE)
        return block;
    if (!f.at[KEY_requested_size])
        warn(r, "Some blocks have no requested size; their rounded size stands in.");
    block.requested = read_size(r, f.at[KEY_requested_size], block.size);
    block.stack = read_stack(r, f.at[KEY_frames]);
    if (block.requested > block.size)
        r->problem = "a block is smaller than its requested size";
    return block;
}

static void read_segment(reader *r, sc_ref ref) {
    fields f = read_fields(r, ref);
    sc_memory_segment segment = {
        .pool.device = sc_value_int(r->values, f.at[KEY_device], 0),
        .stream = sc_value_int(r->values, f.at[KEY_stream], 0),
        .address = read_address(r, f.at[KEY_address], 0),
        .size = read_size(r, f.at[KEY_total_size], -1),
        .is_expandable = sc_value_int(r->values, f.at[KEY_is_expandable], 0),
    };
    r->snapshot->lacks_addresses |= !f.at[KEY_address];
    if (!f.at[KEY_device])
        warn(r, "Some segments name no device, and count for device 0.");
    if (!read_pool_id(r, f.at[KEY_segment_pool_id], &segment.pool))
        warn(r, "Some segments name no pool, and count for the default pool.");
    if (segment.pool.device < 0 || segment.pool.device >= SC_SNAPSHOT_MAX_DEVICES)
        r->problem = "a device index is out of range";
    size_t count = sc_value_length(r->values, f.at[KEY_blocks]);
    segment.blocks.items = SC_NEW_ARRAY(r->arena, sc_memory_block, count);
    segment.blocks.capacity = count;
    int64_t offset = 0;
    for (size_t i = 0; i < count && !r->problem; i++) {
        sc_memory_block block = read_block(r, sc_value_item(r->values, f.at[KEY_blocks], i), segment.address + offset);
        offset += block.size;
        *SC_PUSH(r->arena, &segment.blocks) = block;
    }
    if (offset != segment.size && !r->problem)
        r->problem = "a segment's blocks do not add up to its size";
    *SC_PUSH(r->arena, &r->snapshot->segments) = segment;
}

typedef struct {
    const char *name;
    sc_action action;
} named_action;

static const named_action *read_action(reader *r, sc_ref ref) {
    static const named_action actions[] = {
        {"alloc", SC_ACTION_ALLOC},
        {"free_requested", SC_ACTION_FREE_REQUESTED},
        {"free_completed", SC_ACTION_FREE_COMPLETED},
        {"segment_alloc", SC_ACTION_SEGMENT},
        {"segment_free", SC_ACTION_SEGMENT},
        {"segment_map", SC_ACTION_SEGMENT},
        {"segment_unmap", SC_ACTION_SEGMENT},
        {"oom", SC_ACTION_OOM},
        {"snapshot", SC_ACTION_SNAPSHOT},
        {"annotate", SC_ACTION_NOTE},
        {"user_defined", SC_ACTION_NOTE},
    };
    const char *name = sc_value_text(r->values, ref, "");
    for (size_t i = 0; i < SC_COUNT(actions); i++)
        if (strcmp(name, actions[i].name) == 0)
            return &actions[i];
    uint64_t *known = sc_index_at(&r->actions, ref);
    if (!*known) {
        named_action *unknown = SC_NEW(r->arena, named_action);
        *unknown = (named_action){copy_text(r, ref), SC_ACTION_UNKNOWN};
        *known = (uintptr_t)unknown;
        warn(r, "The history has actions of an unknown kind. They are listed among events, but not replayed.");
    }
    return (const named_action *)(uintptr_t)*known;
}

static void read_event(reader *r, sc_ref ref, int64_t device) {
    fields f = read_fields(r, ref);
    const named_action *action = read_action(r, f.at[KEY_action]);
    sc_memory_event event = {
        .action = action->action,
        .name = action->name,
        .pool.device = device,
        .address = read_address(r, f.at[KEY_addr] ? f.at[KEY_addr] : f.at[KEY_device_free], 0),
        .size = read_size(r, f.at[KEY_size], action->action < SC_ACTION_SNAPSHOT ? -1 : 0),
        .stream = sc_value_int(r->values, f.at[KEY_stream], 0),
        .stack = read_stack(r, f.at[KEY_frames]),
    };
    if (event.action == SC_ACTION_OOM)
        event.confidence = SC_POOL_NOT_APPLICABLE;
    else if (read_pool_id(r, f.at[KEY_pool_id], &event.pool))
        event.confidence = SC_POOL_REPORTED;
    *SC_PUSH(r->arena, &r->snapshot->events) = event;
}

static void read_traces(reader *r, sc_ref traces) {
    size_t devices = sc_value_length(r->values, traces), total = 0;
    for (size_t device = 0; device < devices; device++)
        total += sc_value_length(r->values, sc_value_item(r->values, traces, device));
    if (devices > SC_SNAPSHOT_MAX_DEVICES || total > r->values->all.count + SPARE_RECORDS) {
        r->problem = "its history has more than 1024 devices, or repeats the same records millions of times";
        return;
    }
    r->snapshot->events.items = SC_NEW_ARRAY(r->arena, sc_memory_event, total);
    r->snapshot->events.capacity = total;
    for (size_t device = 0; device < devices; device++) {
        sc_ref trace = sc_value_item(r->values, traces, device);
        for (size_t i = 0; i < sc_value_length(r->values, trace) && !r->problem; i++)
            read_event(r, sc_value_item(r->values, trace, i), (int64_t)device);
    }
}

static void copy_settings(reader *r, sc_json to, sc_ref dict, bool nested) {
    const sc_value *settings = sc_value_of(r->values, dict);
    for (size_t i = 0; settings->kind == SC_VALUE_DICT && i < settings->count && i / 2 < MAX_SETTINGS; i += 2) {
        const char *key = copy_text(r, sc_value_item(r->values, dict, i));
        sc_ref ref = sc_value_item(r->values, dict, i + 1);
        const sc_value *value = sc_value_of(r->values, ref);
        if (value->kind == SC_VALUE_BOOL)
            sc_json_add_bool(to, key, value->integer);
        else if (value->kind == SC_VALUE_INT)
            sc_json_add_int(to, key, value->integer);
        else if (value->kind == SC_VALUE_FLOAT)
            sc_json_add_number(to, key, value->real);
        else if (value->kind == SC_VALUE_TEXT)
            sc_json_add_string(to, key, copy_text(r, ref));
        else if (value->kind == SC_VALUE_DICT && !nested)
            copy_settings(r, sc_json_add_object(to, key), ref, true);
    }
}

static int by_address(const void *left, const void *right) {
    const sc_memory_segment *a = left, *b = right;
    return a->pool.device != b->pool.device ? SC_ORDER(a->pool.device, b->pool.device)
                                            : SC_ORDER(a->address, b->address);
}

sc_status sc_snapshot_read(sc_arena *arena, const sc_values *values, const char *name, sc_snapshot **out,
                           sc_error *err) {
    sc_arena *scratch = sc_arena_new();
    reader r = {arena,
                values,
                SC_NEW(arena, sc_snapshot),
                sc_arena_alloc(scratch, values->all.count, 1),
                {scratch},
                {scratch},
                {scratch},
                {scratch}};
    fields top = {.at[KEY_segments] = values->root};
    if (sc_value_of(values, values->root)->kind == SC_VALUE_DICT)
        top = read_fields(&r, values->root);
    if (sc_value_of(values, top.at[KEY_segments])->kind != SC_VALUE_LIST)
        r.problem = "it has no list of segments";
    r.stack_table = top.at[KEY_stacks];
    for (size_t i = 0; i < sc_value_length(values, top.at[KEY_segments]) && !r.problem; i++)
        read_segment(&r, sc_value_item(values, top.at[KEY_segments], i));
    read_traces(&r, top.at[KEY_device_traces]);
    r.snapshot->settings = sc_json_new(arena);
    copy_settings(&r, r.snapshot->settings, top.at[KEY_allocator_settings], false);
    sc_arena_free(scratch);
    if (r.problem)
        return sc_fail(err, SC_ERR_INPUT, "%s: not an allocator snapshot: %s", name, r.problem);
    r.snapshot->summed_bytes = r.total_bytes;
    SC_SORT(&r.snapshot->segments, by_address);
    *out = r.snapshot;
    return SC_OK;
}

sc_status sc_snapshot_load(sc_arena *arena, const char *pickle_path, sc_snapshot **out, sc_error *err) {
    sc_arena *scratch = sc_arena_new();
    sc_values *values;
    sc_status status = sc_pickle_load(scratch, pickle_path, &values, err);
    if (status == SC_OK)
        status = sc_snapshot_read(arena, values, pickle_path, out, err);
    sc_arena_free(scratch);
    return status;
}

const sc_memory_segment *sc_snapshot_find(const sc_snapshot *snapshot, int64_t device, int64_t address) {
    sc_memory_segment wanted = {.pool.device = device, .address = address};
    size_t low = SC_BISECT(&snapshot->segments, &wanted, by_address, true);
    const sc_memory_segment *before = low ? &snapshot->segments.items[low - 1] : NULL;
    return before && before->pool.device == device && address < before->address + before->size ? before : NULL;
}

_Static_assert(!offsetof(sc_memory_segment, pool) && !offsetof(sc_memory_event, pool), "by_device takes either");

static int by_device(const void *item, const void *device) {
    return SC_ORDER(((const sc_pool *)item)->device, *(const int64_t *)device);
}

sc_snapshot sc_snapshot_of_device(const sc_snapshot *snapshot, int64_t device) {
    sc_snapshot part = *snapshot;
    size_t segment = SC_BISECT(&snapshot->segments, &device, by_device, false);
    size_t event = SC_BISECT(&snapshot->events, &device, by_device, false);
    part.segments.count = SC_BISECT(&snapshot->segments, &device, by_device, true) - segment;
    part.events.count = SC_BISECT(&snapshot->events, &device, by_device, true) - event;
    part.segments.items = part.segments.count ? snapshot->segments.items + segment : NULL;
    part.events.items = part.events.count ? snapshot->events.items + event : NULL;
    return part;
}
