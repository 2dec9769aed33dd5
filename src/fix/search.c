/* Each candidate is tried on top of the winners so far, so a gain that the first bottleneck hid can still show, and two
 * remedies that get in each other's way are not both kept.
 *
 * The best of several trials looks better than it is. So unless only one candidate was tried, the stack is proved on
 * fresh pairs, and every later trial is cut off in time to leave room for that. */
#include "fix/search.h"

#include <math.h>

#include "base/clock.h"
#include "findings/diagnosis.h"
#include "fix/memory_search.h"
#include "fix/verdicts.h"

static const double PROOF_MARGIN = 1.3;
static const double COMPILING_S = 45; /* in a trial: once from nothing, and then from the cache at each start */
static const double LARGEST_SHARE = 0.99, SHARE_OF_A_PRIOR = 0.01;

/* What the trials so far have shown. */
typedef struct {
    double proof_s; /* what proving the winners should take */
    double speedup; /* of the winners together */
    double trial_s; /* the shortest trial that reached the first look, scaled to that; or NaN */
} experience;

/* A setting may change the order of batches or the random numbers, so only its losses can be required to agree. */
static bool is_rewrite(const sc_remedy *remedy) {
    return !sc_word_is_among(remedy->id, "dataloader_workers persistent_workers pin_memory anomaly_detection "
                                         "thread_count forced_gc empty_cache optimizer_kernels ddp_unused_parameters "
                                         "cudnn_benchmark tf32 amp torch_compile");
}

static int64_t fewest_pairs(const sc_comparison_settings *settings) {
    return settings->repeats ? settings->repeats : SC_INTERVAL_FIRST_LOOK;
}

/* The least that a comparison takes, if it has to go as the original's runs do, one after the other. */
static double shortest_trial_s(const sc_search *search) {
    const sc_comparison_settings *settings = &search->request->settings;
    return search->run_s * (double)(2 * settings->warmup_runs + fewest_pairs(settings));
}

static double added_s(const sc_remedy *remedy) {
    return sc_equal(remedy->id, "torch_compile") ? COMPILING_S : 0;
}

static double gain_of(double share) {
    return 1 / (1 - fmin(share, LARGEST_SHARE)) - 1;
}

static double worth_of(const sc_search *search, const sc_remedy *remedy, const sc_finding *finding) {
    double share = finding->score * (finding->basis == SC_BASIS_MEASURED ? 1 : SHARE_OF_A_PRIOR);
    return gain_of(share) / (shortest_trial_s(search) + added_s(remedy));
}

static sc_candidate *find_candidate(const sc_search *search, const sc_remedy *remedy) {
    SC_EACH (known, &search->candidates)
        if (known->remedy == remedy)
            return known;
    return NULL;
}

static void add_candidates(sc_search *search, const sc_finding *finding, const sc_evidence *evidence) {
    const sc_remedy *remedy = sc_remedy_for(finding->id);
    if (!remedy) {
        sc_search_suggest(search, finding,
                          sc_remedy_would_change_intent(finding->id) ? "it changes what the script is meant to do"
                                                                     : "it needs more than a mechanical edit");
        return;
    }
    if (find_candidate(search, remedy))
        return;
    sc_proposal proposal = sc_remedy_propose(remedy, &search->sources, finding, evidence->device);
    if (!proposal.change.count) {
        sc_search_suggest(search, finding, sc_copy(search->arena, proposal.refusal.message));
        return;
    }
    double worth = worth_of(search, remedy, finding);
    *SC_PUSH(search->arena, &search->candidates) = (sc_candidate){remedy, finding, proposal, .worth = worth};
    const sc_remedy *next = sc_remedy_for(remedy->follow_up);
    /* Where there were workers already, the finding for restarting them speaks for itself. */
    if (!next || find_candidate(search, next) || finding->facts.loader.workers ||
        !(sc_evidence_per_step(evidence, SC_TALLY_EPOCH_ENDS) > 0))
        return;
    proposal = sc_remedy_propose(next, &search->sources, finding, evidence->device);
    if (proposal.change.count)
        *SC_PUSH(search->arena, &search->candidates) = (sc_candidate){next, finding, proposal, remedy, worth};
}

static sc_status profile(sc_search *search, sc_error *err) {
    sc_run_spec spec = search->request->launch;
    spec.kind = SC_KIND_PROFILE;
    spec.sample_stacks = spec.times_device = spec.inspects = true;
    sc_evidence *evidence;
    sc_status status = sc_search_profile(search, spec, &evidence, err);
    if (status != SC_OK || evidence->failure)
        return status;
    const sc_diagnosis *diagnosis = sc_diagnose(evidence);
    SC_EACH (finding, &diagnosis->findings)
        add_candidates(search, finding, evidence);
    sc_search_sort(search);
    return sc_search_record_save(search->arena, &search->record, err);
}

double sc_search_time_to_share_s(double available_s, double run_s, const sc_comparison_settings *settings) {
    int64_t pairs = settings->warmup_runs + fewest_pairs(settings);
    return fmin(available_s, fmax(available_s / 2, PROOF_MARGIN * 2 * run_s * (double)pairs));
}

/* Why the candidate is not to be tried, or NULL. The first has all the time, since by itself it needs no second proof.
 */
static const char *allot_time(const sc_search *search, const experience *seen, const sc_candidate *next,
                              sc_trial *trial) {
    size_t tried = search->record.attempts.count;
    bool is_last = next + 1 == search->candidates.items + search->candidates.count ||
                   (int64_t)tried + 1 == search->request->most_candidates;
    if ((int64_t)tried >= search->request->most_candidates)
        return "--budget allows no more candidates";
    double gain = gain_of(next->finding->score * seen->speedup);
    if (next->finding->basis == SC_BASIS_MEASURED && gain <= trial->settings.min_effect)
        return sc_format(search->arena, "it could gain %s at most, which is below --min-effect",
                         sc_say_share(search->arena, gain));
    double trial_s = isnan(seen->trial_s) ? shortest_trial_s(search) : seen->trial_s;
    double available_s = sc_search_seconds_left(search) - (tried ? fmax(seen->proof_s, PROOF_MARGIN * trial_s) : 0);
    double needed_s = trial_s + added_s(next->remedy);
    if (available_s < needed_s)
        return sc_format(search->arena, "--time-budget left %.0f s, and settling it takes %.0f s or more",
                         fmax(0, available_s), ceil(needed_s));
    trial->deadline_ns = sc_clock_ns() + sc_nanoseconds(available_s);
    bool is_a_guess = tried && next->finding->basis == SC_BASIS_PRIOR;
    trial->settings.time_budget_s =
        is_last && !is_a_guess
            ? available_s
            : fmax(needed_s, sc_search_time_to_share_s(available_s, search->run_s, &trial->settings));
    trial->seeks_gain = true;
    trial->is_screening = search->candidates.count > 1;
    return NULL;
}

/* A fused kernel draws its dropout in another way. Without dropout, the rest of a rewrite can still be checked. */
static sc_status run_checked_trial(sc_search *search, const char *folder, sc_trial *trial, sc_error *err) {
    sc_judgement first;
    sc_status status = sc_search_run_trial(search, trial, &first, err);
    if (status != SC_OK || first.failed || first.comparison->first_step.status != SC_FIRST_STEP_RANDOMNESS ||
        trial->least_first_step <= SC_FIRST_STEP_RANDOMNESS)
        return status;
    sc_first_step check = first.comparison->first_step;
    if ((status = sc_search_observe_without_dropout(search, folder, trial->placed, err)) != SC_OK ||
        (status = sc_attempt_check_without_dropout(search->arena, &search->record, folder, &check, err)) != SC_OK ||
        check.status < SC_FIRST_STEP_ROUNDING)
        return status;
    sc_file_remove_tree(trial->launch.folder);
    trial->least_first_step = SC_FIRST_STEP_RANDOMNESS;
    return sc_search_run_trial(search, trial, &first, err);
}

static void learn(experience *seen, const sc_candidate *tried, const sc_judgement *judgement) {
    const sc_comparison *comparison = judgement->comparison;
    double pairs = (double)judgement->results.count, warmups = 2 * (double)comparison->warmups.count;
    double fewest = (double)fewest_pairs(&comparison->settings);
    if (pairs >= fewest)
        seen->trial_s = fmin(seen->trial_s, comparison->wall_s * (warmups + fewest) / (warmups + pairs));
    if (!tried->won)
        return;
    seen->proof_s = fmax(seen->proof_s, PROOF_MARGIN * comparison->wall_s);
    seen->speedup *= judgement->ratio.point;
}

static sc_status try_candidate(sc_search *search, experience *seen, sc_candidate *next, sc_error *err) {
    sc_arena *arena = search->arena;
    if (next->follows && !find_candidate(search, next->follows)->won)
        return SC_OK;
    const char *folder = sc_search_next_folder(search, next);
    sc_trial trial = sc_search_trial(search, folder, next->remedy->id);
    sc_rendering without, with;
    sc_error refusal;
    const char *reason = allot_time(search, seen, next, &trial);
    if (!reason && (sc_search_render(search, NULL, &without, &refusal) != SC_OK ||
                    sc_search_render(search, next, &with, &refusal) != SC_OK))
        reason = sc_copy(arena, refusal.message);
    if (reason) {
        if (!next->follows)
            sc_search_suggest(search, next->finding, reason);
        return SC_OK;
    }
    trial.placed[SC_BASELINE] = without.files;
    trial.placed[SC_CANDIDATE] = with.files;
    if (is_rewrite(next->remedy) && !trial.settings.no_first_step_check)
        trial.least_first_step = SC_FIRST_STEP_ROUNDING;
    sc_search_tell(search, "trying %s", sc_strings_join(arena, &next->proposal.steps, ", "));
    sc_status status = run_checked_trial(search, folder, &trial, err);
    if (status != SC_OK)
        return status;
    sc_attempt *attempt = sc_search_add_attempt(search, next);
    attempt->is_rewrite = is_rewrite(next->remedy);
    sc_attempt_verdict verdict;
    if ((status = sc_attempt_judge(arena, &search->record, attempt, &verdict, err)) != SC_OK)
        return status;
    const sc_judgement *judgement = &verdict.judgement;
    sc_search_tell(search, "%s: %s. %s", attempt->id, sc_decision_names[judgement->decision], judgement->reason);
    next->won = judgement->decision == SC_DECISION_KEEP;
    learn(seen, next, judgement);
    bool has_other_cures = attempt->is_rewrite || !sc_equal(next->finding->id, next->remedy->findings[0]);
    if (!next->won && !next->follows && has_other_cures)
        sc_search_suggest(search, next->finding, SC_SUGGESTION_WAS_TRIED);
    return sc_search_record_save(arena, &search->record, err);
}

static sc_candidate *last_winner(const sc_search *search) {
    sc_candidate *last = NULL;
    SC_EACH (known, &search->candidates)
        last = known->won ? known : last;
    return last;
}

/* A stack that fails loses its last winner, and the rest is proved afresh. The first proof may overrun the budget by
 * its two pairs: having found a gain, it would be perverse to hand over nothing. */
static sc_status prove(sc_search *search, bool *proven, sc_error *err) {
    sc_search_record *record = &search->record;
    for (int round = 1;
         last_winner(search) && (round == 1 || sc_search_seconds_left(search) > shortest_trial_s(search)); round++) {
        if (record->attempts.count == 1) {
            record->proof = record->attempts.items[0].folder;
            *proven = true;
            return SC_OK;
        }
        sc_rendering stack;
        sc_status status = sc_search_render(search, NULL, &stack, err);
        if (status != SC_OK)
            return status;
        const char *folder = sc_format(search->arena, "proof-%d", round);
        sc_trial trial = sc_search_trial(search, folder, "proof");
        trial.placed[SC_CANDIDATE] = stack.files;
        trial.settings.time_budget_s = sc_search_seconds_left(search);
        trial.settings.seed = (int64_t)((uint64_t)trial.settings.seed + (uint64_t)round * SC_INTERVAL_MOST_VALUES);
        sc_judgement judgement;
        if ((status = sc_search_run_trial(search, &trial, &judgement, err)) != SC_OK)
            return status;
        sc_search_tell(search, "proof: %s. %s", sc_decision_names[judgement.decision], judgement.reason);
        record->proof = folder;
        if ((*proven = judgement.decision == SC_DECISION_KEEP))
            return SC_OK;
        last_winner(search)->won = false;
    }
    return SC_OK;
}

static sc_status search_for_speed(sc_search *search, bool *proven, sc_error *err) {
    experience seen = {.speedup = 1, .trial_s = NAN};
    sc_status status = profile(search, err);
    SC_EACH (next, &search->candidates)
        if (status == SC_OK)
            status = try_candidate(search, &seen, next, err);
    return status == SC_OK ? prove(search, proven, err) : status;
}

static sc_status hand_over(sc_search *search, sc_error *err) {
    sc_arena *arena = search->arena;
    sc_search_record *record = &search->record;
    sc_rendering stack;
    sc_status status = sc_search_render(search, NULL, &stack, err);
    if (status == SC_OK)
        status = sc_file_write(sc_path_join(arena, record->folder, SC_SEARCH_PATCH), stack.diff.bytes,
                               stack.diff.length, err);
    if (status != SC_OK)
        return status;
    SC_EACH (file, &stack.files)
        *SC_PUSH(arena, &record->targets) = file->path;
    SC_EACH (known, &search->candidates)
        if (known->won)
            record->attempts.items[known->attempt].in_patch = true;

    sc_error why;
    sc_strings backups = {0};
    if (sc_rendering_check_current(&search->sources, &stack, &why) != SC_OK)
        *SC_PUSH(arena, &record->limits) = sc_format(
            arena, "%s, so the proof may not hold, and the patch was not applied. Run `fix` again.", why.message);
    else if (search->request->apply && sc_rendering_apply(&search->sources, &stack, &backups, &why) != SC_OK)
        *SC_PUSH(arena, &record->limits) = sc_format(arena, "The patch was not applied: %s.", why.message);
    else
        record->backups = backups;
    return SC_OK;
}

sc_status sc_search_run(sc_arena *arena, const sc_search_request *request, sc_error *err) {
    const sc_run_spec *launch = &request->launch;
    sc_search search = {arena, request, .began_ns = sc_clock_ns()};
    search.record = (sc_search_record){
        .folder = launch->folder,
        .manifest = sc_manifest_new(arena, SC_KIND_FIX, launch->label, launch->cwd),
        .command = launch->command,
        .settings = request->settings,
        .goal = request->goal,
    };
    bool proven = false;
    sc_status status = sc_search_record_save(arena, &search.record, err);
    if (status == SC_OK)
        status = (request->goal == SC_GOAL_MEMORY ? sc_memory_search : search_for_speed)(&search, &proven, err);
    if (status == SC_OK && proven)
        status = hand_over(&search, err);
    search.record.finished = true;
    return status == SC_OK ? sc_search_record_save(arena, &search.record, err) : status;
}
