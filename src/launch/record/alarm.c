/* The control block shows for nothing that the steps have stopped. Only then are the captures read. */
#include "launch/record/alarm.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "evidence/load.h"
#include "findings/diagnosis.h"
#include "launch/provenance.h"

static const double back_off = 1.1, longest_pause_s = 3;

static int64_t count_steps(const sc_control *control) {
    int64_t steps = 0;
    for (uint32_t slot = 0; slot < control->trainers && slot < SC_MAX_TRAINERS; slot++)
        steps += control->slots[slot].total_steps;
    return steps;
}

static const char *say_verdict(sc_arena *arena, const char *folder) {
    sc_evidence *evidence;
    if (sc_evidence_load(arena, folder, &evidence, NULL) != SC_OK || !sc_standstill_find(evidence).is_stuck)
        return NULL;
    sc_provenance_quote_unfinished(evidence);
    const sc_diagnosis *diagnosis = sc_diagnose(evidence);
    if (!diagnosis->standstill.is_stuck)
        return NULL;
    return sc_format(arena, "stepscope: [%s] %s The job is left running; `stepscope diagnose %s` says more.",
                     diagnosis->findings.items->id, diagnosis->verdict, folder);
}

const char *sc_alarm_check(sc_arena *arena, sc_alarm *alarm, const sc_launch *launch) {
    int64_t steps = count_steps(launch->control), now_ns = sc_clock_ns();
    /* Time in which stepscope was stopped too, as by Ctrl-Z or a scheduler, is no sign of a hang. */
    double silent_s = alarm->silent_s += fmin(sc_seconds(now_ns - alarm->checked_ns), longest_pause_s);
    alarm->checked_ns = now_ns;
    if (steps != alarm->steps) {
        double longest_s = alarm->steps ? fmax(alarm->longest_s, silent_s) : 0;
        *alarm = (sc_alarm){steps, now_ns, 0, longest_s, sc_standstill_patience_s(longest_s)};
        return NULL;
    }
    if (!steps || silent_s < alarm->next_check_s)
        return NULL;
    const char *verdict = say_verdict(arena, launch->spec.folder);
    alarm->next_check_s = verdict ? INFINITY : back_off * silent_s;
    return verdict;
}
