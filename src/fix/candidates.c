#include "fix/candidates.h"

#include <math.h>

#include "base/clock.h"
#include "evidence/load.h"
#include "launch/installation.h"

/* A trial is about ten runs, so this is two candidates and their proof. */
static const double RUNS_IN_A_BUDGET = 30, SHORTEST_BUDGET_S = 180, LONGEST_BUDGET_S = 3600;

double sc_search_seconds_left(const sc_search *search) {
    return search->record.settings.time_budget_s - sc_seconds(sc_clock_ns() - search->began_ns);
}

void sc_search_tell(const sc_search *search, const char *format, ...) {
    sc_text text = {.arena = search->arena};
    va_list args;
    va_start(args, format);
    sc_text_vformat(&text, format, args);
    va_end(args);
    sc_observer_notice(search->request->launch.observer, sc_text_string(&text));
}

/* The trials look only as far ahead as the profile showed reason to, and their runs are that much shorter than it. */
static void plan_runs(sc_search *search, const sc_evidence *evidence, double profile_s) {
    sc_window window = search->request->settings.window;
    sc_cycles cycles = sc_cycles_find(search->arena, evidence);
    search->period = sc_cycles_longest_costly(&cycles);
    double period_s = fmax(0, (double)search->period / evidence->steps_per_s);
    search->look_ahead_s = fmin(window.look_ahead_s, 2 * fmax(window.seconds, period_s));
    double window_s = fmax(fmax(window.seconds, (double)window.steps / evidence->steps_per_s), period_s);
    search->run_s = profile_s - fmax(0, evidence->seconds - window_s);
}

static void choose_budget(sc_search *search, const sc_evidence *evidence) {
    double *budget_s = &search->record.settings.time_budget_s, start_s = evidence->time_to_first_step_s;
    if (!isnan(*budget_s))
        return;
    *budget_s = fmin(fmax(10 * ceil(0.1 * RUNS_IN_A_BUDGET * search->run_s), SHORTEST_BUDGET_S), LONGEST_BUDGET_S);
    if (evidence->failure && search->request->goal == SC_GOAL_SPEED)
        return;
    sc_search_tell(search, "a run takes %.0f s%s, so the search may take %.0f s; --time-budget changes that",
                   search->run_s, isnan(start_s) ? "" : sc_format(search->arena, ", %.0f s of it to start", start_s),
                   *budget_s);
}

sc_status sc_search_profile(sc_search *search, sc_run_spec spec, sc_evidence **out, sc_error *err) {
    sc_arena *arena = search->arena;
    sc_installation installation;
    sc_status status = sc_installation_find(arena, &installation, err);
    if (status != SC_OK)
        return status;
    search->sources = (sc_sources){
        .arena = arena,
        .locator = sc_path_join(arena, installation.package, "_locate.py"),
        .cwd = sc_path_absolute(arena, spec.cwd),
        .scratch = sc_path_join(arena, search->record.folder, "source.tmp"),
        .profiled_at_ns = sc_clock_read_ns(CLOCK_REALTIME),
    };
    spec.folder = sc_path_join(arena, search->record.folder, SC_SEARCH_PROFILE);
    spec.seeded = true;
    spec.seed = search->request->settings.seed;
    int64_t began_ns = sc_clock_ns();
    if ((status = sc_run_whole(arena, &spec, err)) != SC_OK ||
        (status = sc_evidence_load(arena, spec.folder, out, err)) != SC_OK)
        return status;
    plan_runs(search, *out, sc_seconds(sc_clock_ns() - began_ns));
    choose_budget(search, *out);
    search->record.profiled = true;
    search->leftovers = (*out)->run.overlay.created.listed;
    const char *python = (*out)->lead->facts.python.executable;
    search->sources.python = python ? python : "python3";
    return sc_search_record_save(arena, &search->record, err);
}

void sc_search_suggest(sc_search *search, const sc_finding *finding, const char *reason) {
    const sc_place *place = finding->where.count ? &finding->where.items[0] : NULL;
    const char *below = place ? sc_path_below(place->file, search->sources.cwd) : NULL;
    sc_suggestion added = {
        .id = finding->id,
        .title = finding->title,
        .suggestion = finding->suggestion,
        .risk = sc_risk_name(finding->risk),
        .reason = reason,
        .place = place ? sc_format(search->arena, "%s:%d", below ? below : place->file, place->line) : NULL,
        .share = finding->basis == SC_BASIS_MEASURED ? finding->score : NAN,
    };
    SC_EACH (known, &search->record.suggestions)
        if (known->id == added.id && known->suggestion == added.suggestion &&
            (!place || sc_equal(known->place, added.place)))
            return;
    /* The largest comes first, whenever it was given up; those without a share come last. */
    sc_suggestion *at = SC_PUSH(search->arena, &search->record.suggestions);
    for (; at > search->record.suggestions.items && !isnan(added.share) && !(at[-1].share >= added.share); at--)
        *at = at[-1];
    *at = added;
}

void sc_search_sort(sc_search *search) {
    SC_EACH (next, &search->candidates) {
        sc_candidate moved = *next, *at = next;
        for (; at > search->candidates.items && at[-1].worth < moved.worth; at--)
            *at = at[-1];
        *at = moved;
    }
}

sc_status sc_search_render(sc_search *search, const sc_candidate *also, sc_rendering *out, sc_error *err) {
    sc_source_change stack = {0};
    SC_EACH (known, &search->candidates)
        if (known->won || known == also)
            SC_EACH (part, &known->proposal.change)
                *SC_PUSH(search->arena, &stack) = *part;
    return sc_change_render(&search->sources, &stack, out, err);
}

const char *sc_search_next_folder(const sc_search *search, const sc_candidate *candidate) {
    return sc_format(search->arena, "trials/%zu-%s", search->record.attempts.count + 1, candidate->remedy->id);
}

sc_attempt *sc_search_add_attempt(sc_search *search, sc_candidate *candidate) {
    const sc_proposal *proposal = &candidate->proposal;
    sc_attempt added = {candidate->remedy->id,  candidate->remedy->title,
                        candidate->finding->id, sc_strings_join(search->arena, &proposal->steps, ", "),
                        proposal->notes,        sc_search_next_folder(search, candidate)};
    candidate->attempt = search->record.attempts.count;
    sc_attempt *attempt = SC_PUSH(search->arena, &search->record.attempts);
    *attempt = added;
    return attempt;
}

sc_trial sc_search_trial(const sc_search *search, const char *folder, const char *label) {
    const sc_search_request *request = search->request;
    sc_trial trial = {request->launch,
                      {{request->launch.command, request->launch.command}},
                      .settings = search->record.settings,
                      .earlier_periods = {search->period, search->period},
                      .leftovers = search->leftovers,
                      .is_repeat = true,
                      .quiet = true,
                      .least_first_step = SC_FIRST_STEP_NOT_CHECKED};
    trial.launch.folder = sc_path_join(search->arena, request->launch.folder, folder);
    trial.launch.label = label;
    trial.settings.window.look_ahead_s = search->look_ahead_s;
    return trial;
}

sc_status sc_search_run_trial(sc_search *search, const sc_trial *trial, sc_judgement *out, sc_error *err) {
    sc_comparison *comparison;
    sc_status status = sc_trial_run(search->arena, trial, &comparison, err);
    if (status == SC_OK)
        *out = sc_judge(search->arena, comparison);
    return status;
}

sc_status sc_search_run_alone(sc_search *search, sc_run_spec spec, sc_placed_files files, sc_error *err) {
    sc_observer quiet = spec.observer ? *spec.observer : (sc_observer){0};
    quiet.notice = NULL;
    spec.observer = &quiet;
    spec.folder = sc_path_join(search->arena, search->record.folder, spec.folder);
    spec.placed = files;
    spec.keeps = SC_KEEPS_NOTHING;
    spec.seeded = true;
    spec.seed = search->request->settings.seed;
    sc_arm_run run;
    sc_status status = sc_run_whole(search->arena, &spec, err);
    if (status != SC_OK || !search->leftovers.count ||
        (status = sc_arm_run_load(search->arena, spec.folder, &run, err)) != SC_OK || run.steps.count ||
        !sc_arm_refused_leftovers(run.failure))
        return status;
    sc_file_remove_tree(spec.folder);
    spec.hidden = search->leftovers;
    return sc_run_whole(search->arena, &spec, err);
}

sc_status sc_search_observe(sc_search *search, const char *folder, sc_placed_files files, bool has_dropout,
                            sc_error *err) {
    sc_run_spec spec = search->request->launch;
    spec.folder = folder;
    spec.kind = SC_KIND_ARM;
    spec.window = (sc_window){1, 1};
    spec.instrument = has_dropout ? "divergence" : "divergence_no_dropout";
    spec.only_first_step = true;
    return sc_search_run_alone(search, spec, files, err);
}

sc_status sc_search_observe_without_dropout(sc_search *search, const char *folder, const sc_placed_files arms[SC_ARMS],
                                            sc_error *err) {
    sc_search_tell(search, "the two sides draw different random numbers, so they are compared without dropout");
    sc_status status = SC_OK;
    for (sc_arm arm = 0; arm < SC_ARMS && status == SC_OK; arm++)
        status =
            sc_search_observe(search, sc_attempt_no_dropout_path(search->arena, folder, arm), arms[arm], false, err);
    return status;
}
