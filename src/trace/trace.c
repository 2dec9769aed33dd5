#include "trace/trace.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "base/thread.h"
#include "platform/machine.h"
#include "stats/summary.h"

enum { MOST_FILES_WITH_LIMITS = 8 };

/* Each holds the events of one file, so this bounds memory on a host with many cores. */
enum { MOST_READERS = 8 };

typedef struct {
    sc_stretches busy, kernels, compute, communication;
} device_time;

static double duration_us(const sc_trace_event *event) {
    return (double)(event->end_ns - event->start_ns) / 1e3;
}

static bool is_nccl_kernel(const sc_trace_events *events, const sc_trace_event *work) {
    return work->kind == SC_EVENT_KERNEL && sc_trace_event_name(events, work)->role == SC_NAME_NCCL;
}

static device_time device_time_of(sc_arena *scratch, const sc_trace_events *events) {
    device_time time = {0};
    SC_EACH (work, &events->device) {
        sc_stretches_add(scratch, &time.busy, work->start_ns, work->end_ns);
        if (work->kind != SC_EVENT_KERNEL)
            continue;
        sc_stretches_add(scratch, &time.kernels, work->start_ns, work->end_ns);
        sc_stretches_add(scratch, is_nccl_kernel(events, work) ? &time.communication : &time.compute, work->start_ns,
                         work->end_ns);
    }
    return time;
}

static sc_trace_usage usage_within(const device_time *time, int64_t start_ns, int64_t end_ns) {
    int64_t compute_ns = sc_stretches_within_ns(&time->compute, start_ns, end_ns);
    int64_t communication_ns = sc_stretches_within_ns(&time->communication, start_ns, end_ns);
    int64_t overlap_ns = compute_ns - sc_stretches_within_ns(&time->kernels, start_ns, end_ns) + communication_ns;
    return (sc_trace_usage){(double)sc_stretches_within_ns(&time->busy, start_ns, end_ns) / 1e3,
                            (double)compute_ns / 1e3, (double)communication_ns / 1e3, (double)overlap_ns / 1e3};
}

static int by_total(const void *left, const void *right) {
    const sc_trace_total *a = left, *b = right;
    return a->total_us != b->total_us ? SC_ORDER(b->total_us, a->total_us) : strcmp(a->name, b->name);
}

static int by_own_cost(const void *left, const void *right) {
    const sc_trace_total *a = left, *b = right;
    return a->device_us != b->device_us ? SC_ORDER(b->device_us, a->device_us)
           : a->self_us != b->self_us   ? SC_ORDER(b->self_us, a->self_us)
                                        : strcmp(a->name, b->name);
}

/* Sums are made in nanoseconds, where they are exact, so that ties are ties. */
typedef struct {
    size_t count;
    double total_ns, self_ns, device_ns;
} tally;

static sc_trace_totals totals_of(sc_arena *arena, const sc_trace_events *events, const tally *by_name) {
    sc_trace_totals totals = {0};
    for (size_t id = 0; id < events->names.list.count; id++) {
        const tally *t = &by_name[id];
        if (t->count)
            *SC_PUSH(arena, &totals) =
                (sc_trace_total){sc_copy(arena, events->names.list.items[id].text), t->count, t->total_ns / 1e3,
                                 t->self_ns > 0 ? t->self_ns / 1e3 : 0, t->device_ns / 1e3};
    }
    return totals;
}

static void add_totals(sc_arena *arena, const sc_trace_events *events, sc_trace *trace) {
    tally *kernels = SC_NEW_ARRAY(events->names.arena, tally, events->names.list.count);
    tally *operators = SC_NEW_ARRAY(events->names.arena, tally, events->names.list.count);
    SC_EACH (event, &events->host) {
        if (event->kind != SC_EVENT_OPERATOR)
            continue;
        double ns = (double)(event->end_ns - event->start_ns);
        const sc_trace_event *outer = sc_trace_event_operator(events, sc_trace_event_parent(events, event), false);
        operators[event->name].count++;
        operators[event->name].total_ns += ns;
        operators[event->name].self_ns += ns;
        if (outer)
            operators[outer->name].self_ns -= ns;
    }
    SC_EACH (work, &events->device) {
        double ns = (double)(work->end_ns - work->start_ns);
        const sc_trace_event *op = sc_trace_event_operator(events, sc_trace_event_parent(events, work), false);
        if (op)
            operators[op->name].device_ns += ns;
        if (sc_trace_event_name(events, work)->role == SC_NAME_PAGEABLE_UPLOAD)
            trace->pageable_upload_us += ns / 1e3;
        if (work->kind != SC_EVENT_KERNEL)
            continue;
        kernels[work->name].count++;
        kernels[work->name].total_ns += ns;
        trace->kernel_count++;
        trace->kernel_us += ns / 1e3;
    }
    trace->kernels = totals_of(arena, events, kernels);
    trace->operators = totals_of(arena, events, operators);
    SC_SORT(&trace->kernels, by_total);
    SC_SORT(&trace->operators, by_own_cost);
}

static int by_step_start(const void *a, const void *b) {
    return SC_ORDER(((const sc_trace_step *)a)->start_ns, ((const sc_trace_step *)b)->start_ns);
}

static void add_steps(sc_arena *arena, const sc_trace_events *events, const device_time *time, sc_trace *trace) {
    sc_doubles durations = {0};
    SC_EACH (event, &events->host) {
        const sc_trace_name *name = sc_trace_event_name(events, event);
        if (name->role != SC_NAME_STEP)
            continue;
        *SC_PUSH(arena, &trace->steps) =
            (sc_trace_step){strtoll(name->text + strlen("ProfilerStep#"), NULL, 10), event->start_ns, event->end_ns,
                            usage_within(time, event->start_ns, event->end_ns)};
        *SC_PUSH(events->names.arena, &durations) = duration_us(event);
    }
    SC_SORT(&trace->steps, by_step_start);
    trace->whole_steps = trace->steps.count;
    if (trace->steps.count < 2)
        return;
    const sc_trace_step *last = &trace->steps.items[trace->steps.count - 1];
    double usual_us = sc_summary_of(events->names.arena, durations.items, durations.count).median;
    trace->whole_steps -= (double)(last->end_ns - last->start_ns) / 1e3 < 0.1 * usual_us;
}

static int by_launch(const void *a, const void *b) {
    return SC_ORDER(((const sc_trace_collective *)a)->launch_ns, ((const sc_trace_collective *)b)->launch_ns);
}

/* Those that can be matched with other ranks': launched inside the trace, and not between two ranks only. */
static void add_collectives(sc_arena *arena, const sc_trace_events *events, sc_trace *trace) {
    bool on_device = trace->usage.communication_us > 0;
    SC_EACH (event, on_device ? &events->device : &events->host) {
        const sc_trace_name *name = sc_trace_event_name(events, event);
        const sc_trace_event *launch = on_device ? sc_trace_event_parent(events, event) : event;
        if (launch && (on_device ? is_nccl_kernel(events, event) : name->role == SC_NAME_HOST_COLLECTIVE) &&
            !strcasestr(name->text, "send") && !strcasestr(name->text, "recv"))
            *SC_PUSH(arena, &trace->collectives) =
                (sc_trace_collective){0, launch->start_ns, name->hash, duration_us(event)};
    }
    SC_SORT(&trace->collectives, by_launch);
    size_t step = 0;
    SC_EACH (collective, &trace->collectives) {
        while (step + 1 < trace->steps.count && trace->steps.items[step + 1].start_ns <= collective->launch_ns)
            step++;
        collective->step = trace->steps.count ? trace->steps.items[step].number : 0;
    }
}

static void add_device_window(sc_arena *arena, const sc_trace_events *events, const device_time *time,
                              sc_trace *trace) {
    int64_t start_ns = time->busy.items[0].start_ns, end_ns = time->busy.items[time->busy.count - 1].end_ns;
    trace->span_us = (double)(end_ns - start_ns) / 1e3;
    trace->usage = usage_within(time, start_ns, end_ns);
    if (trace->steps.count && trace->steps.items[0].start_ns < start_ns)
        start_ns = trace->steps.items[0].start_ns;
    trace->window_us = (double)(end_ns - start_ns) / 1e3;
    trace->idle = sc_trace_idle_explain(arena, events, &time->busy, start_ns);
}

static void add_host_window(sc_arena *arena, const sc_trace_events *events, sc_trace *trace) {
    int64_t start_ns = INT64_MAX, end_ns = INT64_MIN;
    SC_EACH (event, &events->host) {
        if (trace->steps.count ? sc_trace_event_name(events, event)->role != SC_NAME_STEP
                               : event->kind == SC_EVENT_FRAME)
            continue;
        start_ns = event->start_ns < start_ns ? event->start_ns : start_ns;
        end_ns = event->end_ns > end_ns ? event->end_ns : end_ns;
    }
    if (end_ns <= start_ns)
        return;
    trace->window_us = (double)(end_ns - start_ns) / 1e3;
    if (!events->has_runtime_calls && !trace->is_cut) /* else a device may have been busy, unseen */
        trace->idle = sc_trace_idle_of_host(arena, events, start_ns, end_ns);
}

static void add_limits(sc_arena *arena, const sc_trace_events *events, sc_trace *trace) {
    size_t skipped = events->reading.unreadable + events->untimed;
    if (trace->is_cut)
        *SC_PUSH(arena, &trace->limits) =
            sc_format(arena,
                      "It is cut short or damaged after %s events. Figures cover what it holds; GPU events are "
                      "written last, so idle time and its causes may be far off.",
                      sc_say_number(arena, (double)trace->events));
    if (skipped)
        *SC_PUSH(arena, &trace->limits) = sc_format(
            arena, "%zu of its events were skipped: they are not JSON objects, or have no usable time.", skipped);
    if (events->bad_number)
        *SC_PUSH(arena, &trace->limits) =
            sc_format(arena, "Not every number in it can be read, so findings may be missing. The first such is %s.",
                      events->bad_number);
    if (events->has_several_devices)
        *SC_PUSH(arena, &trace->limits) = "It covers several GPUs, which count as one: idle means that all were idle.";
    if (trace->modules.were_recorded && !trace->modules.types.count)
        *SC_PUSH(arena, &trace->limits) = "Its modules were not timed, since the GPU's work may be missing from it.";
    if (trace->modules.unnamed_share > 0.05)
        *SC_PUSH(arena, &trace->limits) =
            sc_format(arena,
                      "%s of its modules' time is work inside backward that builds a graph, as a checkpointed function "
                      "does, with no module event around it. It counts as backward of the module that set it off.",
                      sc_say_share(arena, trace->modules.unnamed_share));
    if (!trace->device_events)
        *SC_PUSH(arena, &trace->limits) =
            events->has_runtime_calls || trace->is_cut
                ? "It holds no kernels or copies, so idle time and its causes were not checked."
                : "It holds no GPU activity. If the run used a GPU, record with ProfilerActivity.CUDA.";
    else if (trace->idle.parts[SC_IDLE_UNKNOWN].us > 0.05 * trace->window_us)
        *SC_PUSH(arena, &trace->limits) =
            sc_format(arena, "For %s of the time the GPU waited for work whose launch is not in the file: not checked.",
                      sc_say_share(arena, trace->idle.parts[SC_IDLE_UNKNOWN].us / trace->window_us));
}

static sc_trace sum_up(sc_arena *arena, const char *path, const sc_trace_events *events) {
    bool on_gpu = events->device.count || events->has_runtime_calls;
    sc_trace trace = {
        .file = path,
        .device = events->device_name ? sc_copy(arena, events->device_name)
                  : on_gpu            ? "gpu"
                                      : "cpu",
        .rank = events->rank,
        .world_size = events->world_size,
        .events = events->reading.events,
        .device_events = events->device.count,
        .modules = sc_trace_modules_by_type(arena, events),
        .has_stacks = events->has_stacks,
        .is_cut = events->reading.is_cut,
    };
    device_time time = device_time_of(events->names.arena, events);
    add_totals(arena, events, &trace);
    add_steps(arena, events, &time, &trace);
    if (time.busy.count)
        add_device_window(arena, events, &time, &trace);
    else
        add_host_window(arena, events, &trace);
    add_collectives(arena, events, &trace);
    add_limits(arena, events, &trace);
    return trace;
}

/* One file, and what came of reading it. */
typedef struct {
    const char *path;
    bool ends_folder; /* then `path` is no file, but the folder of the files before it */
    bool was_named, is_left_out;
    sc_trace trace;
    const sc_error *failure;
} source;

typedef SC_VECTOR(source) source_list;

/* Sources are taken in order and none after a failure, so all that come before the first failure are read. */
typedef struct {
    source_list sources;
    atomic_size_t next;
} queue;

typedef struct {
    queue *queue;
    sc_arena *arena; /* for its results; no other thread uses it meanwhile */
    pthread_t thread;
} reader;

static void read_source(sc_arena *arena, source *file) {
    sc_arena *scratch = sc_arena_new();
    sc_trace_events events;
    sc_error err;
    if (sc_trace_events_load(scratch, file->path, &events, &err) == SC_OK)
        file->trace = sum_up(arena, file->path, &events);
    else if (!file->was_named && events.reading.is_foreign)
        file->is_left_out = true;
    else
        file->failure = memcpy(SC_NEW(arena, sc_error), &err, sizeof err);
    sc_arena_free(scratch);
}

static void *read_sources(void *context) {
    reader *r = context;
    source_list *sources = &r->queue->sources;
    for (size_t at; (at = atomic_fetch_add(&r->queue->next, 1)) < sources->count;) {
        if (!sources->items[at].ends_folder)
            read_source(r->arena, &sources->items[at]);
        if (sources->items[at].failure)
            atomic_store(&r->queue->next, sources->count);
    }
    return NULL;
}

static size_t readers_for(sc_arena *arena, const source_list *sources) {
    size_t files = 0;
    SC_EACH (file, sources) {
        /* A pipe may never end, so it must not be opened until everything before it has been read. */
        struct stat about;
        if (!file->ends_folder && stat(file->path, &about) == 0 && !S_ISREG(about.st_mode))
            return 1;
        files += !file->ends_folder;
    }
    return files < 2 ? 1
                     : (size_t)fmax(1, fmin(ceil(sc_machine_usable_cores(arena)), fmin((double)files, MOST_READERS)));
}

static void free_arena(void *arena) {
    sc_arena_free(arena);
}

/* The calling thread reads too, so a thread that cannot be started only costs time. */
static void read_all(sc_arena *arena, queue *files) {
    reader others[MOST_READERS - 1];
    size_t started = 0;
    for (size_t wanted = readers_for(arena, &files->sources) - 1; started < wanted; started++) {
        reader *other = &others[started];
        *other = (reader){files, sc_arena_new()};
        sc_arena_defer(arena, free_arena, other->arena);
        if (sc_thread_start(&other->thread, read_sources, other) != 0)
            break;
    }
    read_sources(&(reader){files, arena});
    while (started)
        pthread_join(others[--started].thread, NULL);
}

static void list_folder(sc_arena *arena, const char *folder, source_list *sources) {
    sc_strings names = sc_file_list(arena, folder);
    SC_EACH (name, &names) {
        const char *path = sc_path_join(arena, folder, *name);
        /* A trace that was unpacked beside its original is the same trace. */
        bool is_trace = sc_ends_with(*name, ".json.gz") ||
                        (sc_ends_with(*name, ".json") && !sc_file_exists(sc_format(arena, "%s.gz", path)));
        if (is_trace && **name != '.' && !sc_file_is_folder(path))
            *SC_PUSH(arena, sources) = (source){.path = path};
    }
    *SC_PUSH(arena, sources) = (source){.path = folder, .ends_folder = true};
}

static sc_status gather_traces(sc_arena *arena, const source_list *sources, sc_trace_job *job, sc_error *err) {
    size_t in_folder = 0;
    SC_EACH (file, sources) {
        if (file->failure)
            return sc_fail(err, file->failure->status, "%s", file->failure->message);
        if (file->ends_folder && !in_folder)
            return sc_fail(err, SC_ERR_INPUT, "%s holds no torch.profiler trace named *.json or *.json.gz", file->path);
        if (file->ends_folder) {
            in_folder = 0;
        } else if (file->is_left_out) {
            *SC_PUSH(arena, &job->limits) =
                sc_format(arena, "%s is not a trace, and was left out.", sc_path_name(file->path));
        } else {
            *SC_PUSH(arena, &job->ranks) = file->trace;
            in_folder += !file->was_named;
        }
    }
    return SC_OK;
}

static int by_rank(const void *left, const void *right) {
    const sc_trace *a = left, *b = right;
    return a->rank != b->rank ? SC_ORDER(a->rank, b->rank) : strcmp(a->file, b->file);
}

static void gather_limits(sc_arena *arena, sc_trace_job *job) {
    size_t files = 0;
    SC_EACH (trace, &job->ranks) {
        if (!trace->limits.count || ++files > MOST_FILES_WITH_LIMITS)
            continue;
        SC_EACH (limit, &trace->limits)
            *SC_PUSH(arena, &job->limits) = sc_format(arena, "%s: %s", sc_path_name(trace->file), *limit);
    }
    if (files > MOST_FILES_WITH_LIMITS)
        *SC_PUSH(arena, &job->limits) =
            sc_format(arena, "%zu more files have notes, under `ranks` in the JSON.", files - MOST_FILES_WITH_LIMITS);
}

sc_status sc_trace_job_load(sc_arena *arena, const sc_strings *paths, sc_trace_job *out, sc_error *err) {
    *out = (sc_trace_job){0};
    if (!paths->count)
        return sc_fail(err, SC_ERR_USAGE, "name a trace, or a folder of traces");
    queue files = {0};
    SC_EACH (path, paths) {
        if (sc_file_is_folder(*path))
            list_folder(arena, *path, &files.sources);
        else
            *SC_PUSH(arena, &files.sources) = (source){.path = *path, .was_named = true};
    }
    read_all(arena, &files);
    sc_status status = gather_traces(arena, &files.sources, out, err);
    if (status != SC_OK)
        return status;
    SC_SORT(&out->ranks, by_rank);
    gather_limits(arena, out);
    return SC_OK;
}
