/* Traces, through to the report. Up to three ranks; the last is also the baseline. */
#include "report/trace.h"
#include "support.h"

void fuzz_one(sc_arena *arena, sc_bytes input) {
    sc_bytes ranks[3];
    sc_strings paths = {0};
    size_t count = fuzz_split(arena, input, ranks, SC_COUNT(ranks));
    for (size_t i = 0; i < count; i++)
        *SC_PUSH(arena, &paths) = fuzz_write(arena, sc_format(arena, "%zu.json", i), ranks[i]);
    sc_trace_job job, baseline;
    sc_error err;
    if (sc_trace_job_load(arena, &paths, &job, &err) != SC_OK) {
        PROMISE(sc_contains(err.message, ".json"));
        return;
    }
    PROMISE(count == 1 ||
            sc_trace_job_load(arena, &(sc_strings){&paths.items[count - 1], 1}, &baseline, &err) == SC_OK);
    const sc_trace_diagnosis *diagnosis = sc_trace_diagnose(arena, &job, count > 1 ? &baseline : NULL);
    sc_result result = sc_report_trace(diagnosis, 3);
    fuzz_render(result.json, result.document);
}
