/* Memory that grows with every step. Only what is allocated counts: what an allocator has cached is never a leak. */
#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "findings/memory/growth.h"
#include "findings/memory/rule.h"

enum { FEWEST_STEPS = 7, FEWEST_STEPS_AFTER_RUNNING_OUT = 4, KIB = 1024, MIB = KIB * KIB };
/* For each step. Below these, a hundred thousand steps lose a few gigabytes at most, or the measure is too noisy. */
static const double smallest_tensor_leak = 16 * KIB, smallest_host_leak = 256 * KIB;
static const double smallest_worker_total = 8 * MIB;

typedef enum { TENSORS, FORWARD_INCREASE, HEAP, WORKERS } measure;

bool sc_memory_can_show_growth(const sc_memory_profile *run, const sc_memory_rank *rank) {
    return rank->steps.count >= (run->ran_out ? FEWEST_STEPS_AFTER_RUNNING_OUT : FEWEST_STEPS);
}

/* From the second step on, since the first makes what training needs for good. */
static sc_doubles series_of(const sc_memory_case *c, measure wanted) {
    sc_doubles series = {0};
    for (size_t i = 1; sc_memory_can_show_growth(c->run, c->rank) && i < c->rank->steps.count; i++) {
        const sc_memory_step *step = &c->rank->steps.items[i];
        double before = step[-1].after[SC_AFTER_CLEAR_GRADIENTS].allocated;
        const double values[] = {step->after[SC_AFTER_CLEAR_GRADIENTS].allocated,
                                 step->after[SC_AFTER_FORWARD].allocated - before, step->heap, step->worker_bytes};
        *SC_PUSH(c->arena, &series) = values[wanted];
    }
    return series;
}

static double growth_of(const sc_memory_case *c, measure wanted) {
    sc_doubles series = series_of(c, wanted);
    return sc_steady_growth(series.items, series.count);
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
static double tensor_growth(const sc_memory_case *c) {
    sc_doubles levels = series_of(c, TENSORS);
    double growth = c->run->is_resident_memory ? 0 : sc_steady_growth(levels.items, levels.count);
    growth -= c->rank->recorder_growth;
    if (growth < smallest_tensor_leak)
        return 0;
    if (tensors_multiply(c->rank))
        return growth;
    for (size_t i = 1; i < levels.count; i++)
        if (levels.items[i] < levels.items[i - 1])
            return 0;
    return growth_of(c, FORWARD_INCREASE) >= growth / 2 ? 0 : growth;
}

static const sc_memory_holder *graph_holder(const sc_memory_case *c) {
    const sc_memory_holder *largest = NULL;
    SC_EACH (holder, &c->rank->growing_holders)
        if (holder->nodes > 0 && (!largest || holder->nodes > largest->nodes))
            largest = holder;
    return sc_memory_can_show_growth(c->run, c->rank) ? largest : NULL;
}

/* The holder of plain data that explains at least this part of the growth. */
static const sc_memory_holder *data_holder(const sc_memory_case *c, double growth, double part) {
    SC_EACH (holder, &c->rank->growing_holders)
        if (holder->nodes <= 0)
            return holder->bytes >= part * growth ? holder : NULL;
    return NULL;
}

typedef struct {
    double bytes; /* for each step */
    bool in_tensors, in_main_memory;
} leak;

/* Adds the numbers, and returns the sentence on when memory runs out. */
static const char *project(const sc_memory_case *c, sc_finding *finding, leak lost) {
    const sc_memory_rank *rank = c->rank;
    /* The ranks of a run are on one machine, and are taken to leak alike. */
    double room = lost.in_main_memory ? rank->host_room / (double)c->run->ranks.count : rank->room;
    double step = lost.bytes > 0 ? (double)rank->room_step + ceil(room / lost.bytes) : NAN;
    step = c->run->ran_out ? (double)rank->steps.count : step;
    finding->score = lost.bytes * (double)rank->steps.count / c->peak;
    sc_json_add_number(finding->numbers, "growth_mib_per_step", lost.bytes / MIB);
    sc_json_add_number(finding->numbers, "out_of_memory_step", step);
    if (!isfinite(step))
        return "";
    return sc_format(c->arena,
                     c->run->ran_out ? " Memory ran out in step %s."
                                     : " At this rate, what is free now runs out at about step %s.",
                     sc_say_number(c->arena, step));
}

static const char *say_origin(const sc_memory_case *c, sc_finding *finding, leak lost) {
    if (lost.in_tensors)
        sc_memory_blame(c, finding, &c->rank->growing_lines, SC_MEMORY_PART_COUNT);
    const sc_place *place = finding->where.items;
    return place ? sc_format(c->arena, ", most of it allocated at %s:%d", sc_path_name(place->file), place->line) : "";
}

static const char *say_growth(const sc_memory_case *c, leak lost) {
    return sc_format(c->arena, "%s by %s a step", lost.in_tensors ? "Tensor memory grows" : "Main memory grows",
                     sc_say_bytes(c->arena, lost.bytes));
}

static leak find_leak(const sc_memory_case *c) {
    double tensors = tensor_growth(c), heap = growth_of(c, HEAP);
    if (tensors > 0 && (c->run->on_accelerator || tensors >= heap))
        return (leak){tensors, true, !c->run->on_accelerator};
    return (leak){heap, false, true};
}

static bool check_retained_graph(const sc_memory_case *c, sc_finding *finding) {
    const sc_memory_holder *holder = graph_holder(c);
    if (!holder)
        return false;
    leak lost = find_leak(c);
    const sc_memory_holder *other = data_holder(c, lost.bytes, 0.5);
    if (other)
        lost.bytes = fmax(0, lost.bytes - other->bytes);
    const char *origin = say_origin(c, finding, (leak){.in_tensors = !other}), *end = project(c, finding, lost);
    finding->title = "The autograd graphs of past steps are kept";
    finding->evidence = sc_format(c->arena, "`%s` holds on to %s more autograd nodes with every step. %s%s.%s",
                                  holder->name, sc_say_number(c->arena, holder->nodes),
                                  lost.bytes > 0 ? say_growth(c, lost)
                                                 : "Backward frees their tensors, but the nodes stay in main memory",
                                  lost.in_tensors && lost.bytes > 0 ? origin : "", end);
    sc_json_add_string(finding->numbers, "holder", holder->name);
    sc_json_add_number(finding->numbers, "graph_nodes_per_step", holder->nodes);
    finding->suggestion = sc_format(c->arena,
                                    "Give `%s` the value without its graph: `.item()` for a number, `.detach()` for a "
                                    "tensor. Drop `retain_graph=True` unless the graph is used twice.",
                                    holder->name);
    finding->expected_effect = "Memory stays level from step to step.";
    return true;
}

static const char *leak_remedy(const sc_memory_case *c, const sc_memory_holder *holder, leak lost) {
    if (holder)
        return sc_format(c->arena, "Empty or bound `%s`, or keep a running sum in place of every value.", holder->name);
    if (c->rank->collector_is_off)
        return "Python's garbage collector is off, so reference cycles are never freed. Call `gc.collect()` every few "
               "steps, or break the cycle.";
    return lost.in_tensors ? "Follow that tensor to what keeps it: a hook, a closure, a cache, or a library's logger "
                             "or metric that is never reset."
                           : "Look for Python objects that pile up, and for a library's cache that grows with each "
                             "new input shape; bound it, or pad batches to a few shapes.";
}

static bool check_memory_leak(const sc_memory_case *c, sc_finding *finding) {
    leak lost = find_leak(c);
    const sc_memory_holder *holder = data_holder(c, lost.bytes, graph_holder(c) ? 0.5 : 0.2);
    if ((!lost.in_tensors && lost.bytes < smallest_host_leak) || (graph_holder(c) && !holder))
        return false;
    const char *origin = say_origin(c, finding, lost), *end = project(c, finding, lost);
    const char *held = holder ? sc_format(c->arena, "`%s` holds on to %s more each step.", holder->name,
                                          sc_say_bytes(c->arena, holder->bytes))
                              : "No variable or attribute of yours was seen to hold it.";
    finding->title = "Memory grows with every step";
    finding->evidence = sc_format(c->arena, "%s%s. %s%s", say_growth(c, lost), origin, held, end);
    sc_json_add_string(finding->numbers, "holder", holder ? holder->name : NULL);
    finding->suggestion = leak_remedy(c, holder, lost);
    finding->expected_effect = "Memory stays level from step to step.";
    return true;
}

static bool check_worker_memory_growth(const sc_memory_case *c, sc_finding *finding) {
    const sc_memory_rank *rank = c->rank;
    leak lost = {growth_of(c, WORKERS), false, true};
    if (lost.bytes < smallest_host_leak / 4 || lost.bytes * (double)rank->steps.count < smallest_worker_total)
        return false;
    const sc_memory_step *last = &rank->steps.items[rank->steps.count - 1];
    finding->title = "The loader's workers grow";
    finding->evidence = sc_format(
        c->arena, "The private memory of the loader's workers grows by %s a step, to %s in the %lld of them.%s",
        sc_say_bytes(c->arena, lost.bytes), sc_say_bytes(c->arena, last->worker_bytes), (long long)last->workers,
        project(c, finding, lost));
    sc_json_add_int(finding->numbers, "workers", last->workers);
    finding->where = rank->loader_at;
    finding->suggestion = "A forked worker copies each page of Python objects that it reads. Keep the dataset's "
                          "records in a NumPy array, a tensor or one serialised buffer, not in a list of dicts or "
                          "strings, and cache nothing in `__getitem__`.";
    finding->expected_effect = "Workers share the dataset. As it is, copying ends only when each has a whole copy.";
    return true;
}

const sc_memory_rule sc_memory_growth_rules[] = {
    {"retained_graph", SC_RISK_LOW, "Gradients no longer flow through a detached value.", check_retained_graph},
    {"memory_leak", SC_RISK_LOW,
     "A buffer that is emptied each epoch, or has a bound, looks the same until then; --steps looks further.",
     check_memory_leak},
    {"worker_memory_growth", SC_RISK_LOW, "The samples must come out the same.", check_worker_memory_growth},
    {0},
};
