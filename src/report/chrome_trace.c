/* Events are printed one at a time, since a long run has millions. Only names from outside need a JSON writer. */
#include "report/chrome_trace.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "evidence/steps/spans.h"

enum { STEP_TRACK = 1, CALL_TRACK = 2, ALERT_TRACK = 3, FIRST_SPAN_TRACK = 4, SPAN_TRACKS = 64, DEVICE_TRACK = 0 };

static const sc_phase usual_order[] = {
    SC_PHASE_DATA,          SC_PHASE_COMPILE,    SC_PHASE_FORWARD,   SC_PHASE_BACKWARD,
    SC_PHASE_COMMUNICATION, SC_PHASE_OPTIMIZER,  SC_PHASE_HOST_SYNC, SC_PHASE_LOGGING,
    SC_PHASE_EVALUATION,    SC_PHASE_CHECKPOINT, SC_PHASE_GC,        SC_PHASE_OTHER,
};
_Static_assert(SC_COUNT(usual_order) == SC_PHASE_COUNT, "every phase has its place");

static const char *const span_names[SC_SPAN_COUNT] = {
    [SC_SPAN_BATCH] = "next batch",
    [SC_SPAN_LOADER_START] = "start loader",
    [SC_SPAN_FETCH] = "fetch samples",
    [SC_SPAN_FORWARD] = "forward",
    [SC_SPAN_BACKWARD] = "backward",
    [SC_SPAN_OPTIMIZER] = "optimizer step",
    [SC_SPAN_CLOSURE] = "closure",
    [SC_SPAN_COLLECTIVE] = "collective",
    [SC_SPAN_SYNC] = "device sync",
    [SC_SPAN_EVALUATION] = "evaluation",
    [SC_SPAN_SAVE] = "save",
    [SC_SPAN_LOG] = "log",
    [SC_SPAN_GC] = "garbage collection",
    [SC_SPAN_FORCED_GC] = "gc.collect",
    [SC_SPAN_COMPILE] = "compile",
    [SC_SPAN_EMPTY_CACHE] = "empty_cache",
    [SC_SPAN_EPOCH_EDGE] = "epoch edge",
    [SC_SPAN_ENVIRONMENT] = "environment",
};

typedef struct {
    FILE *file;
    const sc_evidence *evidence;
    int64_t origin_ns;
    int pid; /* the process's position, from 1 */
} writer;

/* Trace times are microseconds. Whole nanoseconds keep a phase exactly inside its step. */
static void put_time(const writer *w, const char *key, int64_t ns) {
    ns = ns > 0 ? ns : 0;
    fprintf(w->file, ",\"%s\":%" PRId64 ".%03d", key, ns / 1000, (int)(ns % 1000));
}

static void open_event(const writer *w, char type, int track, const char *name) {
    fprintf(w->file, ",\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,\"name\":\"%s\"", type, w->pid, track, name);
}

static void open_slice(const writer *w, int track, const char *name, int64_t start_ns, int64_t duration_ns) {
    open_event(w, 'X', track, name);
    put_time(w, "ts", start_ns - w->origin_ns);
    put_time(w, "dur", duration_ns);
}

static void put_label(const writer *w, int track, const char *kind, const char *label) {
    open_event(w, 'M', track, kind);
    fprintf(w->file, ",\"args\":{\"name\":\"%s\"}}", label);
}

static void put_loss(const writer *w, const char *name, int64_t at_ns, double loss) {
    if (!isfinite(loss))
        return;
    open_event(w, 'C', STEP_TRACK, name);
    put_time(w, "ts", at_ns - w->origin_ns);
    fprintf(w->file, ",\"args\":{\"value\":%.9g}}", loss);
}

static void put_step(const writer *w, const sc_step *step, size_t index) {
    const sc_step_record *record = &step->record;
    bool warming = index < w->evidence->warmup,
         measured = !warming && index - w->evidence->warmup < w->evidence->measured;
    open_slice(w, STEP_TRACK, warming ? "warm-up step" : "step", record->start_ns, record->end_ns - record->start_ns);
    fprintf(w->file,
            ",\"args\":{\"step\":%" PRId64 ",\"samples\":%" PRId64 ",\"measured\":%s,"
            "\"phases\":\"totals, laid out in their usual order\"}}",
            record->number, record->samples, measured ? "true" : "false");
    int64_t at_ns = record->start_ns;
    for (size_t i = 0; i < SC_COUNT(usual_order); i++) {
        int64_t duration_ns = record->phase_ns[usual_order[i]];
        if (duration_ns <= 0 || duration_ns > record->end_ns - at_ns)
            continue;
        open_slice(w, STEP_TRACK, sc_phase_name(usual_order[i]), at_ns, duration_ns);
        fputs("}", w->file);
        at_ns += duration_ns;
    }
    if (step->has_loss)
        put_loss(w, "loss", record->end_ns, step->loss);
    if (step->has_second_loss)
        put_loss(w, "second loss", record->end_ns, step->second_loss);
}

/* Idle time is a gap before each phase's work. */
static void put_device_steps(const writer *w, const sc_process *process) {
    if (process->device_steps.count)
        put_label(w, DEVICE_TRACK, "thread_name", "device, with each phase's total");
    int64_t earliest_ns = w->origin_ns;
    SC_EACH (step, &process->device_steps) {
        if (step->steps > 1)
            continue;
        int64_t at_ns = step->passed_ns;
        for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
            at_ns -= (int64_t)step->phases[phase].device_ns;
        for (size_t i = 0; i < SC_COUNT(usual_order); i++) {
            const sc_device_phase *phase = &step->phases[usual_order[i]];
            int64_t start_ns = at_ns + (int64_t)phase->idle_ns;
            at_ns += (int64_t)phase->device_ns;
            start_ns = start_ns > earliest_ns ? start_ns : earliest_ns;
            if (at_ns <= start_ns)
                continue;
            open_slice(w, DEVICE_TRACK, sc_phase_name(usual_order[i]), start_ns, at_ns - start_ns);
            fputs("}", w->file);
            earliest_ns = at_ns;
        }
    }
}

/* The user's line that made a call, as a JSON object. */
static const char *describe_frame(sc_arena *arena, const sc_process *process, uint32_t id) {
    sc_json args = sc_json_new(arena);
    uint32_t user = process->frames.items[id].user;
    if (user) {
        const sc_frame *frame = &process->frames.items[user];
        const char *file = sc_path_hide_home(arena, frame->function->file);
        sc_json_add_string(args, "at", sc_format(arena, "%s:%d", file, frame->line));
        sc_json_add_string(args, "source", frame->source);
    }
    return sc_json_write(args, false);
}

static void put_spans(const writer *w, const sc_process *process) {
    sc_arena *arena = w->evidence->arena;
    const char **described = SC_NEW_ARRAY(arena, const char *, process->frames.count);
    SC_EACH (span, &process->spans) {
        const char *name = span->kind < SC_SPAN_COUNT ? span_names[span->kind] : NULL;
        open_slice(w, CALL_TRACK, name ? name : "call", span->end_ns - span->duration_ns, span->duration_ns);
        bool known = span->frame < process->frames.count;
        if (known && !described[span->frame])
            described[span->frame] = describe_frame(arena, process, span->frame);
        fprintf(w->file, ",\"args\":%s}", known ? described[span->frame] : "{}");
    }
}

/* A span's name and category, as the members of an event. */
static const char *describe_user_span(sc_arena *arena, const sc_span_fact *fact) {
    sc_json members = sc_json_new(arena);
    sc_json_add_string(members, "name", fact ? fact->name : "span");
    sc_json_add_string(members, "cat", fact ? fact->category : "overall");
    const char *object = sc_json_write(members, false);
    return sc_copy_bytes(arena, object + 1, strlen(object) - 2);
}

static void put_user_spans(const writer *w, const sc_process *process) {
    sc_arena *arena = sc_arena_new();
    const sc_span_fact **facts = sc_span_facts_by_id(arena, process);
    const char **described = SC_NEW_ARRAY(arena, const char *, SC_SPAN_IDS);
    bool labelled[SPAN_TRACKS] = {0};
    SC_EACH (span, &process->user_spans) {
        size_t id = span->name < SC_SPAN_IDS ? span->name : 0;
        int track = (int)(span->track % SPAN_TRACKS);
        if (!described[id])
            described[id] = describe_user_span(arena, facts[id]);
        if (!labelled[track])
            put_label(w, FIRST_SPAN_TRACK + track, "thread_name", sc_format(arena, "monitor spans %d", track + 1));
        labelled[track] = true;
        fprintf(w->file, ",\n{\"ph\":\"X\",\"pid\":%d,\"tid\":%d,%s", w->pid, FIRST_SPAN_TRACK + track, described[id]);
        put_time(w, "ts", span->end_ns - span->duration_ns - w->origin_ns);
        put_time(w, "dur", span->duration_ns);
        fputs("}", w->file);
    }
    sc_arena_free(arena);
}

static void put_alerts(const writer *w, const sc_process *process) {
    if (process->facts.alerts.count)
        put_label(w, ALERT_TRACK, "thread_name", "monitor alerts");
    SC_EACH (fact, &process->facts.alerts) {
        sc_json args = sc_json_new(w->evidence->arena);
        sc_json_add_string(args, "type", fact->type);
        sc_json_add_string(args, "message", fact->message);
        open_event(w, 'i', ALERT_TRACK, "alert");
        put_time(w, "ts", fact->noted.at_ns > w->origin_ns ? fact->noted.at_ns - w->origin_ns : 0);
        fprintf(w->file, ",\"s\":\"t\",\"args\":%s}", sc_json_write(args, false));
    }
}

/* A process that takes no steps, such as an actor or a loader's worker, is shown only for its monitor's spans. */
static bool is_bystander(const sc_evidence *evidence, const sc_process *process) {
    return process->user_spans.count && sc_span_rank_of(evidence, process) < 0;
}

static int64_t earliest_ns(const sc_evidence *evidence) {
    int64_t earliest = INT64_MAX;
    SC_EACH (rank, &evidence->ranks) {
        if (rank->process->steps.count && rank->process->steps.items[0].record.start_ns < earliest)
            earliest = rank->process->steps.items[0].record.start_ns;
        SC_EACH (span, &rank->process->spans)
            if (span->end_ns - span->duration_ns < earliest)
                earliest = span->end_ns - span->duration_ns;
    }
    SC_EACH (process, &evidence->processes)
        SC_EACH (span, &(*process)->user_spans)
            if (span->end_ns - span->duration_ns < earliest)
                earliest = span->end_ns - span->duration_ns;
    return earliest;
}

static bool write_and_close(FILE *file, const sc_evidence *evidence) {
    writer w = {.file = file, .evidence = evidence, .origin_ns = earliest_ns(evidence)};
    fputs("{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n"
          "{\"ph\":\"M\",\"pid\":1,\"name\":\"process_sort_index\",\"args\":{\"sort_index\":0}}",
          file);
    SC_EACH (rank, &evidence->ranks) {
        w.pid++;
        put_label(&w, STEP_TRACK, "process_name", sc_format(evidence->arena, "rank %d", rank->rank));
        put_label(&w, STEP_TRACK, "thread_name", "steps, with each phase's total");
        put_label(&w, CALL_TRACK, "thread_name", "calls, as timed");
        for (size_t i = 0; i < rank->process->steps.count && !ferror(file); i++)
            put_step(&w, &rank->process->steps.items[i], i);
        put_device_steps(&w, rank->process);
        put_spans(&w, rank->process);
        put_user_spans(&w, rank->process);
        put_alerts(&w, rank->process);
    }
    SC_EACH (process, &evidence->processes) {
        if (!is_bystander(evidence, *process))
            continue;
        w.pid++;
        put_label(&w, STEP_TRACK, "process_name", sc_format(evidence->arena, "process %d", (*process)->pid));
        put_user_spans(&w, *process);
        put_alerts(&w, *process);
    }
    fputs("\n]}\n", file);
    bool written = !ferror(file);
    return fclose(file) == 0 && written;
}

sc_status sc_chrome_trace_write(const sc_evidence *evidence, const char *path, sc_error *err) {
    bool has_events = evidence->ranks.count;
    SC_EACH (process, &evidence->processes)
        has_events |= is_bystander(evidence, *process);
    if (!has_events)
        return sc_fail(err, SC_ERR_INPUT, "%s: the run recorded no steps, so there is no trace to write",
                       evidence->folder);
    struct stat info;
    bool in_place = stat(path, &info) == 0 && !S_ISREG(info.st_mode); /* a pipe or a device */
    const char *target = sc_path_absolute(evidence->arena, path);
    const char *first = in_place ? path : sc_format(evidence->arena, "%s.%ld.tmp", target, (long)getpid());
    FILE *file = fopen(first, in_place ? "we" : "wxe");
    if (!file)
        return sc_fail_errno(err, "cannot write %s", path);
    if (write_and_close(file, evidence) && (in_place || rename(first, target) == 0))
        return SC_OK;
    sc_status status = sc_fail_errno(err, "cannot write %s", path);
    if (!in_place)
        unlink(first);
    return status;
}
