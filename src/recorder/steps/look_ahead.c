#include "recorder/steps/look_ahead.h"

static int64_t longer_within(int64_t period, int64_t other, double most_steps) {
    return other > period && (double)other <= most_steps ? other : period;
}

/* Without the longest step, so that a period does not go out of reach just when its stall has been paid for. */
static double usual_ns(const sc_look_ahead *so_far) {
    return so_far->steps > 1 ? (double)(so_far->active_ns - so_far->longest_ns) / (double)(so_far->steps - 1)
                             : (double)so_far->active_ns;
}

sc_periods sc_look_ahead_periods(const sc_look_ahead *so_far, const sc_control *control, double most_steps) {
    sc_periods longest = {longer_within(0, control->earlier_period, most_steps)};
    for (const sc_recurrence *one = so_far->seen.of; one < so_far->seen.of + SC_RECURRING_PHASES; one++)
        if (sc_recurrence_is_costly(one, usual_ns(so_far)))
            longest.measured = longer_within(longest.measured, one->period, most_steps);
    for (int i = 0; i < SC_MOST_PERIODS; i++)
        longest.expected = longer_within(longest.expected, control->periods[i], most_steps);
    return longest;
}

bool sc_look_ahead_awaits(const sc_look_ahead *so_far) {
    for (const sc_recurrence *one = so_far->seen.of; one < so_far->seen.of + SC_RECURRING_PHASES; one++)
        if (sc_recurrence_is_awaited(one, (double)so_far->active_ns))
            return true;
    return false;
}

bool sc_look_ahead_is_over(const sc_look_ahead *so_far, const sc_control *control) {
    double reach_ns = (double)control->look_ahead_ns, active_ns = (double)so_far->active_ns;
    if (active_ns - (double)so_far->since_ns >= SC_LOOK_AHEAD_OVERRUN * reach_ns)
        return true;
    if (active_ns < reach_ns && sc_look_ahead_awaits(so_far))
        return false;
    sc_periods known = sc_look_ahead_periods(so_far, control, reach_ns / (usual_ns(so_far) + 1));
    int64_t whole = known.measured ? known.measured : known.expected;
    return so_far->steps >= known.expected && (!whole || so_far->steps % whole == 0);
}
