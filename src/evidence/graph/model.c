#include "evidence/graph/model.h"

#include <math.h>

#include "base/text.h"
#include "evidence/graph/arithmetic.h"
#include "evidence/graph/causes.h"
#include "evidence/graph/flow.h"
#include "evidence/graph/times.h"
#include "evidence/stacks/samples.h"

static const double longest_line_gap_s = 200e-6; /* a longer one may be any line's between its two operators */
static const double longest_small_kernel_s = 100e-6;
static const double most_gil_share = 0.2;
static const double least_noted_share = 0.05, largest_quiet_factor = 2;

void sc_model_cost_add(sc_model_cost *to, const sc_model_cost *more) {
    for (size_t pass = 0; pass < SC_COUNT(to->seconds); pass++)
        to->seconds[pass] += more->seconds[pass];
    to->flops += more->flops;
}

static bool is_compiled(const sc_graph_event *event) {
    return event->record.kind == SC_GRAPH_COMPILED ||
           (event->record.kind == SC_GRAPH_NODE && (event->record.flags & SC_GRAPH_IS_COMPILED));
}

static void charge(sc_model_cost *cost, const sc_graph_event *event, double seconds) {
    cost->seconds[event->pass <= SC_PASS_RECOMPUTE ? event->pass : SC_PASS_FORWARD] += seconds;
    cost->flops += is_compiled(event) ? NAN : sc_graph_is_uncounted(event) ? 0 : event->flops;
}

/* A call counts once for each module that holds its own, and for each that it was made from. */
static void sum_modules(sc_model *model) {
    const sc_step_graph *graph = &model->graph;
    sc_model_cost *own = SC_NEW_ARRAY(graph->arena, sc_model_cost, graph->calls.count);
    size_t *charged_for = SC_NEW_ARRAY(graph->arena, size_t, graph->modules.count);
    model->rows = SC_NEW_ARRAY(graph->arena, sc_model_row, graph->modules.count);
    for (size_t i = 0; i < graph->modules.count; i++)
        model->rows[i].module = &graph->modules.items[i];
    SC_EACH_EVENT (event, graph)
        if (event->pass <= SC_PASS_RECOMPUTE)
            charge(&own[event->call], event, sc_graph_seconds(event));
    const sc_graph_call *calls = graph->calls.items;
    for (size_t i = 1; i < graph->calls.count; i++) {
        model->rows[calls[i].module].calls += (double)calls[i].counts / graph->steps;
        model->rows[calls[i].module].own_s += sc_model_cost_seconds(&own[i]);
        for (size_t call = i; call; call = calls[call].caller) {
            for (size_t at = calls[call].module; at && charged_for[at] != i; at = graph->modules.items[at].parent) {
                charged_for[at] = i;
                model->rows[at].was_used |= calls[i].counts || sc_model_cost_seconds(&own[i]) > 0;
                sc_model_cost_add(&model->rows[at].cost, &own[i]);
            }
        }
    }
}

static const sc_frame *user_line(const sc_model *model, uint32_t frame) {
    const sc_frame *frames = model->evidence->lead->frames.items;
    return &frames[frames[frame].user];
}

static int most_costly_first(const void *a, const void *b) {
    const sc_model_line *left = a, *right = b;
    int order = SC_ORDER(sc_model_cost_seconds(&right->cost), sc_model_cost_seconds(&left->cost));
    return order ? order : SC_ORDER(left->heaviest, right->heaviest);
}

static double seconds_on_line(const sc_model *model, const sc_graph_event *event) {
    bool is_sure = event->pass == SC_PASS_BACKWARD || event->gap_s * model->graph.steps <= longest_line_gap_s ||
                   user_line(model, event->line) == user_line(model, event[-1].line);
    return event->work_s + (is_sure ? event->gap_s : 0);
}

/* Counted from 1. */
static size_t number_of_line(const sc_model *model, sc_model_lines *lines, const sc_graph_event *event) {
    for (size_t i = 0; i < lines->count; i++)
        if (sc_frames_share_line(user_line(model, lines->items[i].heaviest->line), user_line(model, event->line)))
            return i + 1;
    *SC_PUSH(model->graph.arena, lines) = (sc_model_line){event};
    return lines->count;
}

sc_model_lines sc_model_lines_of(const sc_model *model, const double *parts) {
    const sc_step_graph *graph = &model->graph;
    size_t *found = SC_NEW_ARRAY(graph->arena, size_t, model->evidence->lead->frames.count); /* by stack, from 1 */
    sc_model_lines lines = {0};
    SC_EACH_EVENT (event, graph) {
        bool is_models = event->pass <= SC_PASS_RECOMPUTE || (event->pass == SC_PASS_BETWEEN && event->has_backward);
        double part = parts ? parts[sc_graph_index(graph, event)] : is_models;
        if (part <= 0 || !user_line(model, event->line)->function->is_user_code)
            continue;
        if (!lines.count || !found[event->line])
            found[event->line] = number_of_line(model, &lines, event);
        sc_model_line *line = &lines.items[found[event->line] - 1];
        charge(&line->cost, event, part * seconds_on_line(model, event));
        line->heaviest = event->work_s > line->heaviest->work_s ? event : line->heaviest;
    }
    SC_SORT(&lines, most_costly_first);
    return lines;
}

sc_place sc_model_line_place(const sc_model *model, const sc_model_line *line) {
    const sc_process *process = model->evidence->lead;
    const sc_frame *site = sc_graph_site(process, line->heaviest->frame);
    sc_place place = {0};
    sc_place_of(model->evidence, process, line->heaviest->line, &place);
    place.share = sc_model_cost_seconds(&line->cost) / model->step_s;
    place.inside = site->function->is_user_code ? NULL : sc_function_say(model->graph.arena, site->function);
    return place;
}

bool sc_model_is_small(const sc_model *model, const sc_graph_event *event) {
    double steps = model->graph.steps;
    return sc_graph_is_operator(event) && !(model->on_device && event->work_s * steps > longest_small_kernel_s) &&
           sc_work_is_small(model->on_device, event->bytes * steps, event->flops * steps);
}

const char *sc_model_say_bound(sc_model_bound bound) {
    static const char *const words[] = {"arithmetic", "memory traffic", "launching small operators",
                                        "compiled code and custom kernels"};
    return words[bound];
}

static uint32_t dtype_of(const sc_step_graph *graph, const sc_graph_event *event) {
    return graph->tensors.items[event->tensors ? event->first_tensor : 0].record.dtype;
}

static void sum_arithmetic(sc_model *model) {
    const sc_step_graph *graph = &model->graph;
    double *by_dtype = SC_NEW_ARRAY(graph->arena, double, graph->names.count);
    uint32_t main = 0;
    SC_EACH_EVENT (event, graph) {
        if (event->pass == SC_PASS_ELSEWHERE || event->flops <= 0)
            continue;
        uint32_t dtype = dtype_of(graph, event);
        *(sc_graph_is_uncounted(event) ? &model->uncounted_flops : &model->flops) += event->flops;
        by_dtype[dtype] += event->flops;
        main = by_dtype[dtype] > by_dtype[main] ? dtype : main;
    }
    for (uint32_t i = 1; !main && i < graph->names.count; i++)
        main = graph->names.items[i].peak_per_s > 0 ? i : 0;
    model->dtype = main ? graph->names.items[main].text : NULL;
    model->peak_flops_per_s = graph->names.items[main].peak_per_s > 0 ? graph->names.items[main].peak_per_s : NAN;
}

/* By the roofline: whichever of its arithmetic and its traffic would take longer at the peak. */
static sc_model_bound bound_of(const sc_model *model, const sc_graph_event *event) {
    const sc_step_graph *graph = &model->graph;
    bool is_known = sc_starts_with(event->name, "aten::") || sc_starts_with(event->name, "fsdp::") ||
                    sc_contains(event->name, "c10d");
    if (!sc_graph_is_operator(event) || (!is_known && !sc_model_is_small(model, event)))
        return SC_BOUND_UNSEEN;
    if (sc_model_is_small(model, event))
        return SC_BOUND_LAUNCHES;
    if (event->flops <= 0)
        return sc_work_is_heavy(event->name) ? SC_BOUND_ARITHMETIC : SC_BOUND_MEMORY;
    double peak = graph->names.items[dtype_of(graph, event)].peak_per_s;
    return event->flops * graph->peak_bytes_per_s >= event->bytes * peak ? SC_BOUND_ARITHMETIC : SC_BOUND_MEMORY;
}

static void find_bound(sc_model *model, const sc_device_time *device) {
    double *share = model->bound_share, total_s = 0, compiled_s = 0;
    SC_EACH_EVENT (event, &model->graph) {
        share[bound_of(model, event)] += event->work_s;
        share[SC_BOUND_LAUNCHES] += event->gap_s;
        compiled_s += is_compiled(event) && event->pass != SC_PASS_OPTIMIZER ? event->work_s : 0;
        model->has_compiled |= is_compiled(event);
        model->recomputes |= event->pass == SC_PASS_RECOMPUTE;
    }
    for (sc_phase phase = SC_PHASE_FORWARD; phase <= SC_PHASE_OPTIMIZER && model->on_device; phase++)
        share[SC_BOUND_LAUNCHES] += sc_device_was_seen(device) ? device->idle[phase] * model->step_s : 0;
    for (sc_model_bound bound = 0; bound < SC_BOUNDS; bound++) {
        total_s += share[bound];
        model->bound = share[bound] > share[model->bound] ? bound : model->bound;
    }
    for (sc_model_bound bound = 0; bound < SC_BOUNDS; bound++)
        share[bound] /= fmax(total_s, 1e-12);
    if (compiled_s > least_noted_share * total_s)
        model->flops = model->uncounted_flops = NAN;
    if (model->flops / model->step_s > model->peak_flops_per_s) /* something disturbed its measuring */
        model->peak_flops_per_s = NAN;
    model->utilisation = model->flops / model->step_s / model->peak_flops_per_s;
}

static void add_limits(sc_model *model) {
    sc_arena *arena = model->graph.arena;
    const double *logged = model->logged_s, *window = model->window_s;
    double factor =
        (logged[SC_PHASE_FORWARD] + logged[SC_PHASE_BACKWARD]) / (window[SC_PHASE_FORWARD] + window[SC_PHASE_BACKWARD]);
    if (model->has_compiled)
        *SC_PUSH(arena, &model->limits) =
            "A compiled region is one row of the model: its modules, lines and FLOPs are not checked.";
    else if (model->bound_share[SC_BOUND_UNSEEN] >= 2 * least_noted_share)
        *SC_PUSH(arena, &model->limits) =
            sc_format(arena, "Custom kernels take %s of the model's time, and their FLOPs are not counted.",
                      sc_say_share(arena, model->bound_share[SC_BOUND_UNSEEN]));
    if (isfinite(factor) && (factor > largest_quiet_factor || factor < 1 / largest_quiet_factor))
        *SC_PUSH(arena, &model->limits) = sc_format(arena,
                                                    "The steps of the per-module breakdown took %s times as long as "
                                                    "the measured steps, so its times are rough.",
                                                    sc_say_number(arena, factor));
    if (model->graph.failure)
        *SC_PUSH(arena, &model->limits) =
            sc_format(arena, "The per-module breakdown ended early: %s.", model->graph.failure);
}

/* Returns why there is none, or NULL. */
static const char *read_graph(sc_model *model, const sc_evidence *evidence) {
    sc_arena *arena = evidence->arena;
    if (!evidence->run.settings.inspects)
        return evidence->run.is_hosted  ? "only the command `stepscope profile` profiles the model's modules"
               : evidence->is_recording ? "only `stepscope profile` profiles the model's modules"
                                        : "this run has no per-module breakdown";
    const sc_evidence *from = model->evidence = sc_traced_run(evidence);
    sc_error err;
    if (sc_step_graph_load(from, from->lead, &model->graph, &err) != SC_OK)
        return sc_copy(arena, err.message);
    if (!model->graph.steps)
        return sc_format(arena, "no step was profiled by module (%s)",
                         model->graph.failure        ? model->graph.failure
                         : evidence->window_complete ? "the command did not get that far"
                                                     : "a lower --steps or --seconds would leave some");
    double gil_share = 0;
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++)
        gil_share += evidence->lead->gil_share[phase];
    if (gil_share > most_gil_share)
        return "the model's operators cannot be timed while another thread keeps the GIL";
    if (model->on_device && !model->graph.has_device_times)
        return "the model's operators could not be timed on the GPU";
    sc_graph_find_causes(&model->graph, from->lead);
    SC_EACH_EVENT (event, &model->graph)
        if (event->pass == SC_PASS_BACKWARD || is_compiled(event))
            return NULL;
    return "the steps profiled by module ran no backward pass operator by operator";
}

/* A device's time in `other` is all operators, and the host's is an upper bound on theirs. */
static void find_window(sc_model *model, const sc_evidence *evidence, const sc_device_time *device) {
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++)
        model->window_s[phase] = model->step_s * (!model->on_device ? evidence->ranks.items[0].phase_share[phase]
                                                  : device->source == SC_DEVICE_BY_EVENTS ? device->busy[phase]
                                                                                          : NAN);
}

sc_model *sc_model_load(const sc_evidence *evidence, const sc_device_time *device) {
    sc_model *model = SC_NEW(evidence->arena, sc_model);
    model->on_device = device->source != SC_DEVICE_IS_HOST;
    model->step_s = 1 / evidence->steps_per_s;
    if ((model->absence = read_graph(model, evidence)))
        return model;
    find_window(model, evidence, device);
    sc_graph_count(&model->graph);
    sc_graph_find_times(&model->graph, model->on_device, model->window_s, model->logged_s);
    model->is_untrained = sc_graph_find_unused(&model->graph);
    sc_graph_find_constants(&model->graph);
    sum_modules(model);
    sum_arithmetic(model);
    find_bound(model, device);
    add_limits(model);
    return model;
}
