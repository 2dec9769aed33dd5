#include "recorder/steps/look_ahead.h"

static int64_t longer_within(int64_t period, int64_t other, double most_steps) {
    return other > period && (double)other <= most_steps ? other : period;
}

bool sc_look_ahead_is_over(const sc_look_ahead *so_far, const sc_control *control) {
    double reach_ns = (double)control->look_ahead_ns, active_ns = (double)so_far->active_ns;
    if (active_ns - (double)so_far->since_ns >= SC_LOOK_AHEAD_OVERRUN * reach_ns)
        return true;
    /* Without the longest step, so that a period does not go out of reach just when its stall has been paid for. */
    double usual_ns =
        so_far->steps > 1 ? (active_ns - (double)so_far->longest_ns) / (double)(so_far->steps - 1) : active_ns;
    double most_steps = reach_ns / (usual_ns + 1);

    int64_t measured = longer_within(0, control->earlier_period, most_steps), expected = 0;
    for (const sc_recurrence *one = so_far->seen.of; one < so_far->seen.of + SC_RECURRING_PHASES; one++) {
        if (active_ns < reach_ns && sc_recurrence_is_awaited(one, active_ns))
            return false;
        if (sc_recurrence_is_costly(one, usual_ns))
            measured = longer_within(measured, one->period, most_steps);
    }
    for (int i = 0; i < SC_MOST_PERIODS; i++)
        expected = longer_within(expected, control->periods[i], most_steps);
    int64_t whole = measured ? measured : expected;
    return so_far->steps >= expected && (!whole || so_far->steps % whole == 0);
}
