/* The state of PyTorch's caching allocator at one moment, and the events that led there, whichever version wrote it. */
#ifndef SC_MEMORY_SNAPSHOT_SNAPSHOT_H
#define SC_MEMORY_SNAPSHOT_SNAPSHOT_H

#include "memory/snapshot/values.h"

enum { SC_SNAPSHOT_MAX_DEVICES = 1024, SC_SNAPSHOT_MAX_FRAMES = 4096 /* deeper stacks lose their outer frames */ };

typedef struct {
    const char *file, *function;
    int64_t line;
    uint64_t hash;
} sc_call_frame;

/* Innermost first, and never empty: NULL stands for no stack. */
typedef struct {
    const sc_call_frame **frames;
    size_t count;
    uint64_t id; /* a hash of the frames, the same in every snapshot */
} sc_call_stack;

/* (0, 0) is the default pool; any other is private, as a CUDA graph's is. */
typedef struct {
    int64_t device, id[2];
} sc_pool;

typedef enum { SC_INACTIVE, SC_ALLOCATED, SC_AWAITING_FREE } sc_block_state;

typedef struct {
    int64_t address, size, requested;
    sc_block_state state;
    const sc_call_stack *stack;
} sc_memory_block;

typedef struct {
    sc_pool pool;
    int64_t stream, address, size;
    bool is_expandable;
    SC_VECTOR(sc_memory_block) blocks;
} sc_memory_segment;

typedef enum {
    SC_ACTION_ALLOC,
    SC_ACTION_FREE_REQUESTED,
    SC_ACTION_FREE_COMPLETED,
    SC_ACTION_SEGMENT, /* memory taken from the device or given back */
    SC_ACTION_OOM,
    SC_ACTION_SNAPSHOT,
    SC_ACTION_NOTE,
    SC_ACTION_UNKNOWN,
} sc_action;

typedef enum {
    SC_POOL_UNKNOWN,
    SC_POOL_REPORTED,
    SC_POOL_MATCHED,
    SC_POOL_AMBIGUOUS,
    SC_POOL_NOT_APPLICABLE
} sc_pool_confidence;

typedef struct {
    sc_pool pool; /* its id means something only if reported or matched */
    sc_action action;
    sc_pool_confidence confidence;
    const char *name;
    int64_t address; /* for an oom, the device's free bytes */
    int64_t size, stream;
    const sc_call_stack *stack;
} sc_memory_event;

typedef struct {
    SC_VECTOR(sc_memory_segment) segments; /* by device, then address */
    SC_VECTOR(sc_memory_event) events;     /* by device, oldest first */
    int64_t summed_bytes;                  /* of every size in it */
    bool lacks_addresses;
    sc_json settings;
    sc_strings warnings;
} sc_snapshot;

/* Takes a snapshot's dict, or a bare list of segments. The result borrows nothing from `values`. Sizes are checked, so
 * that no sum of them overflows. */
SC_MUST_USE sc_status sc_snapshot_read(sc_arena *arena, const sc_values *values, const char *name, sc_snapshot **out,
                                       sc_error *err);
SC_MUST_USE sc_status sc_snapshot_load(sc_arena *arena, const char *pickle_path, sc_snapshot **out, sc_error *err);

/* In PyTorch's layout. With `compact`, each `frames` is an index into a top-level `stacks`. The reader takes both. */
sc_json sc_snapshot_json(sc_arena *arena, const sc_snapshot *snapshot, bool compact);

/* The segment that holds an address, or NULL. */
const sc_memory_segment *sc_snapshot_find(const sc_snapshot *snapshot, int64_t device, int64_t address);

/* One device's segments and events, borrowed. */
sc_snapshot sc_snapshot_of_device(const sc_snapshot *snapshot, int64_t device);

void sc_call_stack_add_json(sc_json to, const char *key, const sc_call_stack *stack);

/* "model.py:12 forward < train.py:40 main": the user's own frames if it has any, else a library's, else operators. */
const char *sc_call_stack_label(sc_arena *arena, const sc_call_stack *stack, size_t depth);

void sc_pool_add_id(sc_json to, const char *key, sc_pool pool);

static inline uint64_t sc_call_stack_id(const sc_call_stack *stack) {
    return stack ? stack->id : 0;
}

static inline bool sc_event_has_pool(const sc_memory_event *event) {
    return event->confidence == SC_POOL_REPORTED || event->confidence == SC_POOL_MATCHED;
}

static inline bool sc_pool_is_default(sc_pool pool) {
    return !pool.id[0] && !pool.id[1];
}

static inline bool sc_pool_equal(sc_pool a, sc_pool b) {
    return a.device == b.device && a.id[0] == b.id[0] && a.id[1] == b.id[1];
}

static inline uint64_t sc_pool_hash(sc_pool pool) {
    return sc_index_mix(sc_index_mix(sc_index_mix(0, pool.device), pool.id[0]), pool.id[1]);
}

/* Loops over the blocks that are allocated or awaiting a free. */
#define SC_EACH_ACTIVE(segment, block, snapshot)                                                                       \
    SC_EACH (segment, &(snapshot)->segments)                                                                           \
        SC_EACH (block, &(segment)->blocks)                                                                            \
            if ((block)->state != SC_INACTIVE)

#endif
