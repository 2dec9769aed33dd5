#include "findings/rehearsal/diagnosis.h"

#include "base/clock.h"
#include "evidence/outcome.h"
#include "evidence/steps/log_line.h"
#include "findings/engine.h"
#include "findings/rehearsal/overlap.h"
#include "findings/rehearsal/repeats.h"
#include "findings/rehearsal/replicas.h"
#include "findings/rehearsal/schedules.h"
#include "findings/rehearsal/words.h"

enum { FEWEST_UPDATES = 3, SEARCHED_OUTPUT_BYTES = 256 << 10 };

sc_strings sc_check_ids(sc_arena *arena) {
    return sc_engine_checked(&(sc_case){arena, ~(unsigned)(SC_HAS_REHEARSAL - 1)});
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

/* ---- A failure ---- */

static bool has_any(const char *text, const char *const *signs) {
    for (; *signs; signs++)
        if (sc_contains(text, *signs))
            return true;
    return false;
}

/* Errors about a count, a size, or something that a later step would have made. */
static bool may_come_from_short_epochs(const char *exception) {
    static const char *const signs[] = {"ZeroDivisionError",
                                        "IndexError",
                                        "StopIteration",
                                        "AssertionError",
                                        "UnboundLocalError",
                                        "KeyError",
                                        "size",
                                        "shape",
                                        "length",
                                        "number of",
                                        "empty",
                                        "one class",
                                        "xpected",
                                        "No such file",
                                        NULL};
    bool is_of_code = sc_contains(exception, "unexpected keyword") || sc_starts_with(exception, "AttributeError");
    return !is_of_code && has_any(exception, signs);
}

static bool has_cut(const sc_evidence *evidence) {
    SC_EACH (process, &evidence->processes)
        SC_EACH (act, &(*process)->acts)
            if (sc_act_is(act, SC_ACT_PASS_END) && sc_act_has(act, SC_ACT_IS_CUT))
                return true;
    return false;
}

static bool was_compiled(const sc_evidence *evidence) {
    SC_EACH (call, &evidence->lead->facts.compile_calls)
        if (!call->disabled)
            return true;
    return false;
}

static const sc_libraries *libraries_of(const sc_evidence *evidence) {
    SC_EACH (process, &evidence->processes)
        if ((*process)->facts.python.noted.seen)
            return &(*process)->libraries;
    return NULL;
}

static void explain_failure(sc_check_diagnosis *d) {
    const sc_evidence *evidence = d->evidence;
    sc_arena *arena = evidence->arena;
    sc_failure *failure = SC_NEW(arena, sc_failure);
    *failure = evidence->failure ? *evidence->failure
                                 : (sc_failure){evidence->run.outcome.exit_code, .stderr_tail = "",
                                                .executable = evidence->run.executable};
    d->failure = failure;
    if (!evidence->failure) {
        failure->hint =
            evidence->run.recorder.loaded > 0 && !evidence->run.recorder.fault
                ? "No PyTorch backward pass or optimizer step was seen. Name a command that trains a PyTorch model."
                : sc_outcome_why_no_hook(evidence);
        return;
    }
    const char *log = sc_path_join(arena, sc_nodes_folder(evidence, evidence->lead->node), "stderr.log");
    char *output = sc_copy(arena, sc_file_tail(arena, log, SEARCHED_OUTPUT_BYTES));
    sc_log_strip_escapes(output);
    d->crash = failure->exit_code > 0 ? sc_traceback_find(arena, output, libraries_of(evidence)) : (sc_traceback){0};
    SC_EACH (place, &d->crash.where)
        place->file = place->file[0] == '<' ? place->file : sc_path_join(arena, evidence->run.cwd, place->file);
    const char *exception = d->crash.exception ? d->crash.exception : failure->stderr_tail;
    if (has_cut(evidence) && failure->exit_code > 0 && may_come_from_short_epochs(exception)) {
        d->may_be_rehearsals_fault = true;
        failure->hint = "The short epochs may have caused this, if the script counts on seeing every batch. Run "
                        "`stepscope check --epoch-batches 0`, with a --time-budget that holds an epoch, to be sure.";
    } else if (was_compiled(evidence) && sc_contains(exception, "out of memory")) {
        d->may_be_rehearsals_fault = true;
        failure->hint =
            "The rehearsal ran without torch.compile, which may need more memory. Check with a smaller batch.";
    } else if (d->crash.exception && !failure->missing_module) {
        failure->hint = sc_format(arena, "Mend %s, and check again; the whole traceback is in stderr.log.",
                                  sc_place_say(arena, d->crash.where.items));
    }
}

/* ---- In words ---- */

static void add_limits(sc_check_diagnosis *d, const sc_rehearsal *last) {
    const sc_evidence *evidence = last->evidence;
    sc_arena *arena = evidence->arena;
    const sc_rehearsed *lead = last->ranks.items;
    if (lead && evidence->run.outcome.used_time_budget) {
        const sc_act *act = &lead->process->acts.items[lead->process->acts.count - 1];
        double quiet_s = evidence->run.outcome.wall_s - sc_seconds(act->record.at_ns - evidence->run.launched_ns);
        const sc_case c = {arena, .evidence = evidence};
        *SC_PUSH(arena, &d->limits) = sc_format(
            arena, "The time budget of %s ran out%s; a larger --time-budget goes further.",
            sc_say_seconds(arena, evidence->run.settings.time_budget_s),
            quiet_s > 2 + evidence->run.settings.time_budget_s / 2
                ? sc_format(arena,
                            ", and for the last %s nothing had happened since the line%s, so the script may be stuck",
                            sc_say_seconds(arena, quiet_s), sc_say_at(&c, lead, act->record.frame))
                : "");
    }
    if (was_compiled(evidence))
        *SC_PUSH(arena, &d->limits) =
            "What torch.compile was given ran eagerly, so a failure to compile would not show.";
    if (lead && lead->process->damaged)
        *SC_PUSH(arena, &d->limits) = "A capture is cut short or damaged; the rest was used.";
    SC_EACH (finding, &d->ignored)
        *SC_PUSH(arena, &d->limits) = sc_format(arena, "Accepted by --ignore: %s (%s).", finding->id, finding->title);
    sc_strings_append(arena, &d->limits, &d->evidence->run_limits);
}

static const char *say_after_clean(const sc_check_diagnosis *d, size_t rules) {
    if (!d->reach.has_returned && !d->reach.has_ended)
        return "To check what follows an evaluation, raise --time-budget, or make the script evaluate sooner.";
    return 2 * d->checked.count > rules ? "Start the real run; `stepscope record` can watch it."
                                        : "Little could be checked, so do not rely on this; the limits say why.";
}

static void conclude(sc_check_diagnosis *d) {
    sc_arena *arena = d->evidence->arena;
    const sc_finding *first = d->findings.items;
    size_t all = sc_check_ids(arena).count;
    const char *faults = !first ? ""
                         : d->findings.count == 1
                             ? sc_format(arena, "One fault was found. %s.", first->title)
                             : sc_format(arena, "%zu faults were found. %s.", d->findings.count, first->title);
    d->status = d->failure ? SC_CHECK_ERROR : first ? SC_CHECK_FAULTS : SC_CHECK_CLEAN;
    d->tone = d->status != SC_CHECK_CLEAN                           ? SC_TONE_BAD
              : d->reach.has_returned && 2 * d->checked.count > all ? SC_TONE_GOOD
                                                                    : SC_TONE_WARNING;
    d->next_step = d->failure ? d->failure->hint : first ? first->suggestion : say_after_clean(d, all);
    if (d->crash.exception)
        d->verdict = sc_format(arena, "The command crashed at %s%s, with %s", sc_place_say(arena, d->crash.where.items),
                               d->may_be_rehearsals_fault ? ", perhaps only because this is a rehearsal" : "",
                               d->crash.exception);
    else if (d->failure)
        d->verdict = !d->evidence->failure      ? "No training was seen, so nothing was checked"
                     : d->failure->timed_out    ? "The command timed out"
                     : d->failure->recorder_off ? "The rehearsal had to stop"
                                                : "The command failed";
    else
        d->verdict = first ? faults
                           : sc_format(arena, "No fault was found by the %zu of %zu checks that had their evidence.",
                                       d->checked.count, all);
    if (d->failure)
        d->verdict =
            sc_trim(arena, sc_format(arena, "%s%s %s", d->verdict, sc_ends_with(d->verdict, ".") ? "" : ".", faults));
}

sc_check_diagnosis sc_check_diagnose(const sc_rehearsal *first, const sc_rehearsal *again, const sc_strings *ignored) {
    sc_check_diagnosis d = {again && again->evidence->failure ? again->evidence : first->evidence};
    add_reach(&d.reach, first);
    if (again)
        add_reach(&d.reach, again);
    if (first->ranks.count)
        find(&d, first, again, ignored);
    if (d.evidence->failure || !first->ranks.count)
        explain_failure(&d);
    if (again)
        *SC_PUSH(d.evidence->arena, &d.limits) =
            "With short epochs the script ended before its periodic work, so it was run again with whole ones.";
    add_limits(&d, again ? again : first);
    conclude(&d);
    return d;
}
