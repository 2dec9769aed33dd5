/* The rules about the way from the model's output to the loss, in the step graph. */
#include "evidence/graph/causes.h"
#include "findings/rehearsal/words.h"

enum { FURTHEST_LOSS = 512, MOST_FOLLOWED = 32, MOST_COPIES = 8 };

static const char *const elementwise_losses = "mse_loss smooth_l1_loss huber_loss";

static const sc_graph_tensor *given(const sc_step_graph *graph, const sc_graph_event *event, unsigned position) {
    return sc_graph_tensor_at(graph, event, SC_TENSOR_IS_GIVEN, position);
}

static const sc_graph_tensor *result_of(const sc_step_graph *graph, const sc_graph_event *event) {
    const sc_graph_tensor *written = sc_graph_tensor_at(graph, event, SC_TENSOR_IS_WRITTEN, 0);
    return written->event ? written : sc_graph_tensor_at(graph, event, SC_TENSOR_IS_RETURNED, 0);
}

static const char *say_shape(sc_arena *arena, const sc_graph_tensor *tensor) {
    sc_text text = {.arena = arena};
    for (unsigned i = 0; i < tensor->record.dimensions; i++)
        sc_text_format(&text, "%s%u", i ? ", " : "", tensor->record.shape[i]);
    return sc_format(arena, "(%s)", sc_text_string(&text));
}

/* ---- loss_broadcast ---- */

/* Whether all of its result is summed into a loss. A pairwise loss picks from it, masks it or normalises it first. */
static bool is_summed_whole(const sc_step_graph *graph, const sc_graph_event *start) {
    const sc_graph_tensor *followed[MOST_FOLLOWED] = {result_of(graph, start)};
    size_t count = 1;
    double values = sc_graph_values(followed[0]);
    if (values == 1)
        return start->has_backward;
    const sc_graph_event *end = graph->events.items + graph->events.count;
    for (const sc_graph_event *event = start + 1; event < end && event - start < FURTHEST_LOSS; event++) {
        bool uses = false, has_other = false;
        SC_EACH_TENSOR (tensor, graph, event) {
            bool is_followed = false;
            for (size_t i = 0; i < count && (tensor->record.flags & SC_TENSOR_IS_GIVEN); i++)
                is_followed |= &graph->tensors.items[tensor->source] == followed[i];
            uses |= is_followed;
            has_other |=
                !is_followed && (tensor->record.flags & SC_TENSOR_IS_GIVEN) && sc_graph_values(tensor) >= values;
        }
        bool is_loss = sc_graph_is(event, elementwise_losses), reduces = is_loss || sc_graph_is(event, "mean sum");
        bool passes_on = (sc_graph_traits(graph, event) & SC_TRAIT_POINTWISE) || sc_graph_is(event, "_to_copy");
        if (!uses || !sc_graph_goes_forward(event) || !(reduces || passes_on) || (has_other && !is_loss))
            continue;
        if (reduces && sc_graph_values(result_of(graph, event)) == 1 && event->has_backward)
            return true;
        if (count < MOST_FOLLOWED)
            followed[count++] = result_of(graph, event);
    }
    return false;
}

/* Pairs are asked for by indexing on the spot, or between two predictions, or within one tensor. */
static bool broadcasts_by_mistake(const sc_step_graph *graph, const sc_graph_event *event, const sc_frame *site) {
    const sc_graph_tensor *left = given(graph, event, 0), *right = given(graph, event, 1);
    double values = sc_graph_values(left);
    if (!sc_graph_is(event, "add sub mul div") || values < 2 || values != sc_graph_values(right) ||
        left->record.dimensions == right->record.dimensions || sc_graph_values(result_of(graph, event)) <= values)
        return false;
    bool is_spelt_out = sc_contains(site->source, "None") || sc_contains(site->source, "unsqueeze");
    bool is_held =
        graph->storages.items[left->record.storage].held || graph->storages.items[right->record.storage].held;
    return site->function->is_user_code && !is_spelt_out && !is_held && left->record.storage != right->record.storage &&
           !(sc_graph_maker(graph, left)->has_backward && sc_graph_maker(graph, right)->has_backward);
}

static bool check_broadcast(const sc_case *c, sc_finding *f) {
    const sc_step_graph *graph = &c->rehearsal->graph;
    const sc_rehearsed *rank = sc_case_rehearsed(c);
    SC_EACH_EVENT (event, graph) {
        const sc_graph_tensor *left = given(graph, event, 0), *right = given(graph, event, 1);
        const sc_frame *frames = rank->process->frames.items;
        bool in_function = (event->record.flags & SC_GRAPH_EXPANDS_BOTH) &&
                           left->record.storage != right->record.storage &&
                           sc_origin_is_in(frames[event->frame].function->origin, "torch/nn/functional.py");
        if (!sc_graph_goes_forward(event) ||
            !(in_function || broadcasts_by_mistake(graph, event, sc_graph_site(rank->process, event->frame))) ||
            !is_summed_whole(graph, event))
            continue;
        const char *all = say_shape(c->arena, in_function ? left : result_of(graph, event));
        sc_finding_add_calls(c, f, rank, event->frame);
        sc_json_add_string(f->numbers, "operator", event->name);
        sc_json_add_string(f->numbers, "shape", all);
        f->title = "The loss compares every prediction with every target";
        f->evidence = sc_format(
            c->arena, "%s%s are broadcast to %s, and all of that is summed into the loss.",
            in_function
                ? sc_format(c->arena, "The input and the target of `%s`", frames[event->frame].function->name)
                : sc_format(c->arena, "The shapes %s and %s", say_shape(c->arena, left), say_shape(c->arena, right)),
            sc_say_at(c, rank, event->frame), all);
        f->suggestion =
            "Give both the same shape, for example with `.squeeze(1)` on the one that has a dimension of 1.";
        f->expected_effect = "Each prediction learns its own target, and not the mean of the batch.";
        return true;
    }
    return false;
}

/* ---- softmax_twice ---- */

/* The softmax or sigmoid that made a value, by way of copies; or NULL. */
static const sc_graph_event *squashing_of(const sc_step_graph *graph, const sc_graph_event *event) {
    for (int copies = 0; copies < MOST_COPIES; copies++) {
        event = sc_graph_maker(graph, given(graph, event, 0));
        if (sc_graph_is(event, "_softmax sigmoid"))
            return event->has_backward ? event : NULL;
        if (!sc_graph_is(event, "_to_copy clone index index_select constant_pad_nd"))
            break;
    }
    return NULL;
}

static const char *name_of(const sc_graph_event *squashing) {
    return sc_graph_is(squashing, "sigmoid") ? "sigmoid" : "softmax";
}

/* If the event is part of a loss, the operator in that which takes logits or their like, and its function's name. */
static const sc_graph_event *taker_of_logits(const sc_rehearsed *rank, const sc_step_graph *graph,
                                             const sc_graph_event *event, const char **name) {
    const sc_function *function = rank->process->frames.items[event->frame].function;
    const sc_graph_event *maker = sc_graph_maker(graph, given(graph, event, 0));
    *name = sc_origin_is_in(function->origin, "torch/nn/functional.py") ? function->name : "log_softmax";
    if (sc_graph_is(event, "binary_cross_entropy log") && sc_graph_is(maker, "sigmoid _softmax")) {
        *name = name_of(maker);
        return maker;
    }
    if (sc_graph_is(event, "logsumexp") && sc_origin_is_in(function->origin, "torch/distributions")) {
        *name = "logits=";
        return event;
    }
    return sc_graph_is(event, "_log_softmax binary_cross_entropy_with_logits nll_loss_forward nll_loss2d_forward")
               ? event
               : NULL;
}

static bool check_twice(const sc_case *c, sc_finding *f) {
    const sc_step_graph *graph = &c->rehearsal->graph;
    const sc_rehearsed *rank = sc_case_rehearsed(c);
    SC_EACH_EVENT (event, graph) {
        const char *taker;
        const sc_graph_event *second = event->has_backward ? taker_of_logits(rank, graph, event, &taker) : NULL;
        const sc_graph_event *first = second ? squashing_of(graph, second) : NULL;
        if (!first)
            continue;
        bool takes_logarithms = sc_graph_is(second, "nll_loss_forward nll_loss2d_forward");
        const char *name = name_of(first);
        uint32_t module = graph->calls.items[first->call].module;
        const sc_graph_module *layer = &graph->modules.items[module];
        bool is_layer = sc_equal(layer->type, "Softmax") || sc_equal(layer->type, "Sigmoid");
        sc_finding_add_stack(c, f, rank, is_layer ? layer->frame : 0);
        sc_finding_add_stack(c, f, rank, first->frame);
        sc_finding_add_calls(c, f, rank, second->frame);
        sc_json_add_string(f->numbers, "first", name);
        sc_json_add_string(f->numbers, "second", taker);
        f->title = sc_format(c->arena, "The loss takes %s, and is given probabilities",
                             takes_logarithms ? "log-probabilities" : "logits");
        f->evidence = sc_format(
            c->arena, "The result of the %s%s goes into `%s`%s, which expects %s.", name,
            is_layer && layer->parent ? sc_format(c->arena, " `%s`", layer->name) : sc_say_at(c, rank, first->frame),
            taker, sc_say_at(c, rank, second->frame), takes_logarithms ? "log-probabilities" : "logits");
        f->suggestion =
            takes_logarithms
                ? "Use `log_softmax` there, or give `cross_entropy` the logits."
                : sc_format(c->arena, "Give the loss the logits from before the %s, and apply that only to predict.",
                            name);
        f->expected_effect = "The loss can fall towards zero, and confident mistakes get a gradient.";
        return true;
    }
    return false;
}

const sc_rule sc_loss_graph_rules[] = {
    {"loss_broadcast", SC_HAS_LOSS_GRAPH, check_broadcast, "numbers", SC_RISK_MEDIUM,
     "Any fix changes what the model learns.", .is_fault = true,
     .trigger = "Shapes such as (N, 1) and (N) are broadcast against each other, and the whole result is summed into "
                "the loss.",
     .fix = "Give the prediction and the target the same shape.",
     .not_reported = "Pairwise results that the line asks for with `None` or `unsqueeze`, or that are masked or "
                     "indexed afterwards."},
    {"softmax_twice", SC_HAS_LOSS_GRAPH, check_twice, "numbers", SC_RISK_MEDIUM,
     "Code that reads the model's output must then apply it.", .is_fault = true,
     .trigger = "The output of a softmax or a sigmoid goes into a function that takes logits, or into `nll_loss`.",
     .fix = "Give the loss the logits, and apply the softmax or sigmoid only to predict.",
     .not_reported = "Attention weights, and `log_softmax` before `cross_entropy`."},
    {0},
};
