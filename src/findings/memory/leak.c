/* A leak, as far as `profile`'s cheap counters show one. They cannot tell it from a cache that is still filling, so it
 * is a prior, and the advice is to measure. */
#include <math.h>

#include "base/text.h"
#include "findings/memory/growth.h"
#include "findings/rule.h"

enum { FEWEST_READINGS = 6, FEWEST_STEPS = 20, KIB = 1024, MIB = KIB * KIB };
static const double smallest_growth = 32 * MIB, smallest_growth_per_step = 64 * KIB;
static const double smallest_device_growth = 128 * MIB, smallest_device_share = 0.25;

/* Over the window, of the whole process tree. A leak grows with the steps and not with the clock, so the level is
 * looked up at evenly spaced steps: a slow stretch must not look as if it had levelled off. */
static double resident_growth(const sc_case *c) {
    const sc_evidence *evidence = c->evidence;
    SC_VECTOR(sc_resources_record) readings = {0};
    SC_EACH (process, &evidence->processes)
        SC_EACH (reading, &(*process)->resources)
            if (reading->at_ns >= evidence->window_start_ns && reading->at_ns <= evidence->window_end_ns)
                *SC_PUSH(c->arena, &readings) = *reading;
    if (readings.count < FEWEST_READINGS)
        return 0;
    double *levels = SC_NEW_ARRAY(c->arena, double, readings.count);
    for (size_t i = 0, at = 0; i < readings.count; i++) {
        size_t step = evidence->warmup + (i + 1) * (evidence->measured - 1) / readings.count;
        while (at + 1 < readings.count && readings.items[at + 1].at_ns <= c->lead->steps.items[step].record.end_ns)
            at++;
        levels[i] = (double)readings.items[at].tree_rss_bytes;
    }
    return sc_steady_growth(levels, readings.count) * (double)readings.count;
}

/* There are only two readings, and a larger last batch raises the second. So the growth must be much of the peak. */
static double device_growth(const sc_process *lead) {
    yyjson_val *first = sc_process_data(lead, "device_memory_at_start"), *last = sc_process_data(lead, "device_memory");
    double growth = sc_json_number(last, "allocated", NAN) - sc_json_number(first, "allocated", NAN);
    double peak = sc_json_number(last, "peak_allocated_max", NAN);
    double peak_growth = peak - sc_json_number(first, "peak_allocated_max", NAN);
    return growth >= smallest_device_share * peak && peak_growth <= 1.25 * growth ? growth : 0;
}

static bool check_memory_leak(const sc_case *c, sc_draft *draft) {
    double steps = (double)c->evidence->measured, on_device = device_growth(c->lead);
    bool is_device = on_device >= smallest_device_growth;
    double growth = is_device ? on_device : resident_growth(c);
    if (steps < FEWEST_STEPS || growth < fmax(smallest_growth, steps * smallest_growth_per_step))
        return false;
    sc_draft_prior(draft, 0.9, "No faster, but a long run no longer runs out of memory.");
    draft->finding.title = "Memory grows from step to step";
    draft->finding.evidence = sc_format(c->arena, "%s grew by %s over %.0f steps, %s a step.",
                                        is_device ? "The memory allocated on the device" : "Resident memory",
                                        sc_say_bytes(c->arena, growth), steps, sc_say_bytes(c->arena, growth / steps));
    sc_draft_number(draft, "growth_mib_per_step", growth / steps / MIB);
    draft->finding.suggestion = "Run `stepscope memory profile` on the same command. It tells a leak from a cache, and "
                                "names the line that allocates and the variable that holds on.";
    return true;
}

const sc_rule sc_leak_rules[] = {
    {
        .id = "memory_leak",
        .risk = SC_RISK_NONE,
        .risk_note = "Measuring changes nothing.",
        .tags = "memory",
        .check = check_memory_leak,
    },
    {0},
};
