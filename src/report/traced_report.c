#include "report/traced_report.h"

#include <math.h>

#include "base/text.h"
#include "findings/trace/trace.h"

enum { MOST_LISTED = 10 };

void sc_traced_add_json(sc_json answer, const sc_evidence *evidence, const sc_traced *traced) {
    const sc_traced_rank *lead = &traced->lead;
    if (!lead->trace) {
        sc_json_add_null(answer, "operators");
        return;
    }
    double seen = sc_traced_saw_device(traced) ? 1 : NAN;
    sc_json json = sc_json_add_object(answer, "operators");
    sc_json_add_string(json, "trace", lead->trace->file);
    sc_json_add_int(json, "steps", (int64_t)lead->steps);
    sc_json_add_number(json, "device_busy_share", lead->busy_share);
    sc_json_add_number(json, "device_communication_share", lead->exposed_share);
    sc_json_add_number(json, "device_idle_share", lead->idle_share);
    sc_json_add_number(json, "data_wait_share", evidence->phase_share[SC_PHASE_DATA]);
    sc_json_add_number(json, "data_lost_share", seen * traced->lost_share[SC_PHASE_DATA]);
    sc_json_add_number(json, "sync_blocked_share", evidence->phase_share[SC_PHASE_HOST_SYNC]);
    sc_json_add_number(json, "sync_lost_share", seen * traced->lost_share[SC_PHASE_HOST_SYNC]);
    sc_trace_add_tops_json(json, lead->trace, MOST_LISTED);
}

void sc_traced_add_device(sc_document *document, const sc_evidence *evidence, const sc_traced *traced) {
    static const struct {
        sc_phase phase;
        const char *doing;
    } waits[] = {{SC_PHASE_DATA, "waits for data"}, {SC_PHASE_HOST_SYNC, "is blocked in syncs"}};
    if (!sc_traced_saw_device(traced))
        return;
    sc_arena *arena = evidence->arena;
    sc_text text = {.arena = arena};
    sc_text_format(&text, "busy %s, idle %s", sc_say_share(arena, traced->lead.busy_share),
                   sc_say_share(arena, traced->lead.idle_share));
    if (traced->lead.exposed_share > 0)
        sc_text_format(&text, ", only communicating %s", sc_say_share(arena, traced->lead.exposed_share));
    for (size_t i = 0; i < SC_COUNT(waits); i++)
        if (evidence->phase_share[waits[i].phase] >= 0.02)
            sc_text_format(&text, "; the host %s for %s, which costs %s", waits[i].doing,
                           sc_say_share(arena, evidence->phase_share[waits[i].phase]),
                           sc_say_share(arena, traced->lost_share[waits[i].phase]));
    sc_document_fact(document, "device", sc_text_string(&text));
}

void sc_traced_add_tables(sc_document *document, const sc_evidence *evidence, const sc_traced *traced) {
    const sc_trace *trace = traced->lead.trace;
    if (!trace)
        return;
    sc_arena *arena = evidence->arena;
    sc_trace_add_tops(arena, document, trace, sc_format(arena, " in %.0f traced steps", traced->lead.steps),
                      MOST_LISTED);
    sc_document_fact(document, "trace for Perfetto", trace->file);
}
