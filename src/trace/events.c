#include "trace/events.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

/* Walks up the tree stop here, so that no file can make them quadratic. */
enum { MOST_ANCESTORS = 256, MOST_DEVICES = 64 };

/* In nanoseconds, any two such times differ by less than 2^63. */
static const double latest_us = 8e15, longest_us = 1e14;

typedef struct {
    sc_arena *arena;
    const char *path;
    sc_trace_events *events;
    size_t steps;
    int64_t device;
    bool has_device, has_phases;
    const char *device_names[MOST_DEVICES];
} loader;

typedef struct {
    yyjson_val *ph, *cat, *name, *pid, *tid, *ts, *dur, *args;
} fields;

static const char module_prefix[] = "nn.Module: ";

#define IS(value, literal)                                                                                             \
    (unsafe_yyjson_get_len(value) == sizeof(literal) - 1 &&                                                            \
     memcmp(unsafe_yyjson_get_str(value), literal, sizeof(literal) - 1) == 0)

static fields fields_of(yyjson_val *event) {
    fields f = {0};
    size_t index, count;
    yyjson_val *key, *value;
    yyjson_obj_foreach (event, index, count, key, value) {
        yyjson_val **field = IS(key, "ph")     ? &f.ph
                             : IS(key, "cat")  ? &f.cat
                             : IS(key, "name") ? &f.name
                             : IS(key, "pid")  ? &f.pid
                             : IS(key, "tid")  ? &f.tid
                             : IS(key, "ts")   ? &f.ts
                             : IS(key, "dur")  ? &f.dur
                             : IS(key, "args") ? &f.args
                                               : NULL;
        if (field)
            *field = value;
    }
    return f;
}

/* The capitalised categories are those of 2021. */
static sc_event_kind kind_of(yyjson_val *cat) {
    if (!yyjson_is_str(cat))
        return SC_EVENT_OTHER;
    if (IS(cat, "cpu_op") || IS(cat, "Operator"))
        return SC_EVENT_OPERATOR;
    if (IS(cat, "cuda_runtime") || IS(cat, "cuda_driver") || IS(cat, "Runtime") || IS(cat, "xpu_runtime"))
        return SC_EVENT_RUNTIME;
    if (IS(cat, "kernel") || IS(cat, "Kernel"))
        return SC_EVENT_KERNEL;
    if (IS(cat, "gpu_memcpy") || IS(cat, "gpu_memset") || IS(cat, "Memcpy") || IS(cat, "Memset"))
        return SC_EVENT_TRANSFER;
    return IS(cat, "python_function")   ? SC_EVENT_FRAME
           : IS(cat, "user_annotation") ? SC_EVENT_ANNOTATION
           : IS(cat, "overhead")        ? SC_EVENT_OVERHEAD
                                        : SC_EVENT_OTHER;
}

/* Tools that rewrite a trace turn 12 into 12.0 or "12". NaN if it is no number in any of these ways. */
static double number_of(yyjson_val *value) {
    if (!yyjson_is_str(value))
        return yyjson_is_num(value) ? yyjson_get_num(value) : NAN;
    char *end;
    double number = sc_read_number(yyjson_get_str(value), &end);
    return end == yyjson_get_str(value) || end[strspn(end, " ")] ? NAN : number;
}

static bool read_integer(yyjson_val *value, int64_t *out) {
    double number = number_of(value);
    if (!yyjson_is_int(value) && (!(fabs(number) < 9e18) || number != rint(number)))
        return false;
    *out = yyjson_is_int(value) ? yyjson_get_sint(value) : (int64_t)number;
    return true;
}

/* Keeps the first as an example. */
static void note_bad_number(loader *l, const char *key, yyjson_val *value) {
    if (l->events->bad_number || !value || yyjson_is_null(value) || isfinite(number_of(value)))
        return;
    const char *text = yyjson_is_str(value) ? sc_utf8_repair(l->arena, yyjson_get_str(value)) : NULL;
    l->events->bad_number = text ? sc_format(l->arena, "`\"%s\": \"%s\"`", key, sc_shorten(l->arena, text, 40))
                                 : sc_format(l->arena, "a `%s`", key);
}

static int64_t integer_at(loader *l, yyjson_val *object, const char *key, int64_t fallback) {
    yyjson_val *value = yyjson_obj_get(object, key);
    if (!read_integer(value, &fallback))
        note_bad_number(l, key, value);
    return fallback;
}

static bool read_time(loader *l, const char *key, yyjson_val *value, double most_us, int64_t *out_ns) {
    double us = number_of(value);
    if (!(us >= -longest_us && us <= most_us)) {
        note_bad_number(l, key, value);
        return false;
    }
    int64_t whole = (int64_t)us;
    *out_ns = whole * 1000 + llrint((us - (double)whole) * 1000);
    return true;
}

/* An id may also be a name, such as "stream 7". */
static uint64_t number_of_id(loader *l, yyjson_val *id) {
    int64_t number = 0;
    if (read_integer(id, &number) || !yyjson_is_str(id))
        return (uint64_t)number;
    return ~(uint64_t)sc_trace_names_add(&l->events->names, yyjson_get_str(id), yyjson_get_len(id));
}

static uint32_t thread_of(loader *l, const fields *f) {
    uint64_t key[] = {0, number_of_id(l, f->pid), number_of_id(l, f->tid)}; /* as text it is empty */
    return sc_trace_names_add(&l->events->names, (const char *)key, sizeof key);
}

/* Older traces give each operator its stack, innermost first. */
static uint32_t frame_in_stack(loader *l, const char *stack) {
    while (stack && *stack) {
        l->events->has_stacks = true;
        size_t length = strcspn(stack, ";");
        if (sc_trace_frame_is_users(stack, length))
            return sc_trace_names_add(&l->events->names, stack, length);
        stack += length + (stack[length] != '\0');
    }
    return 0;
}

static void keep_device_event(loader *l, const fields *f, sc_trace_event event) {
    int64_t device = 0;
    if (!read_integer(yyjson_obj_get(f->args, "device"), &device))
        read_integer(f->pid, &device);
    if (!l->has_device)
        l->device = device;
    l->has_device = true;
    l->events->has_several_devices |= device != l->device;
    *SC_PUSH(l->arena, &l->events->device) = event;
}

static void read_operator(loader *l, yyjson_val *args, sc_trace_event *event) {
    size_t index, count;
    yyjson_val *key, *value;
    int64_t number;
    yyjson_obj_foreach (args, index, count, key, value) {
        if (IS(key, "Call stack"))
            event->frame = frame_in_stack(l, yyjson_get_str(value));
        else if (IS(key, "Sequence number") && read_integer(value, &number) && number >= 0)
            event->sequence = (uint32_t)number + 1;
        else if (IS(key, "Fwd thread id") && read_integer(value, &number) && number > 0)
            event->forward_thread = (uint16_t)((number - 1) % UINT16_MAX + 1);
    }
}

static void keep_host_event(loader *l, const fields *f, sc_trace_event event) {
    sc_name_role role = sc_trace_event_name(l->events, &event)->role;
    l->steps += role == SC_NAME_STEP;
    event.thread = thread_of(l, f);
    if (event.kind == SC_EVENT_FRAME)
        event.frame = event.name;
    if (event.kind == SC_EVENT_OPERATOR) {
        read_operator(l, f->args, &event);
        /* In 2021, annotations were filed as operators. */
        if (role != SC_NAME_PLAIN && role != SC_NAME_BACKWARD && role != SC_NAME_COLLECTIVE_OPERATOR)
            event.kind = SC_EVENT_ANNOTATION;
    }
    l->events->has_runtime_calls |= event.kind == SC_EVENT_RUNTIME;
    event.blocks = event.kind == SC_EVENT_RUNTIME && role == SC_NAME_SYNC;
    *SC_PUSH(l->arena, &l->events->host) = event;
}

/* "nn.Module: Linear_3" is the fourth instance of Linear. */
static uint32_t module_type_in(loader *l, const char *name, size_t length) {
    const char *type = name + strlen(module_prefix), *end = name + length, *digits = end;
    while (digits > type && digits[-1] >= '0' && digits[-1] <= '9')
        digits--;
    if (digits < end && digits[-1] == '_')
        end = digits - 1;
    return sc_trace_names_add(&l->events->names, type, (size_t)(end - type));
}

static void keep_module_call(loader *l, const fields *f, sc_trace_event event) {
    event.thread = thread_of(l, f);
    *SC_PUSH(l->arena, &l->events->modules) = event;
}

static void keep_arrow(loader *l, const fields *f, yyjson_val *id) {
    sc_trace_event end = {.kind = IS(f->ph, "s") ? SC_EVENT_ARROW_TAIL : SC_EVENT_ARROW_HEAD};
    if (!read_time(l, "ts", f->ts, latest_us, &end.start_ns))
        return;
    end.thread = thread_of(l, f);
    end.correlation = (uint32_t)number_of_id(l, id);
    *SC_PUSH(l->arena, &l->events->arrows) = end;
}

static sc_status check_size(const loader *l, sc_error *err) {
    const sc_trace_events *events = l->events;
    size_t kept = events->host.count + events->device.count + events->modules.count + events->arrows.count;
    const struct {
        size_t count, most;
        const char *what;
    } limits[] = {
        {kept, SC_TRACE_MOST_KEPT, "timed events"},
        {l->steps, SC_TRACE_MOST_STEPS, "steps"},
        {events->names.list.count, SC_TRACE_MOST_NAMES, "different names"},
        {events->names.bytes >> 20, SC_TRACE_MOST_NAMES_MIB, "MiB of different names"},
    };
    for (size_t i = 0; i < SC_COUNT(limits); i++)
        if (limits[i].count > limits[i].most)
            return sc_fail(err, SC_ERR_INPUT, "%s holds over %s %s; record fewer steps", l->path,
                           sc_say_number(l->arena, (double)limits[i].most), limits[i].what);
    return SC_OK;
}

static sc_status on_event(void *context, yyjson_val *value, sc_error *err) {
    loader *l = context;
    sc_trace_events *events = l->events;
    fields f = fields_of(value);
    l->has_phases |= yyjson_is_str(f.ph);
    if (yyjson_is_str(f.cat) && IS(f.cat, "fwdbwd") && yyjson_is_str(f.ph)) {
        keep_arrow(l, &f, yyjson_obj_get(value, "id"));
        return check_size(l, err);
    }
    sc_event_kind kind = yyjson_is_str(f.ph) && IS(f.ph, "X") ? kind_of(f.cat) : SC_EVENT_OTHER;
    const char *name = yyjson_is_str(f.name) ? yyjson_get_str(f.name) : "";
    size_t length = *name ? yyjson_get_len(f.name) : 0;
    events->has_stacks |= kind == SC_EVENT_FRAME;
    if (kind == SC_EVENT_FRAME && length > strlen(module_prefix) &&
        memcmp(name, module_prefix, strlen(module_prefix)) == 0)
        kind = SC_EVENT_MODULE;
    if (kind == SC_EVENT_OTHER || (kind == SC_EVENT_FRAME && !sc_trace_frame_is_users(name, length)))
        return SC_OK;
    sc_trace_event event = {.kind = (uint8_t)kind};
    int64_t duration_ns;
    if (!read_time(l, "ts", f.ts, latest_us, &event.start_ns) ||
        !read_time(l, "dur", f.dur, longest_us, &duration_ns) || duration_ns < 0) {
        events->untimed++;
        return SC_OK;
    }
    event.end_ns = event.start_ns + duration_ns;
    if (kind == SC_EVENT_MODULE) {
        event.name = module_type_in(l, name, length);
        keep_module_call(l, &f, event);
    } else {
        event.name = sc_trace_names_add(&events->names, name, length);
        if (kind >= SC_EVENT_RUNTIME)
            event.correlation = (uint32_t)integer_at(l, f.args, "correlation", 0);
        (kind >= SC_EVENT_KERNEL ? keep_device_event : keep_host_event)(l, &f, event);
    }
    return check_size(l, err);
}

static void on_member(void *context, const char *key, yyjson_val *value) {
    loader *l = context;
    if (sc_equal(key, "distributedInfo")) {
        l->events->rank = integer_at(l, value, "rank", -1);
        l->events->world_size = integer_at(l, value, "world_size", -1);
    }
    for (size_t i = 0; sc_equal(key, "deviceProperties") && i < MOST_DEVICES && i < yyjson_arr_size(value); i++) {
        int64_t id = integer_at(l, yyjson_arr_get(value, i), "id", (int64_t)i);
        const char *name = sc_json_string(yyjson_arr_get(value, i), "name", "");
        if (id >= 0 && id < MOST_DEVICES && *name && !l->device_names[id])
            l->device_names[id] = sc_copy(l->arena, name);
    }
}

int sc_trace_event_order(const void *left, const void *right) {
    const sc_trace_event *a = left, *b = right;
    return a->thread != b->thread       ? SC_ORDER(a->thread, b->thread)
           : a->start_ns != b->start_ns ? SC_ORDER(a->start_ns, b->start_ns)
           : a->end_ns != b->end_ns     ? SC_ORDER(b->end_ns, a->end_ns)
           : a->kind != b->kind         ? SC_ORDER(a->kind, b->kind)
                                        : SC_ORDER(a->name, b->name);
}

static int by_arrow(const void *left, const void *right) {
    const sc_trace_event *a = left, *b = right;
    return a->correlation != b->correlation ? SC_ORDER(a->correlation, b->correlation) : SC_ORDER(a->kind, b->kind);
}

/* An event belongs to the innermost one that is open at its middle: frames and steps overlap without nesting, and
 * rounding lets a child outlast its parent. */
static void nest(sc_trace_events *events) {
    sc_trace_event *all = events->host.items;
    for (uint32_t i = 1; i < events->host.count; i++) {
        int64_t middle_ns = all[i].start_ns + (all[i].end_ns - all[i].start_ns) / 2;
        uint32_t parent = all[i - 1].thread == all[i].thread ? i : 0;
        while (parent && all[parent - 1].end_ns <= middle_ns)
            parent = all[parent - 1].parent;
        all[i].parent = parent;
        if (parent && !all[i].frame)
            all[i].frame = all[parent - 1].frame;
    }
}

static uint32_t *slot_of_call(const sc_trace_events *events, uint32_t *slots, int bits, uint32_t correlation) {
    for (size_t at = (uint64_t)correlation * 0x9E3779B97F4A7C15U >> (64 - bits);; at++) {
        uint32_t *slot = &slots[at & (((size_t)1 << bits) - 1)];
        if (!*slot || events->host.items[*slot - 1].correlation == correlation)
            return slot;
    }
}

static void link_launches(sc_arena *arena, sc_trace_events *events) {
    size_t calls = 0;
    SC_EACH (event, &events->host)
        calls += event->kind == SC_EVENT_RUNTIME;
    int bits = 1;
    while ((size_t)1 << bits <= 2 * calls)
        bits++;
    uint32_t *slots = SC_NEW_ARRAY(arena, uint32_t, (size_t)1 << bits);
    for (uint32_t i = 0; i < events->host.count; i++)
        if (events->host.items[i].correlation && events->host.items[i].kind == SC_EVENT_RUNTIME)
            *slot_of_call(events, slots, bits, events->host.items[i].correlation) = i + 1;
    SC_EACH (work, &events->device) {
        if (!(work->parent = *slot_of_call(events, slots, bits, work->correlation)))
            continue;
        sc_trace_event *launch = &events->host.items[work->parent - 1];
        events->drives[launch->thread] = true;
        /* Such a copy blocks, although its call is named Async. */
        launch->blocks |= sc_trace_event_name(events, work)->role == SC_NAME_PAGEABLE_DOWNLOAD;
    }
}

sc_status sc_trace_events_load(sc_arena *arena, const char *path, sc_trace_events *out, sc_error *err) {
    *out = (sc_trace_events){.names.arena = arena, .rank = -1, .world_size = -1};
    sc_trace_names_add(&out->names, "", 0);
    loader l = {.arena = arena, .path = path, .events = out};
    sc_status status = sc_trace_stream(path, &(sc_trace_visitor){on_event, on_member, &l}, &out->reading, err);
    if (status != SC_OK)
        return status;
    if (!l.has_phases) {
        out->reading.is_foreign = true;
        return sc_fail(err, SC_ERR_INPUT, "%s is not a torch.profiler trace: its items are not trace events", path);
    }
    if (out->bad_number && !out->host.count && !out->device.count)
        return sc_fail(err, SC_ERR_INPUT, "%s: no event has a usable time, as %s is no number; write it as 1234.5",
                       path, out->bad_number);
    if ((l.has_device || out->has_runtime_calls) && l.device >= 0 && l.device < MOST_DEVICES)
        out->device_name = l.device_names[l.device];
    SC_SORT(&out->host, sc_trace_event_order);
    SC_SORT(&out->device, sc_trace_event_order);
    SC_SORT(&out->modules, sc_trace_event_order);
    SC_SORT(&out->arrows, by_arrow);
    nest(out);
    out->drives = SC_NEW_ARRAY(arena, bool, out->names.list.count);
    SC_EACH (event, &out->host)
        out->drives[event->thread] |= sc_trace_event_name(out, event)->role == SC_NAME_STEP;
    link_launches(arena, out);
    return SC_OK;
}

const sc_trace_event *sc_trace_event_at(const sc_trace_events *events, uint32_t thread, int64_t at_ns) {
    size_t low = 0, high = events->host.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const sc_trace_event *event = &events->host.items[middle];
        if (event->thread < thread || (event->thread == thread && event->start_ns <= at_ns))
            low = middle + 1;
        else
            high = middle;
    }
    const sc_trace_event *event = low ? &events->host.items[low - 1] : NULL;
    for (int i = 0; event && event->thread == thread && i < MOST_ANCESTORS; i++) {
        if (event->end_ns > at_ns)
            return event;
        event = sc_trace_event_parent(events, event);
    }
    return NULL;
}

const sc_trace_event *sc_trace_event_operator(const sc_trace_events *events, const sc_trace_event *event,
                                              bool outermost) {
    const sc_trace_event *found = NULL;
    for (int i = 0; event && (outermost || !found) && i < MOST_ANCESTORS; i++) {
        if (event->kind == SC_EVENT_OPERATOR)
            found = event;
        event = sc_trace_event_parent(events, event);
    }
    return found;
}
