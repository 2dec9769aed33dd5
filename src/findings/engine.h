/* Checks every rule on a case, and ranks what they find. */
#ifndef SC_FINDINGS_ENGINE_H
#define SC_FINDINGS_ENGINE_H

#include "findings/rule.h"

extern const sc_rule sc_stuck_rules[], sc_thread_rules[], sc_input_rules[], sc_rollout_rules[], sc_wait_rules[],
    sc_loop_rules[], sc_model_rules[], sc_launch_rules[], sc_setting_rules[], sc_rank_rules[], sc_line_rules[],
    sc_loss_rules[], sc_leak_rules[], sc_peak_rules[], sc_flow_rules[], sc_attention_rules[], sc_update_rules[],
    sc_kernel_rules[], sc_trace_rules[], sc_operator_rules[], sc_loss_graph_rules[], sc_gradient_rules[],
    sc_parameter_rules[], sc_schedule_rules[], sc_origin_rules[], sc_replica_rules[], sc_mode_rules[],
    sc_repeat_rules[], sc_overlap_rules[];

/* The tables, in the order in which they are checked, ended by NULL. Each ends with a rule that has no id. */
extern const sc_rule *const sc_rule_families[];

/* Measured findings come first, then larger before smaller, and a specific one before the general one that it explains.
 * What was measured to cost under 1% of the time is left out. */
sc_findings sc_engine_find(sc_case *c);

/* The ids of the rules that had all their evidence, or found something. */
sc_strings sc_engine_checked(const sc_case *c);

/* Names the rules that the case lacked the evidence for. */
void sc_engine_add_unchecked(const sc_case *c, sc_strings *limits);

/* The share of the time that a specific finding has in common with a general one that it explains. */
double sc_engine_overlap(const sc_finding *specific, const sc_finding *general);

#endif
