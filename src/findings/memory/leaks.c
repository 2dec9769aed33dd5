/* Memory that grows with every step. Only what is allocated counts: what an allocator has cached is never a leak. */
#include <math.h>

#include "base/text.h"
#include "evidence/memory/lines.h"
#include "evidence/steps/trend.h"
#include "findings/memory/blame.h"
#include "stats/climb.h"

enum { KIB = 1024, MIB = KIB * KIB };
/* For each step. Below these, a hundred thousand steps lose a few gigabytes at most, or the measure is too noisy. */
static const double smallest_tensor_leak = 16 * KIB, smallest_host_leak = 256 * KIB;
static const double smallest_worker_total = 8 * MIB;
/* For the counters of `profile` and `record`. */
static const double smallest_growth = 32 * MIB, smallest_growth_per_step = 64 * KIB;
static const double ample_growth = 256 * MIB; /* however many steps it took */
static const double smallest_device_growth = 128 * MIB, smallest_device_share = 0.25;

typedef enum { TENSORS, FORWARD_INCREASE, HEAP, WORKERS } measure;

/* From the second step on, since the first makes what training needs for good. */
static sc_doubles series_of(const sc_case *c, measure wanted) {
    sc_doubles series = {0};
    for (size_t i = 1; sc_memory_can_show_growth(c->memory, sc_case_memory(c)) && i < sc_case_memory(c)->steps.count;
         i++) {
        const sc_memory_step *step = &sc_case_memory(c)->steps.items[i];
        double before = step[-1].after[SC_AFTER_CLEAR_GRADIENTS].allocated;
        const double values[] = {step->after[SC_AFTER_CLEAR_GRADIENTS].allocated,
                                 step->after[SC_AFTER_FORWARD].allocated - before, step->heap, step->worker_bytes};
        *SC_PUSH(c->arena, &series) = values[wanted];
    }
    return series;
}

static double growth_of(const sc_case *c, measure wanted) {
    sc_doubles series = series_of(c, wanted);
    return sc_climb_of(series.items, series.count);
}

static bool tensors_multiply(const sc_memory_rank *rank) {
    bool more = false;
    SC_EACH (line, &rank->growing_lines)
        more |= line->count > 0;
    SC_EACH (holder, &rank->growing_holders)
        more |= holder->count > 0 || holder->nodes > 0;
    return more;
}

/* Batches that get longer raise the level too, since the last one is still there. Unless there are more and more
 * tensors, the level must never fall, and the forward pass must not be what is growing. */
static double tensor_growth(const sc_case *c) {
    sc_doubles levels = series_of(c, TENSORS);
    double growth = c->memory->is_resident_memory ? 0 : sc_climb_of(levels.items, levels.count);
    growth -= sc_case_memory(c)->recorder_growth;
    if (growth < smallest_tensor_leak)
        return 0;
    if (tensors_multiply(sc_case_memory(c)))
        return growth;
    for (size_t i = 1; i < levels.count; i++)
        if (levels.items[i] < levels.items[i - 1])
            return 0;
    return growth_of(c, FORWARD_INCREASE) >= growth / 2 ? 0 : growth;
}

static const sc_memory_holder *graph_holder(const sc_case *c) {
    const sc_memory_holder *largest = NULL;
    SC_EACH (holder, &sc_case_memory(c)->growing_holders)
        if (holder->nodes > 0 && (!largest || holder->nodes > largest->nodes))
            largest = holder;
    return sc_memory_can_show_growth(c->memory, sc_case_memory(c)) ? largest : NULL;
}

/* The holder of plain data that explains at least this part of the growth. */
static const sc_memory_holder *data_holder(const sc_case *c, double growth, double part) {
    SC_EACH (holder, &sc_case_memory(c)->growing_holders)
        if (holder->nodes <= 0)
            return holder->bytes >= part * growth ? holder : NULL;
    return NULL;
}

typedef struct {
    double bytes; /* for each step */
    bool in_tensors, in_main_memory;
} leak;

/* Adds the numbers, and returns the sentence on when memory runs out. */
static const char *project(const sc_case *c, sc_finding *f, leak lost) {
    const sc_memory_rank *rank = sc_case_memory(c);
    /* The ranks of a run are on one machine, and are taken to leak alike. */
    double room = lost.in_main_memory ? rank->host_room / (double)c->memory->ranks.count : rank->room;
    double step = lost.bytes > 0 ? (double)rank->room_step + ceil(room / lost.bytes) : NAN;
    step = c->memory->ran_out ? (double)rank->steps.count : step;
    sc_json_add_number(f->numbers, "growth_mib_per_step", lost.bytes / MIB);
    sc_json_add_number(f->numbers, "out_of_memory_step", step);
    if (!isfinite(step))
        return "";
    return sc_format(c->arena,
                     c->memory->ran_out ? " Memory ran out in step %s."
                                        : " At this rate, what is free now runs out at about step %s.",
                     sc_say_number(c->arena, step));
}

static bool claim(const sc_case *c, sc_finding *f, leak lost) {
    return sc_memory_claim(c, f, lost.bytes * (double)sc_case_memory(c)->steps.count / sc_case_peak(c));
}

static const char *say_origin(const sc_case *c, sc_finding *f, leak lost) {
    const sc_memory_lines *lines = &sc_case_memory(c)->growing_lines;
    if (!lost.in_tensors || !lines->count)
        return "";
    sc_memory_blame(f, lines, SC_MEMORY_PART_COUNT);
    return sc_format(c->arena, ", most of it allocated at %s", sc_place_say(c->arena, &lines->items[0].place));
}

static void blame_stores(const sc_case *c, sc_finding *f, const sc_memory_holder *holder) {
    const sc_process *process = sc_case_memory(c)->process;
    sc_places stores = holder && process ? sc_memory_storing_lines(c->evidence, process, holder->name) : (sc_places){0};
    SC_EACH (place, &stores)
        sc_finding_add_place(f, place);
}

static bool holds_views(const sc_memory_holder *holder) {
    return holder && holder->viewed <= holder->bytes / 2;
}

static const char *say_growth(const sc_case *c, leak lost) {
    return sc_format(c->arena, "%s by %s a step", lost.in_tensors ? "Tensor memory grows" : "CPU memory grows",
                     sc_say_bytes(c->arena, lost.bytes));
}

static leak find_leak(const sc_case *c) {
    double tensors = tensor_growth(c), heap = growth_of(c, HEAP);
    if (tensors > 0 && (c->memory->on_accelerator || tensors >= heap))
        return (leak){tensors, true, !c->memory->on_accelerator};
    return (leak){heap, false, true};
}

static bool check_retained_graph(const sc_case *c, sc_finding *f) {
    const sc_memory_holder *holder = graph_holder(c);
    if (!holder)
        return false;
    leak lost = find_leak(c);
    const sc_memory_holder *other = data_holder(c, lost.bytes, 0.5);
    if (other)
        lost.bytes = fmax(0, lost.bytes - other->bytes);
    blame_stores(c, f, holder);
    const char *origin = say_origin(c, f, (leak){.in_tensors = !other}), *end = project(c, f, lost);
    f->title = "The autograd graphs of past steps are kept";
    f->evidence = sc_format(c->arena, "`%s` holds on to %s more autograd nodes with every step. %s%s.%s", holder->name,
                            sc_say_number(c->arena, holder->nodes),
                            lost.bytes > 0 ? say_growth(c, lost)
                                           : "Backward frees their tensors, but the nodes stay in CPU memory",
                            lost.in_tensors && lost.bytes > 0 ? origin : "", end);
    sc_json_add_string(f->numbers, "holder", holder->name);
    *SC_PUSH(c->arena, &f->facts.memory.holders) = holder->name;
    sc_json_add_number(f->numbers, "graph_nodes_per_step", holder->nodes);
    f->suggestion = sc_format(c->arena,
                              "Give `%s` the value without its graph: `.item()` for a number, `.detach()` for a "
                              "tensor. Drop `retain_graph=True` unless the graph is used twice.",
                              holder->name);
    f->expected_effect = "Memory stays level from step to step.";
    return claim(c, f, lost);
}

static const char *leak_remedy(const sc_case *c, const sc_memory_holder *holder, leak lost) {
    if (holds_views(holder))
        return sc_format(c->arena,
                         "Give `%s` a copy (`.clone()`, or `.copy()` of an array), so that the base is freed. Limit "
                         "its size too, if it grows for the whole run.",
                         holder->name);
    if (holder)
        return sc_format(c->arena, "Empty `%s` or limit its size, or keep a running sum in place of every value.",
                         holder->name);
    if (sc_case_memory(c)->collector_is_off)
        return "Python's garbage collector is off, so reference cycles are never freed. Call `gc.collect()` every few "
               "steps, or break the cycle.";
    return lost.in_tensors ? "Follow that tensor to what keeps it: a hook, a closure, a cache, or a library's logger "
                             "or metric that is never reset."
                           : "Look for Python objects that pile up, and for a library's cache that grows with each new "
                             "input shape; limit its size, or pad batches to a few shapes.";
}

static bool check_memory_leak(const sc_case *c, sc_finding *f) {
    leak lost = find_leak(c);
    const sc_memory_holder *holder = data_holder(c, lost.bytes, graph_holder(c) ? 0.5 : 0.2);
    if ((!lost.in_tensors && lost.bytes < smallest_host_leak) || (graph_holder(c) && !holder))
        return false;
    if (holds_views(holder))
        blame_stores(c, f, holder);
    const char *origin = say_origin(c, f, lost), *end = project(c, f, lost);
    blame_stores(c, f, holder);
    const char *held = holder ? sc_format(c->arena, "`%s` holds on to %s more each step.", holder->name,
                                          sc_say_bytes(c->arena, holder->bytes))
                              : "No variable or attribute of yours was seen to hold it.";
    if (holds_views(holder))
        held = sc_format(c->arena, "%s It is given views of only %s, but a view keeps its whole base alive.", held,
                         sc_say_bytes(c->arena, holder->viewed));
    f->title = "Memory grows with every step";
    f->evidence = sc_format(c->arena, "%s%s. %s%s", say_growth(c, lost), origin, held, end);
    sc_json_add_string(f->numbers, "holder", holder ? holder->name : NULL);
    f->suggestion = leak_remedy(c, holder, lost);
    f->expected_effect = holds_views(holder) ? sc_format(c->arena, "With copies, it grows by %s a step.",
                                                         sc_say_bytes(c->arena, holder->viewed))
                                             : "Memory stays level from step to step.";
    return claim(c, f, lost);
}

static bool check_worker_memory_growth(const sc_case *c, sc_finding *f) {
    const sc_memory_rank *rank = sc_case_memory(c);
    leak lost = {growth_of(c, WORKERS), false, true};
    if (lost.bytes < smallest_host_leak / 4 || lost.bytes * (double)rank->steps.count < smallest_worker_total)
        return false;
    const sc_memory_step *last = &rank->steps.items[rank->steps.count - 1];
    f->title = "The memory of the DataLoader's workers grows";
    f->evidence = sc_format(
        c->arena, "The private memory of the DataLoader's workers grows by %s a step, to %s in the %lld of them.%s",
        sc_say_bytes(c->arena, lost.bytes), sc_say_bytes(c->arena, last->worker_bytes), (long long)last->workers,
        project(c, f, lost));
    sc_json_add_int(f->numbers, "workers", last->workers);
    f->where = rank->loader_at;
    f->suggestion = "A forked worker copies each page of Python objects that it reads. Keep the dataset's records in a "
                    "NumPy array, a tensor or one serialized buffer, not in a list of dicts or strings, and cache "
                    "nothing in `__getitem__`.";
    f->expected_effect = "Workers share the dataset. As it is, copying ends only when each has a whole copy.";
    return claim(c, f, lost);
}

/* There are only two readings, and a larger last batch raises the second. So the growth must be much of the peak. */
static double device_growth(const sc_process *lead) {
    const sc_device_memory_fact *first = &lead->facts.device_memory_at_start, *last = &lead->facts.device_memory;
    double growth = last->allocated - first->allocated;
    double peak = last->peak_allocated_max;
    double peak_growth = peak - first->peak_allocated_max;
    return growth >= smallest_device_share * peak && peak_growth <= 1.25 * growth ? growth : 0;
}

static bool is_large(sc_growth grown) {
    return grown.steps >= SC_FEWEST_TREND_STEPS &&
           grown.bytes >= fmax(smallest_growth, fmin(grown.steps * smallest_growth_per_step, ample_growth));
}

/* Cheap counters cannot tell a leak from a cache that is still filling, so this is a prior, and the advice is to
 * measure. */
static bool check_counters(const sc_case *c, sc_finding *f) {
    sc_growth grown = {device_growth(c->lead), c->evidence->counted_steps};
    bool is_device = grown.bytes >= smallest_device_growth;
    if (!is_device)
        grown = sc_trend_resident_growth(c->evidence, true);
    if (!is_device && !is_large(grown) && c->folded) /* it may have begun late */
        grown = sc_trend_resident_growth(c->evidence, false);
    double growth = grown.bytes, steps = grown.steps;
    if (!is_large(grown))
        return false;
    sc_finding_prior(f, 0.9, "No faster, but a long run no longer runs out of memory.");
    f->title = "Memory grows from step to step";
    f->evidence = sc_format(c->arena, "%s grew by %s over %.0f steps, %s a step.",
                            is_device ? "The memory allocated on the GPU" : "Resident memory",
                            sc_say_bytes(c->arena, growth), steps, sc_say_bytes(c->arena, growth / steps));
    sc_finding_number(f, "growth_mib_per_step", growth / steps / MIB);
    f->suggestion = "Run `stepscope memory profile` on the same command. It tells a leak from a cache, and names the "
                    "line that allocates and the variable that holds on to the memory.";
    return true;
}

const sc_rule sc_leak_rules[] = {
    {"retained_graph", SC_HAS_MEMORY_TREND, check_retained_graph, "memory", SC_RISK_LOW,
     "Gradients no longer flow through a detached value.", .each_rank = true, .is_leak = true,
     .trigger = "A variable holds more autograd nodes with every step.",
     .fix = "Store `.item()` or `.detach()` of the value instead."},
    {"memory_leak", SC_HAS_MEMORY_TREND, check_memory_leak, "memory", SC_RISK_LOW,
     "A buffer that is emptied each epoch, or has a size limit, looks like a leak until then; a larger --steps covers "
     "more.",
     .each_rank = true, .is_leak = true,
     .trigger = "Tensor memory grows steadily by 16 KiB per step or more, or the process's heap by 256 KiB per step.",
     .fix = "Empty the variable that holds the memory, or limit its size. If it holds small views of large tensors, "
            "store copies."},
    {"worker_memory_growth", SC_HAS_MEMORY_TREND, check_worker_memory_growth, "memory", SC_RISK_LOW,
     "The samples must come out the same.", .each_rank = true, .is_leak = true,
     .trigger =
         "The private memory of the DataLoader's workers grows steadily, by at least 64 KiB per step and 8 MiB in all.",
     .fix = "Keep the dataset's records in an array, a tensor or one buffer, rather than in many Python objects."},
    {"memory_leak", SC_HAS_STEPS, check_counters, "memory", SC_RISK_NONE, "Measuring changes nothing.", .is_leak = true,
     .trigger =
         "General advice. Over at least 20 steps, resident memory climbs steadily by 32 MiB and 64 KiB per step, or by "
         "256 MiB. Or GPU memory grows by that much, by at least 128 MiB, and by a quarter of its peak.",
     .fix = "Run `stepscope memory profile`, which names the line that allocates the memory and the variable that "
            "holds it."},
    {0},
};
