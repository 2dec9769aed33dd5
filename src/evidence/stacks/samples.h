/* Turns stack samples and timed calls into shares of the window, by line of the user's code. */
#ifndef SC_EVIDENCE_STACKS_SAMPLES_H
#define SC_EVIDENCE_STACKS_SAMPLES_H

#include "document/finding.h"
#include "evidence/evidence.h"
#include "evidence/stacks/calls.h"

/* Gives each of a process's samples its seconds, and returns the share of the window that its thread spent waiting. */
double sc_samples_weigh(sc_process *process, int64_t start_ns, int64_t end_ns, double seconds);

/* Scales each phase's weighed samples to the phase's own clock, so that its lines add up to it. */
void sc_samples_fit_phases(const sc_rank *rank);

/* Where there are very many, merges weighed samples that have the same stack and phase, lie in the same small part of
 * the window, and are alike in being within one of the lead's stalls or not. */
void sc_samples_merge(const sc_evidence *evidence, sc_process *process);

/* The time charged to one line of user code, or to one of the library's parts that it answers for (owners.h). */
typedef struct {
    const sc_process *process;
    uint32_t frame;  /* its heaviest stack, which may end in a library */
    double heaviest; /* that stack's seconds */
    double running_s, waiting_s;
    size_t count; /* of ticks or calls */
} sc_line_cost;

/* Zeroed to begin. */
typedef struct {
    SC_VECTOR(sc_line_cost) lines;
    double running_s, waiting_s; /* with what had no user code on its stack */
} sc_costs;

typedef bool (*sc_sample_filter)(const sc_process *process, const sc_sample *sample, const void *context);

/* Adds the samples in the window that pass the filter. Lines are kept sorted, most costly first. */
void sc_costs_add_samples(sc_arena *arena, sc_costs *costs, const sc_process *process, sc_sample_filter filter,
                          const void *context);

void sc_costs_sort(sc_costs *costs);

/* A filter whose context is an sc_phase. */
bool sc_sample_in_phase(const sc_process *process, const sc_sample *sample, const void *phase);

/* The entry for the same line of source, and the same part, as `line`, which may be from another process; or NULL. */
sc_line_cost *sc_costs_find(const sc_costs *costs, const sc_line_cost *line);

/* All of a process's samples. */
sc_costs sc_costs_of_process(const sc_evidence *evidence, const sc_process *process);

/* The lead's timed calls of one kind, within the window. */
sc_costs sc_costs_of_spans(const sc_evidence *evidence, sc_span_kind kind);

static inline double sc_line_seconds(const sc_line_cost *line) {
    return line->running_s + line->waiting_s;
}

/* The innermost user line of a stack, with the library function that it had called. False if it has no user code. */
bool sc_place_of(const sc_evidence *evidence, const sc_process *process, uint32_t frame, sc_place *out);

/* The line that answers for a cost, with its part. Every line of an sc_costs has one. */
sc_place sc_place_of_cost(const sc_evidence *evidence, const sc_line_cost *line);

#endif
