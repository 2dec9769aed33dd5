#include "fix/remedies/remedy.h"

const sc_remedy *const sc_remedy_tables[] = {sc_input_remedies, sc_loop_remedies, sc_model_remedies, sc_memory_remedies,
                                             NULL};

const sc_remedy *sc_remedy_for(const char *finding_id) {
    for (const sc_remedy *const *table = sc_remedy_tables; *table; table++)
        for (const sc_remedy *remedy = *table; remedy->id; remedy++)
            for (size_t i = 0; i < SC_COUNT(remedy->findings); i++)
                if (sc_equal(remedy->findings[i], finding_id))
                    return remedy;
    return NULL;
}

bool sc_remedy_would_change_intent(const char *finding_id) {
    static const char *const ids[] = {
        "small_batch",
        "grad_accumulation_small_micro_batch",
        "checkpoint_in_hot_loop",
        "logging_in_hot_loop",
        "evaluation_in_hot_loop",
        "cpu_with_accelerator_available",
    };
    for (size_t i = 0; i < SC_COUNT(ids); i++)
        if (sc_equal(ids[i], finding_id))
            return true;
    return false;
}

sc_proposal sc_remedy_propose(const sc_remedy *remedy, sc_sources *sources, const sc_finding *finding,
                              const char *device) {
    sc_proposal proposal = {sources->arena, sources, finding, device ? device : "cpu"};
    if (remedy->caution)
        *SC_PUSH(proposal.arena, &proposal.notes) = remedy->caution;
    sc_rendering unused;
    if (!remedy->propose(&proposal) || sc_change_render(sources, &proposal.change, &unused, &proposal.refusal) != SC_OK)
        proposal.change.count = 0;
    return proposal;
}
