/* What the processes of a `check` run did, checked and indexed. capture/rehearsal_format.h describes what was logged.
 *
 * In every vector of a rank, item 0 is a placeholder, and every number in an act that the rank has is in range. */
#ifndef SC_EVIDENCE_REHEARSAL_REHEARSAL_H
#define SC_EVIDENCE_REHEARSAL_REHEARSAL_H

#include "capture/course.h"
#include "evidence/graph/log.h"

typedef struct {
    const char *name, *type;           /* the root's name is empty */
    uint32_t parent;                   /* always a smaller number */
    bool has_parameters;               /* of its own */
    const sc_act *run, *run_with_grad; /* the first of each */
} sc_rehearsed_module;

typedef struct {
    const char *name; /* with its module's */
    uint32_t module, frame, flags;
    uint32_t first_replica; /* the lowest rank that has it */
    double values;
    uint32_t optimizer; /* the last to hold it */

    /* From its states. */
    uint32_t readings, first_sum;
    float first_norm, first_step_gradient;
    bool has_changed, had_gradient;
    uint32_t backwards, gradients; /* passes in which it required one, and those that left one other than zero */
    uint32_t steps, steps_with_gradient;
    uint32_t discards;      /* of a gradient that no step had used */
    uint32_t discard_frame; /* the `zero_grad` before the first; may be 0 */
} sc_rehearsed_parameter;

typedef struct {
    uint32_t frame, steps;
} sc_rehearsed_optimizer;

typedef struct {
    const char *type;
    uint32_t frame, optimizer, flags, steps;
    uint32_t step_frame;
    double half_period;
} sc_rehearsed_scheduler;

/* One pass over a loader. */
typedef struct {
    const sc_act *start;
    uint32_t loader;
    SC_VECTOR(const sc_act *) batches;
    bool trains, evaluates;
} sc_rehearsed_pass;

typedef struct {
    const sc_process *process;
    int rank;
    sc_course course;
    SC_VECTOR(sc_act) acts; /* no placeholder; up to the step that made a weight NaN, after which nothing holds */
    SC_VECTOR(sc_rehearsed_module) modules;
    SC_VECTOR(sc_rehearsed_parameter) parameters;
    SC_VECTOR(sc_rehearsed_optimizer) optimizers;
    SC_VECTOR(sc_rehearsed_scheduler) schedulers;
    SC_VECTOR(sc_rehearsed_pass) passes;
    uint32_t steps;                 /* that had a backward pass or an update */
    bool has_trained_in_train_mode; /* any module */
} sc_rehearsed;

typedef struct {
    const sc_evidence *evidence;
    SC_VECTOR(sc_rehearsed) ranks; /* the processes that trained, in rank order; no placeholder */
    sc_step_graph graph;           /* the first rank's */
    const char *graph_absence;     /* why it shows no backward pass; or NULL */
    bool has_ended;                /* the command ran to its end, and succeeded */
} sc_rehearsal;

sc_rehearsal *sc_rehearsal_load(const sc_evidence *evidence);

/* The fewest steps that would pass every `step % n` in the training loop; 0 if the rehearsal has done so. */
int64_t sc_rehearsal_unreached_period(const sc_rehearsed *rank);

/* May be NULL. */
const sc_loader_fact *sc_rehearsal_loader(const sc_rehearsed *rank, uint32_t number);

/* The text after the tail's first. */
const char *sc_act_second_text(const sc_act *act);

static inline bool sc_act_is(const sc_act *act, sc_act_kind kind) {
    return act->record.kind == kind;
}

static inline bool sc_act_has(const sc_act *act, unsigned flags) {
    return act->record.flags & flags;
}

/* The states that follow an act, in however many records. */
typedef struct {
    const sc_parameter_state *items;
    size_t count;
} sc_states;

sc_states sc_act_states(const sc_act *act);

/* One other than zero, or one that could not be read. */
static inline bool sc_state_has_gradient(const sc_parameter_state *state) {
    return (state->flags & SC_STATE_HAS_GRAD) && state->gradient_norm != 0;
}

#endif
