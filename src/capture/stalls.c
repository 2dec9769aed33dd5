#include "capture/stalls.h"

/* A stall is this many times the median of its neighbours, and long enough not to be the scheduler's doing. */
enum { STALL_FACTOR = 3, SHORTEST_STALL_NS = 5000000 };

static int64_t time_of(const sc_step_record *step, sc_phase phase) {
    return phase == SC_PHASE_COUNT ? step->end_ns - step->start_ns : step->phase_ns[phase];
}

/* The lower median. */
static int64_t usual_ns(const sc_step_record *const *steps, size_t count, sc_phase phase) {
    int64_t sorted[SC_STALL_NEIGHBOURS] = {0};
    for (size_t i = 0; i < count; i++) {
        int64_t ns = time_of(steps[i], phase);
        size_t at = i;
        for (; at && sorted[at - 1] > ns; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = ns;
    }
    return sorted[count ? (count - 1) / 2 : 0];
}

/* Most stretches of a run are ruled out by this, without sorting. */
static bool may_hold_one(const sc_step_record *const *steps, size_t count) {
    int64_t shortest_ns = INT64_MAX, longest_ns = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t ns = time_of(steps[i], SC_PHASE_COUNT);
        shortest_ns = ns < shortest_ns ? ns : shortest_ns;
        longest_ns = ns > longest_ns ? ns : longest_ns;
    }
    return longest_ns >= SHORTEST_STALL_NS && longest_ns / STALL_FACTOR >= shortest_ns;
}

size_t sc_stalls_among(const sc_step_record *const *steps, size_t count, size_t from, sc_found_stall *out) {
    if (!may_hold_one(steps, count))
        return 0;
    int64_t usual[SC_PHASE_COUNT + 1];
    for (sc_phase phase = 0; phase <= SC_PHASE_COUNT; phase++)
        usual[phase] = usual_ns(steps, count, phase);
    size_t found = 0;
    for (size_t i = from; i < count; i++) {
        int64_t excess_ns = time_of(steps[i], SC_PHASE_COUNT) - usual[SC_PHASE_COUNT];
        if (excess_ns < SHORTEST_STALL_NS || excess_ns < (STALL_FACTOR - 1) * usual[SC_PHASE_COUNT])
            continue;
        sc_phase worst = SC_PHASE_OTHER;
        for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++)
            if (time_of(steps[i], phase) - usual[phase] > time_of(steps[i], worst) - usual[worst])
                worst = phase;
        out[found++] = (sc_found_stall){i, excess_ns, worst};
    }
    return found;
}
