#include "findings/rehearsal/diagnosis.h"

#include "findings/engine.h"
#include "findings/rehearsal/overlap.h"
#include "findings/rehearsal/repeats.h"
#include "findings/rehearsal/replicas.h"
#include "findings/rehearsal/schedules.h"
#include "findings/rehearsal/words.h"

enum { FEWEST_UPDATES = 3 };

sc_strings sc_check_ids(sc_arena *arena) {
    return sc_engine_checked(&(sc_case){arena, ~(unsigned)((SC_HAS_REHEARSAL - 1) | SC_HAS_STANDSTILL)});
}

static uint32_t larger(uint32_t a, uint32_t b) {
    return a > b ? a : b;
}

static void add_reach(sc_reach *reach, const sc_rehearsal *rehearsal) {
    reach->has_ended |= rehearsal->has_ended;
    SC_EACH (rank, &rehearsal->ranks) {
        const sc_course *course = &rank->course;
        reach->steps = larger(reach->steps, rank->steps);
        reach->epochs = larger(reach->epochs, course->epochs);
        reach->evaluations = larger(reach->evaluations, course->evaluations);
        reach->has_returned |= sc_course_updates_after_evaluation(course) > 1;
        reach->has_short_epochs |= course->cuts > 0;
        SC_EACH (scheduler, &rank->schedulers)
            reach->scheduler_steps = larger(reach->scheduler_steps, scheduler->steps);
        uint32_t checkpoints = 0, last_step = 0; /* one may be several files */
        SC_EACH (act, &rank->acts) {
            checkpoints += sc_act_is(act, SC_ACT_SAVE) && act->updates && act->record.step != last_step;
            last_step = sc_act_is(act, SC_ACT_SAVE) ? act->record.step : last_step;
        }
        reach->checkpoints = larger(reach->checkpoints, checkpoints);
    }
}

static sc_case examine(sc_check_diagnosis *d, const sc_rehearsal *rehearsal, const sc_strings *ignored,
                       sc_strings *notes) {
    const sc_rehearsed *lead = rehearsal->ranks.items;
    sc_case c = {rehearsal->evidence->arena,      SC_HAS_REHEARSAL,       .ranks = rehearsal->ranks.count,
                 .evidence = rehearsal->evidence, .rehearsal = rehearsal, .notes = notes};
    sc_reach reach = {0};
    add_reach(&reach, rehearsal);
    const char *overlap = sc_overlap_doubt(&c), *replicas = sc_replicas_doubt(&c), *schedules = sc_schedules_doubt(&c);
    bool has_readings = false;
    SC_EACH (parameter, &lead->parameters)
        has_readings |= parameter->readings >= FEWEST_UPDATES && parameter->gradients;
    sc_case_expect(&c, SC_HAS_UPDATES, lead->course.updates >= FEWEST_UPDATES && has_readings,
                   has_readings || lead->course.updates < FEWEST_UPDATES
                       ? "there were too few updates"
                       : "no parameter could be read together with its gradient");
    sc_case_expect(&c, SC_HAS_LOSS_GRAPH, !rehearsal->graph_absence, rehearsal->graph_absence);
    sc_case_expect(&c, SC_HAS_EVALUATION, reach.evaluations, "no evaluation was reached");
    sc_case_expect(&c, SC_HAS_RETURN, reach.has_returned || (reach.has_ended && !reach.has_short_epochs),
                   "no training was seen after an evaluation");
    sc_case_expect(&c, SC_HAS_EPOCHS, sc_repeats_have_epochs(lead), "no two epochs of a DataLoader could be compared");
    sc_case_expect(&c, SC_HAS_BOTH_SETS, !overlap, overlap);
    if (c.ranks > 1 || lead->process->facts.job.world_size > 1)
        sc_case_expect(&c, SC_HAS_REPLICAS, !replicas, replicas);
    sc_case_expect(&c, SC_HAS_SCHEDULE, !schedules, schedules);
    sc_findings found = sc_engine_find(&c);
    SC_EACH (finding, &found) {
        sc_findings *list = sc_strings_have(ignored, finding->id) ? &d->ignored : &d->findings;
        bool is_known = false;
        SC_EACH (known, list)
            is_known |= sc_equal(known->id, finding->id);
        if (!is_known)
            *SC_PUSH(c.arena, list) = *finding;
    }
    return c;
}

/* What either run has shown counts, and the later one's reasons stand for what neither has. */
static void find(sc_check_diagnosis *d, const sc_rehearsal *first, const sc_rehearsal *again,
                 const sc_strings *ignored) {
    sc_strings notes = {0};
    sc_case c = examine(d, first, ignored, &notes);
    if (again && again->ranks.count) {
        sc_case later = examine(d, again, ignored, &(sc_strings){0});
        sc_strings_append(c.arena, &later.found, &c.found);
        later.has |= c.has;
        SC_EACH (lack, &later.lacks)
            lack->needs &= ~c.has;
        c = later;
    }
    d->checked = sc_engine_checked(&c);
    sc_engine_add_unchecked(&c, &d->limits);
    sc_strings_append(c.arena, &d->limits, &notes);
}

static void add_limits(sc_check_diagnosis *d, const sc_rehearsal *first, const sc_rehearsal *again) {
    const sc_evidence *evidence = first->evidence;
    sc_arena *arena = evidence->arena;
    const sc_rehearsed *lead = first->ranks.items;
    if (again)
        *SC_PUSH(arena, &d->limits) =
            "With shortened epochs, the script ended before its periodic work, so it was run again with whole epochs.";
    if ((again ? again : first)->evidence->run.outcome.used_time_budget && lead)
        *SC_PUSH(arena, &d->limits) =
            sc_format(arena, "The time budget of %s ran out; a larger --time-budget goes further.",
                      sc_say_seconds(arena, evidence->run.settings.time_budget_s));
    if (sc_check_skipped_compiling(evidence))
        *SC_PUSH(arena, &d->limits) = "Code under torch.compile ran eagerly, so a failure to compile would not show.";
    if (lead && lead->process->damaged)
        *SC_PUSH(arena, &d->limits) = "A raw recording is cut short or damaged; the rest was used.";
    SC_EACH (finding, &d->ignored)
        *SC_PUSH(arena, &d->limits) = sc_format(arena, "Accepted by --ignore: %s (%s).", finding->id, finding->title);
    sc_strings_append(arena, &d->limits, &evidence->run_limits);
}

static const char *say_after_clean(const sc_check_diagnosis *d, size_t rules) {
    if (!d->reach.has_returned && !d->reach.has_ended)
        return "To check what follows an evaluation, raise --time-budget, or make the script evaluate sooner.";
    return 2 * d->checked.count > rules ? "Start the real run; `stepscope record` can watch it."
                                        : "Little could be checked, so do not rely on this; the limits say why.";
}

static void conclude(sc_arena *arena, sc_check_diagnosis *d) {
    const sc_finding *first = d->findings.items;
    size_t all = sc_check_ids(arena).count;
    const char *count =
        d->findings.count == 1 ? "One problem was" : sc_format(arena, "%zu problems were", d->findings.count);
    const char *faults = first ? sc_format(arena, "%s found. %s.", count, first->title) : "";
    d->tone = SC_TONE_BAD;
    if (d->failure) {
        d->status = SC_CHECK_ERROR;
        d->verdict = sc_format(arena, "%s%s%s", d->failure->summary, first ? " " : "", faults);
        d->next_step = d->failure->common.hint;
    } else if (first) {
        d->status = SC_CHECK_FAULTS;
        d->verdict = faults;
        d->next_step = first->suggestion;
    } else {
        d->tone = d->reach.has_returned && 2 * d->checked.count > all ? SC_TONE_GOOD : SC_TONE_WARNING;
        d->verdict = sc_format(arena, "No problem%s was found by the %zu of %zu checks that could be run.",
                               d->ignored.count ? " other than those ignored" : "", d->checked.count, all);
        d->next_step = say_after_clean(d, all);
    }
}

sc_check_diagnosis sc_check_diagnose(const sc_rehearsal *first, const sc_rehearsal *again, const sc_strings *ignored) {
    sc_check_diagnosis d = {.failure = sc_check_failure_of(first)};
    add_reach(&d.reach, first);
    if (again) {
        add_reach(&d.reach, again);
        d.failure = d.failure ? d.failure : sc_check_failure_of(again);
    }
    if (first->ranks.count)
        find(&d, first, again, ignored);
    add_limits(&d, first, again);
    conclude(first->evidence->arena, &d);
    return d;
}
