/* Each candidate is tried on top of the winners so far, so a gain that the first bottleneck hid can still show, and two
 * remedies that get in each other's way are not both kept.
 *
 * The best of several trials looks better than it is. So unless only one candidate was tried, the stack is proved on
 * fresh pairs, and every later trial is cut off in time to leave room for that. */
#include "fix/search.h"

#include <math.h>

#include "base/clock.h"
#include "compare/judgement.h"
#include "compare/trial.h"
#include "evidence/load.h"
#include "findings/diagnosis.h"
#include "fix/record.h"
#include "fix/remedies/remedy.h"
#include "launch/installation.h"

static const double PROOF_MARGIN = 1.3;

typedef struct {
    const sc_remedy *remedy;
    const sc_finding *finding;
    sc_proposal proposal;
    const sc_remedy *follows; /* one that must have won first; may be NULL */
    bool won;
    size_t attempt;
} candidate;

typedef struct {
    sc_arena *arena;
    const sc_search_request *request;
    sc_search_record record;
    sc_sources sources;
    SC_VECTOR(candidate) candidates;
    sc_strings leftovers; /* of the profile */
    int64_t period;       /* of what it showed to be costly; or 0 */
    double look_ahead_s;  /* that a trial needs for that */
    int64_t end_ns;
    double run_s;   /* what one run of the original takes */
    double proof_s; /* what proving the winners so far should take */
} search;

static double seconds_left(const search *state) {
    return sc_seconds(state->end_ns - sc_clock_ns());
}

static void tell(const search *state, const char *message) {
    sc_observer_notice(state->request->launch.observer, message);
}

static void suggest(search *state, const sc_finding *finding, const char *reason) {
    const sc_place *place = finding->where.count ? &finding->where.items[0] : NULL;
    const char *below = place ? sc_path_below(place->file, state->sources.cwd) : NULL;
    sc_suggestion added = {
        .id = finding->id,
        .title = finding->title,
        .suggestion = finding->suggestion,
        .risk = sc_risk_name(finding->risk),
        .reason = reason,
        .place = place ? sc_format(state->arena, "%s:%d", below ? below : place->file, place->line) : NULL,
        .share = finding->basis == SC_BASIS_MEASURED ? finding->score : NAN,
    };
    /* The largest comes first, whenever it was given up; those without a share come last. */
    sc_suggestion *at = SC_PUSH(state->arena, &state->record.suggestions);
    for (; at > state->record.suggestions.items && !isnan(added.share) && !(at[-1].share >= added.share); at--)
        *at = at[-1];
    *at = added;
}

static candidate *find_candidate(const search *state, const sc_remedy *remedy) {
    SC_EACH (known, &state->candidates)
        if (known->remedy == remedy)
            return known;
    return NULL;
}

static void add_candidates(search *state, const sc_finding *finding, const sc_evidence *evidence) {
    const sc_remedy *remedy = sc_remedy_for(finding->id);
    if (!remedy) {
        suggest(state, finding,
                sc_remedy_would_change_intent(finding->id) ? "it changes what the script is meant to do"
                                                           : "it needs more than a mechanical edit");
        return;
    }
    if (find_candidate(state, remedy))
        return;
    sc_proposal proposal = sc_remedy_propose(remedy, &state->sources, finding, evidence->device);
    if (!proposal.change.count) {
        suggest(state, finding, sc_copy(state->arena, proposal.refusal.message));
        return;
    }
    *SC_PUSH(state->arena, &state->candidates) = (candidate){remedy, finding, proposal};
    const sc_remedy *next = sc_remedy_for(remedy->follow_up);
    /* Where there were workers already, the finding for restarting them speaks for itself. */
    if (!next || find_candidate(state, next) || finding->facts.loader.workers ||
        !(sc_evidence_per_step(evidence, SC_TALLY_EPOCH_ENDS) > 0))
        return;
    proposal = sc_remedy_propose(next, &state->sources, finding, evidence->device);
    if (proposal.change.count)
        *SC_PUSH(state->arena, &state->candidates) = (candidate){next, finding, proposal, .follows = remedy};
}

/* The trials look only as far ahead as the profile showed reason to, and their runs are that much shorter than it. */
static void plan_runs(search *state, const sc_evidence *evidence, double profile_s) {
    sc_window window = state->request->settings.window;
    sc_cycles cycles = sc_cycles_find(state->arena, evidence);
    state->period = sc_cycles_longest_costly(&cycles);
    double period_s = fmax(0, (double)state->period / evidence->steps_per_s);
    state->look_ahead_s = fmin(window.look_ahead_s, 2 * fmax(window.seconds, period_s));
    double window_s = fmax(fmax(window.seconds, (double)window.steps / evidence->steps_per_s), period_s);
    state->run_s = profile_s - fmax(0, evidence->seconds - window_s);
}

static sc_status profile(search *state, sc_error *err) {
    sc_arena *arena = state->arena;
    sc_installation installation;
    sc_status status = sc_installation_find(arena, &installation, err);
    if (status != SC_OK)
        return status;
    sc_run_spec spec = state->request->launch;
    state->sources = (sc_sources){
        .arena = arena,
        .locator = sc_path_join(arena, installation.package, "_locate.py"),
        .cwd = sc_path_absolute(arena, spec.cwd),
        .scratch = sc_path_join(arena, spec.folder, "source.tmp"),
        .profiled_at_ns = sc_clock_read_ns(CLOCK_REALTIME),
    };
    spec.folder = sc_path_join(arena, spec.folder, SC_SEARCH_PROFILE);
    spec.kind = SC_KIND_PROFILE;
    spec.sample_stacks = spec.times_device = spec.inspects = spec.seeded = true;
    spec.seed = state->request->settings.seed;
    int64_t began_ns = sc_clock_ns();
    sc_evidence *evidence;
    if ((status = sc_run_whole(arena, &spec, err)) != SC_OK ||
        (status = sc_evidence_load(arena, spec.folder, &evidence, err)) != SC_OK)
        return status;
    plan_runs(state, evidence, sc_seconds(sc_clock_ns() - began_ns));
    state->record.profiled = true;
    state->leftovers = evidence->run.overlay.created.listed;
    if (evidence->failure)
        return SC_OK;
    const char *python = evidence->lead->facts.python.executable;
    state->sources.python = python ? python : "python3";
    const sc_diagnosis *diagnosis = sc_diagnose(evidence);
    SC_EACH (finding, &diagnosis->findings)
        add_candidates(state, finding, evidence);
    return SC_OK;
}

/* The winners so far, and `also` if it is given. */
static sc_status render(search *state, const candidate *also, sc_rendering *out, sc_error *err) {
    sc_source_change stack = {0};
    SC_EACH (known, &state->candidates)
        if (known->won || known == also)
            SC_EACH (part, &known->proposal.change)
                *SC_PUSH(state->arena, &stack) = *part;
    return sc_change_render(&state->sources, &stack, out, err);
}

static sc_trial trial_in(const search *state, const char *folder, const char *label) {
    const sc_search_request *request = state->request;
    sc_trial trial = {request->launch,
                      {{request->launch.command, request->launch.command}},
                      .settings = request->settings,
                      .earlier_periods = {state->period, state->period},
                      .leftovers = state->leftovers,
                      .is_repeat = true,
                      .quiet = true};
    trial.launch.folder = sc_path_join(state->arena, request->launch.folder, folder);
    trial.launch.label = label;
    trial.settings.window.look_ahead_s = state->look_ahead_s;
    return trial;
}

static sc_status run_trial(search *state, const sc_trial *trial, sc_judgement *judgement, sc_error *err) {
    sc_comparison *comparison;
    sc_status status = sc_trial_run(state->arena, trial, &comparison, err);
    if (status != SC_OK)
        return status;
    *judgement = sc_judge(state->arena, comparison);
    tell(state, sc_format(state->arena, "%s: %s. %s", trial->launch.label, sc_decision_names[judgement->decision],
                          judgement->reason));
    return SC_OK;
}

/* The least that a comparison takes, if it has to go as the original's runs do, one after the other. */
static double shortest_trial_s(const search *state) {
    const sc_comparison_settings *settings = &state->request->settings;
    return state->run_s *
           (double)(2 * settings->warmup_runs + (settings->repeats ? settings->repeats : SC_INTERVAL_FIRST_LOOK));
}

double sc_search_time_to_share_s(double available_s, double run_s, const sc_comparison_settings *settings) {
    int64_t pairs = settings->warmup_runs + (settings->repeats ? settings->repeats : SC_INTERVAL_FIRST_LOOK);
    return fmin(available_s, fmax(available_s / 2, PROOF_MARGIN * 2 * run_s * (double)pairs));
}

/* Why the candidate is not to be tried, or NULL. The first has all the time, since by itself it needs no second proof.
 */
static const char *allot_time(const search *state, const candidate *next, sc_trial *trial) {
    size_t tried = state->record.attempts.count;
    bool is_last = next + 1 == state->candidates.items + state->candidates.count ||
                   (int64_t)tried + 1 == state->request->most_candidates;
    if ((int64_t)tried >= state->request->most_candidates)
        return "--budget allows no more candidates";
    double available_s =
        seconds_left(state) - (tried ? fmax(state->proof_s, PROOF_MARGIN * shortest_trial_s(state)) : 0);
    if (available_s < (tried ? shortest_trial_s(state) : 2 * state->run_s))
        return "--time-budget left no time to try it";
    trial->deadline_ns = sc_clock_ns() + sc_nanoseconds(available_s);
    trial->settings.time_budget_s =
        is_last ? available_s : sc_search_time_to_share_s(available_s, state->run_s, &trial->settings);
    trial->seeks_gain = true;
    trial->is_screening = state->candidates.count > 1;
    return NULL;
}

static sc_status try_candidate(search *state, candidate *next, sc_error *err) {
    sc_arena *arena = state->arena;
    if (next->follows && !find_candidate(state, next->follows)->won)
        return SC_OK;
    const char *folder = sc_format(arena, "trials/%zu-%s", state->record.attempts.count + 1, next->remedy->id);
    sc_trial trial = trial_in(state, folder, next->remedy->id);
    sc_rendering without, with;
    sc_error refusal;
    const char *reason = allot_time(state, next, &trial);
    if (!reason && (render(state, NULL, &without, &refusal) != SC_OK || render(state, next, &with, &refusal) != SC_OK))
        reason = sc_copy(arena, refusal.message);
    if (reason) {
        if (!next->follows)
            suggest(state, next->finding, reason);
        return SC_OK;
    }
    trial.placed[SC_BASELINE] = without.files;
    trial.placed[SC_CANDIDATE] = with.files;
    const char *describe = sc_strings_join(arena, &next->proposal.steps, ", ");
    tell(state, sc_format(arena, "trying %s", describe));
    sc_judgement judgement;
    sc_status status = run_trial(state, &trial, &judgement, err);
    if (status != SC_OK)
        return status;
    next->attempt = state->record.attempts.count;
    next->won = judgement.decision == SC_DECISION_KEEP;
    if (next->won)
        state->proof_s = fmax(state->proof_s, PROOF_MARGIN * judgement.comparison->wall_s);
    else if (!next->follows && !sc_equal(next->finding->id, next->remedy->findings[0]))
        suggest(state, next->finding, "its edit did not prove faster, and the rest needs a rewrite");
    *SC_PUSH(arena, &state->record.attempts) =
        (sc_attempt){next->remedy->id, next->remedy->title, next->finding->id, describe, next->proposal.notes, folder};
    return sc_search_record_save(arena, &state->record, err);
}

static candidate *last_winner(const search *state) {
    candidate *last = NULL;
    SC_EACH (known, &state->candidates)
        last = known->won ? known : last;
    return last;
}

/* A stack that fails loses its last winner, and the rest is proved afresh. The first proof may overrun the budget by
 * its two pairs: having found a gain, it would be perverse to hand over nothing. */
static sc_status prove(search *state, sc_rendering *stack, bool *proven, sc_error *err) {
    sc_search_record *record = &state->record;
    for (int round = 1; last_winner(state) && (round == 1 || seconds_left(state) > shortest_trial_s(state)); round++) {
        sc_status status = render(state, NULL, stack, err);
        if (status != SC_OK)
            return status;
        if (record->attempts.count == 1) {
            record->proof = record->attempts.items[0].folder;
            *proven = true;
            return SC_OK;
        }
        const char *folder = sc_format(state->arena, "proof-%d", round);
        sc_trial trial = trial_in(state, folder, "proof");
        trial.placed[SC_CANDIDATE] = stack->files;
        trial.settings.time_budget_s = seconds_left(state);
        trial.settings.seed = (int64_t)((uint64_t)trial.settings.seed + (uint64_t)round * SC_INTERVAL_MOST_VALUES);
        sc_judgement judgement;
        if ((status = run_trial(state, &trial, &judgement, err)) != SC_OK)
            return status;
        record->proof = folder;
        if ((*proven = judgement.decision == SC_DECISION_KEEP))
            return SC_OK;
        last_winner(state)->won = false;
    }
    return SC_OK;
}

static sc_status hand_over(search *state, const sc_rendering *stack, sc_error *err) {
    sc_arena *arena = state->arena;
    sc_search_record *record = &state->record;
    sc_status status =
        sc_file_write(sc_path_join(arena, record->folder, SC_SEARCH_PATCH), stack->diff.bytes, stack->diff.length, err);
    if (status != SC_OK)
        return status;
    SC_EACH (file, &stack->files)
        *SC_PUSH(arena, &record->targets) = file->path;
    SC_EACH (known, &state->candidates)
        if (known->won)
            record->attempts.items[known->attempt].in_patch = true;

    sc_error why;
    sc_strings backups = {0};
    if (sc_rendering_check_current(&state->sources, stack, &why) != SC_OK)
        *SC_PUSH(arena, &record->limits) = sc_format(
            arena, "%s, so the proof may not hold, and the patch was not applied. Run `fix` again.", why.message);
    else if (state->request->apply && sc_rendering_apply(&state->sources, stack, &backups, &why) != SC_OK)
        *SC_PUSH(arena, &record->limits) = sc_format(arena, "The patch was not applied: %s.", why.message);
    else
        record->backups = backups;
    return SC_OK;
}

sc_status sc_search_run(sc_arena *arena, const sc_search_request *request, sc_error *err) {
    const sc_run_spec *launch = &request->launch;
    search state = {arena, request, .end_ns = sc_clock_ns() + sc_nanoseconds(request->settings.time_budget_s)};
    state.record = (sc_search_record){
        .folder = launch->folder,
        .manifest = sc_manifest_new(arena, SC_KIND_FIX, launch->label, launch->cwd),
        .command = launch->command,
        .settings = request->settings,
    };
    sc_status status = sc_search_record_save(arena, &state.record, err);
    if (status == SC_OK)
        status = profile(&state, err);
    if (status == SC_OK)
        status = sc_search_record_save(arena, &state.record, err);
    SC_EACH (next, &state.candidates)
        if (status == SC_OK)
            status = try_candidate(&state, next, err);

    sc_rendering stack;
    bool proven = false;
    if (status == SC_OK)
        status = prove(&state, &stack, &proven, err);
    if (status == SC_OK && proven)
        status = hand_over(&state, &stack, err);
    state.record.finished = true;
    return status == SC_OK ? sc_search_record_save(arena, &state.record, err) : status;
}
