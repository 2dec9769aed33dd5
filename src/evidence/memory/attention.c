#include "evidence/memory/attention.h"

#include <math.h>

#include "base/text.h"
#include "evidence/memory/lines.h"

enum { LONGEST_CHAIN = 40, MOST_VISITS = 200, MOST_MATRICES = 8 };

/* Operators by the names of their nodes, less "Backward" and what follows it. */
static const char reshaping[] =
    " Alias Clone Expand Permute ReshapeAlias Squeeze T ToCopy Transpose UnsafeView Unsqueeze View ";
static const char scaling_and_masking[] = " Add Div MaskedFill Mul Sub Where ";
static const char dropping[] = " Mul NativeDropout ";
static const char batched_products[] = " Baddbmm Bmm ";

static bool is_among(const sc_saved_node *node, const char *operators) {
    const char *end = strstr(node->name, "Backward");
    size_t length = end ? (size_t)(end - node->name) : 0;
    for (const char *space = operators; length && space; space = strchr(space + 1, ' '))
        if (strncmp(space + 1, node->name, length) == 0 && space[1 + length] == ' ')
            return true;
    return false;
}

/* From the second product back to the node after the first. */
typedef struct {
    const sc_saved_graph *graph;
    const sc_saved_node *nodes[LONGEST_CHAIN];
    size_t count, softmax, visits; /* `softmax` is 0 until one is met */
} chain;

static bool is_activation(const sc_saved_graph *graph, int64_t index) {
    for (size_t hops = 0; index >= 0 && hops < LONGEST_CHAIN; hops++) {
        const sc_saved_node *node = &graph->nodes.items[index];
        if (!is_among(node, reshaping) || !node->inputs.count)
            return node->sequence >= 0;
        index = node->inputs.items[0];
    }
    return false;
}

/* A linear layer before a softmax is a classifier or a router. */
static bool multiplies_activations(const sc_saved_graph *graph, const sc_saved_node *node) {
    if (is_among(node, " Mm "))
        return node->inputs.count == 2 && is_activation(graph, node->inputs.items[0]) &&
               is_activation(graph, node->inputs.items[1]);
    for (size_t i = node->first_save; i < node->end_save; i++)
        if (graph->saves.items[i].is_weight)
            return false;
    return is_among(node, batched_products);
}

/* Scores that are also used elsewhere would be needed with a fused kernel too. */
static bool reaches_first_product(chain *c, const sc_saved_node *from) {
    SC_EACH (input, &from->inputs) {
        const sc_saved_node *node = *input < 0 ? NULL : &c->graph->nodes.items[*input];
        if (!node || node->uses != 1 || c->count == LONGEST_CHAIN || ++c->visits > MOST_VISITS)
            continue;
        if (c->softmax && multiplies_activations(c->graph, node))
            return true;
        bool is_softmax = !c->softmax && node->is_over_last_dim && is_among(node, " SafeSoftmax Softmax ");
        if (!is_softmax && !is_among(node, reshaping) && !is_among(node, c->softmax ? scaling_and_masking : dropping))
            continue;
        c->softmax = is_softmax ? c->count : c->softmax;
        c->nodes[c->count++] = node;
        if (reaches_first_product(c, node))
            return true;
        c->count--;
        c->softmax = is_softmax ? 0 : c->softmax;
    }
    return false;
}

typedef struct {
    const sc_saved_tensor *items[MOST_MATRICES];
    size_t count;
} matrices;

/* Adds the node's tensors of the scores' size, up to `most`. One that is there already counts towards that. */
static void add_matrices(matrices *found, const sc_saved_graph *graph, const sc_saved_node *node, int64_t elements,
                         size_t most) {
    for (size_t i = node->end_save; most && i-- > node->first_save;) {
        const sc_saved_tensor *save = &graph->saves.items[i];
        if (save->is_weight || save->elements != elements)
            continue;
        bool is_known = false;
        for (size_t k = 0; k < found->count; k++)
            is_known |= found->items[k]->storage == save->storage;
        if (!is_known && found->count < MOST_MATRICES)
            found->items[found->count++] = save;
        most--;
    }
}

/* None if the softmax is checkpointed. The second product also saves the values, which may have the same size. */
static matrices matrices_of(const chain *c) {
    matrices found = {0};
    const sc_saved_node *softmax = c->nodes[c->softmax];
    const sc_saved_tensor *scores =
        softmax->first_save < softmax->end_save ? &c->graph->saves.items[softmax->first_save] : NULL;
    if (!scores || !scores->elements)
        return found;
    for (size_t i = 0; i <= c->softmax; i++)
        add_matrices(&found, c->graph, c->nodes[c->softmax - i], scores->elements, i == c->softmax ? 1 : MOST_MATRICES);
    return found;
}

static const sc_saved_module *module_of(const sc_saved_graph *graph, int call) {
    static const sc_saved_module none;
    int module = call < 0 ? -1 : graph->calls.items[call].module;
    return module < 0 ? &none : &graph->modules.items[module];
}

static sc_attention_kind kind_of(const sc_saved_graph *graph, const sc_saved_node *softmax, int call) {
    if (is_among(softmax, " SafeSoftmax "))
        return SC_ATTENTION_FALLEN_BACK;
    if (module_of(graph, call)->is_multihead)
        return SC_ATTENTION_MULTIHEAD;
    if (module_of(graph, call)->is_hugging_face)
        for (; call >= 0; call = graph->calls.items[call].caller)
            if (module_of(graph, call)->offers_sdpa)
                return SC_ATTENTION_HUGGING_FACE;
    return SC_ATTENTION_BY_HAND;
}

typedef struct {
    sc_memory_attention sum;
    sc_memory_sites sites;
    double largest_bytes;
    int call;
} tally;

static void add_attention(sc_arena *arena, tally *tallies, const chain *c) {
    int call = c->nodes[0]->call;
    tally *to = &tallies[kind_of(c->graph, c->nodes[c->softmax], call)];
    matrices found = matrices_of(c);
    double bytes = 0;
    for (size_t i = 0; i < found.count; i++) {
        sc_memory_site *site = SC_PUSH(arena, &to->sites);
        *site = found.items[i]->site;
        bytes += site->bytes = found.items[i]->bytes;
    }
    to->sum.bytes += bytes;
    if (bytes <= to->largest_bytes)
        return;
    to->largest_bytes = bytes;
    to->call = call;
    to->sum.dimensions = c->nodes[c->softmax]->dimensions;
    to->sum.has_dropout = false;
    for (size_t i = 1; i < c->softmax; i++)
        to->sum.has_dropout |= is_among(c->nodes[i], dropping);
}

sc_memory_attention sc_memory_find_attention(const sc_evidence *evidence, const sc_process *process,
                                             const sc_saved_graph *graph, int *module) {
    tally tallies[SC_ATTENTION_KIND_COUNT] = {0}, *most = tallies;
    SC_EACH (node, &graph->nodes) {
        if (!multiplies_activations(graph, node))
            continue;
        chain c = {graph, {node}, 1};
        if (reaches_first_product(&c, node))
            add_attention(evidence->arena, tallies, &c);
    }
    for (sc_attention_kind kind = 0; kind < SC_ATTENTION_KIND_COUNT; kind++) {
        tallies[kind].sum.kind = kind;
        most = tallies[kind].sum.bytes > most->sum.bytes ? &tallies[kind] : most;
    }
    most->sum.lines = sc_memory_lines_of(evidence, process, &most->sites);
    *module = most->sum.bytes > 0 && most->call >= 0 ? graph->calls.items[most->call].module : -1;
    return most->sum;
}
