/* A peak does not vary from run to run as a speed does. So a candidate costs one memory profile, which also gives its
 * losses, and one look at its first step. Only the finished stack is timed, to say what it costs.
 *
 * While the script runs out of memory, an edit that is not enough by itself stays on the stack, and the edits that
 * change no number go first: once they have made it run, a rewrite has something to be checked against. */
#include "fix/memory_search.h"

#include <math.h>

#include "base/clock.h"
#include "findings/memory/diagnosis.h"
#include "fix/verdicts.h"

static const double RUNS_FOR_A_CANDIDATE = 2, RUNS_FOR_THE_SPEED = 2 + 2 * SC_INTERVAL_FIRST_LOOK;

/* The stack that the next candidate is compared with. */
typedef struct {
    const char *folder;
    sc_footprint footprint;
    sc_placed_files files;
    bool is_observed;
} reference;

static bool is_rewrite(const sc_remedy *remedy) {
    return sc_equal(remedy->id, "fused_attention");
}

static sc_run_spec memory_spec(const sc_search *search, const char *folder) {
    sc_run_spec spec = search->request->launch;
    spec.folder = folder;
    spec.kind = SC_KIND_MEMORY;
    spec.instrument = "memory";
    spec.window = (sc_window){1, spec.window.warmup_steps + spec.window.steps - 1};
    return spec;
}

/* What is free comes before checkpointing, which costs a second forward pass. */
static void add_candidates(sc_search *search, const sc_finding *finding, const sc_memory_profile *run) {
    const char *refusal = "it needs more than a mechanical edit";
    size_t before = search->candidates.count;
    for (const sc_remedy *remedy = sc_memory_remedies; remedy->id; remedy++) {
        if (!sc_equal(remedy->findings[0], finding->id))
            continue;
        sc_proposal proposal = sc_remedy_propose(remedy, &search->sources, finding, run->device);
        bool goes_last = run->ran_out ? is_rewrite(remedy) : sc_equal(remedy->id, "activation_checkpointing");
        if (proposal.change.count)
            *SC_PUSH(search->arena, &search->candidates) =
                (sc_candidate){remedy, finding, proposal, .worth = goes_last ? -1 : finding->score};
        else if (*proposal.refusal.message)
            refusal = sc_copy(search->arena, proposal.refusal.message);
    }
    if (search->candidates.count == before)
        sc_search_suggest(search, finding, refusal);
}

static const char *why_not_tried(const sc_search *search, const sc_candidate *next, const reference *best) {
    if ((int64_t)search->record.attempts.count >= search->request->most_candidates)
        return "--budget allows no more candidates";
    if (sc_search_seconds_left(search) < RUNS_FOR_A_CANDIDATE * search->run_s)
        return "--time-budget left no time to try it";
    if (is_rewrite(next->remedy) && !best->footprint.run.steps.count && !search->record.settings.no_first_step_check)
        return "the script runs out of memory in its first step, so a rewrite cannot be checked against it";
    return NULL;
}

static sc_status check_first_step(sc_search *search, const sc_attempt *attempt, reference *best, sc_placed_files files,
                                  sc_attempt_verdict *verdict, sc_error *err) {
    sc_arena *arena = search->arena;
    sc_status status = SC_OK;
    if (!best->is_observed)
        status = sc_search_observe(search, sc_attempt_first_step_path(arena, best->folder), best->files, true, err);
    best->is_observed = true;
    if (status != SC_OK ||
        (status = sc_search_observe(search, sc_attempt_first_step_path(arena, attempt->folder), files, true, err)) !=
            SC_OK ||
        (status = sc_attempt_judge(arena, &search->record, attempt, verdict, err)) != SC_OK || !attempt->is_rewrite ||
        verdict->judgement.comparison->first_step.status != SC_FIRST_STEP_RANDOMNESS)
        return status;
    status = sc_search_observe_without_dropout(search, attempt->folder, (sc_placed_files[]){best->files, files}, err);
    return status == SC_OK ? sc_attempt_judge(arena, &search->record, attempt, verdict, err) : status;
}

static sc_status try_candidate(sc_search *search, sc_candidate *next, reference *best, sc_error *err) {
    sc_arena *arena = search->arena;
    sc_rendering with;
    sc_error refusal;
    const char *reason = why_not_tried(search, next, best), *folder = sc_search_next_folder(search, next);
    if (!reason && sc_search_render(search, next, &with, &refusal) != SC_OK)
        reason = sc_copy(arena, refusal.message);
    if (reason) {
        sc_search_suggest(search, next->finding, reason);
        return SC_OK;
    }
    sc_search_tell(search, "trying %s", sc_strings_join(arena, &next->proposal.steps, ", "));
    sc_attempt tried = {.folder = folder, .before = best->folder, .is_rewrite = is_rewrite(next->remedy)};
    sc_attempt_verdict verdict;
    sc_status status = sc_search_run_alone(search, memory_spec(search, folder), with.files, err);
    if (status != SC_OK || (status = sc_attempt_judge(arena, &search->record, &tried, &verdict, err)) != SC_OK)
        return status;
    const sc_footprint *after = &verdict.memory[SC_CANDIDATE];
    bool may_win = sc_footprint_is_lower(verdict.memory, search->record.settings.min_effect) ||
                   (best->footprint.ran_out && after->ran_out);
    bool observes = may_win && best->footprint.run.steps.count && !search->record.settings.no_first_step_check;
    if (observes && (status = check_first_step(search, &tried, best, with.files, &verdict, err)) != SC_OK)
        return status;
    sc_attempt *attempt = sc_search_add_attempt(search, next);
    attempt->before = tried.before;
    attempt->is_rewrite = tried.is_rewrite;
    sc_decision decision = verdict.judgement.decision;
    sc_search_tell(search, "%s: %s. %s", attempt->id, sc_decision_names[decision], verdict.judgement.reason);
    if ((next->won = decision != SC_DECISION_REJECT))
        *best = (reference){folder, *after, with.files, observes};
    return sc_search_record_save(arena, &search->record, err);
}

static sc_status time_the_stack(sc_search *search, const reference *best, bool *proven, sc_error *err) {
    sc_trial trial = sc_search_trial(search, "proof-1", "proof");
    trial.placed[SC_CANDIDATE] = best->files;
    trial.settings.repeats = trial.settings.repeats ? trial.settings.repeats : SC_INTERVAL_FIRST_LOOK;
    double most_s = fmax(sc_search_seconds_left(search), RUNS_FOR_THE_SPEED * search->run_s);
    trial.deadline_ns = sc_clock_ns() + sc_nanoseconds(most_s);
    sc_search_tell(search, "timing the patch against the original");
    sc_judgement timed;
    sc_status status = sc_search_run_trial(search, &trial, &timed, err);
    if (status != SC_OK)
        return status;
    search->record.proof = "proof-1";
    *proven = !sc_judgement_is_of_other_work(&timed) && !(timed.failed && timed.failed_arm == SC_CANDIDATE);
    return SC_OK;
}

sc_status sc_memory_search(sc_search *search, bool *proven, sc_error *err) {
    sc_evidence *evidence;
    reference best = {SC_SEARCH_PROFILE};
    sc_status status = sc_search_profile(search, memory_spec(search, best.folder), &evidence, err);
    if (status != SC_OK || (status = sc_footprint_load(search->arena, evidence->folder, &best.footprint, err)) != SC_OK)
        return status;
    bool ran_out = best.footprint.ran_out;
    if (evidence->failure && !ran_out)
        return SC_OK;
    sc_memory_diagnosis found =
        sc_memory_diagnose(evidence, sc_memory_run_load(evidence), (sc_memory_bounds){NAN, NAN});
    SC_EACH (finding, &found.findings)
        add_candidates(search, finding, found.run);
    sc_search_sort(search);
    SC_EACH (next, &search->candidates)
        if (status == SC_OK)
            status = try_candidate(search, next, &best, err);
    *proven = best.files.count && !best.footprint.ran_out;
    SC_EACH (tried, &search->candidates)
        if (!(tried->won && *proven))
            sc_search_suggest(search, tried->finding, SC_SUGGESTION_WAS_TRIED);
    if (status != SC_OK || !*proven)
        return status;
    search->record.leanest = best.folder;
    return ran_out ? SC_OK : time_the_stack(search, &best, proven, err);
}
