#include "evidence/memory/profile.h"

#include <math.h>

const char *const sc_memory_boundary_names[] = {"after_forward", "after_backward", "after_optimizer_step",
                                                "after_clear_gradients"};
const char *const sc_memory_indicator_names[] = {"first_step_persistent_change_mib", "between_step_growth_mib",
                                                 "largest_forward_increase_mib", "maximum_peak_allocated_mib"};

void sc_memory_rank_indicate(sc_memory_rank *rank) {
    double cleared = rank->after_input.allocated, first_cleared = NAN, forward = NAN, peak = rank->latest.peak;
    SC_EACH (step, &rank->steps) {
        forward = fmax(forward, step->after[SC_AFTER_FORWARD].allocated - cleared);
        peak = fmax(peak, step->after[SC_AFTER_OPTIMIZER_STEP].peak);
        cleared = step->after[SC_AFTER_CLEAR_GRADIENTS].allocated;
        first_cleared = step == rank->steps.items ? cleared : first_cleared;
    }
    rank->indicators[SC_FIRST_STEP_CHANGE] = first_cleared - rank->after_input.allocated;
    rank->indicators[SC_BETWEEN_STEP_GROWTH] = cleared - first_cleared;
    rank->indicators[SC_LARGEST_FORWARD_INCREASE] = forward;
    rank->indicators[SC_MAXIMUM_PEAK] = peak;
}

const sc_memory_rank *sc_memory_fullest_rank(const sc_memory_profile *run) {
    const sc_memory_rank *fullest = NULL;
    SC_EACH (rank, &run->ranks)
        if (!fullest || rank->indicators[SC_MAXIMUM_PEAK] > fullest->indicators[SC_MAXIMUM_PEAK])
            fullest = rank;
    return fullest;
}
