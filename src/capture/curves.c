#include "capture/curves.h"

#include <stdio.h>
#include <string.h>

#include "capture/history.h"
#include "capture/sums.h"

static void add_step(sc_curves *curves, const sc_record *record) {
    sc_step_record step;
    sc_record_take(record, &step, sizeof step);
    if (step.number <= 1 || !sc_step_is_sound(&step))
        return;
    curves->step = step.number;
    curves->end_ns = step.end_ns;
    curves->since.steps++;
    curves->since.samples += (double)step.samples;
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++) {
        curves->since.phase_ns[phase] += (double)step.phase_ns[phase];
        curves->phases_seen |= step.phase_ns[phase] ? 1u << phase : 0;
    }
}

void sc_curves_add(sc_curves *curves, const sc_record *record) {
    sc_device_step_record timed;
    if (record->type == SC_RECORD_STEP)
        add_step(curves, record);
    if (record->type != SC_RECORD_DEVICE_STEP || !sc_sums_read_device_step(record, &timed))
        return;
    curves->since.timed_steps += timed.steps;
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++) {
        curves->since.device_ns += timed.phases[phase].device_ns;
        curves->since.busy_ns[phase] += timed.phases[phase].device_ns - timed.phases[phase].idle_ns;
    }
}

static double sum_of(const double *by_phase) {
    double sum = 0;
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
        sum += by_phase[phase];
    return sum;
}

double sc_curves_seconds(const sc_curves *curves) {
    return 1e-9 * sum_of(curves->since.phase_ns);
}

static void put(sc_curve_point *point, const char *first, const char *second, const char *third, double value) {
    snprintf(point->name, sizeof point->name, "stepscope/%s%s%s", first, second, third);
    point->value = value;
}

size_t sc_curves_take(sc_curves *curves, sc_curve_point points[SC_MOST_CURVES]) {
    double seconds = sc_curves_seconds(curves);
    size_t count = 0;
    if (seconds <= 0)
        return 0;
    put(&points[count++], "step_time_ms", "", "", 1e3 * seconds / curves->since.steps);
    if (curves->since.samples > 0)
        put(&points[count++], "samples_per_s", "", "", curves->since.samples / seconds);
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++)
        if (curves->phases_seen & 1u << phase)
            put(&points[count++], "phases/", sc_phase_name(phase), "", 1e-9 * curves->since.phase_ns[phase] / seconds);
    if (curves->since.timed_steps > 0 && curves->since.device_ns > 0) {
        put(&points[count++], "device/busy_share", "", "", sum_of(curves->since.busy_ns) / curves->since.device_ns);
        for (sc_phase phase = SC_PHASE_FORWARD; phase <= SC_PHASE_OPTIMIZER; phase++)
            put(&points[count++], "device/", sc_phase_name(phase), "_ms",
                1e-6 * curves->since.busy_ns[phase] / curves->since.timed_steps);
    }
    put(&points[count++], "alerts", "", "", curves->since.alerts);
    memset(&curves->since, 0, sizeof curves->since);
    return count;
}
