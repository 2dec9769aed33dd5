/* The two pictures that are made of horizontal bars: shares of a whole, and estimates with their intervals. */
#include <math.h>

#include "document/html/axis.h"
#include "document/html/html.h"

static const char *share_class(sc_arena *arena, const sc_share *share) {
    if (sc_equal(share->name, "other"))
        return "rest";
    if (sc_equal(share->name, "idle"))
        return "idle";
    return sc_format(arena, "c%zu", share->colour % SC_HTML_COLOURS);
}

void sc_html_shares(sc_text *out, const sc_block *block) {
    sc_arena *arena = out->arena;
    sc_text_format(out, "<figure>\n<figcaption><b>%s</b></figcaption>\n<div class=\"bar\">\n",
                   sc_html_escape(arena, block->text));
    SC_EACH (share, &block->shares) {
        const char *name = sc_html_escape(arena, share->name), *said = sc_say_share(arena, share->share);
        if (share->share >= SC_SMALLEST_SHARE)
            sc_text_format(out,
                           "<div class=\"%s\" style=\"width:%.2f%%\" title=\"%s %s\"><b>%s</b><span>%s</span></div>\n",
                           share_class(arena, share), 100 * share->share, name, said, said, name);
    }
    sc_text_add(out, "</div>\n<div class=\"legend\">\n");
    SC_EACH (share, &block->shares)
        if (share->share >= SC_SMALLEST_SHARE / 10)
            sc_text_format(out, "<span class=\"key %s\">%s <b>%s</b> <span class=\"dim\">%s</span></span>\n",
                           share_class(arena, share), sc_html_escape(arena, share->name),
                           sc_say_share(arena, share->share), sc_html_escape(arena, share->detail));
    sc_text_add(out, "</div>\n</figure>\n");
}

static sc_axis estimates_axis(sc_arena *arena, const sc_block *block) {
    double low = block->reference, high = block->reference;
    SC_EACH (each, &block->estimates) {
        const double values[] = {each->point, each->low, each->high};
        for (size_t i = 0; i < SC_COUNT(values); i++) {
            low = isfinite(values[i]) ? fmin(low, values[i]) : low;
            high = isfinite(values[i]) ? fmax(high, values[i]) : high;
        }
    }
    double margin = 0.08 * high - 0.08 * low;
    return sc_axis_linear(arena, low - margin, high + margin, false);
}

static void write_estimate(sc_text *out, const sc_axis *axis, double reference, const sc_estimate *estimate) {
    bool has_interval = !isnan(estimate->low) && !isnan(estimate->high);
    const char *row = has_interval ? " main" : "";
    sc_text_format(
        out, "<div class=\"name%s\">%s</div><div class=\"track%s\"><i class=\"reference\" style=\"left:%.2f%%\"></i>",
        row, sc_html_escape(out->arena, estimate->label), row, sc_axis_percent(axis, reference));
    if (has_interval)
        sc_text_format(out, "<i class=\"interval\" style=\"left:%.2f%%;right:%.2f%%\"></i>",
                       sc_axis_percent(axis, estimate->low), 100 - sc_axis_percent(axis, estimate->high));
    if (isfinite(estimate->point))
        sc_text_format(out, "<i class=\"point\" style=\"left:%.2f%%\"></i>", sc_axis_percent(axis, estimate->point));
    sc_text_format(out, "</div><div class=\"value%s\">%s", row,
                   isfinite(estimate->point) ? sc_format(out->arena, "%.3f", estimate->point) : "unknown");
    if (has_interval)
        sc_text_format(out, " <span class=\"dim\">%.3f to %.3f</span>", estimate->low, estimate->high);
    sc_text_add(out, "</div>\n");
}

/* The reference is always labelled; the other ticks give way to it, and on a phone to each other. */
static void write_scale(sc_text *out, const sc_axis *axis, double reference) {
    double at = sc_axis_percent(axis, reference);
    sc_text_format(out, "<div></div><div class=\"scale\"><b class=\"x\" style=\"left:%.2f%%\">%s</b>", at,
                   sc_format(out->arena, reference == rint(reference) ? "%.1f" : "%g", reference));
    SC_EACH (tick, &axis->ticks) {
        double apart = fabs(sc_axis_percent(axis, *tick) - at);
        bool odd = fmod(fabs(rint((*tick - reference) / axis->tick_gap)), 2) == 1;
        if (apart > 12)
            sc_text_format(out, "<span class=\"x%s\" style=\"left:%.2f%%\">%s</span>", odd || apart < 25 ? " wide" : "",
                           sc_axis_percent(axis, *tick), sc_axis_label(out->arena, axis, *tick));
    }
    sc_text_add(out, "</div><div></div>\n");
}

void sc_html_estimates(sc_text *out, const sc_block *block) {
    sc_axis axis = estimates_axis(out->arena, block);
    sc_text_format(out, "<figure>\n<figcaption><b>%s</b></figcaption>\n<div class=\"estimates\">\n",
                   sc_html_escape(out->arena, block->text));
    SC_EACH (estimate, &block->estimates)
        write_estimate(out, &axis, block->reference, estimate);
    write_scale(out, &axis, block->reference);
    sc_text_add(out, "</div>\n</figure>\n");
}
