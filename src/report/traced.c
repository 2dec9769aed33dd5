#include "report/traced.h"

#include <math.h>

#include "base/text.h"
#include "report/trace.h"

enum { MOST_LISTED = 10 };

void sc_report_traced_device(sc_result to, const sc_evidence *evidence, const sc_traced *traced,
                             const sc_device_time *device) {
    static const struct {
        sc_phase phase;
        const char *key, *lost_key;
    } waits[] = {{SC_PHASE_DATA, "data_wait_share", "data_lost_share"},
                 {SC_PHASE_HOST_SYNC, "sync_blocked_share", "sync_lost_share"}};
    const sc_traced_rank *lead = &traced->lead;
    if (!lead->trace) {
        sc_result_raw(to, "operators", NULL);
        return;
    }
    sc_result operators = sc_result_object(to, "operators");
    sc_result_number(operators, "steps", NULL, lead->steps, SC_UNIT_COUNT);
    sc_result_number(operators, "device_busy_share", NULL, lead->busy_share, SC_UNIT_SHARE);
    sc_result_number(operators, "device_idle_share", NULL, lead->idle_share, SC_UNIT_SHARE);
    sc_result_number(operators, "device_communication_share", NULL, lead->exposed_share, SC_UNIT_SHARE);
    for (size_t i = 0; i < SC_COUNT(waits); i++) {
        double lost = waits[i].phase == SC_PHASE_HOST_SYNC ? device->wait_cost : device->share[waits[i].phase];
        sc_result_number(operators, waits[i].key, NULL, evidence->phase_share[waits[i].phase], SC_UNIT_SHARE);
        sc_result_number(operators, waits[i].lost_key, NULL, sc_device_was_seen(device) ? lost : NAN, SC_UNIT_SHARE);
    }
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
