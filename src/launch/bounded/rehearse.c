#include "launch/bounded/rehearse.h"

#include "base/clock.h"
#include "evidence/load.h"
#include "evidence/rehearsal/rehearsal.h"
#include "launch/bounded/run.h"

enum { STEPS_AFTER_PERIOD = 8 };

sc_status sc_rehearse(sc_arena *arena, const sc_run_spec *spec, sc_error *err) {
    sc_run_spec run = *spec;
    run.instrument = "rehearsal";
    run.window = (sc_window){1, INT32_MAX};
    run.keeps = SC_KEEPS_DOWNLOADS; /* a cache that is made from short epochs must not outlive them */
    run.timeout_s += run.rehearsal.seconds;
    sc_manifest ended;
    sc_status status = sc_run_whole(arena, &run, err);
    if (status != SC_OK || run.run_id || run.allow_writes ||
        (status = sc_manifest_read(arena, run.folder, &ended, err)) != SC_OK || ended.outcome.exit_code != 0)
        return status;
    sc_evidence *evidence;
    if ((status = sc_evidence_load(arena, run.folder, &evidence, err)) != SC_OK)
        return status;
    const sc_rehearsal *first = sc_rehearsal_load(evidence);
    const sc_rehearsed *lead = first->ranks.items;
    if (!lead || !lead->course.cuts || sc_course_updates_after_evaluation(&lead->course))
        return SC_OK;
    int64_t period = sc_rehearsal_unreached_period(lead);
    double spent_s = sc_seconds(lead->acts.items[lead->acts.count - 1].record.at_ns - lead->acts.items[0].record.at_ns);
    if (!period || spent_s >= run.rehearsal.seconds)
        return SC_OK;
    run.folder = sc_path_join(arena, spec->folder, SC_RUN_WHOLE_EPOCHS);
    run.keeps = SC_KEEPS_NOTHING;
    run.rehearsal = (sc_rehearsal_bounds){run.rehearsal.seconds - spent_s, 0, period + STEPS_AFTER_PERIOD};
    return sc_run_whole(arena, &run, err);
}
