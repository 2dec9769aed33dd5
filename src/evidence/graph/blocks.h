/* A model's modules, with repeated ones taken together. */
#ifndef SC_EVIDENCE_GRAPH_BLOCKS_H
#define SC_EVIDENCE_GRAPH_BLOCKS_H

#include "evidence/graph/model.h"

typedef struct {
    const char *name, *type; /* "layers.*.mlp" */
    int parent;              /* an earlier block, or -1 */
    double modules, calls;
    sc_model_cost cost;
    double children_s;
    bool is_compiled;
} sc_model_block;

typedef SC_VECTOR(sc_model_block) sc_model_blocks;

/* Those that ran, in the model's own order. */
sc_model_blocks sc_model_blocks_of(const sc_model *model);

/* Blocks that hold none of each other, most costly first: one that has most of the time gives way to its children. */
sc_model_blocks sc_model_main_blocks(sc_arena *arena, const sc_model_blocks *all);

#endif
