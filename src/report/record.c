#include "report/record.h"

#include <math.h>

#include "base/text.h"
#include "report/profile.h"
#include "report/run.h"
#include "report/stacks.h"

enum { CAUSES_IN_TERMINAL = 3, RANKS_IN_TERMINAL = 8, MIB = 1 << 20 };

static sc_report_totals whole_totals(const sc_whole_run *run) {
    const sc_evidence *evidence = run->evidence;
    sc_arena *arena = evidence->arena;
    sc_report_totals totals = sc_report_window_totals(evidence);
    totals.rss_peak_bytes = run->peak_memory_bytes;
    if (evidence->lead->facts.only_last_loss.seen)
        totals.first_loss = NAN;
    if (!evidence->lead->folded_steps)
        return totals;
    totals.warmup = run->history->warmup.steps;
    totals.first_loss = evidence->lead->first_loss;
    if (totals.steps)
        totals.steps =
            sc_format(arena, "%.0f of warm-up and %s measured, the latest %s of them in detail", totals.warmup,
                      sc_say_number(arena, totals.measured), sc_say_number(arena, (double)evidence->measured));
    return totals;
}

static const char *say_count(sc_arena *arena, double count, const char *thing) {
    return sc_format(arena, "%s %s%s", sc_say_number(arena, count), thing, count == 1 ? "" : "s");
}

static const char *say_at(sc_arena *arena, const sc_place *place) {
    return place ? sc_format(arena, ", at %s", sc_place_say(arena, place)) : "";
}

/* `where`, with one place or none. */
static void add_where(sc_result to, const sc_place *place) {
    sc_result where = sc_result_list(to, "where", NULL);
    if (place)
        sc_result_place_row(where, place, false);
}

static void add_span(sc_result to, const sc_whole_run *run) {
    sc_arena *arena = run->evidence->arena;
    const sc_epoch *last = run->epochs.count ? &run->epochs.items[run->epochs.count - 1] : NULL;
    sc_result_number(to, "steps.detailed", NULL, (double)run->evidence->measured, SC_UNIT_COUNT);
    sc_result_flag(to, "running", NULL, run->evidence->is_live);
    sc_result_number(to, "wall_s", NULL, run->wall_s, SC_UNIT_SECONDS);
    sc_result_say(to, "whole run", "%s: %s%s%s", sc_say_seconds(arena, run->wall_s),
                  say_count(arena, (double)run->history->steps, "step"), last ? " in " : "",
                  last ? say_count(arena, last->number, "epoch") : "");

    const sc_place *heaviest = run->startup.count ? run->startup.items : NULL;
    sc_result_number(to, "startup.seconds", NULL, run->startup_s, SC_UNIT_SECONDS);
    if (run->history->first.steps)
        sc_result_say(to, "start-up", "%s to the end of the first step%s", sc_say_seconds(arena, run->startup_s),
                      heaviest ? sc_format(arena, ", %s of it at %s", sc_say_share(arena, heaviest->share),
                                           sc_place_say(arena, heaviest))
                               : "");
}

static void add_work(sc_result to, const sc_whole_run *run, const char *name, sc_phase phase, double count) {
    sc_arena *arena = run->evidence->arena;
    double seconds = run->all.phase_ns[phase] * 1e-9;
    sc_place found;
    const sc_place *place = sc_whole_run_place(run, phase, &found) ? &found : NULL;
    sc_result work = sc_result_object(to, name);
    sc_result_number(work, "count", NULL, count, SC_UNIT_COUNT);
    sc_result_number(work, "seconds", NULL, seconds, SC_UNIT_SECONDS);
    add_where(work, place);
    if (count > 0)
        sc_result_say(to, name, "%s, %s in all%s", say_count(arena, count, "time"), sc_say_seconds(arena, seconds),
                      say_at(arena, place));
}

static void add_drift(sc_result to, const sc_whole_run *run) {
    sc_arena *arena = run->evidence->arena;
    double first_s = run->quarters.step_s[0], last_s = run->quarters.step_s[SC_QUARTERS - 1];
    double first_bytes = run->first_memory_bytes, last_bytes = run->last_memory_bytes;
    sc_result_number(to, "drift.first_ms", NULL, 1e3 * first_s, SC_UNIT_MILLISECONDS);
    sc_result_number(to, "drift.last_ms", NULL, 1e3 * last_s, SC_UNIT_MILLISECONDS);
    sc_result_number(to, "drift.ratio", NULL, last_s / first_s, SC_UNIT_NONE);
    sc_result_number(to, "drift.first_memory_mib", NULL, first_bytes / MIB, SC_UNIT_MIB);
    sc_result_number(to, "drift.last_memory_mib", NULL, last_bytes / MIB, SC_UNIT_MIB);
    if (first_s > 0)
        sc_result_say(to, "drift", "the usual step went from %s to %s%s", sc_say_seconds(arena, first_s),
                      sc_say_seconds(arena, last_s),
                      first_bytes > 0 ? sc_format(arena, ", and resident memory from %s to %s",
                                                  sc_say_bytes(arena, first_bytes), sc_say_bytes(arena, last_bytes))
                                      : "");
}

static const char *say_cause(sc_arena *arena, const sc_whole_run *run, const sc_explained_stall *stall) {
    return run->evidence->ranks.count > 1 ? sc_format(arena, "%s on rank %d", stall->cause, stall->rank) : stall->cause;
}

const char *sc_report_say_stalls(sc_arena *arena, const sc_whole_run *run, const sc_explained_stall *cause) {
    return sc_format(arena, "%s in %s: %s", sc_say_seconds(arena, cause->excess_s),
                     cause->count == 1 ? sc_format(arena, "step %.0f", cause->step)
                                       : say_count(arena, cause->count, "step"),
                     say_cause(arena, run, cause));
}

static void add_stall_totals(sc_result to, const sc_whole_run *run) {
    sc_arena *arena = run->evidence->arena;
    sc_result_number(to, "stalls.count", NULL, run->history->stall_total, SC_UNIT_COUNT);
    sc_result_number(to, "stalls.excess_s", NULL, run->stall_s, SC_UNIT_SECONDS);
    if (run->causes.count)
        sc_result_say(to, "stalls", "%s, which cost %s (%s of the time)",
                      sc_say_number(arena, run->history->stall_total), sc_say_seconds(arena, run->stall_s),
                      sc_say_share(arena, fmin(1, run->stall_s / run->evidence->seconds)));
    sc_document_show(to.document, SC_SHOW_IN_TERMINAL);
    for (size_t i = 0; i < run->causes.count && i < CAUSES_IN_TERMINAL; i++) {
        const sc_explained_stall *cause = &run->causes.items[i];
        if (cause->excess_s >= 0.05 * run->stall_s)
            sc_result_say(to, "stall", "%s%s", sc_report_say_stalls(arena, run, cause),
                          say_at(arena, cause->has_place ? &cause->place : NULL));
    }
}

static void add_positions(sc_result to, const sc_diagnosis *diagnosis, size_t most_shown) {
    const sc_whole_run *run = diagnosis->run;
    sc_result list = sc_result_list(to, "last_seen", NULL);
    for (size_t i = 0; i < run->positions.count && diagnosis->is_unfinished; i++) {
        const sc_position *p = &run->positions.items[i];
        sc_result row = sc_result_row(list, run->positions.count > 1 && i < most_shown);
        sc_result_number(row, "rank", NULL, p->rank < 0 ? NAN : (double)p->rank, SC_UNIT_INDEX);
        sc_result_number(row, "pid", NULL, p->process->pid, SC_UNIT_INDEX);
        sc_result_text(row, NULL, "Last seen", sc_positions_say_who(to.json.arena, &run->positions, p));
        sc_result_number(row, "steps", "Steps", (double)p->steps, SC_UNIT_COUNT);
        sc_result_number(row, "since_step_s", "Since step", p->silent_s, SC_UNIT_SECONDS);
        sc_result_flag(row, "stuck", NULL, p->is_stuck);
        sc_result_flag(row, "waiting", NULL, p->is_waiting);
        sc_result_text(row, NULL, "State",
                       p->is_stuck       ? "stuck"
                       : p->has_finished ? "ended"
                       : p->is_waiting   ? "waiting"
                                         : "running");
        sc_result_text(row, "phase", NULL, sc_phase_name(p->phase));
        add_where(row, p->has_place ? &p->place : NULL);
        sc_report_line(row, p->has_place ? &p->place : NULL);
    }
}

static void add_period_plot(sc_result to, const sc_history *history) {
    sc_arena *arena = to.json.arena;
    double *x = SC_NEW_ARRAY(arena, double, SC_HISTORY_PERIODS), *y = SC_NEW_ARRAY(arena, double, SC_HISTORY_PERIODS);
    for (size_t i = 0; i < history->period_count; i++) {
        x[i] = (i ? x[i - 1] : history->warmup.steps) + history->periods[i].steps;
        y[i] = 1e-6 * history->periods[i].total_ns / history->periods[i].steps;
    }
    sc_plot plot = {.title = "Mean step time over the whole run", .x_label = "step", .y_label = "ms"};
    *SC_PUSH(arena, &plot.series) = (sc_series){"step time", x, y, history->period_count};
    sc_document_plot(to.document, &plot);
}

static void add_memory_plot(sc_result to, const sc_history *launcher, int64_t launched_ns) {
    sc_arena *arena = to.json.arena;
    double *at = SC_NEW_ARRAY(arena, double, 3 * SC_HISTORY_LEVELS), *resident = at + SC_HISTORY_LEVELS;
    double *device = resident + SC_HISTORY_LEVELS, most_on_device = 0;
    for (size_t i = 0; i < launcher->level_count; i++) {
        at[i] = (launcher->levels[i].at_ns - (double)launched_ns) * 1e-9;
        resident[i] = launcher->levels[i].tree_rss_bytes / MIB;
        device[i] = launcher->levels[i].device_bytes / MIB;
        most_on_device = fmax(most_on_device, device[i]);
    }
    sc_plot plot = {.title = "Memory over the whole run", .x_label = "seconds", .y_label = "MiB"};
    *SC_PUSH(arena, &plot.series) = (sc_series){"resident, all processes", at, resident, launcher->level_count};
    if (most_on_device > 0)
        *SC_PUSH(arena, &plot.series) = (sc_series){"the fullest GPU", at, device, launcher->level_count};
    sc_document_plot(to.document, &plot);
}

static void add_startup(sc_result to, const sc_whole_run *run) {
    sc_result list = sc_result_list(to, "startup.where", "Start-up");
    SC_EACH (place, &run->startup) {
        sc_result row = sc_result_place_row(list, place, true);
        sc_result_number(row, NULL, "Time", place->share * run->startup_s, SC_UNIT_SECONDS);
        sc_report_line(row, place);
    }
}

static void add_epochs(sc_result to, const sc_whole_run *run) {
    sc_result list = sc_result_list(to, "epochs", "Epochs");
    SC_EACH (epoch, &run->epochs) {
        sc_result row = sc_result_row(list, true);
        sc_result_number(row, "epoch", "Epoch", epoch->number, SC_UNIT_COUNT);
        sc_result_number(row, "steps", "Steps", epoch->steps, SC_UNIT_COUNT);
        sc_result_number(row, "samples", NULL, epoch->samples, SC_UNIT_COUNT);
        sc_result_number(row, "seconds", "Time", epoch->total_ns * 1e-9, SC_UNIT_SECONDS);
        sc_result_number(row, NULL, "Samples/s", 1e9 * epoch->samples / epoch->total_ns, SC_UNIT_NONE);
        sc_result_number(row, "validation_s", "Validation", epoch->evaluation_ns * 1e-9, SC_UNIT_SECONDS);
        sc_result_number(row, "checkpoint_s", "Checkpoint", epoch->checkpoint_ns * 1e-9, SC_UNIT_SECONDS);
    }
}

/* One stall, or with `is_cause` all those of one cause, which then has the step and the time of its longest. */
static void add_stall(sc_result row, const sc_whole_run *run, const sc_explained_stall *stall, bool is_cause) {
    const sc_place *place = stall->has_place ? &stall->place : NULL;
    sc_result_number(row, "step", is_cause ? NULL : "Step", stall->step, SC_UNIT_COUNT);
    sc_result_number(row, "at_s", is_cause ? NULL : "After", stall->at_s, SC_UNIT_SECONDS);
    if (is_cause) {
        sc_result_number(row, "count", "Stalls", stall->count, SC_UNIT_COUNT);
        sc_result_number(row, "longest_ms", "Longest", 1e3 * stall->longest_s, SC_UNIT_MILLISECONDS);
    }
    sc_result_number(row, "excess_ms", "Lost", 1e3 * stall->excess_s, SC_UNIT_MILLISECONDS);
    sc_result_text(row, "phase", NULL, sc_phase_name(stall->phase));
    sc_result_text(row, "cause", NULL, stall->cause);
    sc_result_number(row, "rank", NULL, stall->rank, SC_UNIT_INDEX);
    sc_result_text(row, NULL, "Cause", say_cause(row.json.arena, run, stall));
    add_where(row, place);
    sc_report_line(row, place);
}

static int longest_first(const void *a, const void *b) {
    return SC_ORDER(((const sc_explained_stall *)b)->excess_s, ((const sc_explained_stall *)a)->excess_s);
}

static void add_stalls(sc_result to, const sc_whole_run *run) {
    sc_arena *arena = to.json.arena;
    sc_result causes = sc_result_list(to, "stalls.causes", "Stalls, by cause");
    SC_EACH (cause, &run->causes)
        add_stall(sc_result_row(causes, run->stalls.count), run, cause, true);
    if (run->stalls.count)
        sc_document_heading(to.document, "Each stall");
    if (run->stalls.count && run->history->stall_total > (double)run->stalls.count)
        sc_document_paragraph(to.document, sc_format(arena, "These are the first %d, and the longest of the others.",
                                                     SC_HISTORY_FIRST_STALLS));
    sc_result each = sc_result_list(to, NULL, NULL), first = sc_result_list(to, "stalls.first", NULL);
    sc_explained_stalls sorted = {0};
    SC_EACH (stall, &run->stalls) {
        add_stall(sc_result_row(each, true), run, stall, false);
        if (sorted.count < SC_HISTORY_FIRST_STALLS)
            add_stall(sc_result_row(first, false), run, stall, false);
        *SC_PUSH(arena, &sorted) = *stall;
    }
    SC_SORT(&sorted, longest_first);
    sc_result longest = sc_result_list(to, "stalls.longest", NULL);
    SC_EACH (stall, &sorted)
        add_stall(sc_result_row(longest, false), run, stall, false);
}

sc_result sc_report_record(const sc_diagnosis *diagnosis) {
    const sc_whole_run *run = diagnosis->run;
    sc_report_totals totals = whole_totals(run);
    sc_result result = sc_report_profile_opening(diagnosis, &totals);
    sc_report_state(result, run->evidence, &diagnosis->standstill);
    add_span(result, run);
    add_work(result, run, "validation", SC_PHASE_EVALUATION, run->all.evaluations);
    add_work(result, run, "checkpoints", SC_PHASE_CHECKPOINT, run->all.saves);
    add_drift(result, run);
    add_stall_totals(result, run);
    sc_document_show(result.document, SC_SHOW_IN_TERMINAL);
    add_positions(sc_result_again(result), diagnosis, RANKS_IN_TERMINAL);
    sc_document_show(result.document, SC_SHOW_IN_FILES);
    add_positions(result, diagnosis, SIZE_MAX);
    if (run->evidence->lead->folded_steps)
        add_period_plot(result, run->history);
    if (run->launcher->level_count > 1)
        add_memory_plot(result, run->launcher, run->evidence->run.launched_ns);

    sc_report_profile_body(result, diagnosis);
    sc_document_show(result.document, SC_SHOW_IN_FILES);
    add_startup(result, run);
    add_epochs(result, run);
    add_stalls(result, run);
    sc_report_profile_closing(result, diagnosis, &totals);
    return result;
}
