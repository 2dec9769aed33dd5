#include "evidence/outcome.h"

#include <math.h>
#include <signal.h>

#include "base/file.h"
#include "base/text.h"
#include "evidence/stacks/samples.h"
#include "evidence/steps/log_line.h"

enum { TAIL_LINES = 12, TAIL_BYTES = 16384, LONGEST_TAIL_LINE = 400, PATHS_NAMED = 3, LEFTOVERS_NAMED = 20 };

typedef enum { OF_MEASUREMENT, OF_RUN } limit_scope;

SC_PRINTF(3, 4) static void limit(sc_evidence *evidence, limit_scope scope, const char *format, ...) {
    sc_text text = {.arena = evidence->arena};
    va_list args;
    va_start(args, format);
    sc_text_vformat(&text, format, args);
    va_end(args);
    *SC_PUSH(evidence->arena, &evidence->limits) = sc_text_string(&text);
    if (scope == OF_RUN)
        *SC_PUSH(evidence->arena, &evidence->run_limits) = sc_text_string(&text);
}

/* The last lines as a terminal would have shown them. */
static sc_strings last_lines(const sc_evidence *evidence, const char *log) {
    sc_arena *arena = evidence->arena;
    char *text = sc_copy(arena, sc_file_tail(arena, sc_path_join(arena, evidence->folder, log), TAIL_BYTES));
    sc_log_strip_escapes(text);
    sc_strings lines = sc_split(arena, text, '\n'), kept = {0};
    SC_EACH (line, &lines) {
        sc_strings drawings = sc_split(arena, *line, '\r');
        if (drawings.count && *sc_trim(arena, drawings.items[drawings.count - 1]))
            *SC_PUSH(arena, &kept) = sc_shorten(arena, drawings.items[drawings.count - 1], LONGEST_TAIL_LINE);
    }
    return kept;
}

static const char *isolating_flag(const sc_evidence *evidence) {
    bool in_python_flags = false;
    SC_EACH (word, &evidence->run.command) {
        if (in_python_flags && (*word)[0] == '-' && (*word)[1] != '-') {
            size_t flags = strcspn(*word, "cmWX");
            if (strcspn(*word, "IES") < flags)
                return sc_format(evidence->arena, "-%c", (*word)[strcspn(*word, "IES")]);
        } else {
            in_python_flags = sc_starts_with(sc_path_name(*word), "python");
        }
    }
    return NULL;
}

const char *sc_outcome_why_no_hook(const sc_evidence *evidence) {
    sc_arena *arena = evidence->arena;
    const char *refused = evidence->run.recorder.refused, *fault = evidence->run.recorder.fault;
    const char *flag = isolating_flag(evidence);
    if (flag)
        return sc_format(arena, "`python %s` keeps the recorder from loading. Run the script without %s.", flag, flag);
    if (refused)
        return sc_format(arena, "The recorder did not load: %s. Run the script with a standard Python 3.11 or newer.",
                         refused);
    if (fault)
        return sc_format(arena, "The recorder switched itself off (%s). Remove the cause and profile again.", fault);
    bool has_lost = evidence->lost_captures.count;
    SC_EACH (process, &evidence->processes)
        has_lost = has_lost || (*process)->damaged;
    if (has_lost && evidence->run.recorder.loaded)
        return "The steps may have been in a raw recording that is missing or damaged. Copy the run directory again.";
    if (!evidence->run.recorder.loaded)
        return sc_format(arena,
                         "The recorder never loaded. If the command runs Python, let PYTHONPATH reach it, and leave "
                         "out -I, -E and -S%s.",
                         evidence->is_recording ? "" : "; any other program needs to print its loss");
    return sc_format(arena,
                     "No PyTorch optimizer step was seen. In another framework, call `stepscope.step(samples=n, "
                     "loss=loss)` at the end of each step%s.",
                     evidence->is_recording ? "" : ", or print the loss");
}

/* The latest sample, in any process, that has the user's code on its stack. The lead's wins. */
static const char *last_seen_at(const sc_evidence *evidence) {
    const char *seen = "";
    SC_EACH (process, &evidence->processes) {
        sc_place place;
        if (!(*process)->samples.count || (*seen && *process != evidence->lead))
            continue;
        uint32_t frame = (*process)->samples.items[(*process)->samples.count - 1].record.frame;
        if (sc_place_of(evidence, *process, frame, &place))
            seen = sc_format(evidence->arena, " It was at %s: `%s`.", sc_place_say(evidence->arena, &place),
                             place.source ? place.source : place.function);
    }
    return seen;
}

static const char *timeout_hint(const sc_evidence *evidence) {
    size_t steps = evidence->lead->steps.count;
    const char *after = sc_say_seconds(evidence->arena, evidence->run.settings.timeout_s);
    if (steps)
        return sc_format(
            evidence->arena,
            "The run timed out after %s, with %zu steps done.%s If it is only slow, raise --timeout or lower --steps.",
            after, steps, last_seen_at(evidence));
    bool loaded = evidence->run.recorder.loaded > 0;
    return sc_format(
        evidence->arena,
        "The run timed out after %s, before its first step.%s If it needs longer to start, raise --timeout. %s", after,
        last_seen_at(evidence),
        loaded ? "If it was training, call `stepscope.step()` in its loop." : sc_outcome_why_no_hook(evidence));
}

static const char *signal_hint(sc_arena *arena, int number) {
    if (number == SIGKILL)
        return "The command was killed (SIGKILL), which usually means that the machine ran out of memory. Try a "
               "smaller batch or fewer DataLoader workers.";
    return sc_format(arena, "The command died of signal %d (%s). Check whether it does so without stepscope.", number,
                     strsignal(number));
}

/* The last line that reads like "SomeError: what happened". Under torchrun, the launcher's own comes after it. */
static const char *exception_line(sc_arena *arena, const sc_strings *lines) {
    for (size_t i = lines->count; i--;) {
        const char *line = lines->items[i], *rank_end = sc_starts_with(line, "[rank") ? strstr(line, "]: ") : NULL;
        line = rank_end ? rank_end + 3 : line;
        const char *name = sc_copy_bytes(arena, line, strcspn(line, ": "));
        if ((sc_ends_with(name, "Error") || sc_ends_with(name, "Exception")) && !sc_ends_with(name, "ChildFailedError"))
            return line;
    }
    return NULL;
}

static void explain_crash(const sc_evidence *evidence, sc_failure *failure, const sc_strings *lines) {
    static const char no_module[] = "No module named ";
    sc_arena *arena = evidence->arena;
    const char *last = exception_line(arena, lines);
    last = last ? last : lines->count ? lines->items[lines->count - 1] : NULL;
    const char *missing = last ? strstr(last, no_module) : NULL;
    if (missing) {
        missing += strlen(no_module) + (missing[strlen(no_module)] == '\'');
        failure->missing_module = sc_copy_bytes(arena, missing, strcspn(missing, "'; "));
        failure->hint = sc_format(
            arena,
            "The module `%s` is missing from the environment of %s. Install it there, or name the Python that has it.",
            failure->missing_module, failure->executable ? failure->executable : "the command");
    } else if (sc_contains(last, "out of memory")) {
        failure->hint =
            sc_format(arena, "The command ran out of memory (%s). Free some memory, or try a smaller batch.",
                      sc_shorten(arena, last, 120));
    } else if (failure->exit_code > 128 && failure->exit_code < 128 + NSIG) {
        failure->hint = signal_hint(arena, failure->exit_code - 128);
    } else {
        failure->hint =
            sc_format(arena,
                      "The command exited with code %d%s%s%s. Mend that, and check that it runs by itself; its output "
                      "is in stderr.log.",
                      failure->exit_code, last ? " (" : "", last ? sc_shorten(arena, last, 200) : "", last ? ")" : "");
    }
}

static const char *say_last_memory(const sc_evidence *evidence) {
    const sc_history *history = sc_evidence_launcher(evidence)->history;
    if (!history->level_count)
        return "";
    return sc_format(evidence->arena, " Its processes last held %s, on a machine with %s.",
                     sc_say_bytes(evidence->arena, history->levels[history->level_count - 1].tree_rss_bytes),
                     sc_say_bytes(evidence->arena, evidence->run.machine.ram_bytes));
}

/* A recording leaves stderr to its command, so the recorder notes the exception that ends a script. The first counts:
 * the other ranks' follow from it. */
static void explain_recorded_crash(const sc_evidence *evidence, sc_failure *failure) {
    sc_arena *arena = evidence->arena;
    const sc_exception_fact *first = NULL;
    SC_EACH (process, &evidence->processes) {
        const sc_exception_fact *raised = &(*process)->facts.exception;
        first = raised->noted.seen && (!first || raised->noted.at_ns < first->noted.at_ns) ? raised : first;
    }
    int number = failure->exit_code - 128;
    sc_strings lines = {0};
    if (first && number != SIGKILL)
        *SC_PUSH(arena, &lines) = sc_format(arena, "%s: %s", first->type, sc_shorten(arena, first->message, 400));
    failure->stderr_tail = lines.count ? lines.items[0] : "";
    if (number == SIGINT || number == SIGTERM || number == SIGHUP)
        failure->hint = "The command was asked to stop. The figures cover every step that it had finished.";
    else if (number == SIGKILL)
        failure->hint = sc_format(arena,
                                  "The command was killed (SIGKILL), by a person, a scheduler or for lack of memory.%s "
                                  "If memory is the cause, `stepscope memory profile` shows what takes it.",
                                  say_last_memory(evidence));
    else if (number > 0 || sc_contains(failure->stderr_tail, "out of memory") ||
             sc_contains(failure->stderr_tail, "No module named "))
        explain_crash(evidence, failure, &lines);
    else
        failure->hint =
            sc_format(arena, "The command exited with code %d; its own output says more.", failure->exit_code);
}

/* A slow run that reaches the timeout while still taking steps has not failed. */
static bool was_still_stepping(const sc_evidence *evidence) {
    double ended_s = 1e-9 * (double)evidence->run.launched_ns + evidence->run.outcome.wall_s;
    return evidence->measured && ended_s - 1e-9 * (double)evidence->window_end_ns < 1.5 + 3e-3 * evidence->step_ms.max;
}

static void explain_bounded_failure(const sc_evidence *evidence, sc_failure *failure) {
    sc_strings lines = last_lines(evidence, "stderr.log");
    const char *fault = evidence->run.recorder.fault;
    if (!lines.count)
        lines = last_lines(evidence, "stdout.log");
    if (failure->timed_out)
        failure->hint = timeout_hint(evidence);
    else if (failure->recorder_off)
        failure->hint =
            sc_format(evidence->arena, "The recorder switched itself off (%s). Remove the cause and run this again.",
                      fault ? fault : "");
    else
        explain_crash(evidence, failure, &lines);
    if (lines.count > TAIL_LINES)
        lines = (sc_strings){lines.items + lines.count - TAIL_LINES, TAIL_LINES};
    failure->stderr_tail = sc_strings_join(evidence->arena, &lines, "\n");
}

static const sc_failure *find_failure(const sc_evidence *evidence) {
    const sc_manifest *run = &evidence->run;
    sc_failure *failure = SC_NEW(evidence->arena, sc_failure);
    failure->exit_code = run->outcome.exit_code;
    failure->executable = run->executable;
    failure->timed_out = run->outcome.end_reason == SC_END_TIMEOUT && !was_still_stepping(evidence);
    /* A profile can make do with a part of its window. An arm of a comparison cannot. */
    failure->recorder_off =
        run->outcome.end_reason == SC_END_RECORDER_OFF && (!evidence->measured || run->kind != SC_KIND_PROFILE);
    if (!failure->timed_out && !failure->recorder_off && failure->exit_code <= 0)
        return NULL;
    if (evidence->is_recording)
        explain_recorded_crash(evidence, failure);
    else
        explain_bounded_failure(evidence, failure);
    return failure;
}

static void limit_window(sc_evidence *evidence) {
    sc_end_reason reason = evidence->run.outcome.end_reason;
    if (evidence->is_live)
        limit(evidence, OF_MEASUREMENT, "The command is still running; this is what has been recorded so far.");
    else if (reason == SC_END_UNSEEN && evidence->is_recording)
        limit(evidence, OF_RUN,
              "stepscope was killed during this run, so how the command ended is unknown. Its steps were "
              "still recorded.");
    else if (reason == SC_END_UNSEEN)
        limit(evidence, OF_RUN, "stepscope was killed during this run; this is what had been recorded by then.");
    else if (evidence->measured && !evidence->window_complete)
        limit(evidence, OF_MEASUREMENT, "The command %s before the measurement was complete, after %zu measured steps.",
              reason == SC_END_PROCESS_EXIT ? "ended"
              : reason == SC_END_TIMEOUT    ? "reached --timeout"
                                            : "was stopped",
              evidence->measured);
    if (evidence->measured && !evidence->lead->folded_steps &&
        (int64_t)evidence->warmup < evidence->run.settings.warmup_steps)
        limit(evidence, OF_MEASUREMENT,
              "There were too few steps for the warm-up, so the figures include start-up costs.");
    if (evidence->source == SC_SOURCE_LOG_LINES)
        limit(evidence, OF_MEASUREMENT,
              "Steps were timed from the losses that the command printed, so phases and samples are unknown. %s",
              sc_outcome_why_no_hook(evidence));
    else if (evidence->source == SC_SOURCE_NONE && !evidence->failure)
        limit(evidence, OF_MEASUREMENT, "%s", sc_outcome_why_no_hook(evidence));
}

/* What the answer lacks without a process's capture. */
static const char *say_role(const sc_evidence *evidence, const char *name) {
    if (sc_equal(name, "launcher"))
        return "stepscope's own, with the memory, CPU and GPU readings";
    long pid = strtol(name, NULL, 10);
    SC_EACH (rank, &evidence->ranks) {
        if (sc_equal(rank->process->name, name))
            return evidence->ranks.count > 1 ? sc_format(evidence->arena, "rank %d's", rank->rank) : "the trainer's";
        SC_EACH (workers, &rank->process->facts.workers)
            SC_EACH (worker, &workers->pids)
                if (*worker == pid)
                    return "a DataLoader worker's, with its part of the dataset's time";
    }
    return "perhaps a trainer's";
}

static void limit_captures(sc_evidence *evidence) {
    sc_arena *arena = evidence->arena;
    SC_EACH (name, &evidence->lost_captures)
        limit(evidence, OF_MEASUREMENT, "The raw recording %s (%s) is missing; the others were used.", *name,
              say_role(evidence, *name));
    SC_EACH (entry, &evidence->processes) {
        const sc_process *p = *entry;
        if (p->damaged)
            limit(evidence, OF_MEASUREMENT,
                  "The raw recording %s (%s) is cut short, damaged or lacks a file; the rest was used.%s", p->name,
                  say_role(evidence, p->name),
                  p->lost_steps
                      ? sc_format(
                            arena,
                            " The figures leave out %s of its steps, and any line or setting that it noted only then.",
                            sc_say_number(arena, (double)p->lost_steps))
                      : "");
    }
}

static void limit_recorder(sc_evidence *evidence) {
    const char *fault = evidence->run.recorder.fault;
    if (fault && evidence->source == SC_SOURCE_HOOK)
        limit(evidence, OF_RUN, "The recorder switched itself off during the run (%s).", fault);
    limit_captures(evidence);
    int64_t left_out = evidence->run.recorder.left_out;
    if (left_out)
        limit(evidence, OF_MEASUREMENT, "There was no room within --max-disk for the raw recordings of %lld processes.",
              (long long)left_out);
    sc_strings unhooked = evidence->lead->facts.unhooked.parts;
    if (unhooked.count)
        limit(evidence, OF_MEASUREMENT,
              "Not recorded, because this version of PyTorch lacks the function that stepscope instruments: %s.",
              sc_strings_join(evidence->arena, &unhooked, ", "));
    const char *bad_samples = evidence->lead->facts.bad_marker.text;
    if (bad_samples)
        limit(evidence, OF_MEASUREMENT, "`stepscope.step` was given a %s as `samples`, which should be a whole number.",
              bad_samples);
    SC_EACH (quoted, &evidence->quoted)
        if (quoted->edited_during_run)
            limit(evidence, OF_RUN, "%s changed during the run, so the lines quoted from it may not be those that ran.",
                  quoted->file);
}

static const char *name_paths(sc_arena *arena, const sc_manifest *run, const sc_run_paths *paths, size_t most) {
    sc_strings names = {0};
    int64_t more = paths->count > (int64_t)most ? paths->count - (int64_t)most : 0;
    for (size_t i = 0; i < paths->listed.count && i < most; i++) {
        const char *below = sc_path_below(paths->listed.items[i], run->cwd);
        *SC_PUSH(arena, &names) = below ? below : paths->listed.items[i];
    }
    const char *joined = sc_strings_join(arena, &names, ", ");
    return more ? sc_format(arena, "%s and %lld more", joined, (long long)more) : joined;
}

const char *sc_outcome_say_leftovers(sc_arena *arena, const sc_manifest *run) {
    const char *created = name_paths(arena, run, &run->overlay.created, LEFTOVERS_NAMED);
    return *created ? sc_format(arena, "What the run created before its first step is still there: %s.", created)
                    : NULL;
}

static void limit_writes(sc_evidence *evidence) {
    const sc_manifest *run = &evidence->run;
    SC_EACH (warning, &run->warnings)
        limit(evidence, OF_RUN, "%s", *warning);
    if (!run->overlay.loaded && !run->warnings.count)
        limit(evidence, OF_RUN, "Write protection did not load, so this run could change existing files.");
    const char *written = name_paths(evidence->arena, run, &run->overlay.written, PATHS_NAMED),
               *removed = name_paths(evidence->arena, run, &run->overlay.removed, PATHS_NAMED);
    if (*written || *removed)
        limit(evidence, OF_RUN,
              "Your files were left as they were: the run's %s%s%s%s%s went to a temporary copy, now deleted.",
              *written ? "writes to " : "", written, *written && *removed ? ", and its " : "",
              *removed ? "removal of " : "", removed);
    evidence->leftovers = sc_outcome_say_leftovers(evidence->arena, run);
    if (evidence->leftovers)
        limit(evidence, OF_RUN, "%s", evidence->leftovers);
    if (run->overlay.copying_s >= 0.1)
        limit(evidence, OF_RUN, "Copying large files for write protection took %s, which %s.",
              sc_say_seconds(evidence->arena, run->overlay.copying_s),
              evidence->source == SC_SOURCE_LOG_LINES ? "the step times may include" : "is left out of the step times");
}

void sc_outcome_explain(sc_evidence *evidence) {
    evidence->failure = find_failure(evidence);
    if (!evidence->is_outside)
        limit_window(evidence);
    limit_recorder(evidence);
    limit_writes(evidence);
}
