#include "compare/arm_run.h"

#include <math.h>

const char *sc_arm_name(sc_arm arm) {
    return arm == SC_BASELINE ? "baseline" : "candidate";
}

bool sc_arm_run_is_usable(const sc_arm_run *run) {
    return !run->failure && sc_arm_run_stretch(run, false, INFINITY).seconds > 0;
}

bool sc_arm_run_counts_samples(const sc_arm_run *run) {
    return sc_arm_run_stretch(run, true, INFINITY).work > 0;
}

sc_arm_stretch sc_arm_run_stretch(const sc_arm_run *run, bool by_samples, double work) {
    sc_arm_stretch stretch = {0};
    for (size_t i = run->warmup; i < run->steps.count && stretch.work < work; i++) {
        stretch.work += sc_arm_step_work(&run->steps.items[i], by_samples);
        stretch.seconds += run->steps.items[i].seconds;
        stretch.steps++;
    }
    return stretch;
}
