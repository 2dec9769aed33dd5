/* Follows each allocation through a run's events: allocated, free requested, free completed. Reusing an address starts
 * a new generation. At every point the replay must agree with the segments. Private to this folder. */
#ifndef SC_MEMORY_ANALYSIS_GENERATIONS_H
#define SC_MEMORY_ANALYSIS_GENERATIONS_H

#include "memory/analysis/parts.h"

typedef enum { SC_STAGE_BORN, SC_STAGE_FREE_REQUESTED, SC_STAGE_FREED, SC_STAGES } sc_life_stage;

typedef struct {
    sc_pool pool;
    bool has_pool, is_sampled; /* the first point that sees it fixes its pool, stack and rounded size */
    int64_t address, size, requested, stream;
    const sc_call_stack *stack;
    size_t point[SC_STAGES];                 /* the first point at or after each stage; SIZE_MAX if it never came */
    const sc_memory_event *event[SC_STAGES]; /* NULL for a stage that came before the range, or never */
    size_t seen_at;
} sc_generation;

typedef struct {
    size_t generation;
    sc_life_stage stage;
} sc_transition;

typedef struct {
    SC_VECTOR(sc_generation) all;
    SC_VECTOR(sc_transition) transitions; /* by point, and in order for each device */
} sc_generations;

SC_MUST_USE sc_status sc_generations_replay(sc_memory_analysis *a, sc_memory_run *run, size_t from, size_t to,
                                            sc_generations *out);

#endif
