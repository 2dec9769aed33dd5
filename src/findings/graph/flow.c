/* Rules about work whose result is not needed, or is there already. */
#include <math.h>

#include "base/text.h"
#include "evidence/graph/arithmetic.h"
#include "findings/graph/parts.h"
#include "findings/steps/blame.h"

enum { LONGEST_WAY_TO_LOSS = 12, MOST_NAMED = 3 };
static const double least_share = 0.03, least_ignored = 0.5;

/* The last step's results may still be used, so the earlier ones speak for it. */
static double weight_of(const sc_step_graph *graph, const sc_graph_event *event) {
    return graph->steps == 1 ? 1 : event->step == graph->steps ? 0 : graph->steps / (graph->steps - 1.0);
}

static double *unused_results(const sc_case *c) {
    const sc_step_graph *graph = &c->model->graph;
    double *parts = sc_parts_new(c);
    SC_EACH_EVENT (event, graph)
        if (event->pass == SC_PASS_FORWARD || event->pass == SC_PASS_BETWEEN)
            parts[sc_graph_index(graph, event)] = event->unused_part * weight_of(graph, event);
    return parts;
}

/* By value: how many operators that have a backward pass were given it. */
static const uint32_t *count_uses(const sc_step_graph *graph) {
    uint32_t *uses = SC_NEW_ARRAY(graph->arena, uint32_t, graph->tensors.count);
    SC_EACH_EVENT (event, graph)
        SC_EACH_TENSOR (tensor, graph, event)
            uses[tensor->source] += event->has_backward && sc_graph_goes_forward(event);
    return uses;
}

/* Goes back from a loss to the product that made its scores, if they serve nothing else on the way. */
static size_t trace_scores(const sc_step_graph *graph, const uint32_t *uses, const sc_graph_event *loss,
                           const sc_graph_event **way) {
    const sc_graph_tensor *scores = sc_graph_tensor_at(graph, loss, SC_TENSOR_IS_GIVEN, 0);
    double classes = scores->record.dimensions > 1 ? scores->record.shape[1] : 0;
    for (size_t count = 0; count < LONGEST_WAY_TO_LOSS && scores->source && uses[scores->source] == 1;) {
        const sc_graph_event *maker = way[count++] = sc_graph_maker(graph, scores);
        if (sc_graph_product_at(maker) >= 0)
            return sc_graph_length(sc_graph_result(graph, maker), 0) == classes ? count : 0;
        if (!(sc_graph_traits(graph, maker) & SC_TRAIT_POINTWISE) && !sc_graph_is(maker, "_log_softmax _to_copy clone"))
            break;
        scores = sc_graph_tensor_at(graph, maker, SC_TENSOR_IS_GIVEN, 0);
    }
    return 0;
}

static double *ignored_rows(const sc_case *c, double *ignored) {
    const sc_step_graph *graph = &c->model->graph;
    const uint32_t *uses = count_uses(graph);
    double *parts = sc_parts_new(c), losses = 0, sum = 0;
    SC_EACH_EVENT (event, graph) {
        const sc_graph_event *way[LONGEST_WAY_TO_LOSS];
        bool is_loss = event->has_backward && sc_graph_is(event, "nll_loss_forward nll_loss2d_forward");
        size_t count = is_loss ? trace_scores(graph, uses, event, way) : 0;
        for (size_t i = 0; i < count; i++)
            parts[sc_graph_index(graph, way[i])] = event->record.ignored_share;
        parts[sc_graph_index(graph, event)] += count ? event->record.ignored_share : 0;
        losses += count > 0;
        sum += count ? event->record.ignored_share : 0;
    }
    *ignored = losses ? sum / losses : 0;
    sc_parts_add_backward(c, parts);
    return *ignored >= least_ignored ? parts : sc_parts_new(c);
}

static bool is_unused(const sc_graph_event *event) {
    return event->unused_part == 1;
}

static bool is_constant(const sc_graph_event *event) {
    return event->is_constant;
}

static bool check_discarded(const sc_case *c, sc_finding *f) {
    const sc_step_graph *graph = &c->model->graph;
    double ignored, *unused = unused_results(c), *rows = ignored_rows(c, &ignored);
    double *parts = sc_parts_share(c, rows) > sc_parts_share(c, unused) ? rows : unused;
    if (!sc_finding_claim_parts(c, f, parts, least_share))
        return false;
    const sc_graph_event *heaviest = sc_parts_heaviest(c, parts);
    const char *shape = sc_say_shape(c->arena, sc_graph_result(graph, heaviest));
    const char *module = sc_finding_say_module(c, f, heaviest);
    sc_json_add_string(f->numbers, "shape", shape);
    sc_finding_number(f, "ignored_share", parts == rows ? ignored : NAN);
    if (parts == rows) {
        f->title = "Logits are computed for rows that the loss ignores";
        f->evidence = sc_format(c->arena,
                                "The loss ignores %s of its rows. Their part of the logits, which are %s%s, takes %s "
                                "with its backward pass.",
                                sc_say_share(c->arena, ignored), shape, module, sc_case_say_share(c, f->score));
        f->suggestion = "Keep only the rows whose label is not `ignore_index`, before the last layer: "
                        "`hidden[labels != ignore_index]`.";
        f->risk_note =
            "Metrics that read the other rows' logits must change too, and the mask makes the CPU wait for the GPU.";
        f->facts.graph.obstacle = "it needs more than a mechanical edit";
        return true;
    }
    sc_finding_note_lines(c, f, is_unused);
    f->title = "A result is computed and never used";
    f->evidence = sc_format(
        c->arena,
        "Results that reach no loss, are not read and are not kept take %s. The costliest is %s, from `%s`%s.",
        sc_case_say_share(c, f->score), shape, heaviest->name, module);
    f->suggestion = "Do not compute it in training, or compute it only in the steps that use it.";
    return true;
}

static bool check_constant(const sc_case *c, sc_finding *f) {
    const sc_step_graph *graph = &c->model->graph;
    double *parts = sc_parts_new(c);
    SC_EACH_EVENT (event, graph)
        parts[sc_graph_index(graph, event)] = event->is_constant;
    if (!sc_finding_claim_parts(c, f, parts, least_share))
        return false;
    const sc_graph_event *heaviest = sc_parts_heaviest(c, parts);
    const char *shape = sc_say_shape(c->arena, sc_graph_result(graph, heaviest));
    sc_json_add_string(f->numbers, "shape", shape);
    sc_finding_note_lines(c, f, is_constant);
    if (c->facts->autocasts.count)
        f->facts.graph.obstacle = "under autocast, a kept result could have the wrong dtype for another caller";
    f->title = "A constant is built again in every step";
    f->evidence = sc_format(c->arena,
                            "Results that depend on neither the batch nor a parameter, and were the same in %u steps, "
                            "take %s. The costliest is %s, from `%s`%s.",
                            graph->steps, sc_case_say_share(c, f->score), shape, heaviest->name,
                            sc_finding_say_module(c, f, heaviest));
    f->suggestion =
        "Compute it once and keep it, with `register_buffer(..., persistent=False)`, or once for each shape "
        "if its size varies.";
    return true;
}

/* The outermost modules all of whose parameters with a gradient are untrained. */
static sc_strings untrained_modules(const sc_case *c, double *tensors) {
    const sc_step_graph *graph = &c->model->graph;
    enum { UNTRAINED = 1, TRAINED = 2 };
    unsigned *holds = SC_NEW_ARRAY(c->arena, unsigned, graph->modules.count);
    for (size_t i = 1; i < graph->storages.count; i++) {
        const sc_graph_storage *storage = &graph->storages.items[i];
        holds[storage->module] |= c->model->is_untrained[i]              ? UNTRAINED
                                  : storage->held & SC_HELD_BY_OPTIMIZER ? TRAINED
                                                                         : 0;
        *tensors += c->model->is_untrained[i];
    }
    for (size_t i = graph->modules.count - 1; i; i--)
        holds[graph->modules.items[i].parent] |= holds[i];
    sc_strings names = {0};
    for (uint32_t i = 1, tried = 0; i < graph->modules.count && names.count <= MOST_NAMED && tried < 64; i++) {
        uint32_t parent = graph->modules.items[i].parent;
        if (holds[i] != UNTRAINED || (parent && holds[parent] == UNTRAINED))
            continue;
        sc_strings_add_once(c->arena, &names, sc_format(c->arena, "`%s`", sc_case_module_name(c, i)));
        tried++;
    }
    if (names.count > MOST_NAMED)
        names.items[MOST_NAMED] = "others";
    return names;
}

/* What DDP, FSDP or DeepSpeed then do with a trained parameter's gradient is not the script's to change. */
static bool computes_gradient(const sc_case *c, const sc_graph_event *event) {
    return event->pass == SC_PASS_BACKWARD &&
           (event->record.node >= 0 || c->model->is_untrained[event->record.accumulates]);
}

/* Freezing takes every parameter that no optimizer holds, and with it its gradient. */
static const char *obstacle_to_freezing(const sc_case *c, double untrained) {
    const sc_step_graph *graph = &c->model->graph;
    bool *is_idle_gradient = SC_NEW_ARRAY(c->arena, bool, graph->storages.count);
    if (!untrained)
        return "it is an input that requires the gradient, and no parameter";
    if (c->facts->ddp.noted.seen)
        return "parameters must be frozen before DDP wraps them";
    SC_EACH_EVENT (event, graph) {
        uint32_t leaf = event->record.accumulates, held = graph->storages.items[leaf].held;
        if ((held & (SC_HELD_AS_PARAMETER | SC_HELD_BY_OPTIMIZER)) == SC_HELD_AS_PARAMETER &&
            !c->model->is_untrained[leaf])
            return "a parameter that no optimizer holds is updated, or has its gradient read";
        SC_EACH_TENSOR (tensor, graph, event) {
            uint32_t storage = tensor->record.storage;
            is_idle_gradient[storage] |=
                storage && c->model->is_untrained[leaf] && !(tensor->record.flags & SC_TENSOR_IS_GIVEN);
            if (is_idle_gradient[storage] && sc_graph_is(event, "linalg_vector_norm norm _foreach_norm"))
                return "those gradients count in a norm, so freezing would change how the others are clipped";
        }
    }
    return NULL;
}

static bool check_backward(const sc_case *c, sc_finding *f) {
    const sc_step_graph *graph = &c->model->graph;
    double *parts = sc_parts_new(c), tensors = 0;
    SC_EACH_EVENT (event, graph)
        if (computes_gradient(c, event))
            parts[sc_graph_index(graph, event)] = event->unused_part * weight_of(graph, event);
    if (!sc_finding_claim_parts(c, f, parts, least_share))
        return false;
    sc_strings modules = untrained_modules(c, &tensors);
    const char *module = sc_finding_say_module(c, f, sc_parts_heaviest(c, parts));
    sc_finding_number(f, "untrained_tensors", tensors);
    f->facts.graph.obstacle = obstacle_to_freezing(c, tensors);
    sc_finding_note_models(c, f);
    sc_finding_note_files(c, f);
    f->title = "Gradients are computed that no optimizer uses";
    if (modules.count) {
        f->evidence = sc_format(c->arena,
                                "Gradients that reach no trained parameter take %s. %.0f parameters in %s require a "
                                "gradient, and are in no optimizer.",
                                sc_case_say_share(c, f->score), tensors, sc_strings_join(c->arena, &modules, ", "));
        f->suggestion = "If they are meant to stay as they are, freeze them with `requires_grad_(False)`. If not, give "
                        "them to the optimizer.";
    } else {
        f->evidence =
            sc_format(c->arena, "Gradients that reach no trained parameter and are never read take %s, most of all%s.",
                      sc_case_say_share(c, f->score), *module ? module : " outside the modules");
        f->suggestion =
            "Run what comes before the first trained layer under `torch.no_grad()`, or do not let its input "
            "require a gradient.";
    }
    return true;
}

const sc_rule sc_flow_rules[] = {
    {"discarded_output", SC_HAS_GRAPH | SC_HAS_WHOLE_FLOW, check_discarded, "compute", SC_RISK_LOW,
     "Only a few steps were profiled, so another step may use the result. Any dropout or batch normalization in that "
     "code has side effects.",
     .explains = "hot_line padding_waste",
     .trigger = "Results that reach no loss, and are neither read nor kept, take 3% of the time or more. Or a loss "
                "ignores at least half of its rows, and those rows take 3% in the last layer and the loss.",
     .fix = "Do not compute the result, or select the rows that count before the last layer."},
    {"rebuilt_constant", SC_HAS_GRAPH | SC_HAS_LATER_STEPS, check_constant, "compute", SC_RISK_LOW,
     "Only a few steps were compared: the result may depend on something that changes rarely, such as a length.",
     .explains = "hot_line padding_waste",
     .trigger = "Results that are computed the same way in every step, from only numbers and unchanging buffers, take "
                "3% of the time or more.",
     .fix = "Compute the result once, and keep it as a buffer."},
    {"needless_backward", SC_HAS_GRAPH | SC_HAS_WHOLE_FLOW, check_backward, "compute", SC_RISK_LOW,
     "Clipping by norm no longer counts those gradients, and layers that are trained later must be unfrozen again.",
     .explains = "padding_waste",
     .trigger = "3% of the time or more goes to gradients that reach only parameters which no optimizer holds and "
                "nothing updates, or inputs whose gradient nothing reads.",
     .fix = "Freeze those parameters with `requires_grad_(False)`, or run that part under `torch.no_grad()`."},
    {0},
};
