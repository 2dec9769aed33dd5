#include "evidence/graph/flow.h"

#include "base/text.h"
#include "trace/names.h"

#define UNFILLED "empty empty_like empty_strided empty_permuted new_empty new_empty_strided"
#define SHAPED_LIKE "zeros_like ones_like full_like new_zeros new_ones new_full"
/* Clipping, unscaling and clearing go over every gradient that there is, needed or not. */
#define OVER_GRADIENTS                                                                                                 \
    "linalg_vector_norm norm _foreach_norm _foreach_mul clamp _foreach_clamp_min _foreach_clamp_max zero "             \
    "_foreach_zero _amp_foreach_non_finite_check_and_unscale"

typedef struct {
    sc_step_graph *graph;
    uint32_t *leaf_of; /* by storage: whose gradient it is */
    bool *is_untrained;
    uint32_t *unseen_before; /* by event: how many kernels have run that PyTorch knows nothing of */
    bool *is_needed;         /* by tensor */
} liveness;

static bool is_given(const sc_graph_tensor *tensor) {
    return tensor->record.flags & SC_TENSOR_IS_GIVEN;
}

static bool goes_over_gradients(const sc_graph_event *event) {
    return sc_graph_is(event, OVER_GRADIENTS) || sc_equal(event->name, "aten::mul_");
}

/* An update by hand writes the parameter, and one through a copy, as FSDP's or DeepSpeed's, reads its gradient.
 * Where the optimizers hold nothing but such copies, no parameter can be told from the trained ones. */
static void find_untrained(liveness *l) {
    sc_step_graph *graph = l->graph;
    bool has_own_parameters = false;
    SC_EACH_EVENT (event, graph)
        has_own_parameters |= (graph->storages.items[event->record.accumulates].held & SC_HELD_BY_OPTIMIZER) != 0;
    SC_EACH_EVENT (event, graph) {
        uint32_t leaf = event->record.accumulates;
        const sc_graph_storage *storage = &graph->storages.items[leaf];
        l->is_untrained[leaf] = has_own_parameters && !storage->is_written && !storage->freed_at &&
                                (storage->held & (SC_HELD_AS_PARAMETER | SC_HELD_BY_OPTIMIZER)) == SC_HELD_AS_PARAMETER;
        SC_EACH_TENSOR (tensor, graph, event)
            if (leaf && tensor->record.storage && !is_given(tensor))
                l->leaf_of[tensor->record.storage] = leaf;
    }
    SC_EACH_EVENT (event, graph)
        SC_EACH_TENSOR (tensor, graph, event)
            if (event->pass != SC_PASS_BACKWARD && is_given(tensor) && !goes_over_gradients(event))
                l->is_untrained[l->leaf_of[tensor->record.storage]] = false;
}

/* An extension's kernel gives itself away by its result, which is read although no operator has filled it. */
static void find_unseen_kernels(liveness *l) {
    sc_step_graph *graph = l->graph;
    SC_EACH_EVENT (event, graph) {
        SC_EACH_TENSOR (tensor, graph, event) {
            const sc_graph_event *maker = sc_graph_maker(graph, tensor);
            bool is_unfilled = !tensor->is_value && sc_graph_values(tensor) > 0 && sc_graph_is(maker, UNFILLED);
            if (is_unfilled && !sc_graph_is(event, UNFILLED " " SHAPED_LIKE))
                l->unseen_before[sc_graph_index(graph, maker)] = 1;
        }
    }
    for (size_t i = 0, count = 0; i <= graph->events.count; i++) {
        count += l->unseen_before[i];
        l->unseen_before[i] = (uint32_t)count - l->unseen_before[i];
    }
}

static bool is_useless_gradient(const liveness *l, const sc_graph_tensor *tensor) {
    return l->is_untrained[l->leaf_of[tensor->record.storage]];
}

static bool is_needed_in_itself(const liveness *l, const sc_graph_tensor *value) {
    uint32_t freed_at = l->graph->storages.items[value->record.storage].freed_at;
    if (value->is_read || !value->record.storage)
        return true;
    if (is_useless_gradient(l, value))
        return false;
    return value->is_older ||
           (value->is_final && (!freed_at || l->unseen_before[freed_at] > l->unseen_before[value->event]));
}

/* Whatever becomes of its results. */
static bool must_run(const liveness *l, const sc_graph_event *event) {
    const sc_step_graph *graph = l->graph;
    sc_graph_kind scope = graph->events.items[event->scope].record.kind;
    bool has_values = false;
    SC_EACH_TENSOR (tensor, graph, event)
        has_values |= tensor->is_value;
    bool is_view = sc_graph_traits(graph, event) & SC_TRAIT_VIEW;
    return event->has_backward || graph->storages.items[event->record.accumulates].held || scope == SC_GRAPH_FUNCTION ||
           scope == SC_GRAPH_NODE || !sc_starts_with(event->name, "aten::") || (!has_values && !is_view);
}

/* A convolution's two gradients cost the same, and each is computed only if it is wanted. */
static double unused_part_of(const liveness *l, const sc_graph_event *event) {
    const sc_step_graph *graph = l->graph;
    double used = 0, halves = 0, unused_halves = 0;
    SC_EACH_TENSOR (tensor, graph, event) {
        bool is_used = l->is_needed[tensor - graph->tensors.items] || is_needed_in_itself(l, tensor);
        used += tensor->is_value && is_used;
        halves += tensor->is_value && tensor->record.position < 2;
        unused_halves += tensor->is_value && tensor->record.position < 2 && !is_used;
    }
    return !used ? 1 : halves && sc_graph_is(event, "convolution_backward") ? unused_halves / halves : 0;
}

const bool *sc_graph_find_unused(sc_step_graph *graph) {
    sc_arena *arena = graph->arena;
    liveness l = {
        graph, SC_NEW_ARRAY(arena, uint32_t, graph->storages.count), SC_NEW_ARRAY(arena, bool, graph->storages.count),
        SC_NEW_ARRAY(arena, uint32_t, graph->events.count + 1), SC_NEW_ARRAY(arena, bool, graph->tensors.count)};
    find_untrained(&l);
    find_unseen_kernels(&l);
    for (sc_graph_event *event = graph->events.items + graph->events.count - 1; event > graph->events.items; event--) {
        if (!event->tensors)
            continue;
        event->unused_part = l.is_untrained[event->record.accumulates] ? 1
                             : must_run(&l, event)                     ? 0
                                                                       : unused_part_of(&l, event);
        bool is_sweep = event->pass != SC_PASS_BACKWARD && goes_over_gradients(event);
        SC_EACH_TENSOR (tensor, graph, event)
            l.is_needed[tensor->source] |= event->unused_part < 1 && !(is_sweep && is_useless_gradient(&l, tensor));
    }
    return l.is_untrained;
}

/* ---- Constants ---- */

static uint64_t mix(uint64_t hash, uint64_t more) {
    hash = (hash ^ more) * 0x9E3779B97F4A7C15u;
    return hash ^ hash >> 29;
}

/* Stands for what a tensor holds, if that cannot depend on the batch or the parameters; else 0. */
static uint64_t content_of(const sc_step_graph *graph, const uint64_t *recipes, const sc_graph_tensor *given) {
    const sc_graph_storage *storage = &graph->storages.items[given->record.storage];
    const sc_graph_tensor *source = &graph->tensors.items[given->source];
    if (given->source)
        return recipes[source->event] ? mix(recipes[source->event], source->record.position) | 1 : 0;
    return storage->held == SC_HELD_AS_BUFFER && !storage->is_written ? mix(given->record.storage, 1) | 1 : 0;
}

/* A hash of all that its results depend on; 0 if that includes anything which may vary. */
static uint64_t recipe_of(const sc_step_graph *graph, const uint64_t *recipes, const sc_graph_event *event) {
    if (!event->tensors || (event->pass != SC_PASS_FORWARD && event->pass != SC_PASS_BETWEEN) || event->has_backward ||
        (sc_graph_traits(graph, event) & SC_TRAIT_RANDOM) || !sc_starts_with(event->name, "aten::") ||
        sc_graph_is(event, UNFILLED))
        return 0;
    bool has_checksum = event->record.flags & SC_GRAPH_HAS_CHECKSUM;
    bool takes_values = !has_checksum && !sc_graph_is(event, SHAPED_LIKE);
    uint64_t recipe = mix(event->record.subject, event->record.digest);
    SC_EACH_TENSOR (tensor, graph, event) {
        uint64_t content = takes_values && is_given(tensor) ? content_of(graph, recipes, tensor) : 1;
        if (!content || (tensor->is_value && tensor->is_older))
            return 0;
        recipe = mix(mix(recipe, content), takes_values ? tensor->record.offset : 0);
        for (unsigned i = 0; i < tensor->record.dimensions; i++)
            recipe = mix(recipe, tensor->record.shape[i]);
    }
    return recipe | 1;
}

typedef struct {
    uint32_t steps, last_step;
} sightings;

void sc_graph_find_constants(sc_step_graph *graph) {
    sc_arena *arena = graph->arena;
    uint64_t *recipes = SC_NEW_ARRAY(arena, uint64_t, graph->events.count);
    uint32_t *numbers = SC_NEW_ARRAY(arena, uint32_t, graph->events.count);
    sightings *seen = SC_NEW_ARRAY(arena, sightings, graph->events.count + 1);
    bool *is_spoilt = SC_NEW_ARRAY(arena, bool, graph->storages.count);
    sc_trace_names known = {.arena = arena};
    SC_EACH_EVENT (event, graph) {
        size_t i = sc_graph_index(graph, event);
        if (!(recipes[i] = recipe_of(graph, recipes, event)))
            continue;
        sightings *same = &seen[numbers[i] = sc_trace_names_add(&known, (const char *)&recipes[i], sizeof *recipes)];
        same->steps += same->last_step != event->step;
        same->last_step = event->step;
    }
    /* One that is then filled with something else, as an accumulator's zeros are, has to be made each time. */
    for (size_t i = graph->events.count - 1; i; i--) {
        sc_graph_event *event = &graph->events.items[i];
        event->is_constant = graph->steps > 1 && recipes[i] && seen[numbers[i]].steps == graph->steps;
        SC_EACH_TENSOR (tensor, graph, event)
            event->is_constant &= !(tensor->is_value && is_spoilt[tensor->record.storage]);
        SC_EACH_TENSOR (tensor, graph, event)
            is_spoilt[tensor->record.storage] |= tensor->is_value && !event->is_constant;
    }
}
