#include "base/file.h"
#include "base/text.h"
#include "findings/trace/trace.h"

enum { MOST_ROWS = 16, NAME_CHARACTERS = 56 };

static const char *say_us(sc_arena *arena, double us) {
    return sc_say_seconds(arena, us / 1e6);
}

static const char *say_name(sc_arena *arena, const char *name) {
    static const char *const noise[] = {
        "void ", "at::native::", "(anonymous namespace)::", "autograd::engine::evaluate_function: "};
    for (size_t i = 0; i < SC_COUNT(noise); i++)
        name += sc_starts_with(name, noise[i]) ? strlen(noise[i]) : 0;
    return sc_shorten(arena, name, NAME_CHARACTERS);
}

static void start_usage_table(sc_document *document, const char *subject) {
    const char *headings[] = {subject, ">Span", ">GPU busy", ">Idle", ">Compute", ">Communication", ">Overlap"};
    sc_document_table(document, headings, SC_COUNT(headings));
}

static void add_usage_row(sc_arena *arena, sc_document *document, const char *subject, const sc_trace_usage *usage,
                          double span_us) {
    const char *overlap =
        usage->communication_us > 0 ? sc_say_share(arena, usage->overlap_us / usage->communication_us) : "-";
    sc_document_row(document,
                    (const char *[]){subject, say_us(arena, span_us), say_us(arena, usage->busy_us),
                                     say_us(arena, span_us - usage->busy_us), say_us(arena, usage->compute_us),
                                     say_us(arena, usage->communication_us), overlap});
}

static void add_rest(sc_arena *arena, sc_document *document, size_t count) {
    if (count > MOST_ROWS)
        sc_document_paragraph(document, sc_format(arena, "`--json` has the other %zu.", count - MOST_ROWS));
}

static void add_ranks(sc_arena *arena, sc_document *document, const sc_trace_job *job) {
    sc_document_heading(document, "Ranks");
    start_usage_table(document, "Rank");
    for (size_t i = 0; i < job->ranks.count && i < MOST_ROWS; i++) {
        const sc_trace *trace = &job->ranks.items[i];
        add_usage_row(arena, document,
                      trace->rank < 0 ? sc_shorten(arena, sc_path_name(trace->file), 24)
                                      : sc_format(arena, "%lld", (long long)trace->rank),
                      &trace->usage, trace->span_us);
    }
    add_rest(arena, document, job->ranks.count);
}

static void add_shares(sc_arena *arena, sc_document *document, const sc_trace *trace, const char *of) {
    static const char *const labels[SC_IDLE_COUNT] = {"input",    "other ranks", "the profiler",    "host syncs",
                                                      "launches", "host work",   "between kernels", "unknown"};
    const sc_trace_usage *usage = &trace->usage;
    double exposed_us = usage->communication_us - usage->overlap_us;
    sc_share parts[3 + SC_IDLE_COUNT] = {{"compute", usage->compute_us},
                                         {"communication alone", exposed_us},
                                         {"copies alone", usage->busy_us - usage->compute_us - exposed_us}};
    for (size_t cause = 0; cause < SC_IDLE_COUNT; cause++)
        parts[3 + cause] = (sc_share){sc_format(arena, "idle: %s", labels[cause]), trace->idle.parts[cause].us};
    SC_VECTOR(sc_share) shares = {0};
    for (size_t i = 0; i < SC_COUNT(parts); i++)
        if (parts[i].share > 0.001 * trace->window_us)
            *SC_PUSH(arena, &shares) =
                (sc_share){parts[i].name, parts[i].share / trace->window_us, say_us(arena, parts[i].share)};
    if (shares.count)
        sc_document_shares(document, sc_format(arena, "GPU time%s", of), shares.items, shares.count);
}

static void add_steps(sc_arena *arena, sc_document *document, const sc_trace *trace, const char *of) {
    if (!trace->steps.count || !trace->device_events)
        return;
    sc_document_heading(document, sc_format(arena, "Steps%s", of));
    start_usage_table(document, "Step");
    for (size_t i = 0; i < trace->steps.count && i < MOST_ROWS; i++) {
        const sc_trace_step *step = &trace->steps.items[i];
        add_usage_row(arena, document, sc_format(arena, "%lld", (long long)step->number), &step->usage,
                      (double)(step->end_ns - step->start_ns) / 1e3);
    }
    add_rest(arena, document, trace->steps.count);
}

void sc_trace_add_tops(sc_arena *arena, sc_document *document, const sc_trace *trace, const char *of, size_t top) {
    if (trace->kernels.count) {
        sc_document_heading(document, sc_format(arena, "Top kernels%s", of));
        sc_document_table(document, (const char *[]){"Kernel", ">Calls", ">Time"}, 3);
    }
    for (size_t i = 0; i < trace->kernels.count && i < top; i++) {
        const sc_trace_total *kernel = &trace->kernels.items[i];
        sc_document_row(document,
                        (const char *[]){say_name(arena, kernel->name), sc_say_number(arena, (double)kernel->count),
                                         say_us(arena, kernel->total_us)});
    }
    if (trace->operators.count) {
        sc_document_heading(document, sc_format(arena, "Top operators%s", of));
        sc_document_table(document, (const char *[]){"Operator", ">Calls", ">Host", ">GPU"},
                          trace->device_events ? 4 : 3);
    }
    for (size_t i = 0; i < trace->operators.count && i < top; i++) {
        const sc_trace_total *op = &trace->operators.items[i];
        sc_document_row(document, (const char *[]){say_name(arena, op->name), sc_say_number(arena, (double)op->count),
                                                   say_us(arena, op->self_us), say_us(arena, op->device_us)});
    }
}

static const char *say_times(sc_arena *arena, const double us[2]) {
    return sc_format(arena, "%s -> %s", say_us(arena, us[0]), say_us(arena, us[1]));
}

static void add_change_list(sc_arena *arena, sc_document *document, const char *subject,
                            const sc_trace_change_list *changes, size_t top) {
    if (changes->count)
        sc_document_table(document, (const char *[]){subject, "Change", ">Calls", ">Time"}, 4);
    for (size_t i = 0; i < changes->count && i < top; i++) {
        const sc_trace_change *change = &changes->items[i];
        const char *calls = sc_format(arena, "%s -> %s", sc_say_number(arena, change->count[0]),
                                      sc_say_number(arena, change->count[1]));
        sc_document_row(document, (const char *[]){say_name(arena, change->name), sc_trace_change_name(change), calls,
                                                   say_times(arena, change->us)});
    }
}

static void add_changes(sc_arena *arena, sc_document *document, const sc_trace_changes *changes, size_t top) {
    sc_document_heading(document, changes->is_per_step ? "Against the baseline, per step" : "Against the baseline");
    sc_document_fact(document, "Time", say_times(arena, changes->window_us));
    sc_document_fact(document, "GPU busy", say_times(arena, changes->busy_us));
    sc_document_fact(document, "Kernels changed", sc_say_number(arena, (double)changes->kernels.count));
    sc_document_fact(document, "Operators changed", sc_say_number(arena, (double)changes->operators.count));
    add_change_list(arena, document, "Kernel", &changes->kernels, top);
    add_change_list(arena, document, "Operator", &changes->operators, top);
}

/* Details are shown for one rank: the one that the first finding is about. */
static const sc_trace *rank_to_show(const sc_trace_diagnosis *d) {
    int64_t rank = d->findings.count ? sc_json_int(sc_json_freeze(d->findings.items[0].numbers), "rank", 0) : 0;
    SC_EACH (trace, &d->job->ranks)
        if (trace->rank == rank)
            return trace;
    return d->job->ranks.items;
}

sc_document *sc_trace_diagnosis_document(const sc_trace_diagnosis *diagnosis, size_t top) {
    sc_arena *arena = diagnosis->arena;
    const sc_trace *trace = rank_to_show(diagnosis);
    bool has_many = diagnosis->job->ranks.count > 1;
    const char *of = !has_many         ? ""
                     : trace->rank < 0 ? sc_format(arena, " of %s", sc_path_name(trace->file))
                                       : sc_format(arena, " of rank %lld", (long long)trace->rank);
    sc_document *document = sc_document_new(arena, "Trace", NULL);
    sc_document_verdict(document, diagnosis->findings.count ? SC_TONE_WARNING : SC_TONE_NEUTRAL, diagnosis->verdict);
    sc_document_fact(document, "Device", trace->device);
    sc_document_fact(document, sc_format(arena, "Trace%s", of),
                     sc_format(arena, "%s, %zu step%s, %s events", say_us(arena, trace->window_us), trace->whole_steps,
                               trace->whole_steps == 1 ? "" : "s", sc_say_number(arena, (double)trace->events)));
    if (trace->device_events)
        add_shares(arena, document, trace, of);
    if (diagnosis->findings.count)
        sc_document_findings(document, &diagnosis->findings);
    if (has_many && trace->device_events)
        add_ranks(arena, document, diagnosis->job);
    if (diagnosis->changes) {
        add_changes(arena, document, diagnosis->changes, top);
    } else {
        add_steps(arena, document, trace, of);
        sc_trace_add_tops(arena, document, trace, of, top);
    }
    sc_document_list(document, "limit", &diagnosis->limits);
    return document;
}
