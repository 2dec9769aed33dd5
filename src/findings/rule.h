/* A rule, and what rules share. Each family is a table in its own file; docs/findings.md describes every entry. */
#ifndef SC_FINDINGS_RULE_H
#define SC_FINDINGS_RULE_H

#include "evidence/stacks/samples.h"
#include "evidence/steps/traced.h"

enum {
    SC_HAS_HOOKS = 1,  /* steps from the recorder, with phases */
    SC_HAS_TORCH = 2,  /* and PyTorch's settings */
    SC_HAS_LOADER = 4, /* a DataLoader that feeds training */
    SC_HAS_STACKS = 8,
    SC_HAS_SURVEY = 16,
};

/* A finding in the making. */
typedef struct {
    sc_finding finding;
    double claim[SC_PHASE_COUNT]; /* the share of wall time that it accounts for, by phase */
} sc_draft;

typedef struct {
    sc_arena *arena;
    const sc_evidence *evidence;
    const sc_process *lead;
    const sc_traced *traced;
    const double *share;                /* by phase, without what a busy device hid */
    const sc_fact *loader;              /* the one that feeds most steps; may be NULL */
    const struct sc_input_costs *input; /* where its time goes; NULL without it */
    yyjson_val *torch;
    double cores;                   /* that each rank may use */
    double claimed[SC_PHASE_COUNT]; /* by the rules that came earlier */
} sc_case;

typedef struct {
    const char *id;
    unsigned needs; /* otherwise "not checked", never "fine" */
    sc_risk risk;
    const char *risk_note;
    const char *tags;     /* separated by spaces, as is: */
    const char *explains; /* the more general findings that may cover the same time */
    bool (*check)(const sc_case *c, sc_draft *draft);
} sc_rule;

/* Each ends with a rule that has no id. */
extern const sc_rule sc_input_rules[], sc_loop_rules[], sc_model_rules[], sc_setting_rules[], sc_rank_rules[],
    sc_line_rules[], sc_leak_rules[];

/* The families in the order in which they are checked, ended by NULL. */
extern const sc_rule *const sc_rule_families[];

/* Reads every stack sample, so it is done once for all the rules about input. Needs a loader. */
const struct sc_input_costs *sc_input_measure(const sc_case *c);

/* Adds to a measured finding's time. Its score is the sum. */
void sc_draft_claim(const sc_case *c, sc_draft *draft, sc_phase phase, double share);

/* Claims the samples that pass a filter, each in its own phase. */
void sc_draft_claim_samples(const sc_case *c, sc_draft *draft, sc_sample_filter filter, const void *context);

/* Makes it a prior: `weight` only orders it among other priors. */
void sc_draft_prior(sc_draft *draft, double weight, const char *expected_effect);

void sc_draft_number(sc_draft *draft, const char *key, double value);

/* Names the most costly lines, as parts of `share`. Where a framework made the call, its settings come first. */
void sc_draft_blame(const sc_case *c, sc_draft *draft, const sc_costs *costs, double share);

/* Adds the user's lines that led to the most costly one, since how often it runs is decided there. */
void sc_draft_blame_callers(const sc_case *c, sc_draft *draft, const sc_costs *costs);

/* Names the line at which a fact was noted. Accepts NULL. */
void sc_draft_blame_fact(const sc_case *c, sc_draft *draft, const sc_fact *fact);

/* Names a line that a fact gives by its "file", "line" and "function". */
void sc_draft_blame_named(const sc_case *c, sc_draft *draft, yyjson_val *data, double share);

/* The line that set something: the fact's own, or the framework's settings if the framework acted on them. */
bool sc_case_place_of_fact(const sc_case *c, const sc_fact *fact, sc_place *out);

sc_costs sc_case_costs_in_phase(const sc_case *c, sc_phase phase);

/* Whether the stack entered a training framework's own loop from the user's innermost line. */
bool sc_stack_is_in_framework_loop(const sc_process *process, uint32_t frame);

/* "45% of the time (3.1 ms a step)". */
const char *sc_case_say_share(const sc_case *c, double share);

/* "on every step", "3 times a step", "every 10 steps". */
const char *sc_case_say_rate(const sc_case *c, sc_tally tally);

/* "train.py:12", for the first place; NULL without one. */
const char *sc_draft_say_place(const sc_case *c, const sc_draft *draft);

#endif
