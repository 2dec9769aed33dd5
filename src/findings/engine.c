#include "findings/engine.h"

#include <math.h>

#include "base/text.h"

enum { MOST_NAMED = 8 };
static const double least_cost = 0.01, least_explained = 0.2;

const sc_rule *const sc_rule_families[] = {
    sc_stuck_rules, sc_thread_rules, sc_input_rules, sc_rollout_rules, sc_wait_rules, sc_loop_rules, sc_model_rules,
    sc_launch_rules, sc_setting_rules, sc_rank_rules, sc_attention_rules, sc_flow_rules, sc_update_rules,
    sc_kernel_rules, sc_line_rules, sc_loss_rules, sc_leak_rules, sc_peak_rules, sc_trace_rules, sc_operator_rules,
    /* These have no scores, so a cause comes before what it can lead to. */
    sc_loss_graph_rules, sc_gradient_rules, sc_parameter_rules, sc_schedule_rules, sc_origin_rules, sc_replica_rules,
    sc_mode_rules, sc_repeat_rules, sc_overlap_rules, NULL};

typedef struct {
    sc_finding finding;
    size_t number; /* in the order of checking */
    double rank_by;
    int depth; /* how many levels of more general findings it explains */
} entry;

typedef SC_VECTOR(entry) entries;

static bool applies(const sc_case *c, const sc_rule *rule) {
    return !(c->has & SC_HAS_STEPS) || !c->evidence->is_outside || rule->from_outside;
}

static bool check(sc_case *c, const sc_rule *rule, sc_finding *worst) {
    *worst = (sc_finding){0};
    for (c->rank = 0; c->rank < (rule->each_rank ? c->ranks : 1); c->rank++) {
        sc_finding f = {.id = rule->id,
                        .rule = rule,
                        .numbers = sc_json_new(c->arena),
                        .risk = rule->risk,
                        .risk_note = rule->risk_note,
                        .tags = sc_split(c->arena, rule->tags, ' ')};
        if (rule->check(c, &f) && (!worst->id || f.score > worst->score))
            *worst = f;
    }
    if (worst->basis != SC_BASIS_MEASURED || !worst->is_about_time || worst->score >= least_cost)
        return worst->id;
    sc_finding_prior(worst, worst->score, worst->expected_effect);
    return rule->stays_as_prior;
}

/* The host's time proves nothing while its device may have been busy. It keeps its rank, ahead of other priors. */
static void doubt(const sc_case *c, sc_finding *f) {
    if (c->device && c->device->source == SC_DEVICE_UNSEEN && f->basis == SC_BASIS_MEASURED && f->is_about_time)
        sc_finding_prior(f, f->score,
                         sc_format(c->arena, "Anything from nothing to %s of the time, since the GPU was not timed.",
                                   sc_say_share(c->arena, f->score)));
}

double sc_engine_overlap(const sc_finding *specific, const sc_finding *general) {
    const char *names = specific->rule->explains;
    sc_strings explained = sc_split(specific->numbers.arena, names ? names : "", ' ');
    double shared = 0;
    for (int phase = 0; phase < SC_PHASE_COUNT && sc_strings_have(&explained, general->id); phase++)
        shared += fmin(specific->claim[phase], general->claim[phase]);
    return shared;
}

static int by_rank(const void *a, const void *b) {
    const entry *left = a, *right = b;
    const int orders[] = {
        SC_ORDER(left->finding.basis, right->finding.basis),
        SC_ORDER(right->finding.rule->is_fault, left->finding.rule->is_fault),
        SC_ORDER(right->finding.rule->is_leak, left->finding.rule->is_leak),
        SC_ORDER(right->rank_by, left->rank_by),
        SC_ORDER(right->depth, left->depth),
        SC_ORDER(right->finding.score, left->finding.score),
    };
    for (size_t i = 0; i < SC_COUNT(orders); i++)
        if (orders[i])
            return orders[i];
    return SC_ORDER(left->number, right->number);
}

/* A specific finding rises to just above a general one of which it explains a good part. */
static void rank(entries *found) {
    for (size_t round = 0; round < found->count; round++) {
        SC_EACH (specific, found) {
            SC_EACH (general, found) {
                if (general->finding.rule->is_own_cause || sc_engine_overlap(&specific->finding, &general->finding) <=
                                                               least_explained * general->finding.score)
                    continue;
                specific->rank_by = fmax(specific->rank_by, general->rank_by);
                specific->depth = specific->depth > general->depth ? specific->depth : general->depth + 1;
            }
        }
    }
    SC_SORT(found, by_rank);
}

sc_findings sc_engine_find(sc_case *c) {
    entries found = {0};
    size_t count = 0;
    for (const sc_rule *const *family = sc_rule_families; *family; family++) {
        for (const sc_rule *rule = *family; rule->id; rule++) {
            sc_finding f;
            if ((rule->needs & ~c->has) || !applies(c, rule) || !check(c, rule, &f))
                continue;
            for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
                c->claimed[phase] += f.claim[phase];
            *SC_PUSH(c->arena, &c->found) = rule->id;
            *SC_PUSH(c->arena, &found) = (entry){f, count++, f.score};
        }
    }
    rank(&found);
    sc_findings findings = {0};
    SC_EACH (each, &found) {
        doubt(c, &each->finding);
        *SC_PUSH(c->arena, &findings) = each->finding;
    }
    return findings;
}

static unsigned needs_of(const sc_case *c, const sc_rule *rule) {
    return rule->needs | (sc_strings_have(&c->found, rule->id) ? 0 : rule->needs_to_clear);
}

sc_strings sc_engine_checked(const sc_case *c) {
    sc_strings ids = {0};
    for (const sc_rule *const *family = sc_rule_families; *family; family++)
        for (const sc_rule *rule = *family; rule->id; rule++)
            if (!(needs_of(c, rule) & ~c->has))
                *SC_PUSH(c->arena, &ids) = rule->id;
    return ids;
}

/* A rule that lacks several things is named once, under the first. */
void sc_engine_add_unchecked(const sc_case *c, sc_strings *limits) {
    unsigned told = 0;
    SC_EACH (lack, &c->lacks) {
        sc_strings ids = {0};
        for (const sc_rule *const *family = sc_rule_families; *family; family++)
            for (const sc_rule *rule = *family; rule->id; rule++)
                if ((needs_of(c, rule) & lack->needs) && !(needs_of(c, rule) & told))
                    *SC_PUSH(c->arena, &ids) = rule->id;
        told |= lack->needs;
        if (ids.count)
            *SC_PUSH(c->arena, limits) =
                sc_format(c->arena, "Not checked, because %s: %s.", lack->reason,
                          ids.count > MOST_NAMED ? sc_format(c->arena, "the %zu rules that need it", ids.count)
                                                 : sc_strings_join(c->arena, &ids, ", "));
    }
}
