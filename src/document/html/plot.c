/* Lines over a run. A series of any length is drawn as the extremes of each narrow column, so no spike is lost. */
#include <math.h>
#include <string.h>

#include "document/html/axis.h"
#include "document/html/html.h"
#include "document/printable.h"

enum {
    COLUMNS = 500,
    MARK_COLUMNS = 100,
    MOST_LABELS = 8,
    LABEL_COLUMNS = 26,
    /* In pixels, as the style sheet has them: the plot's least width on a phone and on a wide screen, and its height.
     */
    NARROW_PX = 240,
    WIDE_PX = 700,
    HEIGHT_PX = 200,
    LETTER_PX = 7,
    PIN_RADIUS_PX = 4,
    LABEL_HEIGHT_PX = 26,
};

typedef struct {
    double x_low, x_high, y_low, y_high;
    size_t points, not_finite;
    bool whole_x;
} extent;

typedef struct {
    sc_text *out;
    sc_axis x, y;
} canvas;

static void include_point(extent *e, double x, double y) {
    if (!isfinite(x))
        return;
    e->x_low = fmin(e->x_low, x);
    e->x_high = fmax(e->x_high, x);
    e->whole_x &= x == rint(x);
    if (!isfinite(y)) {
        e->not_finite++;
        return;
    }
    e->y_low = fmin(e->y_low, y);
    e->y_high = fmax(e->y_high, y);
    e->points++;
}

static extent extent_of(const sc_plot *plot) {
    extent e = {HUGE_VAL, -HUGE_VAL, HUGE_VAL, -HUGE_VAL, .whole_x = true};
    SC_EACH (series, &plot->series)
        for (size_t i = 0; i < series->count; i++)
            include_point(&e, series->x[i], series->y[i]);
    SC_EACH (mark, &plot->marks)
        if (isfinite(mark->y))
            include_point(&e, mark->x, mark->y);
    return e;
}

/* Whether a linear scale would press most of the points into its lowest twentieth. */
static bool needs_logarithm(const sc_plot *plot, const extent *e) {
    size_t low = 0;
    SC_EACH (series, &plot->series)
        for (size_t i = 0; i < series->count; i++)
            low += series->y[i] < e->y_high / 20;
    return e->y_low > 0 && 2 * low > e->points;
}

static sc_axis y_axis_of(sc_arena *arena, const sc_plot *plot, const extent *e) {
    if (!e->points)
        return sc_axis_linear(arena, 0, 1, false);
    if (needs_logarithm(plot, e))
        return sc_axis_logarithmic(arena, e->y_low, e->y_high);
    double margin = 0.06 * e->y_high - 0.06 * e->y_low;
    bool from_zero = e->y_low >= 0 && e->y_low < 0.6 * e->y_high;
    return sc_axis_linear(arena, from_zero ? 0 : e->y_low - margin, e->y_high + margin, false);
}

static int column_of(const canvas *c, double x, int columns) {
    return (int)(sc_axis_percent(&c->x, x) / 100 * columns);
}

static void add_vertex(const canvas *c, const sc_series *series, size_t i, bool *pen_down) {
    /* "h0" gives a point with no neighbours a dot. */
    sc_text_format(c->out, *pen_down ? " L%.0f %.0f" : " M%.0f %.0f h0", 100 * sc_axis_percent(&c->x, series->x[i]),
                   1000 - 10 * sc_axis_percent(&c->y, series->y[i]));
    *pen_down = true;
}

/* Draws the points from `start` that share its column, and returns the index after them. */
static size_t draw_column(const canvas *c, const sc_series *series, size_t start, bool *pen_down, bool *not_finite) {
    int column = column_of(c, series->x[start], COLUMNS);
    size_t end = start, lowest = series->count, highest = series->count;
    for (; end < series->count && column_of(c, series->x[end], COLUMNS) == column; end++) {
        double y = series->y[end];
        not_finite[column] |= !isfinite(y);
        if (isfinite(y) && (lowest == series->count || y < series->y[lowest]))
            lowest = end;
        if (isfinite(y) && (highest == series->count || y > series->y[highest]))
            highest = end;
    }
    if (lowest == series->count) {
        *pen_down = false;
        return end;
    }
    add_vertex(c, series, lowest < highest ? lowest : highest, pen_down);
    if (lowest != highest)
        add_vertex(c, series, lowest < highest ? highest : lowest, pen_down);
    return end;
}

static void draw_lines(const canvas *c, const sc_plot *plot) {
    bool not_finite[COLUMNS + 1] = {0};
    sc_text_format(c->out,
                   "<svg viewBox=\"0 0 10000 1000\" preserveAspectRatio=\"none\" role=\"img\" aria-label=\"%s\">\n",
                   sc_html_escape(c->out->arena, plot->title));
    for (size_t i = 0; i < plot->series.count; i++) {
        const sc_series *series = &plot->series.items[i];
        /* The first of two is broader, so that both show where they are the same. */
        sc_text_format(c->out, "<path class=\"c%zu%s\" d=\"", i % SC_HTML_COLOURS,
                       i == 0 && plot->series.count == 2 ? " broad" : "");
        bool pen_down = false;
        for (size_t at = 0; at < series->count;)
            at = draw_column(c, series, at, &pen_down, not_finite);
        sc_text_add(c->out, "\"/>\n");
    }
    sc_text_add(c->out, "<path class=\"gap\" d=\"");
    for (int column = 0; column <= COLUMNS; column++)
        if (not_finite[column])
            sc_text_format(c->out, "M%d 0v50", column * 10000 / COLUMNS);
    sc_text_add(c->out, "\"/>\n</svg>\n");
}

static void draw_ticks(const canvas *c) {
    SC_EACH (tick, &c->y.ticks)
        sc_text_format(c->out, "<div class=\"y\" style=\"bottom:%.2f%%\"><span>%s</span></div>\n",
                       sc_axis_percent(&c->y, *tick), sc_axis_label(c->out->arena, &c->y, *tick));
    SC_EACH (tick, &c->x.ticks)
        sc_text_format(c->out, "<span class=\"x\" style=\"left:%.2f%%\">%s</span>\n", sc_axis_percent(&c->x, *tick),
                       sc_axis_label(c->out->arena, &c->x, *tick));
}

typedef struct {
    const sc_mark *mark;
    double x, y; /* in percent */
    const char *label;
    enum { UNLABELLED, LABELLED, LABELLED_IF_WIDE } state;
} pin;

typedef SC_VECTOR(pin) pins;

static int highest_first(const void *a, const void *b) {
    const pin *p = a, *q = b;
    return p->y != q->y ? SC_ORDER(q->y, p->y) : SC_ORDER(p->x, q->x);
}

/* The highest mark of each column, highest first. */
static pins choose_pins(const canvas *c, const sc_plot *plot) {
    sc_arena *arena = c->out->arena;
    const sc_mark *best[MARK_COLUMNS + 1] = {0};
    SC_EACH (mark, &plot->marks) {
        int column = column_of(c, mark->x, MARK_COLUMNS);
        if (isfinite(mark->x) && isfinite(mark->y) && (!best[column] || mark->y > best[column]->y))
            best[column] = mark;
    }
    pins chosen = {0};
    for (size_t i = 0; i < SC_COUNT(best); i++)
        if (best[i])
            *SC_PUSH(arena, &chosen) =
                (pin){best[i], sc_axis_percent(&c->x, best[i]->x), sc_axis_percent(&c->y, best[i]->y),
                      sc_printable_fit(arena, sc_printable(arena, best[i]->label), LABEL_COLUMNS)};
    SC_SORT(&chosen, highest_first);
    return chosen;
}

/* A label is shifted left by the same share of its own width as its pin lies along the plot, so it never leaves the
 * plot, and two that are clear of each other stay so as the plot widens. */
static void label_edges(const pin *p, double plot_px, double *left, double *right) {
    double width = LETTER_PX * (double)(sc_printable_width(p->label, strlen(p->label)) + 2);
    *left = p->x / 100 * (plot_px - width);
    *right = *left + width;
}

static bool has_room(const pins *all, const pin *p, double plot_px) {
    double left, right, other_left, other_right;
    label_edges(p, plot_px, &left, &right);
    SC_EACH (other, all) {
        double above_px = (other->y - p->y) / 100 * HEIGHT_PX, x_px = other->x / 100 * plot_px;
        label_edges(other, plot_px, &other_left, &other_right);
        bool hides_pin = above_px > PIN_RADIUS_PX && left < x_px && x_px < right;
        bool hides_label = other->state != UNLABELLED && left < other_right && other_left < right;
        if (fabs(above_px) < LABEL_HEIGHT_PX && (hides_pin || hides_label))
            return false;
    }
    return true;
}

static void choose_labels(pins *all) {
    size_t count = 0;
    for (int wide = 0; wide < 2; wide++) {
        SC_EACH (p, all) {
            if (p->state != UNLABELLED || !*p->label || count == MOST_LABELS ||
                !has_room(all, p, wide ? WIDE_PX : NARROW_PX))
                continue;
            p->state = wide ? LABELLED_IF_WIDE : LABELLED;
            count++;
        }
    }
}

static void draw_marks(const canvas *c, const sc_plot *plot) {
    sc_arena *arena = c->out->arena;
    pins all = choose_pins(c, plot);
    choose_labels(&all);
    SC_EACH (p, &all)
        sc_text_format(c->out, "<i class=\"pin\" style=\"left:%.2f%%;bottom:%.2f%%\" title=\"%s\"></i>\n", p->x, p->y,
                       sc_html_escape(arena, p->mark->label));
    SC_EACH (p, &all)
        if (p->state != UNLABELLED)
            sc_text_format(
                c->out, "<span class=\"note%s\" style=\"left:%.2f%%;bottom:%.2f%%;translate:-%.2f%%\">%s</span>\n",
                p->state == LABELLED_IF_WIDE ? " wide" : "", p->x, p->y, p->x, sc_html_escape(arena, p->label));
}

static void write_caption(const canvas *c, const sc_plot *plot, const extent *e) {
    sc_arena *arena = c->out->arena;
    sc_text_format(c->out, "<figcaption><b>%s</b> <span class=\"dim\">%s%s</span>", sc_html_escape(arena, plot->title),
                   sc_html_escape(arena, plot->y_label), c->y.logarithmic ? " (log scale)" : "");
    for (size_t i = 0; plot->series.count > 1 && i < plot->series.count; i++)
        sc_text_format(c->out, " <span class=\"key c%zu\">%s</span>", i % SC_HTML_COLOURS,
                       sc_html_escape(arena, plot->series.items[i].name));
    if (e->not_finite)
        sc_text_format(c->out, " <span class=\"key gap\">%s NaN or infinite</span>",
                       sc_say_number(arena, (double)e->not_finite));
    sc_text_add(c->out, "</figcaption>\n");
}

void sc_html_plot(sc_text *out, const sc_plot *plot) {
    extent e = extent_of(plot);
    if (!e.points && !e.not_finite)
        return;
    canvas c = {out, sc_axis_linear(out->arena, e.x_low, e.x_high, e.whole_x), y_axis_of(out->arena, plot, &e)};
    sc_text_add(out, "<figure>\n");
    write_caption(&c, plot, &e);
    sc_text_format(out, "<div class=\"plot%s\">\n", plot->marks.count ? " marked" : "");
    draw_ticks(&c);
    draw_lines(&c, plot);
    draw_marks(&c, plot);
    sc_text_format(out, "</div>\n<div class=\"x-name\">%s</div>\n</figure>\n",
                   sc_html_escape(out->arena, plot->x_label));
}
