#include "compare/judgement.h"

#include <ctype.h>
#include <math.h>

#include "base/text.h"

const char *const sc_verdict_names[] = {"no clear difference", "faster", "slower", "error"};
const char *const sc_decision_names[] = {"inconclusive", "keep", "reject"};

const char *sc_judgement_say_ratio(sc_arena *arena, const sc_judgement *judgement) {
    sc_interval ratio = judgement->ratio;
    if (judgement->results.count < 2)
        return judgement->results.count ? sc_format(arena, "%.2fx (one pair)", ratio.point) : "not measured";
    int digits = ratio.high - ratio.low < 0.1 ? 3 : 2;
    return sc_format(arena, "%.*fx (95%% interval %.*f to %.*f, %zu pairs)", digits, ratio.point, digits, ratio.low,
                     digits, ratio.high, judgement->results.count);
}

static bool is_usable(const sc_pair *pair, bool by_samples) {
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        if (!pair->runs[arm] || !sc_arm_run_is_usable(pair->runs[arm]) ||
            (by_samples && !sc_arm_run_counts_samples(pair->runs[arm])))
            return false;
    return true;
}

/* A crash explains more than the missing steps of an arm that was stopped because of it. */
static void find_failure(const sc_pairs *pairs, sc_judgement *judgement) {
    SC_EACH (pair, pairs) {
        for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
            const sc_arm_run *run = pair->runs[arm];
            if (run && !sc_arm_run_is_usable(run) &&
                (!judgement->failed || (run->failure && !judgement->failed->failure))) {
                judgement->failed = run;
                judgement->failed_arm = arm;
            }
        }
    }
}

static sc_pair_result measure(const sc_pair *pair, const sc_plan *plan) {
    sc_pair_result result = {pair};
    double work = plan->work > 0 ? plan->work : INFINITY;
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        work = fmin(work, sc_arm_run_stretch(pair->runs[arm], plan->by_samples, INFINITY).work);
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        result.stretch[arm] = sc_arm_run_stretch(pair->runs[arm], plan->by_samples, work);
        result.rate[arm] = result.stretch[arm].work / result.stretch[arm].seconds;
    }
    result.log_ratio = log(result.rate[SC_CANDIDATE] / result.rate[SC_BASELINE]);
    return result;
}

static void measure_speed(sc_arena *arena, sc_judgement *judgement) {
    const sc_comparison *comparison = judgement->comparison;
    sc_doubles logs = {0};
    SC_VECTOR(size_t) parents = {0};
    SC_EACH (pair, &comparison->pairs) {
        if (!is_usable(pair, comparison->plan.by_samples))
            continue;
        sc_pair_result result = measure(pair, &comparison->plan);
        *SC_PUSH(arena, &judgement->results) = result;
        *SC_PUSH(arena, &logs) = result.log_ratio;
        *SC_PUSH(arena, &parents) = pair->parent;
    }
    sc_interval interval = sc_interval_of_groups(logs.items, parents.items, logs.count, sc_comparison_look(comparison),
                                                 &judgement->parents_differ);
    judgement->ratio = (sc_interval){exp(interval.point), exp(interval.low), exp(interval.high)};
}

static void measure_costs(sc_arena *arena, sc_judgement *judgement, sc_arm arm) {
    sc_doubles rates = {0}, starts = {0}, host = {0}, device = {0};
    SC_EACH (result, &judgement->results) {
        const sc_arm_run *run = result->pair->runs[arm];
        *SC_PUSH(arena, &rates) = result->rate[arm];
        *SC_PUSH(arena, &starts) = run->time_to_first_step_s;
        *SC_PUSH(arena, &host) = run->host_peak_bytes;
        *SC_PUSH(arena, &device) = run->device_peak_bytes;
    }
    judgement->rate[arm] = sc_summary_of(arena, rates.items, rates.count);
    judgement->time_to_first_step_s[arm] = sc_summary_of(arena, starts.items, starts.count).median;
    judgement->host_peak_bytes[arm] = sc_summary_of(arena, host.items, host.count).median;
    judgement->device_peak_bytes[arm] = sc_summary_of(arena, device.items, device.count).median;
}

static void find_coverage(sc_arena *arena, sc_judgement *judgement) {
    const sc_pair *scouts = sc_comparison_scouts(judgement->comparison);
    if (!judgement->results.count)
        return;
    const sc_pair_result *first = judgement->results.items;
    judgement->coverage = sc_coverage_of(first->pair->runs[SC_BASELINE]->warmup, first->stretch[SC_BASELINE].steps);
    for (sc_arm arm = 0; arm < SC_ARMS && scouts && scouts->runs[arm]; arm++) {
        sc_arm_stretch stretch = first->stretch[arm];
        sc_coverage_leave_out(arena, &judgement->coverage, &scouts->runs[arm]->cycles, stretch.steps,
                              stretch.seconds / (double)stretch.steps);
    }
}

static double payback_steps(const sc_judgement *judgement) {
    if (judgement->verdict != SC_VERDICT_FASTER)
        return NAN;
    double seconds = 0, steps = 0;
    SC_EACH (result, &judgement->results) {
        seconds += result->stretch[SC_CANDIDATE].seconds;
        steps += (double)result->stretch[SC_CANDIDATE].steps;
    }
    double late_s = judgement->time_to_first_step_s[SC_CANDIDATE] - judgement->time_to_first_step_s[SC_BASELINE];
    return late_s <= 0 ? 0 : ceil(late_s / (seconds / steps * (judgement->ratio.point - 1)));
}

static void check_work(sc_arena *arena, sc_judgement *judgement) {
    const sc_comparison *comparison = judgement->comparison;
    static const sc_arm_run nothing = {0};
    sc_run_pair fingerprinted = {{&nothing, &nothing}};
    const sc_pair *scouts = sc_comparison_scouts(comparison);
    if (scouts && is_usable(scouts, false))
        fingerprinted = (sc_run_pair){{scouts->runs[SC_BASELINE], scouts->runs[SC_CANDIDATE]}};
    sc_run_pairs pairs = {0};
    SC_EACH (result, &judgement->results)
        *SC_PUSH(arena, &pairs) = (sc_run_pair){{result->pair->runs[SC_BASELINE], result->pair->runs[SC_CANDIDATE]}};
    judgement->same_work = sc_same_work_check(arena, &pairs, fingerprinted, comparison->settings.loss_tolerance);
}

static const char *say_failure(sc_arena *arena, const sc_judgement *judgement) {
    const sc_arm_run *run = judgement->failed;
    const char *name = sc_arm_names[judgement->failed_arm];
    if (!run->failure)
        return sc_format(arena, "The %s ended without a training step to measure.", name);
    if (run->failure->timed_out)
        return sc_format(arena, "The %s timed out.", name);
    if (run->failure->exit_code < 0)
        return sc_format(arena, "The %s was stopped, since the recorder had switched off.", name);
    return sc_format(arena, "The %s failed with exit code %d.", name, run->failure->exit_code);
}

static const char *say_ruled_out(sc_arena *arena, const sc_judgement *judgement) {
    sc_interval ratio = judgement->ratio;
    if (judgement->results.count < 2)
        return "Too few pairs were finished to tell.";
    const char *gain =
        ratio.high > 1 ? sc_format(arena, "a gain above %s", sc_say_share(arena, ratio.high - 1)) : "any gain";
    const char *loss =
        ratio.low < 1 ? sc_format(arena, "a slowdown above %s", sc_say_share(arena, 1 - ratio.low)) : "any slowdown";
    return sc_format(arena, "No clear difference: %s. That rules out %s and %s in %s.",
                     sc_judgement_say_ratio(arena, judgement), gain, loss,
                     sc_coverage_say(arena, &judgement->coverage));
}

bool sc_judgement_is_of_other_work(const sc_judgement *judgement) {
    return judgement->same_work.status == SC_LOSS_OUTSIDE ||
           judgement->comparison->first_step.status == SC_FIRST_STEP_DIFFERENT;
}

static const char *capitalised(sc_arena *arena, const char *clause) {
    return sc_format(arena, "%c%s", toupper((unsigned char)*clause), clause + 1);
}

const char *sc_judgement_say_first_step(sc_arena *arena, const sc_judgement *judgement) {
    const sc_first_step *check = &judgement->comparison->first_step;
    if (check->status == SC_FIRST_STEP_NOT_CHECKED)
        return sc_format(arena, "The first step's numbers were not checked, because %s.", check->reason);
    return sc_format(arena, "%s.", capitalised(arena, check->reason));
}

static void decide(sc_arena *arena, sc_judgement *judgement) {
    const sc_same_work *work = &judgement->same_work;
    const sc_first_step *first_step = &judgement->comparison->first_step;
    const char *ratio = sc_judgement_say_ratio(arena, judgement), *steps = sc_coverage_say(arena, &judgement->coverage);
    if (judgement->failed) {
        judgement->reason = say_failure(arena, judgement);
    } else if (sc_judgement_is_of_other_work(judgement)) {
        judgement->decision = SC_DECISION_REJECT;
        judgement->reason = sc_format(arena, "Not the same work: %s. Its speed is %s.",
                                      work->status == SC_LOSS_OUTSIDE ? work->reason : first_step->reason, ratio);
    } else if (judgement->verdict == SC_VERDICT_SLOWER) {
        judgement->decision = SC_DECISION_REJECT;
        judgement->reason = sc_format(arena, "Slower, %s, in %s.", ratio, steps);
    } else if (judgement->verdict == SC_VERDICT_UNCLEAR) {
        judgement->reason = say_ruled_out(arena, judgement);
    } else if (work->status == SC_LOSS_UNAVAILABLE) {
        judgement->reason =
            sc_format(arena, "Faster, %s, in %s. But the work could not be checked: %s.", ratio, steps, work->reason);
    } else {
        judgement->decision = SC_DECISION_KEEP;
        judgement->reason = sc_format(arena, "Faster, %s, in %s. %s. %s", ratio, steps,
                                      capitalised(arena, work->reason), sc_judgement_say_first_step(arena, judgement));
    }
}

sc_judgement sc_judge(sc_arena *arena, const sc_comparison *comparison) {
    sc_judgement judgement = {comparison};
    find_failure(&comparison->warmups, &judgement);
    find_failure(&comparison->pairs, &judgement);
    measure_speed(arena, &judgement);
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        measure_costs(arena, &judgement, arm);
    check_work(arena, &judgement);
    find_coverage(arena, &judgement);

    double band = comparison->settings.min_effect;
    judgement.verdict = judgement.failed                  ? SC_VERDICT_ERROR
                        : judgement.ratio.low > 1 + band  ? SC_VERDICT_FASTER
                        : judgement.ratio.high < 1 - band ? SC_VERDICT_SLOWER
                                                          : SC_VERDICT_UNCLEAR;
    judgement.payback_steps = payback_steps(&judgement);
    decide(arena, &judgement);
    return judgement;
}

bool sc_judgement_is_settled(const sc_judgement *judgement) {
    double band = judgement->comparison->settings.min_effect;
    return judgement->verdict != SC_VERDICT_UNCLEAR || judgement->decision == SC_DECISION_REJECT ||
           (judgement->ratio.low >= 1 - band && judgement->ratio.high <= 1 + band);
}
