#include "document/html/axis.h"

#include <math.h>

enum { MOST_TICKS = 6 };

/* Far enough from the ends of a double that differences and margins stay finite. */
static double tame(double value) {
    return fmax(-1e300, fmin(value, 1e300));
}

static double round_gap(double least) {
    double unit = pow(10, floor(log10(least))), times = least / unit;
    return unit * (times <= 1 ? 1 : times <= 2 ? 2 : times <= 5 ? 5 : 10);
}

sc_axis sc_axis_linear(sc_arena *arena, double low, double high, bool whole) {
    sc_axis axis = {.low = tame(low), .high = tame(high)};
    if (axis.high - axis.low <= fmax(1e-9 * fabs(axis.high), 1e-300)) {
        double margin = whole || fabs(axis.high) < 1e-290 ? 1 : 0;
        margin = fmax(margin, 0.05 * fabs(axis.high));
        axis.low -= margin;
        axis.high += margin;
    }
    axis.tick_gap = fmax(round_gap((axis.high - axis.low) / MOST_TICKS), whole);
    double first = ceil(axis.low / axis.tick_gap - 1e-9);
    for (int i = 0; i <= MOST_TICKS && (first + i) * axis.tick_gap <= axis.high + 1e-9 * axis.tick_gap; i++)
        *SC_PUSH(arena, &axis.ticks) = (first + i) * axis.tick_gap + 0.0; /* never -0 */
    return axis;
}

sc_axis sc_axis_logarithmic(sc_arena *arena, double low, double high) {
    sc_axis axis = {.low = log10(low) - 0.1, .high = log10(high) + 0.1, .logarithmic = true};
    int stride = (int)ceil((axis.high - axis.low) / MOST_TICKS);
    for (int power = (int)floor(axis.low); power <= axis.high; power += stride) {
        if (power >= axis.low)
            *SC_PUSH(arena, &axis.ticks) = pow(10, power);
        double middle = power + log10(3);
        if (axis.high - axis.low < 3 && middle >= axis.low && middle <= axis.high)
            *SC_PUSH(arena, &axis.ticks) = 3 * pow(10, power);
    }
    return axis;
}

double sc_axis_percent(const sc_axis *axis, double value) {
    double place = axis->logarithmic ? log10(value) : tame(value);
    return fmin(100, fmax(0, 100 * (place - axis->low) / (axis->high - axis->low)));
}

const char *sc_axis_label(sc_arena *arena, const sc_axis *axis, double tick) {
    double gap = axis->logarithmic ? tick : axis->tick_gap, size = fabs(tick);
    if (size >= 1e9 || gap < 1e-4)
        return sc_format(arena, "%.10g", tick);
    if (gap >= 1000 && size >= 1000)
        return sc_format(arena, "%.7g%s", tick / (size >= 1e6 ? 1e6 : 1e3), size >= 1e6 ? "M" : "k");
    return sc_format(arena, "%.*f", (int)fmax(0, ceil(-log10(gap) - 1e-9)), tick);
}
