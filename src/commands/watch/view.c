#include "commands/watch/view.h"

#include <math.h>

#include "base/file.h"
#include "base/shell.h"
#include "document/printable.h"
#include "document/spark.h"
#include "evidence/history/lately.h"
#include "evidence/steps/spans.h"
#include "report/record.h"

#define BOLD "1"
#define DIM "2"
#define RED "1;31"
#define GREEN "1;32"
#define YELLOW "1;33"

enum { LABEL_COLUMNS = 11, VALUE_COLUMNS = 19, PEAK_COLUMNS = 16, WIDEST_SPARK = 120, NARROWEST_SPARK = 8 };

typedef struct {
    sc_arena *arena;
    const sc_whole_run *run;
    sc_view_size size;
    sc_text line;
    size_t width;      /* of the line so far */
    sc_strings *lines; /* that it is added to */
} painter;

/* Whatever does not fit on the line is cut. */
static void put(painter *p, const char *style, const char *text) {
    size_t room = p->size.columns - p->width;
    text = sc_printable(p->arena, text);
    if (sc_printable_width(text, strlen(text)) > room)
        text = room > 3 ? sc_printable_fit(p->arena, text, room) : sc_format(p->arena, "%*s", (int)room, "");
    p->width += sc_printable_width(text, strlen(text));
    if (style && p->size.colour && *text)
        sc_text_format(&p->line, "\033[%sm%s\033[0m", style, text);
    else
        sc_text_add(&p->line, text);
}

static void put_column(painter *p, const char *style, const char *text, size_t columns) {
    size_t end = p->width + columns;
    put(p, style, text);
    put(p, NULL, sc_format(p->arena, "%*s", end > p->width ? (int)(end - p->width) : 1, ""));
}

static void end_line(painter *p) {
    size_t length = p->line.length;
    while (length && p->line.bytes[length - 1] == ' ')
        length--;
    *SC_PUSH(p->arena, p->lines) = sc_copy_bytes(p->arena, sc_text_string(&p->line), length);
    p->line = (sc_text){.arena = p->arena};
    p->width = 0;
}

static bool is_silent(const sc_position *position) {
    double step_s, data_share;
    sc_lately_pace(position->process, &step_s, &data_share);
    return !(position->silent_s < 3 * step_s + 1);
}

static const char *say_state(const sc_whole_run *run, const sc_diagnosis *diagnosis, const char **style) {
    const sc_evidence *evidence = run->evidence;
    bool is_stuck = diagnosis->standstill.is_stuck;
    const char *activity = NULL;
    SC_EACH (position, &run->positions) {
        is_stuck = is_stuck || position->is_stuck;
        activity = !activity && is_silent(position) ? position->activity : activity;
    }
    *style = is_stuck || evidence->failure ? RED : GREEN;
    if (evidence->is_live)
        return is_stuck ? "stuck" : activity ? activity : evidence->lead->steps.count ? "running" : "starting";
    if (evidence->failure)
        return evidence->run.outcome.signal ? "killed" : "failed";
    bool was_seen_out = evidence->run.outcome.end_reason != SC_END_UNSEEN;
    *style = was_seen_out ? *style : YELLOW;
    return was_seen_out ? "finished" : "ended";
}

static const char *say_progress(sc_arena *arena, const sc_whole_run *run, const sc_lately *lately) {
    sc_text text = {.arena = arena};
    sc_text_format(&text, "%s, step %s", sc_say_seconds(arena, run->wall_s),
                   sc_say_number(arena, (double)sc_process_total_steps(run->evidence->lead)));
    if (run->history->epoch_count)
        sc_text_format(&text, ", epoch %s",
                       sc_say_number(arena, run->history->open_epoch.number + (run->history->open_epoch.steps > 0)));
    if (lately->has_loss)
        sc_text_format(&text, ", loss %.4g", lately->loss);
    return sc_text_string(&text);
}

static void paint_head(painter *p, const sc_lately *lately, const sc_diagnosis *diagnosis) {
    const sc_evidence *evidence = p->run->evidence;
    sc_strings command = {0};
    sc_strings_append(p->arena, &command, &evidence->run.command);
    if (command.count)
        command.items[0] = sc_path_name(command.items[0]);
    const char *style, *state = say_state(p->run, diagnosis, &style);
    put_column(p, style, state, LABEL_COLUMNS);
    put(p, BOLD, say_progress(p->arena, p->run, lately));
    put(p, DIM, "   ");
    put(p, DIM, evidence->run.label ? evidence->run.label : sc_shell_join(p->arena, &command));
    end_line(p);
    if (evidence->is_live && !diagnosis->standstill.is_stuck)
        return;
    sc_strings words = sc_split(p->arena, diagnosis->verdict, ' ');
    SC_EACH (word, &words) {
        if (p->width && p->width + 1 + sc_printable_width(*word, strlen(*word)) > p->size.columns)
            end_line(p);
        put(p, NULL, sc_format(p->arena, "%s%s", p->width ? " " : "", *word));
    }
    end_line(p);
}

static const char *say_samples(sc_arena *arena, double rate) {
    return sc_format(arena, "%s samples/s", sc_say_number(arena, rate));
}

static const char *say_steps(sc_arena *arena, double rate) {
    return sc_format(arena, "%s steps/s", sc_say_number(arena, rate));
}

typedef struct {
    const char *label, *style;
    const char *(*say)(sc_arena *, double), *(*say_peak)(sc_arena *, double);
    double floor; /* the lowest block stands for at most this much of the peak */
    double top;   /* the highest for at least this */
} gauge;

static void paint_series(painter *p, const gauge *g, const double *values, size_t count) {
    double low = NAN, high = NAN, latest = NAN;
    for (size_t i = 0; i < count; i++) {
        low = fmin(low, values[i]);
        high = fmax(high, values[i]);
        latest = isnan(values[i]) ? latest : values[i];
    }
    if (isnan(latest))
        return;
    put_column(p, DIM, g->label, LABEL_COLUMNS);
    put_column(p, BOLD, g->say(p->arena, latest), VALUE_COLUMNS);
    if (p->width + count <= p->size.columns)
        put(p, g->style, sc_sparkline(p->arena, values, count, fmin(low, g->floor * high), fmax(high, g->top)));
    if (p->width + PEAK_COLUMNS <= p->size.columns)
        put(p, DIM, sc_format(p->arena, " peak %s", g->say_peak(p->arena, high)));
    end_line(p);
}

/* Without colour, the phases are told apart by their marks. After them comes the device's idle time. */
enum { IDLE = SC_PHASE_COUNT, PARTS };
static const char *const part_styles[PARTS] = {"33", "34", "35", "32", "36", "31", "93",
                                               "94", "95", "92", "96", "90", DIM};

static const char *part_mark(const painter *p, int part) {
    static const char *const marks[PARTS] = {"░", "█", "▒", "▓", "~", "!", "=", "#", "+", "x", "o", ".", "_"};
    return p->size.colour && part != IDLE ? "█" : marks[part];
}

static void paint_bar(painter *p, const char *label, const double *shares, double idle_share, size_t columns) {
    size_t width = p->size.columns > LABEL_COLUMNS ? p->size.columns - LABEL_COLUMNS : 0, drawn = 0;
    width = width < columns ? width : columns;
    double sum = 0;
    put_column(p, DIM, label, LABEL_COLUMNS);
    for (int part = 0; part < PARTS; part++) {
        sc_text piece = {.arena = p->arena};
        sum += part == IDLE ? idle_share : shares[part];
        for (size_t end = (size_t)lround(fmin(sum, 1) * (double)width); drawn < end; drawn++)
            sc_text_add(&piece, part_mark(p, part));
        put(p, part_styles[part], sc_text_string(&piece));
    }
    end_line(p);
    for (int part = 0; part < PARTS; part++) {
        double share = part == IDLE ? idle_share : shares[part];
        const char *entry =
            sc_format(p->arena, " %s %s", part == IDLE ? "idle" : sc_phase_name(part), sc_say_share(p->arena, share));
        if (share < 0.01)
            continue;
        if (p->width && p->width + 3 + strlen(entry) > p->size.columns)
            end_line(p);
        put_column(p, NULL, "", p->width ? 2 : LABEL_COLUMNS);
        put(p, part_styles[part], part_mark(p, part));
        put(p, NULL, entry);
    }
    end_line(p);
}

static const char *say_busy(sc_arena *arena, double share) {
    return sc_format(arena, "%s busy", sc_say_share(arena, share));
}

static void paint_gauges(painter *p, const sc_lately *lately) {
    size_t count = lately->count;
    paint_series(p, &(gauge){"throughput", "32", lately->has_samples ? say_samples : say_steps, sc_say_number},
                 lately->throughput, count);
    paint_series(p, &(gauge){"step time", "36", sc_say_seconds, sc_say_seconds}, lately->step_s, count);
    paint_series(p, &(gauge){"GPU", "34", say_busy, sc_say_share, .top = 1}, lately->busy_share, count);
    paint_series(p, &(gauge){"memory", "35", sc_say_bytes, sc_say_bytes, 0.8}, lately->resident_bytes, count);
    paint_series(p, &(gauge){"GPU memory", "35", sc_say_bytes, sc_say_bytes, 0.8}, lately->device_bytes, count);
    if (p->run->evidence->lead->steps.count < 2)
        return;
    if (LABEL_COLUMNS + VALUE_COLUMNS + count <= p->size.columns) {
        put_column(p, NULL, "", LABEL_COLUMNS + VALUE_COLUMNS);
        put(p, DIM, sc_format(p->arena, "the last %s", sc_say_seconds(p->arena, lately->seconds)));
        end_line(p);
    }
    if (sc_phases_total(lately->phase_share) > 0)
        paint_bar(p, lately->device.steps ? "CPU" : "phases", lately->phase_share, 0, VALUE_COLUMNS + count);
    if (lately->device.steps)
        paint_bar(p, "GPU", lately->device.busy, sc_phases_total(lately->device.idle), VALUE_COLUMNS + count);
}

static void paint_rank(painter *p, const sc_position *position, bool is_unfinished) {
    sc_arena *arena = p->arena;
    double step_s, data_share;
    sc_lately_pace(position->process, &step_s, &data_share);
    put_column(p, DIM,
               position->rank < 0 ? sc_format(arena, "pid %d", position->process->pid)
                                  : sc_format(arena, "rank %d", position->rank),
               LABEL_COLUMNS);
    put_column(p, NULL, sc_format(arena, "step %s", sc_say_number(arena, (double)position->steps)), VALUE_COLUMNS);
    bool is_live = p->run->evidence->is_live, is_held = is_live && is_silent(position);
    if (position->is_stuck)
        put(p, RED, sc_format(arena, "stuck for %s  ", sc_say_seconds(arena, position->silent_s)));
    else if (is_held && position->activity)
        put(p, NULL, sc_format(arena, "%s  ", position->activity));
    else if (is_held && position->steps)
        put(p, YELLOW, sc_format(arena, "no step for %s  ", sc_say_seconds(arena, position->silent_s)));
    else if (!isnan(step_s))
        put(p, NULL,
            sc_format(arena, "%s a step, data %s  ", sc_say_seconds(arena, step_s), sc_say_share(arena, data_share)));
    bool ended_abruptly = !is_live && is_unfinished && !position->has_finished;
    if (position->has_place && (position->is_stuck || is_held || ended_abruptly)) {
        put(p, BOLD, sc_place_say(arena, &position->place));
        put(p, NULL, sc_format(arena, "  %s", position->place.source ? position->place.source : ""));
    }
    end_line(p);
}

/* Those that are furthest behind come first, in case there is no room for all. */
static int by_urgency(const void *a, const void *b) {
    const sc_position *left = a, *right = b;
    if (left->is_stuck && right->is_stuck && left->steps != right->steps)
        return SC_ORDER(left->steps, right->steps);
    return left->is_stuck != right->is_stuck ? right->is_stuck - left->is_stuck : SC_ORDER(left->rank, right->rank);
}

static void paint_ranks(painter *p, bool is_unfinished) {
    sc_positions sorted = {0};
    SC_EACH (position, &p->run->positions)
        *SC_PUSH(p->arena, &sorted) = *position;
    SC_SORT(&sorted, by_urgency);
    SC_EACH (position, &sorted)
        paint_rank(p, position, is_unfinished);
}

static void paint_alerts(painter *p) {
    sc_evidence in_scratch = *p->run->evidence;
    in_scratch.arena = p->arena;
    sc_span_alerts alerts = sc_span_alerts_of(&in_scratch);
    double launched_ns = (double)in_scratch.run.launched_ns;
    for (size_t i = alerts.count; i--;) {
        put_column(p, YELLOW, "alert", LABEL_COLUMNS);
        put(p, DIM,
            sc_format(p->arena, "at %s  ",
                      sc_say_seconds(p->arena, 1e-9 * ((double)alerts.items[i].at_ns - launched_ns))));
        put(p, NULL, alerts.items[i].message);
        end_line(p);
    }
}

static void paint_findings(painter *p, const sc_diagnosis *diagnosis) {
    SC_EACH (finding, &diagnosis->findings) {
        bool is_measured = finding->basis == SC_BASIS_MEASURED;
        put_column(p, is_measured && finding->score >= 0.1 ? YELLOW : DIM, "finding", LABEL_COLUMNS);
        put_column(p, BOLD,
                   !is_measured         ? "advice"
                   : finding->score > 0 ? sc_say_share(p->arena, finding->score)
                                        : "fault",
                   6);
        put(p, NULL, finding->id);
        if (finding->where.count)
            put(p, BOLD, sc_format(p->arena, "  %s", sc_place_say(p->arena, finding->where.items)));
        put(p, DIM, sc_format(p->arena, "  %s", finding->title));
        end_line(p);
    }
}

static void paint_stalls(painter *p) {
    SC_EACH (cause, &p->run->causes) {
        if (cause->excess_s < 0.05 * p->run->stall_s || cause->excess_s < 0.001 * p->run->wall_s)
            break;
        put_column(p, DIM, "stalls", LABEL_COLUMNS);
        put(p, NULL, sc_format(p->arena, "%s  ", sc_report_say_stalls(p->arena, p->run, cause)));
        put(p, BOLD, cause->has_place ? sc_place_say(p->arena, &cause->place) : "");
        end_line(p);
    }
}

/* The lists take turns at the rows that are left, so a short terminal shows the top of each. */
static void add_lists(painter *p, const sc_strings *lists, size_t count, size_t *shown) {
    enum { LONGEST_LIST = 64 };
    size_t left = p->size.rows > p->lines->count ? p->size.rows - p->lines->count : 0;
    for (size_t round = 0; round < LONGEST_LIST; round++) {
        for (size_t i = 0; i < count; i++) {
            bool fits = left && shown[i] < lists[i].count;
            shown[i] += fits;
            left -= fits;
        }
    }
    for (size_t i = 0; i < count; i++) {
        bool is_cut = shown[i] > 1 && shown[i] < lists[i].count;
        for (size_t line = 0; line + is_cut < shown[i]; line++)
            *SC_PUSH(p->arena, p->lines) = lists[i].items[line];
        if (!is_cut)
            continue;
        put_column(p, NULL, "", LABEL_COLUMNS);
        put(p, DIM, sc_format(p->arena, "and %zu more", lists[i].count - shown[i] + 1));
        end_line(p);
    }
}

sc_strings sc_watch_view(sc_arena *arena, const sc_whole_run *run, const sc_diagnosis *diagnosis, sc_view_size size) {
    enum { BESIDE = LABEL_COLUMNS + VALUE_COLUMNS, RANKS = 0, ALERTS, FINDINGS, STALLS, LISTS, ROOMY_ROWS = 16 };
    size_t taken = size.columns >= BESIDE + PEAK_COLUMNS + 3 * NARROWEST_SPARK ? BESIDE + PEAK_COLUMNS : BESIDE;
    size_t spark = size.columns > taken + NARROWEST_SPARK ? size.columns - taken : NARROWEST_SPARK;
    sc_lately lately = sc_lately_of(arena, run->evidence, spark < WIDEST_SPARK ? spark : WIDEST_SPARK);
    sc_strings lines = {0}, lists[LISTS] = {0};
    painter p = {arena, run, size, {.arena = arena}, 0, &lists[RANKS]};
    paint_ranks(&p, diagnosis->is_unfinished);
    p.lines = &lists[ALERTS];
    paint_alerts(&p);
    p.lines = &lists[FINDINGS];
    paint_findings(&p, diagnosis);
    p.lines = &lists[STALLS];
    paint_stalls(&p);
    p.lines = &lines;
    paint_head(&p, &lately, diagnosis);
    if (size.rows >= ROOMY_ROWS)
        end_line(&p);
    paint_gauges(&p, &lately);
    if (size.rows >= ROOMY_ROWS)
        end_line(&p);
    add_lists(&p, lists, LISTS, (size_t[LISTS]){0});
    lines.count = lines.count < size.rows ? lines.count : size.rows;
    return lines;
}

const char *sc_watch_line(sc_arena *arena, const sc_whole_run *run, const sc_diagnosis *diagnosis) {
    sc_lately lately = sc_lately_of(arena, run->evidence, 1);
    double step_s, data_share;
    sc_lately_pace(run->evidence->lead, &step_s, &data_share);
    const char *style;
    sc_text line = {.arena = arena};
    sc_text_format(&line, "%s: %s", say_state(run, diagnosis, &style), say_progress(arena, run, &lately));
    if (!isnan(step_s))
        sc_text_format(&line, ", %s a step", sc_say_seconds(arena, step_s));
    if (!isnan(lately.resident_bytes[0]))
        sc_text_format(&line, ", %s", sc_say_bytes(arena, lately.resident_bytes[0]));
    SC_EACH (position, &run->positions)
        if (position->is_stuck && position->has_place)
            sc_text_format(&line, "; %s is at %s", sc_positions_say_who(arena, &run->positions, position),
                           sc_place_say(arena, &position->place));
    if (diagnosis->standstill.is_stuck)
        sc_text_format(&line, "; [%s] %s", diagnosis->findings.items->id, diagnosis->findings.items->title);
    return sc_printable(arena, sc_text_string(&line));
}
