#include "recorder/steps/settling.h"

#include <math.h>

#include "base/clock.h"
#include "stats/student.h"

enum { FEWEST_STEPS = 10 };
static const int64_t least_ns = 12000000000;
static const double alpha = 0.05, widest_step_error = 0.05, widest_share_error = 0.02;
/* Over the usual window. From here on there would be a finding about drift or a leak. */
static const double least_drift = 0.2, least_growth_bytes = 32 << 20;

void sc_settling_add_step(sc_settling *settling, const sc_look_ahead *so_far, const sc_step_record *step) {
    double step_s = sc_seconds(step->end_ns - step->start_ns);
    sc_slope_add(&settling->step_s, (double)so_far->steps, step_s);
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++) {
        double phase_s = sc_seconds(step->phase_ns[phase]);
        settling->phase_s[phase].sum += phase_s;
        settling->phase_s[phase].squares += phase_s * phase_s;
        settling->phase_s[phase].by_step += phase_s * step_s;
    }
    settling->batches += step->tally[SC_TALLY_BATCHES];
}

bool sc_settling_is_in_reach(const sc_look_ahead *so_far, const sc_control *control) {
    return control->settles && so_far->steps && so_far->steps < control->window_steps &&
           so_far->active_ns / so_far->steps >= least_ns / control->window_steps;
}

void sc_settling_add_reserves(sc_settling *settling, const sc_look_ahead *so_far, const sc_reserves *reserves) {
    sc_slope_add(&settling->memory_bytes, (double)so_far->steps, (double)reserves->memory_bytes);
    settling->workers = reserves->workers > settling->workers ? reserves->workers : settling->workers;
    settling->has_lived_on_stock |= reserves->lives_on_stock;
}

/* A share is a ratio of two sums, so its error comes from what is left of the phase once that share of each step is
 * taken away. A machine whose speed wavers stretches all phases alike, and leaves nothing. */
static bool is_known_closely(const sc_settling *settling) {
    const sc_slope *steps = &settling->step_s;
    double n = steps->count, total = n * steps->mean_y, squares = steps->yy + total * steps->mean_y;
    double scale = sc_student_critical((size_t)n - 1, alpha) / sqrt(n * (n - 1)) / steps->mean_y;
    bool is_known = scale * sqrt(steps->yy) <= widest_step_error;
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++) {
        double share = settling->phase_s[phase].sum / total;
        double left =
            settling->phase_s[phase].squares - 2 * share * settling->phase_s[phase].by_step + share * share * squares;
        is_known = is_known && scale * sqrt(fmax(0, left)) <= widest_share_error;
    }
    return is_known;
}

static bool climbs(const sc_settling *settling, double steps) {
    return steps * sc_slope_if_sure(&settling->step_s, alpha) >= least_drift * settling->step_s.mean_y ||
           steps * sc_slope_if_sure(&settling->memory_bytes, alpha) >= least_growth_bytes;
}

int64_t sc_settling_enough_steps(const sc_settling *settling, const sc_look_ahead *so_far, const sc_control *control,
                                 int64_t margin) {
    if (so_far->steps < FEWEST_STEPS || so_far->steps >= control->window_steps || so_far->active_ns < least_ns ||
        2 * settling->memory_bytes.count < FEWEST_STEPS)
        return 0;
    /* Workers that cannot keep up are all busy once each has been handed a batch. */
    if (settling->has_lived_on_stock || (settling->workers && settling->batches <= settling->workers))
        return 0;
    double usual_steps = (double)control->window_steps;
    if (sc_look_ahead_awaits(so_far) || !is_known_closely(settling) || climbs(settling, usual_steps))
        return 0;
    sc_periods known = sc_look_ahead_periods(so_far, control, usual_steps);
    int64_t steps = so_far->steps + margin > known.expected ? so_far->steps + margin : known.expected;
    int64_t whole = known.measured ? known.measured : known.expected;
    steps = whole ? (steps + whole - 1) / whole * whole : steps;
    return steps < control->window_steps ? steps : 0;
}
