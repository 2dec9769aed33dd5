#include "capture/recurrence.h"

static const double AWAITED_SHARE = 0.05;

void sc_recurrences_add(sc_recurrences *all, const sc_step_record *step, int64_t number) {
    static const sc_phase phases[SC_RECURRING_PHASES] = {SC_PHASE_EVALUATION, SC_PHASE_CHECKPOINT, SC_PHASE_DATA};
    for (int i = 0; i < SC_RECURRING_PHASES; i++) {
        sc_recurrence *one = &all->of[i];
        int64_t cost_ns = step->phase_ns[phases[i]], gap = one->step ? number - one->step : 0;
        if (cost_ns > 0)
            *one = (sc_recurrence){phases[i], number, cost_ns, gap > one->period ? gap : one->period};
    }
}

bool sc_recurrence_is_costly(const sc_recurrence *one, double usual_ns) {
    return one->period > 1 && (double)one->cost_ns >= SC_COSTLY_SHARE * (double)one->period * usual_ns;
}

bool sc_recurrence_is_awaited(const sc_recurrence *one, double waited_ns) {
    return one->step && !one->period && (double)one->cost_ns >= AWAITED_SHARE * waited_ns;
}
