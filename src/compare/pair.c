/* Turns are measured in work, never in time: a timer would end a turn after a stall more often than before one, and
 * the arms would cover different samples. Goals are running totals, so an arm whose steps overshoot does not drift. */
#include "compare/pair.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"

/* An arm that is held while the other is watched is frozen this much later at most; until then its workers prefetch. */
static const int64_t START_POLL_NS = 2000000, POLL_NS = 50000000;

typedef struct {
    sc_arena *arena;
    const sc_pair_request *request;
    sc_pair_outcome *outcome;
    sc_run *runs[SC_ARMS];
    sc_run_state states[SC_ARMS];
    sc_arm latest; /* to have had a turn */
    int64_t told_ns;
    bool cancelled;
} session;

static sc_status start(session *pair, sc_arm arm, bool gated, sc_error *err) {
    sc_run_spec spec = pair->request->specs[arm];
    spec.gated = gated;
    sc_run *run;
    sc_status status = sc_run_start(pair->arena, &run, &spec, err);
    if (status == SC_OK) {
        pair->runs[arm] = run;
        pair->outcome->started[arm] = true;
    }
    return status;
}

static sc_status finish(session *pair, sc_status status, sc_error *err) {
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        if (!pair->runs[arm])
            continue;
        pair->outcome->progress[arm] = sc_run_read_progress(pair->runs[arm]);
        sc_status finished = sc_run_finish(pair->runs[arm], status == SC_OK ? err : NULL);
        status = status == SC_OK ? finished : status;
    }
    sc_arena_free(pair->arena);
    return status == SC_OK && pair->cancelled ? sc_fail(err, SC_ERR_CANCELLED, "cancelled") : status;
}

static void tell(session *pair, sc_arm arm) {
    if (sc_clock_ns() - pair->told_ns < 4 * POLL_NS)
        return;
    pair->told_ns = sc_clock_ns();
    int64_t steps = sc_run_read_progress(pair->runs[arm]).total_steps;
    const char *doing = steps ? sc_format(pair->arena, "step %lld", (long long)steps) : "starting";
    sc_observer_progress(pair->request->observer, sc_format(pair->arena, "%s: %s", pair->request->status, doing));
}

static bool may_go_on(session *pair, int64_t blocked_ns) {
    pair->cancelled |= sc_observer_cancelled(pair->request->observer);
    if (sc_clock_ns() > pair->request->deadline_ns)
        pair->outcome->end = SC_PAIR_OUT_OF_TIME;
    else if (sc_clock_ns() > blocked_ns)
        pair->outcome->end = SC_PAIR_BLOCKED;
    return !pair->cancelled && pair->outcome->end == SC_PAIR_RAN;
}

/* Freezes an arm the moment that it is held. */
static void watch(session *pair, sc_arm arm, int64_t timeout_ns) {
    pair->states[arm] = sc_run_wait(pair->runs[arm], timeout_ns);
    if (pair->states[arm] == SC_RUN_HELD)
        sc_run_freeze(pair->runs[arm]);
    tell(pair, arm);
}

static bool run_until_it_stops(session *pair, sc_arm arm, int64_t blocked_ns) {
    do
        watch(pair, arm, POLL_NS);
    while (may_go_on(pair, pair->states[arm] == SC_RUN_RUNNING ? blocked_ns : INT64_MAX) &&
           pair->states[arm] == SC_RUN_RUNNING);
    return may_go_on(pair, INT64_MAX);
}

sc_status sc_pair_run_alone(const sc_pair_request *request, sc_arm arm, sc_pair_outcome *outcome, sc_error *err) {
    session pair = {sc_arena_new(), request, outcome};
    sc_status status = start(&pair, arm, false, err);
    if (status == SC_OK)
        run_until_it_stops(&pair, arm, INT64_MAX);
    return finish(&pair, status, err);
}

static bool hold_both(session *pair, int64_t blocked_ns) {
    while (pair->states[SC_BASELINE] == SC_RUN_RUNNING || pair->states[SC_CANDIDATE] == SC_RUN_RUNNING) {
        if (!may_go_on(pair, blocked_ns))
            return false;
        for (sc_arm arm = 0; arm < SC_ARMS; arm++)
            if (pair->states[arm] == SC_RUN_RUNNING)
                watch(pair, arm, START_POLL_NS);
    }
    return true;
}

static bool take_turn(session *pair, sc_arm arm, const sc_plan *plan, int64_t goal, double patience_s) {
    sc_run_progress done = sc_run_read_progress(pair->runs[arm]);
    if (plan->by_samples)
        goal = (int64_t)ceil((double)goal / plan->work_per_sample[arm]);
    if (pair->states[arm] != SC_RUN_HELD || (plan->by_samples ? done.samples : done.steps) >= goal)
        return true;
    int core = plan->share_core ? sc_run_read_progress(pair->runs[pair->latest]).core : -1;
    pair->latest = arm;
    sc_run_thaw(pair->runs[arm]);
    sc_run_allow(pair->runs[arm], plan->by_samples ? 0 : goal, plan->by_samples ? goal : 0, core);
    return run_until_it_stops(pair, arm, sc_clock_ns() + sc_nanoseconds(patience_s));
}

/* Once an arm has ended, the other still finishes the round, so that it has covered the same work. */
static void take_turns(session *pair, const sc_plan *plan, double patience_s, sc_random *order) {
    int64_t goal = 0, work = (int64_t)plan->work;
    do {
        goal = (int64_t)fmin((double)work, (double)goal + plan->slice);
        sc_arm first = goal <= (int64_t)plan->slice ? pair->request->first : (sc_arm)sc_random_coin(order);
        if (!take_turn(pair, first, plan, goal, patience_s) || !take_turn(pair, !first, plan, goal, patience_s))
            return;
    } while (goal < work && pair->states[SC_BASELINE] == SC_RUN_HELD && pair->states[SC_CANDIDATE] == SC_RUN_HELD);
}

sc_status sc_pair_run_in_turns(const sc_pair_request *request, const sc_plan *plan, double patience_s, sc_random *order,
                               sc_pair_outcome *outcome, sc_error *err) {
    session pair = {sc_arena_new(), request, outcome};
    sc_status status = start(&pair, request->first, true, err);
    if (status == SC_OK && plan->share_device)
        run_until_it_stops(&pair, request->first, INT64_MAX);
    if (status == SC_OK)
        status = start(&pair, !request->first, true, err);
    if (status == SC_OK && hold_both(&pair, sc_clock_ns() + sc_nanoseconds(patience_s)))
        take_turns(&pair, plan, patience_s, order);
    return finish(&pair, status, err);
}
