/* Attention that no fused kernel runs: a product of two activations, a softmax, and a product with the result. */
#include <math.h>

#include "base/text.h"
#include "evidence/graph/arithmetic.h"
#include "evidence/graph/causes.h"
#include "evidence/stacks/calls.h"
#include "findings/graph/parts.h"
#include "findings/steps/blame.h"

enum { LONGEST_CHAIN = 10, FURTHEST_EVENT = 96, FEWEST_POSITIONS = 16 };
static const double least_share = 0.05, least_share_of_scores = 0.03;
static const double least_share_with_dropout = 0.15; /* on the CPU, where no edit helps that keeps the results */

typedef struct {
    const sc_graph_event *events[2 * LONGEST_CHAIN + 1];
    size_t count;
} chain;

static bool keeps_shape(const sc_step_graph *graph, const sc_graph_event *event) {
    return (sc_graph_traits(graph, event) & SC_TRAIT_POINTWISE) ||
           sc_graph_is(event, "_to_copy clone masked_fill where native_dropout");
}

static bool is_product_of_activations(const sc_step_graph *graph, const sc_graph_event *event) {
    SC_EACH_TENSOR (tensor, graph, event)
        if (graph->storages.items[tensor->record.storage].held & SC_HELD_AS_PARAMETER)
            return false;
    return sc_graph_product_at(event) >= 0;
}

/* Through scaling, masks and casts. A mask may be as large as the scores, so each way is tried. */
static bool find_scores(const sc_step_graph *graph, const sc_graph_event *from, double values, chain *way, int *tries) {
    SC_EACH_TENSOR (tensor, graph, from) {
        const sc_graph_event *maker = sc_graph_maker(graph, tensor);
        if (!tensor->source || sc_graph_values(tensor) != values || way->count >= LONGEST_CHAIN || --*tries < 0)
            continue;
        way->events[way->count++] = maker;
        if (is_product_of_activations(graph, maker) ||
            (keeps_shape(graph, maker) && find_scores(graph, maker, values, way, tries)))
            return true;
        way->count--;
    }
    return false;
}

static bool takes_from(const sc_step_graph *graph, const sc_graph_event *event, const chain *way, size_t first,
                       double values) {
    SC_EACH_TENSOR (tensor, graph, event)
        for (size_t i = first; i < way->count; i++)
            if (sc_graph_maker(graph, tensor) == way->events[i] && sc_graph_values(tensor) == values)
                return true;
    return false;
}

/* Through dropout and casts. Weights that also serve a loss of their own cannot come from a fused kernel. */
static bool find_mixing(const sc_step_graph *graph, const sc_graph_event *softmax, double values, chain *way) {
    size_t first = way->count;
    bool has_mixed = false;
    way->events[way->count++] = softmax;
    const sc_graph_event *end = graph->events.items + graph->events.count;
    for (const sc_graph_event *event = softmax + 1; event < end && event - softmax < FURTHEST_EVENT; event++) {
        if (event->pass != softmax->pass || !takes_from(graph, event, way, first, values))
            continue;
        bool is_unused = event->unused_part == 1; /* such as the mean that `need_weights` asks for */
        bool mixes = !has_mixed && !is_unused && is_product_of_activations(graph, event);
        if (!mixes && (has_mixed || !keeps_shape(graph, event)) && event->has_backward)
            return false;
        if ((is_unused || mixes || (keeps_shape(graph, event) && !has_mixed)) && way->count < SC_COUNT(way->events))
            way->events[way->count++] = event;
        has_mixed |= mixes;
    }
    return has_mixed;
}

/* With the copies, views and dropout masks that the same lines make on the way. */
static void mark(const sc_step_graph *graph, const chain *way, double *parts) {
    const sc_graph_event *first = way->events[0], *last = first;
    for (size_t i = 0; i < way->count; i++) {
        parts[sc_graph_index(graph, way->events[i])] = 1;
        first = way->events[i] < first ? way->events[i] : first;
        last = way->events[i] > last ? way->events[i] : last;
    }
    for (const sc_graph_event *event = first; event < last && event - first < 2 * (ptrdiff_t)FURTHEST_EVENT; event++)
        for (size_t i = 0; i < way->count; i++)
            if (event->frame == way->events[i]->frame && sc_graph_is_operator(event) && event->flops <= 0)
                parts[sc_graph_index(graph, event)] = 1;
}

static bool is_called_by(const sc_process *process, uint32_t frame, const char *function) {
    for (; frame; frame = process->frames.items[frame].caller)
        if (sc_equal(process->frames.items[frame].function->name, function))
            return true;
    return false;
}

static bool marks_any(const sc_step_graph *graph, const double *parts, const char *names) {
    SC_EACH_EVENT (event, graph)
        if (parts[sc_graph_index(graph, event)] > 0 && sc_graph_is(event, names))
            return true;
    return false;
}

/* Only `scaled_dot_product_attention` itself runs `_safe_softmax`. */
static sc_unfused_cause cause_of(const sc_process *process, const sc_graph_event *softmax) {
    if (sc_graph_is(softmax, "_safe_softmax"))
        return SC_UNFUSED_FALLBACK;
    if (is_called_by(process, softmax->frame, "multi_head_attention_forward"))
        return SC_UNFUSED_NEED_WEIGHTS;
    if (is_called_by(process, softmax->frame, "eager_attention_forward") &&
        sc_stack_is_in(process, softmax->frame, "transformers/models"))
        return SC_UNFUSED_EAGER;
    return sc_graph_site(process, softmax->frame)->function->is_user_code ? SC_UNFUSED_BY_HAND : SC_UNFUSED_IN_LIBRARY;
}

static void note_site(const sc_case *c, sc_finding *f, const sc_graph_event *softmax) {
    const sc_process *process = c->model->evidence->lead;
    const sc_frame *user = &process->frames.items[process->frames.items[softmax->frame].user];
    int dimensions = sc_graph_result(&c->model->graph, softmax)->record.dimensions;
    sc_attention_site site = {user->function->file, user->line, dimensions, cause_of(process, softmax)};
    SC_EACH (known, &f->facts.graph.attention) {
        if (known->line != site.line || known->cause != site.cause || !sc_equal(known->file, site.file))
            continue;
        known->dimensions = known->dimensions == dimensions ? dimensions : 0;
        return;
    }
    if (user->function->is_user_code)
        *SC_PUSH(c->arena, &f->facts.graph.attention) = site;
}

static void advise(const sc_case *c, sc_finding *f, const sc_graph_event *softmax, const double *parts,
                   bool drops_on_cpu) {
    const sc_step_graph *graph = &c->model->graph;
    static const char *const causes[] = {"by_hand", "need_weights", "eager", "by_hand", "fallback"};
    sc_unfused_cause cause = cause_of(c->model->evidence->lead, softmax);
    f->suggestion =
        "Call `F.scaled_dot_product_attention(q, k, v)`, with the same `scale`, `dropout_p`, and `is_causal` "
        "or `attn_mask`.";
    if (cause == SC_UNFUSED_FALLBACK) {
        f->suggestion = drops_on_cpu
                            ? "`scaled_dot_product_attention` has no fused kernel with dropout on the CPU. Set "
                              "attention's dropout to 0, if training can do without it."
                            : "`scaled_dot_product_attention` fell back to its unfused math backend. Call it under "
                              "`sdpa_kernel(SDPBackend.FLASH_ATTENTION)`, which warns of the reason: often the dtype, "
                              "inputs without four dimensions, or a mask that requires a gradient.";
    } else if (cause == SC_UNFUSED_NEED_WEIGHTS) {
        f->suggestion =
            "Call `nn.MultiheadAttention` with `need_weights=False`. Its default rules the fused kernel out.";
    } else if (cause == SC_UNFUSED_EAGER) {
        f->suggestion = "Build the model with `attn_implementation=\"sdpa\"`, and without `output_attentions`.";
        uint32_t built = 0;
        for (uint32_t at = graph->calls.items[softmax->call].module; at && !built; at = graph->modules.items[at].parent)
            built = graph->modules.items[at].frame;
        sc_finding_blame_first(c, f, built);
    }
    if (marks_any(graph, parts, "tanh")) {
        /* Hugging Face's "sdpa" drops it silently, and small early scores would not show that. */
        f->facts.graph.obstacle = "the scores go through `tanh`, which a fused kernel would leave out";
        f->suggestion =
            "The scores go through `tanh`, which `scaled_dot_product_attention` cannot do. On a GPU, use "
            "`flex_attention` with a `score_mod`, or in Hugging Face `attn_implementation=\"flex_attention\"`.";
    }
    if (drops_on_cpu) {
        f->risk = SC_RISK_HIGH;
        f->risk_note = "On the CPU the fused kernel runs only without dropout, and removing that changes training.";
        f->facts.graph.obstacle = "on the CPU no fused kernel has dropout";
    }
    sc_json_add_string(f->numbers, "cause", causes[cause]);
}

static bool check_attention(const sc_case *c, sc_finding *f) {
    const sc_step_graph *graph = &c->model->graph;
    double *parts = sc_parts_new(c), *on_scores = sc_parts_new(c), calls = 0;
    const sc_graph_event *largest = graph->events.items;
    SC_EACH_EVENT (event, graph) {
        if (!sc_graph_goes_forward(event) || !sc_graph_is(event, "_softmax _safe_softmax"))
            continue;
        const sc_graph_tensor *weights = sc_graph_result(graph, event);
        double values = sc_graph_values(weights);
        chain way = {0};
        int tries = FURTHEST_EVENT;
        if (fmin(sc_graph_length(weights, 0), sc_graph_length(weights, 1)) < FEWEST_POSITIONS ||
            !find_scores(graph, event, values, &way, &tries) || !find_mixing(graph, event, values, &way))
            continue;
        mark(graph, &way, parts);
        note_site(c, f, event);
        calls += event->pass != SC_PASS_RECOMPUTE;
        largest = values > sc_graph_values(sc_graph_result(graph, largest)) ? event : largest;
    }
    sc_parts_add_backward(c, parts);
    SC_EACH_EVENT (event, graph)
        on_scores[sc_graph_index(graph, event)] = event->flops > 0 ? 0 : parts[sc_graph_index(graph, event)];
    double scores_share = sc_parts_share(c, on_scores);
    bool drops_on_cpu = !c->model->on_device && marks_any(graph, parts, "bernoulli native_dropout");
    if (scores_share < least_share_of_scores ||
        !sc_finding_claim_parts(c, f, parts, drops_on_cpu ? least_share_with_dropout : least_share))
        return false;
    const sc_graph_tensor *weights = sc_graph_result(graph, largest);
    const char *shape = sc_say_shape(c->arena, weights);
    sc_finding_number(f, "calls", calls / graph->steps);
    sc_finding_number(f, "scores_share", scores_share);
    sc_json_add_string(f->numbers, "shape", shape);
    f->title = "Attention runs without a fused kernel";
    f->evidence = sc_format(c->arena,
                            "A matmul, a softmax and a matmul%s take %s with their backward pass. They write out "
                            "scores of %s, %s each time.",
                            sc_finding_say_module(c, f, largest), sc_case_say_share(c, f->score), shape,
                            sc_say_bytes(c->arena, sc_graph_values(weights) * weights->record.element_bytes));
    f->expected_effect = sc_format(c->arena,
                                   "A fused kernel still multiplies. It saves most of the %s that goes to passes over "
                                   "the scores, and their memory.",
                                   sc_say_share(c->arena, fmin(scores_share, f->score)));
    sc_finding_note_files(c, f);
    advise(c, f, largest, parts, drops_on_cpu);
    return true;
}

const sc_rule sc_attention_rules[] = {
    {"unfused_attention", SC_HAS_GRAPH, check_attention, "compute", SC_RISK_LOW,
     "Rounding changes, dropout draws different random numbers, and the attention weights are no longer returned.",
     .explains = "padding_waste",
     .trigger = "A matmul of two activations, a softmax over at least 16 by 16 scores and a matmul with the result "
                "take 5% of the time or more, and 3% without the matmuls. `numbers.cause` is `by_hand`, "
                "`need_weights`, `eager` (Hugging Face) or `fallback`. The CPU has no fused kernel with dropout, so in "
                "that case the threshold is 15% and the risk is high.",
     .fix = "Use `F.scaled_dot_product_attention`, `need_weights=False` or `attn_implementation=\"sdpa\"`."},
    {0},
};
