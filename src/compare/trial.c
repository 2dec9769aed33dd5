/* The warm-up runs are not timed, but they do five jobs: they fetch and cache what a first start needs, so that two
 * starts side by side do not race for it; they show whether each command works by itself; the plan is made from them;
 * being fresh starts, they show what a parent may import, and what a fork must then compute; and they alone pay for
 * fingerprinting samples and observing the first step's tensors, which would shrink the ratio if the timed runs did. */
#include "compare/trial.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "compare/judgement.h"
#include "compare/pair.h"
#include "compare/starts.h"
#include "platform/machine.h"

enum { FEWEST_PAIRS = 2, PAIRS_FOR_ANY_VERDICT = 8 };

static const double CLOSE_ENOUGH = 0.05, NARROW_CHANGE = 0.08, SCOUTED_WINDOWS = 3, SCOUTS_IN_BUDGET = 20,
                    SHORTEST_SCOUT_S = 1;

typedef struct {
    sc_arena *arena;
    const sc_trial *trial;
    sc_comparison *comparison;
    sc_random order;
    sc_arm first; /* in the next pair */
    int64_t began_ns;
    double patience_s, longest_pair_s;
    size_t next_number;
    bool fits_side_by_side, observes;
    sc_scout scouts[SC_ARMS];
    sc_strings leftovers;
    bool hides_leftovers, has_started[SC_ARMS];
    sc_observer without_notices;
    sc_starts starts;
} progress;

static double elapsed_s(const progress *run) {
    return sc_seconds(sc_clock_ns() - run->began_ns);
}

static sc_status save(progress *run, sc_error *err) {
    run->comparison->wall_s = elapsed_s(run);
    return sc_comparison_save(run->comparison, err);
}

/* The arms take it in turns to go first. Each pair has a seed of its own, so that the loss check sees how far one seed
 * is from another. The first that is forked has the warm-up runs', so that it can be set beside them. */
static sc_pair_request next_request(progress *run, bool is_warmup, size_t number) {
    sc_arena *arena = run->arena;
    const sc_trial *trial = run->trial;
    const char *what = is_warmup ? "warm-up run" : sc_format(arena, "pair %zu", run->comparison->pairs.count + 1);
    sc_pair_request request = {
        .first = run->first,
        .observer = trial->launch.observer,
        .status = trial->launch.label ? sc_format(arena, "%s, %s", trial->launch.label, what) : what,
        .deadline_ns = trial->deadline_ns ? trial->deadline_ns : INT64_MAX,
    };
    run->first = !run->first;
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        sc_run_spec *spec = &request.specs[arm];
        *spec = trial->launch;
        spec->command = trial->commands.of[arm];
        spec->placed = trial->placed[arm];
        spec->folder = sc_path_join(arena, trial->launch.folder, sc_comparison_run_path(arena, is_warmup, arm, number));
        spec->kind = SC_KIND_ARM;
        spec->seeded = true;
        spec->seed = (int64_t)((uint64_t)trial->settings.seed +
                               (is_warmup || sc_starts_are_on_trial(&run->starts) ? 0 : number));
        spec->sample_stacks = false;
        spec->fingerprints = spec->times_device = is_warmup;
        spec->lists_imports = is_warmup && !trial->settings.fresh_starts;
        spec->only_first_step = is_warmup && run->observes;
        spec->instrument = spec->only_first_step ? "divergence" : NULL;
        spec->keeps = SC_KEEPS_NOTHING;
        spec->hidden = run->hides_leftovers ? run->leftovers : (sc_strings){0};
        if (!is_warmup || trial->quiet)
            spec->observer = &run->without_notices; /* the launcher's warnings have been heard */
    }
    return request;
}

static sc_status load_run(progress *run, const sc_pair_request *request, sc_arm arm, sc_pair *pair, sc_error *err) {
    sc_status status = sc_comparison_load_run(run->arena, request->specs[arm].folder, pair, arm, err);
    if (request->specs[arm].lists_imports)
        sc_starts_read_imports(&run->starts, arm, request->specs[arm].folder);
    SC_EACH (path, &pair->runs[arm]->created)
        sc_strings_add_once(run->arena, &run->leftovers, *path);
    return status;
}

/* Returns whether an arm has just refused to start for what was left over. From then on, those paths are hidden. */
static bool starts_hiding_leftovers(progress *run, const sc_pair *pair) {
    if (run->hides_leftovers || !run->leftovers.count || run->trial->launch.allow_writes)
        return false;
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        const sc_arm_run *own = pair->runs[arm];
        run->hides_leftovers |= own && !own->steps.count && sc_arm_refused_leftovers(own->failure);
    }
    return run->hides_leftovers;
}

static bool has_failed(const sc_pair *pair) {
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        if (pair->runs[arm] && !sc_arm_run_is_usable(pair->runs[arm]))
            return true;
    return false;
}

static sc_status run_one_after_the_other(progress *run, sc_pair_request *request, sc_pair *pair,
                                         sc_pair_outcome *outcome, sc_error *err) {
    sc_status status = SC_OK;
    for (int turn = 0; turn < SC_ARMS && status == SC_OK && outcome->end == SC_PAIR_RAN && !has_failed(pair); turn++) {
        sc_arm arm = turn ? !request->first : request->first;
        if (!run->has_started[arm] && !run->trial->is_repeat)
            request->specs[arm].keeps = sc_run_first_keeps(&run->leftovers);
        run->has_started[arm] = true;
        status = sc_pair_run_alone(request, arm, outcome, err);
        if (status == SC_OK)
            status = load_run(run, request, arm, pair, err);
    }
    return status;
}

/* Returns whether the recorder has just switched off while it observed tensors. A speed is still worth having. */
static bool stops_observing(progress *run, const sc_pair *pair) {
    bool did = run->observes;
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        if (pair->runs[arm] && pair->runs[arm]->failure && pair->runs[arm]->failure->recorder_off)
            run->observes = false;
    return did && !run->observes;
}

/* The last of the warm-up runs that were asked for is the scout, and goes further than the pairs will unless it finds
 * something. One after that is only for its first step. */
static sc_window window_of_warm_up(const progress *run, sc_arm arm) {
    const sc_trial *trial = run->trial;
    sc_window window = trial->settings.window;
    int64_t left = trial->settings.warmup_runs - (int64_t)run->comparison->warmups.count;
    if (left != 1)
        return left > 1 ? (sc_window){window.warmup_steps, window.steps, window.seconds} : (sc_window){1, 1};
    if (!trial->is_repeat)
        window.seconds = fmax(window.seconds, fmin(SCOUTED_WINDOWS * window.seconds, window.look_ahead_s));
    if (trial->settings.fits_seconds)
        window.seconds = fmin(window.seconds, fmax(SHORTEST_SCOUT_S, trial->settings.time_budget_s / SCOUTS_IN_BUDGET));
    window.earlier_period = trial->earlier_periods[arm];
    return window;
}

/* The baseline goes first: if both commands are broken, that is the one to hear of. */
static sc_status warm_up(progress *run, size_t number, sc_error *err) {
    sc_pair_request request = next_request(run, true, number);
    request.first = SC_BASELINE;
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        request.specs[arm].window = window_of_warm_up(run, arm);
    sc_pair pair = {number, SC_PROTOCOL_WHOLE_RUNS, request.first};
    sc_pair_outcome outcome = {0};
    double before_s = elapsed_s(run);
    sc_status status = run_one_after_the_other(run, &request, &pair, &outcome, err);
    if (status != SC_OK)
        return status;
    if (outcome.end == SC_PAIR_OUT_OF_TIME) {
        run->comparison->ending = SC_ENDED_BUDGET;
        return SC_OK;
    }
    if (starts_hiding_leftovers(run, &pair) || stops_observing(run, &pair))
        return SC_OK;
    *SC_PUSH(run->arena, &run->comparison->warmups) = pair;
    sc_comparison_count_work(run->comparison);
    if (has_failed(&pair))
        run->comparison->ending = SC_ENDED_FAILURE;
    bool is_scout = (int64_t)run->comparison->warmups.count == run->trial->settings.warmup_runs;
    for (sc_arm arm = 0; arm < SC_ARMS && is_scout; arm++)
        run->scouts[arm] = (sc_scout){pair.runs[arm], (double)outcome.progress[arm].device_reserved_bytes,
                                      (double)outcome.progress[arm].device_free_bytes};
    run->patience_s = fmax(run->patience_s, 10 + 4 * (elapsed_s(run) - before_s));
    return sc_comparison_check_first_step(run->arena, run->comparison, err);
}

/* A run's window counts its first rank's samples only. */
static sc_window window_of_plan(const progress *run, sc_arm arm) {
    const sc_plan *plan = &run->comparison->plan;
    sc_window window = {.warmup_steps = run->trial->settings.window.warmup_steps, .steps = 1};
    if (plan->by_samples)
        window.samples =
            (int64_t)ceil(plan->work / plan->work_per_sample[arm] / fmax(1, (double)run->scouts[arm].run->ranks));
    else
        window.steps = (int64_t)plan->work;
    return window;
}

static sc_status run_pair(progress *run, sc_pair *pair, sc_pair_outcome *outcome, sc_error *err) {
    const sc_plan *plan = &run->comparison->plan;
    sc_pair_request request = next_request(run, false, run->next_number);
    *pair = (sc_pair){run->next_number++, plan->protocol, request.first};
    *outcome = (sc_pair_outcome){0};
    sc_run *parent = run->starts.parents.alive ? sc_parents_next(&run->starts.parents, &pair->parent) : NULL;
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        request.specs[arm].window = window_of_plan(run, arm);
        request.specs[arm].parent = parent;
    }
    if (plan->protocol == SC_PROTOCOL_WHOLE_RUNS)
        return run_one_after_the_other(run, &request, pair, outcome, err);
    double patience_s = run->trial->settings.protocol == SC_PROTOCOL_AUTO ? run->patience_s : INFINITY;
    sc_status status = sc_pair_run_in_turns(&request, plan, patience_s, &run->order, outcome, err);
    for (sc_arm arm = 0; arm < SC_ARMS && status == SC_OK; arm++)
        status = load_run(run, &request, arm, pair, err);
    return status;
}

static double time_left_s(const progress *run) {
    const sc_trial *trial = run->trial;
    double left_s = trial->settings.repeats ? INFINITY : trial->settings.time_budget_s - elapsed_s(run);
    return trial->deadline_ns ? fmin(left_s, sc_seconds(trial->deadline_ns - sc_clock_ns())) : left_s;
}

/* What an arm's last words say that it lacked because of the other, or NULL. */
static const char *known_clash(const sc_pair *pair) {
    static const char *const signs[][2] = {
        {"ddress already in use", "a port"}, {"EADDRINUSE", "a port"},         {"out of memory", "memory"},
        {"BlockingIOError", "a lock"},       {"database is locked", "a lock"}, {"FileExistsError", "a file"},
    };
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        for (size_t i = 0; i < SC_COUNT(signs); i++)
            if (pair->runs[arm]->failure && sc_contains(pair->runs[arm]->failure->stderr_tail, signs[i][0]))
                return signs[i][1];
    return NULL;
}

/* A failure side by side is put down to a clash only if it names one, or if the arms have never got on and fail again
 * when tried again. Anything else is a crash, however rare. Either way, a crash in a whole run is final. */
static sc_status find_clash(progress *run, const sc_pair *pair, const sc_pair_outcome *outcome, const char **reason,
                            sc_error *err) {
    *reason = NULL;
    if (pair->protocol == SC_PROTOCOL_WHOLE_RUNS || run->trial->settings.protocol != SC_PROTOCOL_AUTO)
        return SC_OK;
    if (outcome->end == SC_PAIR_BLOCKED) {
        *reason = "running together, one side made no progress, as if it waited for a lock that the other held";
    } else if (outcome->end == SC_PAIR_RAN && known_clash(pair)) {
        *reason = sc_format(run->arena, "running together, the two sides clashed over %s", known_clash(pair));
    } else if (outcome->end == SC_PAIR_RAN && has_failed(pair) && !run->fits_side_by_side) {
        sc_pair again;
        sc_pair_outcome second;
        sc_status status = run_pair(run, &again, &second, err);
        if (status != SC_OK)
            return status;
        if (second.end != SC_PAIR_OUT_OF_TIME && has_failed(&again))
            *reason = "a side that runs well alone failed twice beside the other";
    }
    return SC_OK;
}

static bool has_time_for_a_pair(const progress *run) {
    const sc_trial *trial = run->trial;
    if (trial->deadline_ns && sc_clock_ns() + sc_nanoseconds(run->longest_pair_s) > trial->deadline_ns)
        return false;
    size_t count = run->comparison->pairs.count;
    return count < FEWEST_PAIRS ||
           (count < SC_INTERVAL_MOST_VALUES && elapsed_s(run) + run->longest_pair_s <= trial->settings.time_budget_s);
}

/* "1.1x to 8x" is a verdict, but no use to anyone, and a pair or two more narrow it a great deal. */
static bool size_is_known(sc_interval ratio) {
    return log(ratio.high / ratio.point) <= fmax(CLOSE_ENOUGH, fabs(log(ratio.point)) / 3);
}

static bool may_stop(const sc_trial *trial, const sc_judgement *judgement) {
    if (sc_judgement_is_of_other_work(judgement) ||
        (trial->seeks_gain && judgement->ratio.point < 1 + trial->settings.min_effect))
        return true;
    return sc_judgement_is_settled(judgement) &&
           (trial->is_screening || judgement->results.count >= PAIRS_FOR_ANY_VERDICT ||
            judgement->verdict == SC_VERDICT_UNCLEAR || size_is_known(judgement->ratio));
}

/* Layout makes a few percent at most, so only a narrow win or loss needs more parents than the first few. */
static bool awaits_more_parents(progress *run, const sc_judgement *judgement) {
    bool is_narrow = judgement->verdict != SC_VERDICT_UNCLEAR && fabs(log(judgement->ratio.point)) < NARROW_CHANGE;
    return is_narrow && !run->trial->is_screening && !sc_judgement_is_of_other_work(judgement) &&
           sc_starts_seek_more_parents(&run->starts, time_left_s(run) - run->longest_pair_s);
}

/* Time is asked about before the values are looked at: only then is the last look not chosen by them. */
static void look(progress *run) {
    sc_comparison *comparison = run->comparison;
    size_t count = comparison->pairs.count;
    if (comparison->settings.repeats)
        comparison->ending = (int64_t)count >= comparison->settings.repeats ? SC_ENDED_REPEATS : SC_ENDED_NOT;
    else if (!has_time_for_a_pair(run))
        comparison->ending = SC_ENDED_BUDGET;

    sc_arena *scratch = sc_arena_new();
    sc_judgement judgement = sc_judge(scratch, comparison);
    if (!comparison->ending && !comparison->settings.repeats && count >= SC_INTERVAL_FIRST_LOOK &&
        may_stop(run->trial, &judgement) && !awaits_more_parents(run, &judgement))
        comparison->ending = SC_ENDED_DECIDED;
    if (judgement.parents_differ && !comparison->ending)
        sc_starts_go_fresh(&run->starts, "the ratio differed from one parent to another");
    if (!run->trial->quiet && judgement.results.count) {
        const char *so_far = count < SC_INTERVAL_FIRST_LOOK
                                 ? ""
                                 : sc_format(scratch, "; so far %s", sc_judgement_say_ratio(scratch, &judgement));
        double last = exp(judgement.results.items[judgement.results.count - 1].log_ratio);
        sc_observer_notice(run->trial->launch.observer, sc_format(scratch, "pair %zu: %.3fx%s", count, last, so_far));
    }
    sc_arena_free(scratch);
}

static bool has_crashed(const sc_arm_run *run) {
    return run && run->failure && run->failure->exit_code > 0;
}

/* Returns whether the pair is to be run again, with fresh starts. A clash is no fault of the fork's. */
static bool stops_forking(progress *run, const sc_pair *pair, const sc_pair_outcome *outcome) {
    if (!sc_starts_are_on_trial(&run->starts) || outcome->end == SC_PAIR_OUT_OF_TIME ||
        (pair->protocol != SC_PROTOCOL_WHOLE_RUNS && known_clash(pair)))
        return false;
    if (outcome->end == SC_PAIR_BLOCKED || has_failed(pair))
        sc_starts_go_fresh(&run->starts, "the first forked pair did not finish");
    else
        sc_starts_judge_fork(&run->starts, pair);
    return !run->comparison->start.is_forked;
}

static sc_status add_pair(progress *run, sc_error *err) {
    sc_comparison *comparison = run->comparison;
    double before_s = elapsed_s(run);
    sc_pair pair;
    sc_pair_outcome outcome;
    const char *clash = NULL;
    sc_status status = run_pair(run, &pair, &outcome, err);
    if (status == SC_ERR_SYSTEM && pair.parent) {
        sc_starts_go_fresh(&run->starts, err ? sc_copy(run->arena, err->message) : "a fork failed");
        return SC_OK;
    }
    if (status != SC_OK || starts_hiding_leftovers(run, &pair) || stops_forking(run, &pair, &outcome))
        return status;
    status = find_clash(run, &pair, &outcome, &clash, err);
    if (status != SC_OK)
        return status;
    if (clash) {
        comparison->plan.protocol = SC_PROTOCOL_WHOLE_RUNS;
        comparison->plan.reason = clash;
        sc_observer_notice(run->trial->launch.observer, sc_format(run->arena, "going on with whole runs: %s", clash));
        return SC_OK;
    }
    if (outcome.end == SC_PAIR_OUT_OF_TIME && !has_crashed(pair.runs[SC_BASELINE]) &&
        !has_crashed(pair.runs[SC_CANDIDATE])) {
        comparison->ending = SC_ENDED_BUDGET;
        return SC_OK;
    }
    *SC_PUSH(run->arena, &comparison->pairs) = pair;
    sc_comparison_count_work(comparison);
    if (has_failed(&pair)) {
        comparison->ending = SC_ENDED_FAILURE;
        return SC_OK;
    }
    run->fits_side_by_side = true;
    /* A slow pair is soon forgotten, so that one hiccup does not cost the end of the budget. */
    run->longest_pair_s = fmax(elapsed_s(run) - before_s, 0.8 * run->longest_pair_s);
    look(run);
    return comparison->ending ? SC_OK : sc_starts_renew(&run->starts, time_left_s(run) - run->longest_pair_s, err);
}

/* First steps that differ get a second look, which also shows whether the baseline agrees with itself. So do those that
 * may be out of step only because the very first run filled a cache, and drew random numbers for that. */
static bool needs_warm_up(const progress *run) {
    const sc_comparison *comparison = run->comparison;
    if ((int64_t)comparison->warmups.count < run->trial->settings.warmup_runs)
        return true;
    const sc_first_step *check = &comparison->first_step;
    bool may_be_cache = run->scouts[SC_BASELINE].run->created.count && check->name && !run->hides_leftovers;
    return comparison->warmups.count == 1 &&
           (check->status == SC_FIRST_STEP_DIFFERENT || (check->status < SC_FIRST_STEP_ROUNDING && may_be_cache));
}

static sc_status make_plan(progress *run, sc_error *err) {
    sc_comparison *comparison = run->comparison;
    const sc_comparison_settings *settings = &comparison->settings;
    sc_run_spec launch = run->trial->launch;
    launch.observer = &run->without_notices;
    launch.hidden = run->hides_leftovers ? run->leftovers : (sc_strings){0};
    sc_status status = sc_starts_choose(&run->starts, &launch, run->scouts, err);
    if (status != SC_OK)
        return status;
    sc_window window = settings->window,
              shorter = sc_window_for_budget(run->scouts, window, sc_starts_seconds(&run->starts, run->scouts),
                                             settings->time_budget_s);
    window.steps = settings->fits_steps ? shorter.steps : window.steps;
    window.seconds = settings->fits_seconds ? shorter.seconds : window.seconds;
    comparison->plan =
        sc_plan_choose(run->arena, run->scouts, window, settings->protocol, sc_machine_free_bytes(run->arena, ""));
    return SC_OK;
}

static sc_status run_all(progress *run, sc_error *err) {
    sc_comparison *comparison = run->comparison;
    sc_status status = save(run, err);
    for (size_t number = 0; status == SC_OK && !comparison->ending && needs_warm_up(run); number++)
        status = warm_up(run, number, err);
    if (!comparison->ending && comparison->first_step.status < run->trial->least_first_step)
        comparison->ending = SC_ENDED_DECIDED;
    if (status == SC_OK && !comparison->ending)
        status = make_plan(run, err);
    while (status == SC_OK && (status = save(run, err)) == SC_OK && !comparison->ending)
        status = add_pair(run, err);
    sc_parents_stop(&run->starts.parents);
    return status;
}

sc_status sc_trial_run(sc_arena *arena, const sc_trial *trial, sc_comparison **out, sc_error *err) {
    sc_status status = sc_file_make_folders(trial->launch.folder, err);
    if (status != SC_OK)
        return status;
    *out = SC_NEW(arena, sc_comparison);
    **out = (sc_comparison){
        .folder = trial->launch.folder,
        .manifest = sc_manifest_new(arena, SC_KIND_COMPARE, trial->launch.label, trial->launch.cwd),
        .commands = trial->commands,
        .change = trial->change,
        .settings = trial->settings,
        .first_step = sc_first_step_not_checked(SC_WARM_UP_UNFINISHED),
    };
    progress run = {arena, trial, *out, {(uint64_t)trial->settings.order_seed}, .began_ns = sc_clock_ns()};
    sc_strings_append(arena, &run.leftovers, &trial->leftovers);
    if (trial->launch.observer)
        run.without_notices = *trial->launch.observer;
    run.without_notices.notice = NULL;
    run.starts = (sc_starts){arena, *out, trial->placed, trial->launch.observer, trial->deadline_ns};
    run.observes = !trial->settings.no_first_step_check;
    run.first = (sc_arm)sc_random_coin(&run.order);
    return run_all(&run, err);
}
