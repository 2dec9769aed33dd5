/* The tensors that one trainer of `tensors diverge` observed, each placed in its step. */
#ifndef SC_DIVERGE_OBSERVED_H
#define SC_DIVERGE_OBSERVED_H

#include "capture/divergence_format.h"
#include "evidence/evidence.h"

typedef struct sc_observation sc_observation;

struct sc_observation {
    const sc_observed_record *record;
    const float *samples;
    const char *name, *tensor, *module_class, *dtype;
    size_t step;                    /* from 1; what follows the last step is in one more */
    size_t call, calls;             /* from 0, among those of its step that have the same key */
    unsigned bits;                  /* the shortest significand that the process had computed with by then */
    const sc_observation *previous; /* of a weight or gradient: the one before, initial weights included; or NULL */
};

typedef struct {
    const sc_process *process;
    int rank;
    size_t steps; /* that were observed to their end */
    bool is_full;
    SC_VECTOR(sc_observation) items; /* in the order of their making */
} sc_observed;

typedef SC_VECTOR(sc_observed) sc_observed_ranks;

/* One for each trainer, in rank order. Without any step, the first process that observed something, if there is one. */
SC_MUST_USE sc_status sc_observed_load(const sc_evidence *evidence, sc_observed_ranks *out, sc_error *err);

/* Reads a file's bytes, which must be aligned and must outlive `observed`. Keeps what comes before any damage. */
SC_MUST_USE sc_status sc_observed_parse(sc_arena *arena, const char *bytes, size_t length, const char *path,
                                        sc_observed *observed, sc_error *err);

/* As a report names it: `layers.0`, or "the model" for the root, whose name is empty. */
const char *sc_observed_say_module(sc_arena *arena, const char *name);

/* Orders by what makes two observations counterparts, apart from their step and call. */
int sc_observation_compare_keys(const sc_observation *a, const sc_observation *b);

static inline bool sc_observation_is(const sc_observation *observation, sc_observed_kind kind) {
    return observation->record->kind == kind;
}

static inline bool sc_observation_has(const sc_observation *observation, unsigned flag) {
    return observation->record->flags & flag;
}

/* Whether it is a parameter, at the start or after an update. */
static inline bool sc_observation_is_parameter(const sc_observation *observation, sc_observed_kind kind) {
    return sc_observation_is(observation, kind) && !sc_observation_has(observation, SC_OBSERVED_BUFFER);
}

#endif
