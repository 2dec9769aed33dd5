#include "report/traced.h"

#include <math.h>

#include "base/text.h"
#include "report/trace.h"

enum { MOST_LISTED = 10 };

void sc_report_traced_device(sc_result to, const sc_evidence *evidence, const sc_traced *traced) {
    static const struct {
        sc_phase phase;
        const char *key, *lost_key, *doing;
    } waits[] = {{SC_PHASE_DATA, "data_wait_share", "data_lost_share", "waits for data"},
                 {SC_PHASE_HOST_SYNC, "sync_blocked_share", "sync_lost_share", "is blocked in syncs"}};
    const sc_traced_rank *lead = &traced->lead;
    if (!lead->trace) {
        sc_result_raw(to, "operators", NULL);
        return;
    }
    sc_arena *arena = evidence->arena;
    bool saw_device = sc_traced_saw_device(traced);
    sc_result operators = sc_result_object(to, "operators");
    sc_result_number(operators, "steps", NULL, lead->steps, SC_UNIT_COUNT);
    sc_result_number(operators, "device_busy_share", NULL, lead->busy_share, SC_UNIT_SHARE);
    sc_result_number(operators, "device_idle_share", NULL, lead->idle_share, SC_UNIT_SHARE);
    sc_result_number(operators, "device_communication_share", NULL, lead->exposed_share, SC_UNIT_SHARE);
    sc_text text = {.arena = arena};
    sc_text_format(&text, "busy %s, idle %s", sc_say_share(arena, lead->busy_share),
                   sc_say_share(arena, lead->idle_share));
    if (lead->exposed_share > 0)
        sc_text_format(&text, ", only communicating %s", sc_say_share(arena, lead->exposed_share));
    for (size_t i = 0; i < SC_COUNT(waits); i++) {
        double share = evidence->phase_share[waits[i].phase],
               lost = saw_device ? traced->lost_share[waits[i].phase] : NAN;
        sc_result_number(operators, waits[i].key, NULL, share, SC_UNIT_SHARE);
        sc_result_number(operators, waits[i].lost_key, NULL, lost, SC_UNIT_SHARE);
        if (share >= 0.02)
            sc_text_format(&text, "; the host %s for %s, which costs %s", waits[i].doing, sc_say_share(arena, share),
                           sc_say_share(arena, lost));
    }
    sc_result_text(to, NULL, "device", saw_device ? sc_text_string(&text) : NULL);
}

void sc_report_traced_tops(sc_result to, const sc_traced *traced) {
    const sc_traced_rank *lead = &traced->lead;
    if (!lead->trace)
        return;
    sc_result operators = sc_result_object(to, "operators");
    sc_report_trace_tops(operators, lead->trace, sc_format(to.json.arena, " in %.0f traced steps", lead->steps),
                         MOST_LISTED);
    sc_result_text(operators, "trace", "trace for Perfetto", lead->trace->file);
}
