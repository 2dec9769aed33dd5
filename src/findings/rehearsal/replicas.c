/* ranks_diverge. Weights are compared as each step's backward pass begins, by which time any averaging is over. */
#include "findings/rehearsal/replicas.h"

#include <math.h>

#include "findings/rehearsal/words.h"

enum { FEWEST_TIMES = 2 };
static const double beyond_rounding = 1e-6;

const sc_rehearsed *sc_replica_of(const sc_rehearsal *rehearsal, const sc_rehearsed *rank) {
    SC_EACH (parameter, &rank->parameters) {
        if (!(parameter->flags & SC_ACT_IS_REPLICATED))
            continue;
        SC_EACH (other, &rehearsal->ranks)
            if (other->rank == (int)parameter->first_replica && other->rank != rank->rank)
                return other;
        return NULL;
    }
    return NULL;
}

/* One parameter, beside its counterpart on the other rank. */
typedef struct {
    uint32_t other, times_apart, times_together;
    uint32_t since; /* the step in which it first differed */
    bool has_rejoined;
    double distance; /* between the norms, as a share */
} pairing;

typedef struct {
    const sc_rehearsed *rank, *other;
    pairing *pairs;
    bool is_wrapped;
} comparison;

typedef struct {
    const char *name;
    uint32_t number;
} named;

static int by_name(const void *a, const void *b) {
    return strcmp(((const named *)a)->name, ((const named *)b)->name);
}

static void pair_parameters(sc_arena *arena, const comparison *both) {
    SC_VECTOR(named) names = {0};
    for (uint32_t i = 1; i < both->other->parameters.count; i++)
        if (both->other->parameters.items[i].module)
            *SC_PUSH(arena, &names) = (named){both->other->parameters.items[i].name, i};
    SC_SORT(&names, by_name);
    for (uint32_t i = 1; i < both->rank->parameters.count && names.count; i++) {
        const sc_rehearsed_parameter *own = &both->rank->parameters.items[i];
        const named *match = bsearch(&(named){own->name}, names.items, names.count, sizeof *names.items, by_name);
        const sc_rehearsed_parameter *other = &both->other->parameters.items[match ? match->number : 0];
        if (match && own->values == other->values && !(own->flags & SC_ACT_IS_SHARDED) && own->had_gradient &&
            (own->has_changed || other->has_changed))
            both->pairs[i].other = match->number;
    }
}

static void compare_states(const comparison *both, const sc_act *act, const sc_act *others,
                           const sc_parameter_state **theirs) {
    sc_states states = sc_act_states(act), other_states = sc_act_states(others);
    SC_EACH (state, &other_states)
        theirs[state->parameter] = state;
    SC_EACH (state, &states) {
        pairing *pair = &both->pairs[state->parameter];
        const sc_parameter_state *other = pair->other ? theirs[pair->other] : NULL;
        if (!other || other < other_states.items || other >= other_states.items + other_states.count ||
            !(state->flags & other->flags & SC_STATE_HAS_WEIGHTS))
            continue;
        bool is_apart = state->weight_sum != other->weight_sum;
        pair->has_rejoined |= !is_apart && pair->times_apart;
        pair->times_together += !is_apart;
        if (is_apart && !pair->times_apart++)
            pair->since = act->record.step - 1;
        pair->distance = fabs((double)state->weight_norm - other->weight_norm) / fmax(state->weight_norm, 1e-30);
    }
}

static bool is_watched_backward(const sc_act *act) {
    return sc_act_is(act, SC_ACT_BACKWARD) && act->tail_bytes;
}

/* Without a wrapper, the first rank stands for all. */
static comparison compare_with_replica(const sc_case *c, const sc_rehearsed *rank) {
    const sc_rehearsed *replica = sc_replica_of(c->rehearsal, rank), *lead = c->rehearsal->ranks.items;
    comparison both = {rank, replica ? replica : lead, SC_NEW_ARRAY(c->arena, pairing, rank->parameters.count),
                       replica};
    if (both.other->rank == rank->rank || rank->process->facts.job.world_size < 2 ||
        (!replica && rank->process->facts.ddp.noted.seen))
        return both;
    pair_parameters(c->arena, &both);
    const sc_parameter_state **theirs =
        SC_NEW_ARRAY(c->arena, const sc_parameter_state *, both.other->parameters.count);
    const sc_act *others = both.other->acts.items, *end = others + both.other->acts.count, *last = NULL;
    SC_EACH (act, &rank->acts) {
        if (!is_watched_backward(act) || (last && last->updates == act->updates))
            continue;
        last = act;
        while (others < end && (!is_watched_backward(others) || others->updates < act->updates))
            others++;
        if (others < end && others->updates == act->updates)
            compare_states(&both, act, others, theirs);
    }
    return both;
}

static const sc_act *first_act(const sc_rehearsed *rank, sc_act_kind kind, unsigned flags) {
    SC_EACH (act, &rank->acts)
        if (sc_act_is(act, kind) && (act->record.flags & flags) == flags)
            return act;
    return NULL;
}

/* The last forward pass of a step, if it ran under `no_sync`. */
static const sc_act *unsynced_call(const sc_rehearsed *rank) {
    const sc_act *call = NULL;
    SC_EACH (act, &rank->acts) {
        call = sc_act_is(act, SC_ACT_CALL) && sc_act_has(act, SC_ACT_WITH_GRAD) ? act : call;
        if (sc_act_is(act, SC_ACT_STEP) && call && sc_act_has(call, SC_ACT_IS_UNSYNCED))
            return call;
    }
    return NULL;
}

/* The first step that the two take at different rates, or that only one takes. */
static const sc_act *uneven_step(const comparison *both) {
    const sc_act *others = both->other->acts.items, *end = others + both->other->acts.count;
    SC_EACH (act, &both->rank->acts) {
        if (!sc_act_is(act, SC_ACT_STEP))
            continue;
        while (others < end && !sc_act_is(others, SC_ACT_STEP))
            others++;
        if (others < end && fabs(others->record.value - act->record.value) > 0)
            return act;
        others += others < end;
    }
    return NULL;
}

static bool has_same_gradient(const comparison *both, uint32_t number) {
    const sc_rehearsed_parameter *own = &both->rank->parameters.items[number];
    const sc_rehearsed_parameter *other = &both->other->parameters.items[both->pairs[number].other];
    return own->first_step_gradient > 0 && own->first_step_gradient == other->first_step_gradient;
}

static bool stays_mostly_together(const comparison *both) {
    double together = 0, apart = 0;
    for (uint32_t number = 1; number < both->rank->parameters.count; number++)
        *(both->pairs[number].times_apart ? &apart : &together) +=
            both->pairs[number].other ? both->rank->parameters.items[number].values : 0;
    return together > apart;
}

/* Ranks that average now and then, or that each hold a slice of a layer, differ on purpose. */
static bool is_fault(const comparison *both, uint32_t number, bool may_be_split) {
    const pairing *pair = &both->pairs[number];
    const sc_rehearsed_parameter *own = &both->rank->parameters.items[number];
    if (pair->times_apart < FEWEST_TIMES || pair->has_rejoined)
        return false;
    if (has_same_gradient(both, number))
        return pair->distance > beyond_rounding;
    if (own->flags & SC_ACT_IS_REPLICATED)
        return true;
    bool started_alike = own->first_sum == both->other->parameters.items[pair->other].first_sum;
    return started_alike && !may_be_split && (both->is_wrapped || !sc_rehearsal_unreached_period(both->rank));
}

static const char *explain(const sc_case *c, sc_finding *f, const comparison *both, uint32_t number) {
    const sc_rehearsed *rank = both->rank;
    const sc_rehearsed_parameter *parameter = &rank->parameters.items[number];
    const sc_act *bypass = first_act(rank, SC_ACT_CALL, SC_ACT_WITH_GRAD | SC_ACT_BYPASSES),
                 *unsynced = unsynced_call(rank);
    const sc_act *uneven = uneven_step(both), *step = first_act(rank, SC_ACT_STEP, 0);
    bool is_replicated = parameter->flags & SC_ACT_IS_REPLICATED;
    if (!both->pairs[number].times_together) {
        sc_finding_add_stack(c, f, rank, parameter->frame);
        f->suggestion = "Broadcast the weights from one rank once they are loaded, or load the same on every rank.";
        return "They were different from the start.";
    }
    if (is_replicated && !has_same_gradient(both, number) && (bypass || unsynced)) {
        uint32_t frame = (bypass ? bypass : unsynced)->record.frame;
        sc_finding_add_calls(c, f, rank, frame);
        f->suggestion = bypass ? "Call the DistributedDataParallel wrapper, and not the module inside it."
                               : "Run the last micro-batch of each step, its forward pass too, outside `no_sync()`.";
        return sc_format(
            c->arena, "The forward pass%s %s, so its gradients are not averaged.", sc_say_at(c, rank, frame),
            bypass ? "bypasses DistributedDataParallel" : "is the last of its step, and runs under `no_sync`");
    }
    if (!is_replicated && !has_same_gradient(both, number)) {
        bool exchanges = !both->is_wrapped && first_act(rank, SC_ACT_EXCHANGE, 0);
        sc_finding_add_stack(c, f, rank, parameter->frame);
        sc_finding_add_stack(c, f, rank, rank->process->facts.ddp.noted.frame);
        f->suggestion = exchanges ? "Average the gradient of every trained parameter."
                                  : "Put every trained parameter inside the module that DistributedDataParallel wraps.";
        return "No DistributedDataParallel holds them, and nothing averages their gradients.";
    }
    const sc_act *blamed = uneven ? uneven : step;
    sc_finding_add_calls(c, f, rank, blamed ? blamed->record.frame : parameter->frame);
    f->suggestion =
        uneven ? "Give every rank the same learning rate, and step its scheduler on every rank with the same metric."
               : "Make every rank do the same to the gradients and the weights after the backward pass.";
    return uneven ? sc_format(c->arena, "Their learning rates differ from step %u.", uneven->record.step)
                  : "Something changes the gradients or the weights after they are averaged.";
}

static bool check_replicas(const sc_case *c, sc_finding *f) {
    comparison both = compare_with_replica(c, sc_case_rehearsed(c));
    bool exchanges = first_act(both.rank, SC_ACT_EXCHANGE, 0), is_mostly_shared = stays_mostly_together(&both);
    sc_numbers apart = {0};
    uint32_t first = 0;
    for (uint32_t number = 1; number < both.rank->parameters.count; number++) {
        bool is_expert = sc_contains(both.rank->parameters.items[number].name, "expert");
        if (!is_fault(&both, number, exchanges && (is_expert || !is_mostly_shared)))
            continue;
        *SC_PUSH(c->arena, &apart) = number;
        first = !first || both.pairs[number].since < both.pairs[first].since ? number : first;
    }
    if (!first)
        return false;
    sc_finding_number(f, "first_step", both.pairs[first].since);
    sc_finding_number(f, "rank", both.rank->rank);
    f->title = "The ranks train different models";
    const char *names = sc_say_parameters(c, f, both.rank, &apart);
    f->evidence =
        sc_format(c->arena, "Ranks %d and %d have different values for %s%s. %s", both.other->rank, both.rank->rank,
                  names, both.pairs[first].since ? sc_format(c->arena, " after step %u", both.pairs[first].since) : "",
                  explain(c, f, &both, first));
    f->expected_effect = "The saved model has learned from every rank's data.";
    return true;
}

const char *sc_replicas_doubt(const sc_case *c) {
    if (c->rehearsal->ranks.count < 2)
        return "only one rank trained";
    SC_EACH (rank, &c->rehearsal->ranks) {
        comparison both = compare_with_replica(c, rank);
        for (uint32_t number = 1; number < rank->parameters.count; number++)
            if (both.pairs[number].times_together >= FEWEST_TIMES)
                return NULL;
    }
    return "the ranks were not seen to hold copies of one model, as with sharded weights";
}

const sc_rule sc_replica_rules[] = {
    {"ranks_diverge", SC_HAS_REHEARSAL, check_replicas, "numbers distributed", SC_RISK_MEDIUM,
     "Steps then wait for the averaging.", .each_rank = true, .is_fault = true, .needs_to_clear = SC_HAS_REPLICAS,
     .trigger = "The ranks' copies of the weights differ, and stay different. The finding gives the first such step, "
                "and the line that bypassed gradient averaging.",
     .fix = "Call the DistributedDataParallel wrapper, keep every trained parameter inside it, and update the weights "
            "in the same way on every rank.",
     .not_reported = "Sharded weights, and ranks that average their weights periodically."},
    {0},
};
