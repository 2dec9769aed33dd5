#include "evidence/memory/modules.h"

#include <math.h>

#include "base/text.h"
#include "evidence/graph/patterns.h"
#include "evidence/memory/attention.h"
#include "evidence/stacks/sources.h"

/* A storage is saved by a node of this call, or is given to the call. */
typedef struct {
    int64_t storage, sequence;
    int call;
    bool is_input;
    double bytes;
} use;

typedef SC_VECTOR(use) uses;

typedef struct {
    sc_memory_module row;
    const char *pattern;
    size_t block;
    const use *counted; /* the last storage, so that a module that calls itself counts it once */
} module_sum;

/* What one storage is to a block. */
typedef struct {
    const use *storage, *counted; /* the first of the storage's uses, and the last that was counted */
    size_t saves;
    bool is_input;
} block_part;

typedef struct {
    sc_arena *arena;
    const sc_saved_graph *graph;
    sc_memory_activations *out;
    module_sum *modules; /* as in the graph */
    block_part *parts;   /* for each block */
    bool *counts;        /* for each call: whether it led to this backward pass */
    double *freed;       /* for each call: what a checkpoint around it would free */
} sums;

/* NULL for a call that is no row's. */
static module_sum *module_of(const sums *s, int call) {
    int module = s->graph->calls.items[call].module;
    return module >= 0 && s->counts[call] ? &s->modules[module] : NULL;
}

static int caller_of(const sums *s, int call) {
    return s->graph->calls.items[call].caller;
}

/* A wrapper, such as DistributedDataParallel, goes by the name of what it wraps, and is no second call of it. */
static void count_calls(sums *s) {
    const sc_saved_graph *graph = s->graph;
    SC_EACH (node, &graph->nodes)
        for (int call = node->call; call >= 0 && !s->counts[call]; call = caller_of(s, call))
            s->counts[call] = true;
    for (int call = 0; call < (int)graph->calls.count; call++) {
        int caller = caller_of(s, call);
        s->counts[call] |= caller >= 0 && s->counts[caller];
        module_sum *module = module_of(s, call);
        if (module && (caller < 0 || module != module_of(s, caller)))
            module->row.calls++;
    }
}

static int by_kind(const module_sum *left, const module_sum *right) {
    int order = strcmp(left->pattern, right->pattern);
    return order ? order : strcmp(left->row.type, right->row.type);
}

static int by_kind_and_place(const void *a, const void *b) {
    const module_sum *left = *(module_sum *const *)a, *right = *(module_sum *const *)b;
    return by_kind(left, right) ? by_kind(left, right) : SC_ORDER(left, right);
}

static void find_blocks(sums *s) {
    SC_VECTOR(module_sum *) called = {0};
    for (size_t i = 0; i < s->graph->modules.count; i++) {
        module_sum *module = &s->modules[i];
        module->row.name = s->graph->modules.items[i].name;
        module->row.type = s->graph->modules.items[i].type;
        module->pattern = sc_module_pattern(s->arena, module->row.name);
        if (module->row.calls > 0)
            *SC_PUSH(s->arena, &called) = module;
    }
    SC_SORT(&called, by_kind_and_place);
    for (size_t i = 0; i < called.count; i++) {
        module_sum *module = called.items[i];
        if (!i || by_kind(called.items[i - 1], module))
            *SC_PUSH(s->arena, &s->out->blocks) = (sc_repeated_block){{module->row.name, module->row.type}};
        module->block = s->out->blocks.count - 1;
        sc_repeated_block *block = &s->out->blocks.items[module->block];
        block->sum.calls += module->row.calls;
        if (++block->modules > 1)
            block->sum.name = module->pattern;
    }
}

/* Within a storage, the saves come first, in the order in which they were made. */
static int by_storage(const void *a, const void *b) {
    const use *left = a, *right = b;
    return left->storage != right->storage     ? SC_ORDER(left->storage, right->storage)
           : left->is_input != right->is_input ? SC_ORDER(left->is_input, right->is_input)
                                               : SC_ORDER(left->sequence, right->sequence);
}

static uses list_uses(const sums *s) {
    uses all = {0};
    SC_EACH (save, &s->graph->saves) {
        const sc_saved_node *node = &s->graph->nodes.items[save->node];
        if (!save->is_weight)
            *SC_PUSH(s->arena, &all) = (use){save->storage, node->sequence, node->call, false, save->bytes};
    }
    SC_EACH (input, &s->graph->inputs)
        if (module_of(s, input->call))
            *SC_PUSH(s->arena, &all) = (use){input->storage, input->call, input->call, true, input->bytes};
    SC_SORT(&all, by_storage);
    return all;
}

static block_part *part_of(const sums *s, const module_sum *module, const use *storage) {
    block_part *part = &s->parts[module->block];
    if (part->storage != storage)
        *part = (block_part){storage};
    return part;
}

/* A checkpoint keeps its block's inputs, which costs memory where nothing kept them before. */
static void note_use(sums *s, const use *storage, const use *one) {
    for (int call = one->call; call >= 0; call = one->is_input ? -1 : caller_of(s, call)) {
        const module_sum *module = module_of(s, call);
        if (!module)
            continue;
        block_part *part = part_of(s, module, storage);
        if (one->is_input && storage->is_input && !part->is_input)
            s->out->blocks.items[module->block].spared_bytes -= one->bytes;
        part->is_input |= one->is_input;
        part->saves += !one->is_input && part->counted != one;
        part->counted = one;
    }
}

/* It frees what only its block has saved. */
static void add_storage(sums *s, const use *storage, const use *end) {
    double bytes = 0;
    size_t saves = 0;
    for (const use *one = storage; one < end; one++) {
        note_use(s, storage, one);
        saves += !one->is_input;
        bytes = one->is_input ? bytes : fmax(bytes, one->bytes);
    }
    bool is_inside = false;
    for (int call = saves ? storage->call : -1; call >= 0; call = caller_of(s, call)) {
        module_sum *module = module_of(s, call);
        if (!module || module->counted == storage)
            continue;
        is_inside = true;
        module->counted = storage;
        module->row.bytes += bytes;
        sc_repeated_block *block = &s->out->blocks.items[module->block];
        block->sum.bytes += bytes;
        const block_part *part = part_of(s, module, storage);
        if (part->saves == saves && !part->is_input) {
            block->spared_bytes += bytes;
            s->freed[call] += bytes;
            block->recomputed_bytes = fmax(block->recomputed_bytes, s->freed[call]);
        }
    }
    s->out->bytes += bytes;
    s->out->outside_bytes += is_inside ? 0 : bytes;
}

static void find_switches(const sums *s) {
    const sc_saved_graph *graph = s->graph;
    bool *is_offered = SC_NEW_ARRAY(s->arena, bool, graph->calls.count);
    for (int call = 0; call < (int)graph->calls.count; call++) {
        is_offered[call] = caller_of(s, call) >= 0 && is_offered[caller_of(s, call)];
        const module_sum *module = module_of(s, call);
        if (!module)
            continue;
        const sc_saved_module *logged = &graph->modules.items[module - s->modules];
        s->out->blocks.items[module->block].has_switch |= is_offered[call] && logged->is_hugging_face;
        is_offered[call] |= logged->offers_checkpointing;
    }
}

static void describe_blocks(const sums *s, const sc_evidence *evidence) {
    SC_EACH (logged, &s->graph->modules) {
        const module_sum *module = &s->modules[logged - s->graph->modules.items];
        if (logged->file && module->row.calls > 0 && module->block < s->out->blocks.count)
            s->out->blocks.items[module->block].forward =
                (sc_place){sc_sources_path(evidence, logged->file), logged->line};
        for (size_t i = 0; logged->keeps_statistics && i < s->out->blocks.count; i++)
            s->out->blocks.items[i].keeps_statistics |= sc_equal(s->out->blocks.items[i].sum.type, logged->type);
    }
}

sc_memory_activations sc_memory_activations_of(const sc_evidence *evidence, const sc_process *process) {
    sc_arena *arena = evidence->arena;
    sc_saved_graph graph = sc_saved_graph_load(arena, process);
    sc_memory_activations out = {.is_known = graph.is_whole && !graph.unknown,
                                 .is_partial = graph.is_partial,
                                 .has_compiled_code = process->facts.compilations.count > 0,
                                 .unknown = graph.unknown};
    if (!out.is_known)
        return out;
    sums s = {
        .arena = arena,
        .graph = &graph,
        .out = &out,
        .modules = SC_NEW_ARRAY(arena, module_sum, graph.modules.count),
        .parts = SC_NEW_ARRAY(arena, block_part, graph.modules.count),
        .counts = SC_NEW_ARRAY(arena, bool, graph.calls.count),
        .freed = SC_NEW_ARRAY(arena, double, graph.calls.count),
    };
    count_calls(&s);
    find_blocks(&s);
    find_switches(&s);
    describe_blocks(&s, evidence);
    uses all = list_uses(&s);
    for (size_t first = 0, end = 0; first < all.count; first = end) {
        while (end < all.count && all.items[end].storage == all.items[first].storage)
            end++;
        add_storage(&s, &all.items[first], &all.items[end]);
    }
    for (size_t i = 0; i < graph.modules.count; i++)
        if (s.modules[i].row.calls > 0)
            *SC_PUSH(arena, &out.modules) = s.modules[i].row;
    int module;
    out.attention = sc_memory_find_attention(evidence, process, &graph, &module);
    if (module >= 0 && s.modules[module].row.calls > 0)
        out.attention.block = &out.blocks.items[s.modules[module].block];
    return out;
}
