/* A rule: a row in a table, and a function that looks at a case and fills in a finding.
 *
 * A case is whatever is being diagnosed: the steps of a run, traces, a model's operators or a memory profile. A rule is
 * checked if the case has all that the rule needs. If the case should have had something and lacks it, the rule is
 * reported as not checked. Rules that need another kind of case are passed over. */
#ifndef SC_FINDINGS_RULE_H
#define SC_FINDINGS_RULE_H

#include "evidence/graph/model.h"
#include "evidence/graph/operators.h"
#include "evidence/history/whole_run.h"
#include "evidence/memory/profile.h"
#include "evidence/rehearsal/rehearsal.h"
#include "evidence/standstill.h"
#include "evidence/steps/device_time.h"
#include "trace/ranks.h"

enum {
    SC_HAS_STEPS = 1 << 0,  /* of a window, or of a recording however long */
    SC_HAS_HOOKS = 1 << 1,  /* which came from the recorder, with phases */
    SC_HAS_TORCH = 1 << 2,  /* and PyTorch's settings */
    SC_HAS_LOADER = 1 << 3, /* a DataLoader that feeds training */
    SC_HAS_STACKS = 1 << 4,
    SC_HAS_SURVEY = 1 << 5,

    SC_HAS_GRAPH = 1 << 6,       /* steps after the window were logged, operator by operator */
    SC_HAS_WHOLE_FLOW = 1 << 7,  /* with every use of their results */
    SC_HAS_LATER_STEPS = 1 << 8, /* and more than one */

    SC_HAS_TRACES = 1 << 9,
    SC_HAS_RANK_WAITS = 1 << 10, /* their collectives could be matched */

    SC_HAS_OPERATORS = 1 << 11,
    SC_HAS_EAGER_MODEL = 1 << 12, /* they are what the model really runs */
    SC_HAS_LARGER_PASS = 1 << 13,

    SC_HAS_MEMORY = 1 << 14,
    SC_HAS_MEMORY_TREND = 1 << 15, /* over enough steps to show growth */
    SC_HAS_TOUCHES = 1 << 16,      /* it is known which large tensors the steps use */

    SC_HAS_REHEARSAL = 1 << 17,
    SC_HAS_UPDATES = 1 << 18, /* several, with the parameters' values */
    SC_HAS_LOSS_GRAPH = 1 << 19,
    SC_HAS_EVALUATION = 1 << 20,
    SC_HAS_RETURN = 1 << 21, /* to training, after an evaluation */
    SC_HAS_EPOCHS = 1 << 22, /* two, with their batches */
    SC_HAS_BOTH_SETS = 1 << 23,
    SC_HAS_REPLICAS = 1 << 24,
    SC_HAS_SCHEDULE = 1 << 25, /* every scheduler has had its turn */

    SC_HAS_STANDSTILL = 1 << 26, /* the job is stuck */
};

typedef struct {
    unsigned needs;
    const char *reason;
} sc_lack;

typedef struct {
    sc_arena *arena;
    unsigned has;
    SC_VECTOR(sc_lack) lacks;
    size_t ranks, rank; /* how many there are, and the index of the one that an `each_rank` rule is looking at */
    double claimed[SC_PHASE_COUNT]; /* by the rules that came earlier */

    /* With steps. Totals, samples and calls are the whole run's, even where old detail has been folded. */
    const sc_evidence *evidence;
    const sc_process *lead;
    const sc_facts *facts;      /* the lead's */
    const sc_whole_run *folded; /* NULL if every step is there by itself */
    const sc_traced *traced;
    const sc_device_time *device;
    const double *share;                /* by phase: its `share`, which on an accelerator is not the host's */
    double seen_share[SC_PHASE_COUNT];  /* the part of that which the samples and calls can explain */
    const sc_loader_fact *loader;       /* the one that feeds most steps; may be NULL */
    const struct sc_input_costs *input; /* where its time goes; NULL without it */
    double cores;                       /* that each rank may use */

    const sc_standstill *standstill;

    const sc_model *model;
    double *taken; /* by event of its graph: the part that earlier rules have claimed */

    const sc_trace_job *job;
    sc_trace_waiting waiting;

    const sc_operator_log *operators;

    const sc_memory_profile *memory;

    const sc_rehearsal *rehearsal;
    sc_strings *notes; /* what a rule saw and took to be meant */

    sc_strings found; /* the ids, once the rules have been checked */
} sc_case;

typedef struct sc_rule {
    const char *id;
    unsigned needs;
    bool (*check)(const sc_case *c, sc_finding *f);
    const char *tags; /* separated by spaces */
    sc_risk risk;
    const char *risk_note;
    const char *explains;    /* the ids of more general findings that may cover the same time, separated by spaces */
    bool is_own_cause;       /* others may cover some of its time, but that does not rank them before it */
    bool each_rank;          /* it is checked on each, and the highest score is reported */
    bool stays_as_prior;     /* it matters even where it costs no time */
    bool from_outside;       /* phases and stacks are enough, so it is checked under `attach` too */
    bool is_leak;            /* what grows without end ranks before what is merely large */
    bool is_fault;           /* the run computes something wrong: it claims no time and, if measured, ranks first */
    unsigned needs_to_clear; /* it may find a fault without these, but counts as checked only with them */

    /* Its entry in docs/reference/findings.md, which `make docs` writes. Whole sentences, in Markdown. */
    const char *trigger, *fix;
    const char *not_reported; /* what looks alike and is left alone; may be NULL */
} sc_rule;

/* Notes that the case has these `needs` or, unless `is_there`, the `reason` why not: "there are no stack samples". */
void sc_case_expect(sc_case *c, unsigned needs, bool is_there, const char *reason);

/* Makes it a prior: `weight` only orders it among other priors. */
void sc_finding_prior(sc_finding *f, double weight, const char *expected_effect);

void sc_finding_number(sc_finding *f, const char *key, double value);

/* "rank 1", "ranks 1, 2 and 5" or "ranks 0 to 6 and 8". They must be in order. */
const char *sc_say_ranks(sc_arena *arena, const sc_doubles *ranks);

/* Lists them as `numbers.ranks`, and says them. */
const char *sc_finding_ranks(sc_finding *f, const sc_doubles *ranks);

/* Adds a place, unless it is there or there are enough. */
void sc_finding_add_place(sc_finding *f, const sc_place *place);

#endif
