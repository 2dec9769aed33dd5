/* What a `memory profile` run showed, rank by rank. Every figure is in bytes, and NaN where it is unknown. */
#ifndef SC_EVIDENCE_MEMORY_PROFILE_H
#define SC_EVIDENCE_MEMORY_PROFILE_H

#include "document/finding.h"
#include "evidence/process/process.h"

typedef enum {
    SC_AFTER_FORWARD,
    SC_AFTER_BACKWARD,
    SC_AFTER_OPTIMIZER_STEP,
    SC_AFTER_CLEAR_GRADIENTS,
    SC_AFTER_COUNT
} sc_memory_boundary;

typedef enum {
    SC_FIRST_STEP_CHANGE,
    SC_BETWEEN_STEP_GROWTH,
    SC_LARGEST_FORWARD_INCREASE,
    SC_MAXIMUM_PEAK,
    SC_INDICATOR_COUNT
} sc_memory_indicator;

/* Their keys in JSON. */
extern const char *const sc_memory_boundary_names[], *const sc_memory_indicator_names[];

typedef struct {
    sc_memory_reading after[SC_AFTER_COUNT];
    double heap;         /* what malloc has handed out, less CPU tensors */
    double worker_bytes; /* the private pages of the loader's workers, together */
    int64_t workers;
} sc_memory_step;

/* What one line of the user's code allocated. */
typedef struct {
    sc_place place;
    sc_memory_part part; /* SC_MEMORY_PART_COUNT if unknown */
    double bytes, count;
} sc_memory_line;

typedef SC_VECTOR(sc_memory_line) sc_memory_lines;

/* Graphs that were built in eval mode and, so far, not used. */
typedef struct {
    int64_t passes;
    double bytes; /* the most that one pass added */
    const char *module;
    bool proven, was_trained;
    sc_places where;
    sc_places calls; /* from the one that starts the evaluation, inwards */
} sc_memory_evaluation;

/* The evaluation in which memory rose highest. */
typedef struct {
    bool makes_peak;       /* or is what the run died in */
    double bytes;          /* that it added */
    double gathered_bytes; /* of those, left by its earlier batches */
    double other_peak;     /* outside evaluation */
    bool has_gradients, ran_out;
    const sc_loader_fact *loader; /* may be NULL */
    uint32_t frame;               /* the call that starts it */
} sc_memory_evaluation_peak;

/* A holder of tensors that no operator was given. */
typedef struct {
    const char *name;
    double bytes;
    sc_memory_lines lines;
} sc_memory_unused;

/* What a module keeps for the backward pass, with the modules that it calls. */
typedef struct {
    const char *name, *type;
    double calls, bytes;
} sc_memory_module;

/* Modules of one type whose names have one pattern. */
typedef struct {
    sc_memory_module sum; /* named by the pattern, unless there is only one */
    size_t modules;
    double spared_bytes;     /* how much less the forward pass would keep, if each call were checkpointed */
    double recomputed_bytes; /* the most that one call would then bring back */
    bool has_switch;         /* its Hugging Face model has one for checkpointing */
    bool keeps_statistics;   /* a module of its type updates buffers as it runs */
    sc_place forward;        /* its file is NULL in a library */
} sc_repeated_block;

typedef enum {
    SC_ATTENTION_BY_HAND,
    SC_ATTENTION_HUGGING_FACE, /* in a model that offers "sdpa" */
    SC_ATTENTION_MULTIHEAD,
    SC_ATTENTION_FALLEN_BACK, /* scaled_dot_product_attention's own unfused kernel */
    SC_ATTENTION_KIND_COUNT
} sc_attention_kind;

/* Attention of one kind that keeps its score matrices. */
typedef struct {
    sc_attention_kind kind;
    double bytes;
    const sc_repeated_block *block; /* around the largest; may be NULL */
    bool has_dropout;
    int dimensions; /* of its scores; 0 if unknown */
    sc_memory_lines lines;
} sc_memory_attention;

/* What autograd had saved when the backward pass with the largest graph began. */
typedef struct {
    bool is_known;
    bool is_partial; /* the forward pass failed on the way */
    bool has_compiled_code;
    const char *unknown;                 /* why it is not known; NULL if no graph was seen */
    double bytes, outside_bytes;         /* in all, and outside every module */
    SC_VECTOR(sc_memory_module) modules; /* in the order of named_modules() */
    SC_VECTOR(sc_repeated_block) blocks;
    sc_memory_attention attention; /* the kind that keeps most */
} sc_memory_activations;

typedef struct {
    int rank;
    const sc_process *process;
    sc_memory_reading after_input, latest;
    const char *latest_boundary; /* NULL if it passed none */
    SC_VECTOR(sc_memory_step) steps;
    double indicators[SC_INDICATOR_COUNT];

    double parts[SC_MEMORY_PART_COUNT]; /* of the peak */
    bool parts_are_exact;
    sc_memory_lines peak_lines;        /* largest first, as are: */
    sc_memory_lines excess_lines;      /* what it has at its peak beyond the leanest rank */
    sc_memory_lines growing_lines;     /* for each step, between two late steps */
    sc_memory_holders growing_holders; /* what each gained in a step, on average */
    sc_memory_activations activations;
    bool collector_is_off;
    double room, host_room; /* left at the last census, on the device and in main memory */
    int64_t room_step;
    double recorder_growth; /* for each step: the copies of losses that the recorder keeps on a device */

    const char *optimizer; /* may be NULL */
    sc_places optimizer_at, loader_at, refused_at;
    double refused_bytes; /* an allocation that failed */
    sc_memory_evaluation evaluation;
    sc_memory_evaluation_peak evaluation_peak;
    SC_VECTOR(sc_memory_unused) unused; /* largest first */
    int64_t unused_steps;               /* for which they were watched */
    const char *unused_unknown;         /* why a large holder could not be judged; may be NULL */
} sc_memory_rank;

typedef struct {
    sc_arena *arena;
    const char *device;
    bool on_accelerator;
    bool is_resident_memory; /* tensors could not be told from the rest of the process */
    bool has_expandable_segments;
    bool ran_out;
    SC_VECTOR(sc_memory_rank) ranks; /* in rank order; empty if nothing was recorded */
    sc_strings limits;
} sc_memory_profile;

/* Sets a rank's indicators from its readings. */
void sc_memory_rank_indicate(sc_memory_rank *rank);

/* The rank with the highest peak, or NULL. */
const sc_memory_rank *sc_memory_fullest_rank(const sc_memory_profile *run);

#endif
