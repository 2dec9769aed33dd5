#include "findings/memory/diagnosis.h"

#include <math.h>

#include "base/text.h"
#include "findings/engine.h"
#include "findings/memory/blame.h"

static const double usual_library_bytes = 512.0 * 1024 * 1024;

static const char *say_death(const sc_memory_diagnosis *d) {
    sc_arena *arena = d->run->arena;
    bool was_killed = d->evidence->failure->exit_code > 128;
    sc_text text = {.arena = arena};
    sc_text_add(&text, was_killed ? "The command was killed, probably for memory" : "The command ran out of memory");
    if (d->fullest)
        sc_text_format(&text, ", after %zu steps", d->fullest->steps.count);
    SC_EACH (rank, &d->run->ranks) {
        const sc_place *place = rank->refused_at.items;
        if (!place)
            continue;
        sc_text_format(&text, ": %s asked for %s", sc_place_say(arena, place),
                       sc_say_bytes(arena, rank->refused_bytes));
        break;
    }
    return sc_format(arena, "%s. ", sc_text_string(&text));
}

static void conclude(sc_memory_diagnosis *d, bool growth_was_checked) {
    sc_arena *arena = d->run->arena;
    const sc_failure *failure = d->evidence->failure;
    const sc_finding *first = d->findings.items;
    bool grows = first && first->rule->is_leak;
    sc_text text = {.arena = arena};
    if (failure)
        sc_text_add(&text, d->run->ran_out         ? say_death(d)
                           : failure->timed_out    ? "The command timed out. "
                           : failure->recorder_off ? "The command was stopped. "
                                                   : "The command failed. ");
    if (d->fullest)
        sc_text_format(&text, "The peak is %s. ", sc_say_bytes(arena, d->fullest->indicators[SC_MAXIMUM_PEAK]));
    else
        sc_text_add(&text, "No PyTorch training was seen, so memory was not measured. ");
    if (d->fullest && d->is_over)
        sc_text_format(&text, "That is over the limit of %s. ", sc_say_bytes(arena, d->most_bytes));
    if (growth_was_checked && !grows)
        sc_text_add(&text, "No leak was found. ");
    if (first)
        sc_text_format(&text, "%s.", first->title);
    d->verdict = sc_trim(arena, sc_text_string(&text));
    d->tone = failure || d->is_over || grows ? SC_TONE_BAD : growth_was_checked ? SC_TONE_GOOD : SC_TONE_WARNING;
    bool must_act = grows || d->run->ran_out || d->is_over;
    if (failure && !(d->run->ran_out && first))
        d->next_step = failure->hint;
    else if (first)
        d->next_step = sc_format(arena, "%s%s", must_act ? "" : "If you need room: ", first->suggestion);
    else if (d->fullest)
        d->next_step = "No single cause stands out; the report lists the peak by part and by line.";
    else
        d->next_step = "Name a command that trains a PyTorch model.";
}

/* Returns whether there were enough steps to check for growth. */
static bool find(sc_memory_diagnosis *d) {
    const sc_memory_profile *run = d->run;
    bool shows_growth = false;
    bool has_unused = false;
    const char *unused_unknown = NULL;
    SC_EACH (rank, &run->ranks) {
        shows_growth |= sc_memory_can_show_growth(run, rank);
        has_unused |= rank->unused.count > 0;
        unused_unknown = unused_unknown ? unused_unknown : rank->unused_unknown;
    }
    sc_case c = {run->arena, SC_HAS_MEMORY, .ranks = run->ranks.count, .evidence = d->evidence, .memory = run};
    sc_case_expect(&c, SC_HAS_MEMORY_TREND, shows_growth, "there were too few steps");
    sc_case_expect(&c, SC_HAS_TOUCHES, has_unused || !unused_unknown, unused_unknown);
    d->findings = sc_engine_find(&c);
    sc_engine_add_unchecked(&c, &d->limits);
    bool is_short_already = run->ran_out || d->is_over || (d->findings.count && d->findings.items->rule->is_leak);
    if (shows_growth && !is_short_already)
        *SC_PUSH(run->arena, &d->limits) =
            "Validation, a checkpoint or a larger batch after these steps may need more; --steps looks further.";
    return shows_growth;
}

/* On the CPU the figures leave out part of the process. That matters where it may be more than Python and PyTorch
 * themselves, where memory ran out, and where the peak passed a gate. */
static bool may_miss_memory(const sc_memory_diagnosis *d) {
    const sc_memory_profile *run = d->run;
    if (!run->ranks.count || run->on_accelerator || run->is_resident_memory)
        return false;
    bool has_more = false;
    SC_EACH (rank, &run->ranks)
        has_more |= !(rank->latest.reserved - rank->latest.allocated <= usual_library_bytes);
    return has_more || run->ran_out || (!isnan(d->most_bytes) && !d->is_over);
}

sc_memory_diagnosis sc_memory_diagnose(const sc_evidence *evidence, const sc_memory_profile *run,
                                       sc_memory_bounds bounds) {
    double most_bytes = bounds.most_bytes;
    sc_memory_diagnosis d = {evidence, run, sc_memory_fullest_rank(run), .most_bytes = most_bytes};
    d.is_over = !isnan(most_bytes) && !(d.fullest && d.fullest->indicators[SC_MAXIMUM_PEAK] <= most_bytes);
    sc_strings_append(run->arena, &d.limits, &evidence->limits);
    if (may_miss_memory(&d))
        *SC_PUSH(run->arena, &d.limits) =
            "Only tensors from PyTorch's CPU allocator are counted, not those backed by NumPy, shared memory or a "
            "mapped file. Reserved is the process's resident memory.";
    sc_strings_append(run->arena, &d.limits, &run->limits);
    conclude(&d, run->ranks.count && find(&d));
    d.scaling = sc_memory_scale(run, bounds.capacity_bytes, d.findings.count && d.findings.items->rule->is_leak);
    sc_strings_append(run->arena, &d.limits, &d.scaling.limits);
    return d;
}
