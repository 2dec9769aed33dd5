#include "diverge/mistakes.h"

#include "base/text.h"

static void blame(sc_cause *cause, sc_arm arm, const sc_process *process, uint32_t frame) {
    cause->likely = SC_LIKELY_BUG;
    cause->mistake.arm = arm;
    cause->mistake.process = process;
    cause->mistake.frame = frame;
}

/* The call of `eval` that the module ran under; NULL in train mode, or if its mode makes no difference. */
static const sc_module_mode_fact *eval_mode_of(const sc_process *process, const sc_observation *output) {
    const sc_module_mode_fact *last = NULL;
    SC_EACH (mode, &process->facts.module_modes)
        last = mode->noted.at_ns <= output->record->at_ns && sc_equal(mode->name, output->name) ? mode : last;
    return last && !last->training ? last : NULL;
}

static void explain_mode(sc_arena *arena, const sc_observed_ranks ranks[SC_ARMS], size_t rank_index, sc_cause *cause) {
    const sc_module_mode_fact *modes[SC_ARMS];
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        modes[arm] = eval_mode_of(ranks[arm].items[rank_index].process, cause->first->arms[arm]);
    if (!modes[SC_BASELINE] == !modes[SC_CANDIDATE])
        return;
    sc_arm arm = modes[SC_CANDIDATE] ? SC_CANDIDATE : SC_BASELINE;
    bool evaluates = sc_observation_has(cause->first->any, SC_OBSERVED_NO_GRAD);
    sc_arm wrong = evaluates ? !arm : arm;
    blame(cause, wrong, ranks[wrong].items[rank_index].process,
          evaluates ? cause->first->arms[wrong]->record->frame : modes[arm]->noted.frame);
    cause->mistake.id = evaluates ? "evaluation_in_train_mode" : "training_in_eval_mode";
    cause->reason = sc_format(
        arena, "The module is in eval mode in the %s, and in train mode in the %s: the %s lacks a call of %s.",
        sc_arm_names[arm], sc_arm_names[!arm], sc_arm_names[wrong],
        evaluates ? "eval() before this" : "train() after its eval()");
}

static bool ranks_disagree(const sc_observed_ranks *ranks, const sc_observation *own) {
    SC_EACH (rank, ranks)
        SC_EACH (other, &rank->items)
            if (other->step == own->step && other->call == own->call && !sc_observation_compare_keys(other, own) &&
                other->record->values.digest != own->record->values.digest)
                return true;
    return false;
}

static void explain_averaging(sc_arena *arena, const sc_observed_ranks ranks[SC_ARMS], size_t rank_index,
                              sc_cause *cause) {
    const sc_difference *at = cause->first;
    sc_arm arm = ranks_disagree(&ranks[SC_CANDIDATE], at->arms[SC_CANDIDATE]);
    if (arm == ranks_disagree(&ranks[SC_BASELINE], at->arms[SC_BASELINE]))
        return;
    const sc_process *process = ranks[arm].items[rank_index].process;
    const sc_unaveraged_fact *pass = &process->facts.unaveraged;
    bool is_known = pass->noted.seen && pass->noted.at_ns <= at->arms[arm]->record->at_ns;
    blame(cause, arm, process, is_known ? pass->noted.frame : 0);
    cause->mistake.id = "ranks_diverge";
    cause->reason = sc_format(
        arena, "The %s's ranks each have their own gradient here, so it was not averaged%s.", sc_arm_names[arm],
        !is_known        ? ": look for a missing all-reduce, or a parameter outside DistributedDataParallel"
        : pass->bypasses ? ": the forward pass goes around DistributedDataParallel"
                         : ": the step's last forward pass runs under no_sync()");
}

void sc_mistakes_explain(sc_arena *arena, const sc_observed_ranks ranks[SC_ARMS], size_t rank_index, sc_cause *cause) {
    const sc_difference *at = cause->first;
    if (!at || !at->same_size || !sc_difference_is_paired(at) || cause->likely == SC_LIKELY_ROUNDING)
        return;
    if (sc_difference_is(at, SC_OBSERVED_OUTPUT))
        explain_mode(arena, ranks, rank_index, cause);
    else if (sc_difference_is(at, SC_OBSERVED_GRADIENT))
        explain_averaging(arena, ranks, rank_index, cause);
}
