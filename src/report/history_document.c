/* A recording for people: a diagnosis's document, with the whole run's course put into it. */
#include <math.h>

#include "base/text.h"
#include "document/amend.h"
#include "findings/steps/drift.h"

enum { CAUSES_IN_TERMINAL = 3, RANKS_IN_TERMINAL = 8 };

static const char *say_at(sc_arena *arena, bool has_place, const sc_place *place) {
    return has_place ? sc_format(arena, ", at %s", sc_place_say(arena, place)) : "";
}

static const char *say_count(sc_arena *arena, double count, const char *thing) {
    return sc_format(arena, "%s %s%s", sc_say_number(arena, count), thing, count == 1 ? "" : "s");
}

const char *sc_stall_say_cause(const sc_whole_run *run, const sc_explained_stall *stall) {
    return run->evidence->ranks.count > 1 ? sc_format(run->evidence->arena, "%s on rank %d", stall->cause, stall->rank)
                                          : stall->cause;
}

static const char *source_of(sc_arena *arena, bool has_place, const sc_place *place) {
    return has_place && place->source ? sc_shorten(arena, place->source, 80) : "";
}

static void add_work(sc_document *part, const sc_whole_run *run, const char *name, sc_phase phase, double count) {
    sc_arena *arena = run->evidence->arena;
    double seconds = run->all.phase_ns[phase] * 1e-9;
    sc_place place;
    if (count > 0)
        sc_document_fact(part, name,
                         sc_format(arena, "%s, %s in all (%s of the run)%s", say_count(arena, count, "time"),
                                   sc_say_seconds(arena, seconds), sc_say_share(arena, seconds / run->wall_s),
                                   say_at(arena, sc_whole_run_place(run, phase, &place), &place)));
}

static void add_course(sc_document *part, const sc_whole_run *run) {
    sc_arena *arena = run->evidence->arena;
    const char *epochs =
        run->epochs.count ? say_count(arena, run->epochs.items[run->epochs.count - 1].number, "epoch") : NULL;
    sc_document_fact(part, "whole run",
                     sc_format(arena, "%s: %s%s%s", sc_say_seconds(arena, run->wall_s),
                               say_count(arena, (double)run->history->steps, "step"), epochs ? " in " : "",
                               epochs ? epochs : ""));
    const sc_place *heaviest = run->startup.count ? run->startup.items : NULL;
    if (run->history->steps)
        sc_document_fact(part, "start-up",
                         sc_format(arena, "%s to the end of the first step%s", sc_say_seconds(arena, run->startup_s),
                                   heaviest ? sc_format(arena, ", %s of it at %s", sc_say_share(arena, heaviest->share),
                                                        sc_place_say(arena, heaviest))
                                            : ""));
    add_work(part, run, "validation", SC_PHASE_EVALUATION, run->all.evaluations);
    add_work(part, run, "checkpoints", SC_PHASE_CHECKPOINT, run->all.saves);
    double first_s = run->quarters.step_s[0], last_s = run->quarters.step_s[SC_QUARTERS - 1];
    sc_text drift = {.arena = arena};
    if (first_s > 0)
        sc_text_format(&drift, "the usual step went from %s to %s", sc_say_seconds(arena, first_s),
                       sc_say_seconds(arena, last_s));
    if (first_s > 0 && run->first_memory_bytes > 0)
        sc_text_format(&drift, ", and resident memory from %s to %s", sc_say_bytes(arena, run->first_memory_bytes),
                       sc_say_bytes(arena, run->last_memory_bytes));
    if (drift.length)
        sc_document_fact(part, "drift", sc_text_string(&drift));
}

static void add_stall_facts(sc_document *part, const sc_whole_run *run) {
    sc_arena *arena = run->evidence->arena;
    if (!run->causes.count)
        return;
    sc_document_fact(part, "stalls",
                     sc_format(arena, "%s, which cost %s (%s of the run)",
                               sc_say_number(arena, run->history->stall_total), sc_say_seconds(arena, run->stall_s),
                               sc_say_share(arena, run->stall_s / run->wall_s)));
    sc_document_show(part, SC_SHOW_IN_TERMINAL);
    for (size_t i = 0; i < run->causes.count && i < CAUSES_IN_TERMINAL; i++) {
        const sc_explained_stall *cause = &run->causes.items[i];
        const char *when =
            cause->count == 1 ? sc_format(arena, "step %.0f", cause->step) : say_count(arena, cause->count, "step");
        if (cause->excess_s >= 0.05 * run->stall_s)
            sc_document_fact(part, "stall",
                             sc_format(arena, "%s in %s: %s%s", sc_say_seconds(arena, cause->excess_s), when,
                                       sc_stall_say_cause(run, cause), say_at(arena, cause->has_place, &cause->place)));
    }
}

static void add_positions(sc_document *part, const sc_whole_run *run, sc_audience audience, size_t most) {
    sc_arena *arena = run->evidence->arena;
    sc_document_show(part, audience);
    sc_document_table(part, (const char *[]){"Last seen", ">Steps", ">Since step", "State", "Line", "$Source"}, 6);
    for (size_t i = 0; i < run->positions.count && i < most; i++) {
        const sc_position *p = &run->positions.items[i];
        const char *state = p->is_stuck ? "stuck" : p->has_finished ? "ended" : p->is_waiting ? "waiting" : "running";
        sc_document_row(part, (const char *[]){sc_position_say_who(run, p), sc_say_number(arena, (double)p->steps),
                                               sc_say_seconds(arena, p->silent_s), state,
                                               p->has_place ? sc_place_say(arena, &p->place) : "",
                                               source_of(arena, p->has_place, &p->place)});
    }
}

static void add_plots(sc_document *part, const sc_whole_run *run) {
    sc_arena *arena = run->evidence->arena;
    const sc_history *history = run->history, *launcher = run->launcher;
    if (run->evidence->lead->folded_steps) {
        double *x = SC_NEW_ARRAY(arena, double, SC_HISTORY_PERIODS),
               *y = SC_NEW_ARRAY(arena, double, SC_HISTORY_PERIODS);
        for (size_t i = 0; i < history->period_count; i++) {
            x[i] = (i ? x[i - 1] : history->warmup.steps) + history->periods[i].steps;
            y[i] = 1e-6 * history->periods[i].total_ns / history->periods[i].steps;
        }
        sc_plot plot = {.title = "Mean step time over the whole run", .x_label = "step", .y_label = "ms"};
        *SC_PUSH(arena, &plot.series) = (sc_series){"step time", x, y, history->period_count};
        sc_document_plot(part, &plot);
    }
    double *at = SC_NEW_ARRAY(arena, double, 3 * SC_HISTORY_LEVELS), *resident = at + SC_HISTORY_LEVELS;
    double *device = resident + SC_HISTORY_LEVELS, most_on_device = 0;
    for (size_t i = 0; i < launcher->level_count; i++) {
        at[i] = (launcher->levels[i].at_ns - sc_json_number(run->evidence->manifest, "launched_ns", 0)) * 1e-9;
        resident[i] = launcher->levels[i].tree_rss_bytes / 0x1p20;
        device[i] = launcher->levels[i].device_bytes / 0x1p20;
        most_on_device = fmax(most_on_device, device[i]);
    }
    sc_plot plot = {.title = "Memory over the whole run", .x_label = "seconds", .y_label = "MiB"};
    *SC_PUSH(arena, &plot.series) = (sc_series){"resident, all processes", at, resident, launcher->level_count};
    if (most_on_device > 0)
        *SC_PUSH(arena, &plot.series) = (sc_series){"the fullest GPU", at, device, launcher->level_count};
    if (launcher->level_count > 1)
        sc_document_plot(part, &plot);
}

static void add_startup(sc_document *part, const sc_whole_run *run) {
    sc_arena *arena = run->evidence->arena;
    sc_document_heading(part, "Start-up");
    sc_document_table(part, (const char *[]){">Time", "Line", "$Source"}, 3);
    SC_EACH (place, &run->startup)
        sc_document_row(part, (const char *[]){sc_say_seconds(arena, place->share * run->startup_s),
                                               sc_place_say(arena, place), source_of(arena, true, place)});
}

static void add_epochs(sc_document *part, const sc_whole_run *run) {
    sc_arena *arena = run->evidence->arena;
    sc_document_heading(part, "Epochs");
    sc_document_table(part, (const char *[]){">Epoch", ">Steps", ">Time", ">Samples/s", ">Validation", ">Checkpoint"},
                      6);
    SC_EACH (epoch, &run->epochs)
        sc_document_row(part, (const char *[]){sc_say_number(arena, epoch->number), sc_say_number(arena, epoch->steps),
                                               sc_say_seconds(arena, epoch->total_ns * 1e-9),
                                               sc_say_number(arena, 1e9 * epoch->samples / epoch->total_ns),
                                               sc_say_seconds(arena, epoch->evaluation_ns * 1e-9),
                                               sc_say_seconds(arena, epoch->checkpoint_ns * 1e-9)});
}

static void add_stall_table(sc_document *part, const sc_whole_run *run, const sc_explained_stalls *stalls) {
    sc_arena *arena = run->evidence->arena;
    bool of_causes = stalls == &run->causes;
    sc_document_heading(part, of_causes ? "Stalls, by cause" : "Each stall");
    if (!of_causes && run->history->stall_total > (double)stalls->count)
        sc_document_paragraph(
            part, sc_format(arena, "These are the first %d, and the longest of the others.", SC_HISTORY_FIRST_STALLS));
    sc_document_table(part,
                      (const char *[]){of_causes ? ">Stalls" : ">Step", of_causes ? ">Longest" : ">After", ">Lost",
                                       "Cause", "Line", "$Source"},
                      6);
    SC_EACH (stall, stalls)
        sc_document_row(part, (const char *[]){sc_say_number(arena, of_causes ? stall->count : stall->step),
                                               sc_say_seconds(arena, of_causes ? stall->longest_s : stall->at_s),
                                               sc_say_seconds(arena, stall->excess_s), sc_stall_say_cause(run, stall),
                                               stall->has_place ? sc_place_say(arena, &stall->place) : "",
                                               source_of(arena, stall->has_place, &stall->place)});
}

static void restate_totals(sc_document *document, const sc_whole_run *run) {
    sc_arena *arena = run->evidence->arena;
    const sc_summary *ms = &run->step_ms;
    const char *measured = sc_say_number(arena, run->measured.steps);
    sc_document_restate(document, "step time",
                        sc_format(arena, "%s on average over %s steps (median %s, p90 %s)",
                                  sc_say_seconds(arena, ms->mean / 1e3), measured,
                                  sc_say_seconds(arena, ms->median / 1e3), sc_say_seconds(arena, ms->p90 / 1e3)));
    sc_document_restate(document, "steps",
                        sc_format(arena, "%.0f of warm-up and %s measured, the latest %s of them in detail",
                                  run->history->warmup.steps, measured,
                                  sc_say_number(arena, (double)run->evidence->measured)));
}

sc_document *sc_history_document(const sc_whole_run *run, const sc_diagnosis *diagnosis) {
    sc_arena *arena = run->evidence->arena;
    sc_document *document = sc_diagnosis_document(diagnosis);
    sc_document *opening = sc_document_new(arena, NULL, NULL), *sections = sc_document_new(arena, NULL, NULL);
    if (run->evidence->lead->folded_steps)
        restate_totals(document, run);
    add_course(opening, run);
    add_stall_facts(opening, run);
    if (run->positions.count > 1 && sc_history_is_unfinished(run)) {
        add_positions(opening, run, SC_SHOW_IN_TERMINAL, RANKS_IN_TERMINAL);
        add_positions(opening, run, SC_SHOW_IN_FILES, SIZE_MAX);
    }
    sc_document_show(opening, SC_SHOW_IN_FILES);
    add_plots(opening, run);
    sc_document_insert(document, SC_AFTER_OPENING, opening);

    sc_document_show(sections, SC_SHOW_IN_FILES);
    if (run->startup.count)
        add_startup(sections, run);
    if (run->epochs.count)
        add_epochs(sections, run);
    if (run->stalls.count) {
        add_stall_table(sections, run, &run->causes);
        add_stall_table(sections, run, &run->stalls);
    }
    sc_document_insert(document, SC_BEFORE_SECTIONS, sections);
    return document;
}
