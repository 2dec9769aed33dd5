#include "findings/rehearsal/failure.h"

#include <ctype.h>
#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "evidence/outcome.h"
#include "evidence/stacks/samples.h"
#include "evidence/steps/log_line.h"
#include "evidence/traceback.h"

enum { SEARCHED_OUTPUT_BYTES = 256 << 10 };

/* Errors about a count, a size, a class that no batch had, or a file that a later step would have written. */
static bool is_about_counts(const char *exception, const sc_place *place) {
    static const char *const signs[] = {"ZeroDivisionError", "IndexError", "StopIteration", "AssertionError",
                                        "UnboundLocalError", "size",       "shape",         "length",
                                        "number of",         "numbers of", "empty",         "one class",
                                        "xpected",           NULL};
    static const char key[] = "KeyError: ";
    if (sc_starts_with(exception, key))
        return isdigit((unsigned char)exception[strlen(key)]);
    if (sc_starts_with(exception, "FileNotFoundError"))
        return place && sc_contains(place->source, "load");
    return !sc_starts_with(exception, "TypeError") && !sc_starts_with(exception, "AttributeError") &&
           sc_contains_any(exception, signs);
}

/* What fails while a batch is in hand fails in a whole epoch too. */
static bool follows_short_epoch(const sc_evidence *evidence) {
    SC_EACH (process, &evidence->processes) {
        bool has_cut = false, has_batch = false;
        SC_EACH (act, &(*process)->acts) {
            has_cut |= sc_act_is(act, SC_ACT_PASS_END) && sc_act_has(act, SC_ACT_IS_CUT);
            has_batch = sc_act_is(act, SC_ACT_BATCH) ||
                        (has_batch && !sc_act_is(act, SC_ACT_PASS_END) && !sc_act_is(act, SC_ACT_STEP));
        }
        if (has_cut && !has_batch)
            return true;
    }
    return false;
}

bool sc_check_skipped_compiling(const sc_evidence *evidence) {
    SC_EACH (call, &evidence->lead->facts.compile_calls)
        if (!call->disabled)
            return true;
    return false;
}

static sc_traceback find_traceback(const sc_evidence *evidence) {
    sc_arena *arena = evidence->arena;
    const sc_libraries *libraries = NULL;
    SC_EACH (process, &evidence->processes)
        libraries = !libraries && (*process)->facts.python.noted.seen ? &(*process)->libraries : libraries;
    const char *log = sc_path_join(arena, sc_nodes_folder(evidence, evidence->lead->node), "stderr.log");
    char *output = sc_copy(arena, sc_file_tail(arena, log, SEARCHED_OUTPUT_BYTES));
    sc_log_strip_escapes(output);
    sc_traceback found = sc_traceback_find(arena, output, libraries);
    SC_EACH (place, &found.where)
        place->file = place->file[0] == '<' ? place->file : sc_path_join(arena, evidence->run.cwd, place->file);
    return found;
}

static void explain_crash(const sc_evidence *evidence, sc_check_failure *failure) {
    sc_arena *arena = evidence->arena;
    sc_traceback crash = find_traceback(evidence);
    const char *exception = crash.exception ? crash.exception : failure->common.stderr_tail;
    bool may_be_from_epochs = follows_short_epoch(evidence) && is_about_counts(exception, crash.where.items);
    failure->exception = crash.exception;
    failure->where = crash.where;
    failure->may_be_from_rehearsal =
        may_be_from_epochs || (sc_check_skipped_compiling(evidence) && sc_contains(exception, "out of memory"));
    const char *doubt = failure->may_be_from_rehearsal ? ", perhaps only because this is a dry run" : "";
    failure->summary = crash.exception ? sc_format(arena, "The command crashed at %s%s, with %s%s",
                                                   sc_place_say(arena, crash.where.items), doubt, exception,
                                                   sc_ends_with(exception, ".") ? "" : ".")
                                       : sc_format(arena, "The command failed%s.", doubt);
    if (may_be_from_epochs)
        failure->common.hint =
            "The short epochs may have caused this, if the script counts on seeing every batch. Run "
            "`stepscope check --epoch-batches 0`, with a --time-budget that holds an epoch, to be sure.";
    else if (failure->may_be_from_rehearsal)
        failure->common.hint =
            "The dry run ran without torch.compile, which may need more memory. Check with a smaller batch.";
    else if (crash.exception && !failure->common.missing_module && !sc_contains(exception, "out of memory"))
        failure->common.hint = sc_format(arena, "Fix %s, and check again; the whole traceback is in stderr.log.",
                                         sc_place_say(arena, crash.where.items));
}

/* The budget ran out in a silence of every rank, which took half of it and was far longer than any before. */
static bool explain_standstill(const sc_rehearsal *rehearsal, sc_check_failure *failure) {
    const sc_evidence *evidence = rehearsal->evidence;
    const sc_process *lead = rehearsal->ranks.items[0].process;
    double quiet_s = INFINITY, longest_s = 0;
    SC_EACH (rank, &rehearsal->ranks) {
        const sc_act *acts = rank->process->acts.items, *last = acts + rank->process->acts.count - 1;
        quiet_s =
            fmin(quiet_s, evidence->run.outcome.wall_s - sc_seconds(last->record.at_ns - evidence->run.launched_ns));
        for (const sc_act *act = acts; act < last; act++)
            longest_s = fmax(longest_s, sc_seconds(act[1].record.at_ns - act->record.at_ns));
    }
    if (!evidence->run.outcome.used_time_budget || quiet_s < 2 + evidence->run.settings.time_budget_s / 2 ||
        quiet_s < 3 * longest_s || rehearsal->ranks.items[0].course.updates < 2)
        return false;
    sc_place place;
    for (size_t i = lead->acts.count; i-- && !failure->where.count;)
        if (sc_place_of(evidence, lead, lead->acts.items[i].record.frame, &place))
            *SC_PUSH(evidence->arena, &failure->where) = place;
    failure->common.timed_out = true;
    failure->common.hint =
        "It may be stuck, as when only some ranks reach a collective. If it is only slow there, raise --time-budget.";
    failure->summary = sc_format(evidence->arena, "Nothing happened in the last %s of the time budget%s%s.",
                                 sc_say_seconds(evidence->arena, quiet_s), failure->where.count ? ", after " : "",
                                 failure->where.count ? sc_place_say(evidence->arena, failure->where.items) : "");
    return true;
}

const sc_check_failure *sc_check_failure_of(const sc_rehearsal *rehearsal) {
    const sc_evidence *evidence = rehearsal->evidence;
    const sc_run_recorder *recorder = &evidence->run.recorder;
    sc_check_failure *failure = SC_NEW(evidence->arena, sc_check_failure);
    failure->common = evidence->failure ? *evidence->failure
                                        : (sc_failure){evidence->run.outcome.exit_code, .stderr_tail = "",
                                                       .executable = evidence->run.executable};
    if (failure->common.timed_out || failure->common.recorder_off) {
        failure->summary = failure->common.timed_out ? "The command timed out." : "The dry run had to stop.";
    } else if (evidence->failure) {
        explain_crash(evidence, failure);
    } else if (!rehearsal->ranks.count) {
        failure->summary = "No training was seen, so nothing was checked.";
        failure->common.hint =
            recorder->loaded > 0 && !recorder->fault
                ? "No PyTorch backward pass or optimizer step was seen. Name a command that trains a PyTorch model."
                : sc_outcome_why_no_hook(evidence);
    } else if (!explain_standstill(rehearsal, failure)) {
        return NULL;
    }
    return failure;
}
