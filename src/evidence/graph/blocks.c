#include "evidence/graph/blocks.h"

#include "base/text.h"
#include "evidence/graph/patterns.h"
#include "trace/names.h"

sc_model_blocks sc_model_blocks_of(const sc_model *model) {
    sc_arena *arena = model->graph.arena;
    sc_model_blocks blocks = {0};
    sc_trace_names keys = {.arena = arena};
    int *block_of = SC_NEW_ARRAY(arena, int, model->graph.modules.count);
    block_of[0] = -1;
    for (size_t i = 1; i < model->graph.modules.count; i++) {
        const sc_model_row *row = &model->rows[i];
        if (!row->was_used)
            continue;
        int parent = block_of[row->module->parent];
        const char *pattern = sc_module_pattern(arena, row->module->name);
        const char *key = sc_format(arena, "%d %s %s", parent, row->module->type, pattern);
        block_of[i] = (int)sc_trace_names_add(&keys, key, strlen(key)) - 1;
        if (!blocks.count || (size_t)block_of[i] == blocks.count)
            *SC_PUSH(arena, &blocks) = (sc_model_block){row->module->name, row->module->type, parent};
        sc_model_block *block = &blocks.items[block_of[i]];
        block->name = block->modules++ ? pattern : block->name;
        block->calls += row->calls;
        block->is_compiled |= row->module->is_compiled;
        sc_model_cost_add(&block->cost, &row->cost);
        if (parent >= 0)
            blocks.items[parent].children_s += sc_model_cost_seconds(&row->cost);
    }
    return blocks;
}

static int most_costly_first(const void *a, const void *b) {
    const sc_model_block *left = a, *right = b;
    int order = SC_ORDER(sc_model_cost_seconds(&right->cost), sc_model_cost_seconds(&left->cost));
    return order ? order : strcmp(left->name, right->name);
}

sc_model_blocks sc_model_main_blocks(sc_arena *arena, const sc_model_blocks *all) {
    sc_model_blocks chosen = {0};
    bool *gives_way = SC_NEW_ARRAY(arena, bool, all->count);
    double total_s = 0;
    SC_EACH (block, all)
        total_s += block->parent < 0 ? sc_model_cost_seconds(&block->cost) : 0;
    SC_EACH (block, all) {
        double seconds = sc_model_cost_seconds(&block->cost);
        if (block->parent >= 0 && !gives_way[block->parent])
            continue;
        gives_way[block - all->items] = block->children_s > seconds / 2 && (seconds > total_s / 2 || !block->calls);
        if (!gives_way[block - all->items])
            *SC_PUSH(arena, &chosen) = *block;
    }
    SC_SORT(&chosen, most_costly_first);
    return chosen;
}
