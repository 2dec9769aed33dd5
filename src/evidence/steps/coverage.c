#include "evidence/steps/coverage.h"

#include <math.h>

#include "base/text.h"

enum { MOST_NAMED = 2 };

sc_coverage sc_coverage_of(size_t warmup, size_t steps) {
    return (sc_coverage){warmup + 1, warmup + steps, .look_ahead_s = NAN};
}

void sc_coverage_leave_out(sc_arena *arena, sc_coverage *coverage, const sc_cycles *cycles, size_t steps,
                           double step_s) {
    SC_EACH (cycle, cycles) {
        if (cycle->steps <= (double)steps)
            continue;
        sc_strings_add_once(arena, &coverage->left_out, cycle->what);
        if (cycle->is_regular) /* with half as much to spare, in tens of seconds */
            coverage->look_ahead_s = fmin(coverage->look_ahead_s, 10 * ceil(0.15 * cycle->steps * step_s));
    }
}

const char *sc_coverage_say(sc_arena *arena, const sc_coverage *coverage) {
    const char *steps = sc_format(arena, "steps %s to %s", sc_say_number(arena, (double)coverage->first_step),
                                  sc_say_number(arena, (double)coverage->last_step));
    size_t count = coverage->left_out.count;
    if (!count)
        return steps;
    sc_strings named = {coverage->left_out.items, count < MOST_NAMED ? count : MOST_NAMED};
    return sc_format(arena, "%s, which leave out %s%s", steps,
                     sc_strings_join(arena, &named, count > MOST_NAMED ? ", " : " and "),
                     count > MOST_NAMED ? sc_format(arena, " and %zu more", count - MOST_NAMED) : "");
}

const char *sc_coverage_advice(sc_arena *arena, const sc_coverage *coverage) {
    return isnan(coverage->look_ahead_s)
               ? "To include what was left out, raise --look-ahead."
               : sc_format(arena, "To include what was left out, start with --look-ahead %.0f.",
                           coverage->look_ahead_s);
}
