#include "findings/memory/peak.h"

#include "findings/engine.h"
#include "findings/memory/blame.h"

sc_memory_diagnosis sc_memory_diagnose(const sc_memory_profile *run) {
    sc_memory_diagnosis diagnosis = {0};
    if (!run->ranks.count)
        return diagnosis;
    SC_EACH (rank, &run->ranks)
        diagnosis.growth_was_checked |= sc_memory_can_show_growth(run, rank);
    sc_case c = {run->arena, SC_HAS_MEMORY, .ranks = run->ranks.count, .memory = run};
    sc_case_expect(&c, SC_HAS_MEMORY_TREND, diagnosis.growth_was_checked, "there were too few steps");
    diagnosis.findings = sc_engine_find(&c);
    diagnosis.grows = diagnosis.findings.count && diagnosis.findings.items[0].rule->is_leak;
    sc_engine_add_unchecked(&c, &diagnosis.limits);
    if (diagnosis.growth_was_checked && !run->ran_out)
        *SC_PUSH(run->arena, &diagnosis.limits) =
            "Validation, a checkpoint or a larger batch after these steps may need more; --steps looks further.";
    return diagnosis;
}
