/* Events give only the time from one to the next. They are placed on the host's clock by two bounds: the device passes
 * an event after it was recorded and after it was last seen not to have, and before it is seen to have. A queue that
 * runs dry makes the first bound exact, and one that never does keeps events waiting, so either way the error is small.
 *
 * If the device reaches a stretch only after the host has left it, all of its work was queued, and there is no idle
 * time. Otherwise the two were in it together for a while. In a phase of the host's own, the device stood idle then. In
 * the model it worked if it ends up behind, and waited for launches if it does not. Those two are guesses, and are
 * counted apart so that a trace or the driver can correct them. */
#include "recorder/steps/device_timeline.h"

#include <math.h>

/* The two clocks drift apart. Counting the device's as a little slow lets the lower bound keep them together. */
static const double slower_by = 1e-4;
static const double least_lag_ns = 100000, least_lag_part = 0.05;

void sc_device_timeline_add(sc_device_timeline *timeline, const sc_device_mark *mark) {
    timeline->marks[(timeline->first + timeline->count++) % SC_MOST_DEVICE_MARKS] = *mark;
}

static void add_stretch(sc_device_step_record *step, const sc_device_mark *from, const sc_device_mark *to,
                        int64_t reached_ns, int64_t passed_ns) {
    sc_device_phase *phase = &step->phases[to->phase];
    int64_t left_ns = to->at_ns - to->wait_ns > from->at_ns ? to->at_ns - to->wait_ns : from->at_ns;
    double own_ns = (double)(to->left_out_ns - from->left_out_ns), device_ns = (double)(passed_ns - reached_ns);
    double together_ns = fmin(fmax(0, (double)(left_ns - reached_ns)), device_ns);
    double idle_for_us_ns = fmin(own_ns, together_ns);
    together_ns -= idle_for_us_ns;
    bool is_behind = (double)(passed_ns - left_ns) > fmax(least_lag_ns, least_lag_part * together_ns);
    phase->device_ns += device_ns - idle_for_us_ns;
    if (is_behind && to->runs_model) {
        phase->maybe_idle_ns += together_ns;
    } else {
        phase->idle_ns += together_ns;
        phase->maybe_busy_ns += is_behind || to->runs_model ? together_ns : 0;
    }
    bool is_part_of_phase = to->runs_model && (to->phase == SC_PHASE_EVALUATION || to->phase == SC_PHASE_DATA);
    phase->host_ns += fmax(0, (double)(left_ns - from->at_ns) - own_ns);
    step->phases[is_part_of_phase ? to->phase : SC_PHASE_HOST_SYNC].host_ns += (double)(to->at_ns - left_ns);
}

static bool end_step(sc_device_timeline *timeline, sc_device_step_record *out) {
    *out = timeline->step;
    timeline->step = (sc_device_step_record){0};
    double idle_ns = 0;
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
        idle_ns += out->phases[phase].idle_ns;
    out->steps = 1;
    out->idle_after_waits_ns = fmin(idle_ns, out->phases[SC_PHASE_HOST_SYNC].host_ns);
    out->end_ns = timeline->passed.at_ns;
    out->passed_ns = timeline->passed_ns;
    return true;
}

bool sc_device_timeline_pass(sc_device_timeline *timeline, int64_t elapsed_ns, int64_t seen_ns,
                             sc_device_step_record *out) {
    sc_device_mark mark = timeline->marks[timeline->first], before = timeline->passed;
    timeline->first = (timeline->first + 1) % SC_MOST_DEVICE_MARKS;
    timeline->count--;
    int64_t earliest_ns = mark.at_ns > timeline->not_before_ns ? mark.at_ns : timeline->not_before_ns;
    int64_t passed_ns = timeline->passed_ns + (int64_t)((1 - slower_by) * (double)elapsed_ns);
    passed_ns = passed_ns < earliest_ns ? earliest_ns : passed_ns > seen_ns ? seen_ns : passed_ns;
    if (mark.opens_step)
        timeline->step = (sc_device_step_record){0};
    else
        add_stretch(&timeline->step, &before, &mark, passed_ns - elapsed_ns, passed_ns);
    timeline->passed = mark;
    timeline->passed_ns = passed_ns;
    return mark.closes_step && end_step(timeline, out);
}

bool sc_device_timeline_close(sc_device_timeline *timeline, sc_device_step_record *out) {
    if (!timeline->count)
        return end_step(timeline, out);
    timeline->marks[(timeline->first + timeline->count - 1) % SC_MOST_DEVICE_MARKS].closes_step = true;
    return false;
}
