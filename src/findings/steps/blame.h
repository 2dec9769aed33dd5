/* What the rules about steps share: claiming time, and naming the lines that it went to. docs/reference/findings.md
 * describes every rule. */
#ifndef SC_FINDINGS_STEPS_BLAME_H
#define SC_FINDINGS_STEPS_BLAME_H

#include "evidence/stacks/samples.h"
#include "findings/rule.h"

/* Adds to a measured finding's time. Its score is the sum. */
void sc_finding_claim(const sc_case *c, sc_finding *f, sc_phase phase, double share);

/* The same for time that the host spent, which costs only as far as the device stood idle. */
void sc_finding_claim_hosts(const sc_case *c, sc_finding *f, sc_phase phase, double share);

/* Claims, in that way, the samples that pass a filter, each in its own phase. */
void sc_finding_claim_samples(const sc_case *c, sc_finding *f, sc_sample_filter filter, const void *context);

/* Names the most costly lines, as parts of `share`. Where a framework made the call, its settings come first. */
void sc_finding_blame(const sc_case *c, sc_finding *f, const sc_costs *costs, double share);

/* Adds the user's lines that led to the most costly one, since how often it runs is decided there. */
void sc_finding_blame_callers(const sc_case *c, sc_finding *f, const sc_costs *costs);

/* If a framework made the lead's most costly call, names its settings, by the line that says how often `phase` comes.
 */
void sc_finding_blame_interval(const sc_case *c, sc_finding *f, const sc_costs *costs, sc_phase phase);

/* Names the calls that made up a phase, as parts of the finding's score, and returns them. */
sc_costs sc_finding_blame_calls(const sc_case *c, sc_finding *f, sc_phase phase, sc_span_kind kind);

/* Names the line at which a fact was noted, if it was. */
void sc_finding_blame_fact(const sc_case *c, sc_finding *f, const sc_fact *fact);

/* The same for the training loader and the latest optimizer, if there is one. */
void sc_finding_blame_loader(const sc_case *c, sc_finding *f);
void sc_finding_blame_optimizer(const sc_case *c, sc_finding *f);

/* Tells a remedy what the script calls its models. */
void sc_finding_note_models(const sc_case *c, sc_finding *f);

/* Names the line that a fact itself gives. */
void sc_finding_blame_named(const sc_case *c, sc_finding *f, const sc_fact *fact, double share);

/* The line that set something: the fact's own, or the framework's settings if the framework acted on them. */
bool sc_case_place_of_fact(const sc_case *c, const sc_fact *fact, sc_place *out);

/* The part of a phase's share in which the host waited for the GIL, and the rest, which is what the phase answers for.
 */
double sc_case_gil_share(const sc_case *c, sc_phase phase);
double sc_case_own_share(const sc_case *c, sc_phase phase);

/* The part of a phase's timed calls that was no such wait, from 0 to 1. */
double sc_case_own_part(const sc_case *c, sc_phase phase);

/* Whether the samples and calls that are left show most of a phase's share. */
bool sc_case_can_explain(const sc_case *c, sc_phase phase);

sc_costs sc_case_costs_in_phase(const sc_case *c, sc_phase phase);

/* "45% of the time (3.1 ms a step)". */
const char *sc_case_say_share(const sc_case *c, double share);

/* How often something was done. */
typedef struct {
    double count, per_step;
    double gap;     /* in steps; NaN unless it was done in several */
    double seconds; /* that were counted over */
} sc_frequency;

sc_frequency sc_case_frequency(const sc_case *c, sc_tally tally);

/* For the finding's evidence: "on every step", "3 times a step", "every 10 steps". */
const char *sc_finding_say_rate(const sc_case *c, sc_finding *f, sc_tally tally);

/* "12% of the time (3 ms a step): 30 ms each time, every 10 steps". */
const char *sc_finding_say_each(const sc_case *c, sc_finding *f, sc_tally tally, double share, double each_s);

#endif
