/* The autograd graph that a backward pass was given, and the module calls that built it.
 *
 * The log is a series of `memory_graph` facts, since it does not fit in one record. The first has `begins`, each later
 * one adds to a list, and the last has the number of `items` in all the lists. The last whole log counts. Items refer
 * to each other by index, and every index here is valid or -1. */
#ifndef SC_EVIDENCE_MEMORY_GRAPH_H
#define SC_EVIDENCE_MEMORY_GRAPH_H

#include "evidence/process/process.h"

typedef struct {
    const char *name, *type;
    const char *file; /* of its `forward`, if that is the user's */
    int line;
    bool is_multihead, is_hugging_face, keeps_statistics;
    bool offers_sdpa, offers_checkpointing; /* a Hugging Face model's switches */
} sc_saved_module;

/* In the order in which they began. */
typedef struct {
    int module;         /* -1 if it is part of no model */
    int caller;         /* an earlier call */
    int64_t first, end; /* the sequence numbers of the nodes that it built */
} sc_saved_call;

typedef struct {
    int call; /* never -1 */
    int64_t storage;
    double bytes;
} sc_saved_input;

typedef struct {
    const char *name;   /* "BmmBackward0" */
    int64_t sequence;   /* -1 for a leaf */
    sc_integers inputs; /* the nodes that made its first few; -1 for one that needs no gradient */
    int64_t uses;       /* of its results */
    bool is_over_last_dim;
    int dimensions;              /* of a softmax; else 0 */
    int call;                    /* the innermost that built it */
    size_t first_save, end_save; /* its own */
} sc_saved_node;

/* In the order of their nodes. */
typedef struct {
    int node;       /* never -1 */
    bool is_weight; /* a parameter or a buffer, of which nothing more is said */
    int64_t storage;
    int64_t elements; /* 0 for the input of a checkpoint, which stands with the first node inside it */
    double bytes;
    sc_memory_site site;
} sc_saved_tensor;

typedef struct {
    bool is_whole, is_partial; /* the log, and the forward pass */
    const char *unknown;       /* why the recorder gave up */
    SC_VECTOR(sc_saved_module) modules;
    SC_VECTOR(sc_saved_call) calls;
    SC_VECTOR(sc_saved_input) inputs;
    SC_VECTOR(sc_saved_node) nodes;
    SC_VECTOR(sc_saved_tensor) saves;
} sc_saved_graph;

/* Empty if the process logged none. */
sc_saved_graph sc_saved_graph_load(sc_arena *arena, const sc_process *process);

#endif
