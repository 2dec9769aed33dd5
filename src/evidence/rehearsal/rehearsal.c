#include "evidence/rehearsal/rehearsal.h"

#include <math.h>

#include "base/text.h"
#include "evidence/graph/causes.h"

const char *sc_act_second_text(const sc_act *act) {
    return act->tail + strlen(act->tail) + 1;
}

static bool has_states(const sc_act *act) {
    return sc_act_is(act, SC_ACT_BACKWARD) || sc_act_is(act, SC_ACT_BACKWARD_END) || sc_act_is(act, SC_ACT_STEP);
}

sc_states sc_act_states(const sc_act *act) {
    size_t count = has_states(act) ? act->tail_bytes / sizeof(sc_parameter_state) : 0;
    return (sc_states){count ? (const void *)act->tail : NULL, count};
}

static void reach_module(sc_arena *arena, sc_rehearsed *rank, uint32_t number) {
    while (rank->modules.count <= number)
        *SC_PUSH(arena, &rank->modules) = (sc_rehearsed_module){"", ""};
}

static void reach_optimizer(sc_arena *arena, sc_rehearsed *rank, uint32_t number) {
    while (rank->optimizers.count <= number)
        *SC_PUSH(arena, &rank->optimizers) = (sc_rehearsed_optimizer){0};
}

static void add_parameter(sc_arena *arena, sc_rehearsed *rank, const sc_act *act) {
    const sc_act_record *r = &act->record;
    reach_module(arena, rank, r->other);
    while (rank->parameters.count <= r->subject)
        *SC_PUSH(arena, &rank->parameters) = (sc_rehearsed_parameter){""};
    sc_rehearsed_module *module = &rank->modules.items[r->other];
    const char *own = sc_utf8_repair(arena, act->tail);
    bool has_path = *module->name && !sc_ends_with(module->name, ":");
    module->has_parameters = r->other;
    rank->parameters.items[r->subject] =
        (sc_rehearsed_parameter){sc_format(arena, "%s%s%s", module->name, has_path ? "." : "", own),
                                 r->other,
                                 r->other_frame,
                                 r->flags,
                                 (uint32_t)r->digest,
                                 r->value >= 0 && r->value < 1e18 ? r->value : 0};
}

static void add_held(sc_rehearsed *rank, const sc_act *act) {
    const uint64_t *numbers = (const void *)act->tail;
    for (size_t i = 0; i < act->tail_bytes / sizeof *numbers; i++)
        if (numbers[i] < rank->parameters.count)
            rank->parameters.items[numbers[i]].optimizer = act->record.subject;
}

static void add_subjects(sc_arena *arena, sc_rehearsed *rank, const sc_act *act) {
    const sc_act_record *r = &act->record;
    if (r->kind == SC_ACT_MODULE || r->kind == SC_ACT_CALL || r->kind == SC_ACT_RAN || r->kind == SC_ACT_MODE)
        reach_module(arena, rank, r->subject > r->other ? r->subject : r->other);
    if (r->kind == SC_ACT_OPTIMIZER || r->kind == SC_ACT_HELD || r->kind == SC_ACT_STEP || r->kind == SC_ACT_SCHEDULER)
        reach_optimizer(arena, rank, r->kind == SC_ACT_SCHEDULER ? r->other : r->subject);
    while ((r->kind == SC_ACT_SCHEDULER || r->kind == SC_ACT_SCHEDULE) && rank->schedulers.count <= r->subject)
        *SC_PUSH(arena, &rank->schedulers) = (sc_rehearsed_scheduler){"scheduler"};

    if (r->kind == SC_ACT_MODULE && r->other < r->subject)
        rank->modules.items[r->subject] = (sc_rehearsed_module){
            sc_utf8_repair(arena, act->tail), sc_utf8_repair(arena, sc_act_second_text(act)), r->other};
    else if (r->kind == SC_ACT_PARAMETER)
        add_parameter(arena, rank, act);
    else if (r->kind == SC_ACT_OPTIMIZER)
        rank->optimizers.items[r->subject] = (sc_rehearsed_optimizer){r->other_frame};
    else if (r->kind == SC_ACT_HELD)
        add_held(rank, act);
    else if (r->kind == SC_ACT_SCHEDULER)
        rank->schedulers.items[r->subject] = (sc_rehearsed_scheduler){sc_utf8_repair(arena, act->tail), r->other_frame,
                                                                      r->other, r->flags, .half_period = r->value};
}

static void add_uses(sc_rehearsed *rank, const sc_act *act) {
    const sc_act_record *r = &act->record;
    if (r->kind == SC_ACT_RAN) {
        sc_rehearsed_module *module = &rank->modules.items[r->subject];
        module->run = module->run ? module->run : act;
        module->run_with_grad = !module->run_with_grad && (r->flags & SC_ACT_WITH_GRAD) ? act : module->run_with_grad;
    }
    if (r->kind == SC_ACT_CALL && (r->flags & SC_ACT_WITH_GRAD) && (r->flags & SC_ACT_IN_TRAIN_MODE))
        rank->has_trained_in_train_mode = true;
    if (r->kind == SC_ACT_STEP)
        rank->optimizers.items[r->subject].steps++;
    if (r->kind == SC_ACT_SCHEDULE && !rank->schedulers.items[r->subject].steps++)
        rank->schedulers.items[r->subject].step_frame = r->frame;
    if (r->kind == SC_ACT_BACKWARD || (r->kind == SC_ACT_STEP && !rank->course.backwards))
        rank->steps = r->step;
}

/* An act's states become its tail. One that names an unknown parameter is left out. */
static size_t take_states(sc_arena *arena, const sc_rehearsed *rank, sc_act *act, const sc_act *next,
                          const sc_act *end) {
    SC_VECTOR(sc_parameter_state) states = {0};
    size_t taken = 0;
    for (; next < end && sc_act_is(next, SC_ACT_STATES); next++, taken++) {
        const sc_parameter_state *each = (const void *)next->tail;
        for (size_t i = 0; i < next->tail_bytes / sizeof *each; i++)
            if (each[i].parameter && each[i].parameter < rank->parameters.count)
                *SC_PUSH(arena, &states) = each[i];
    }
    act->tail = states.count ? (const char *)states.items : "\0";
    act->tail_bytes = states.count * sizeof *states.items;
    return taken;
}

static bool spoils_weights(const sc_act *act) {
    sc_states states = sc_act_states(act);
    SC_EACH (state, &states)
        if ((state->flags & SC_STATE_HAS_WEIGHTS) && isnan(state->weight_norm) &&
            act->updates + sc_act_is(act, SC_ACT_STEP))
            return true;
    return false;
}

static void read_acts(sc_arena *arena, sc_rehearsed *rank) {
    const sc_act *end = rank->process->acts.items + rank->process->acts.count;
    for (const sc_act *at = rank->process->acts.items; at < end; at++) {
        sc_act act = *at;
        if (has_states(&act))
            at += take_states(arena, rank, &act, at + 1, end);
        add_subjects(arena, rank, &act);
        *SC_PUSH(arena, &rank->acts) = act;
    }
}

static void judge_pass(sc_rehearsed *rank, uint32_t number, const sc_course_pass *counts) {
    sc_rehearsed_pass *pass = &rank->passes.items[number];
    pass->trains = number && sc_course_pass_trains(counts);
    pass->evaluates = number && !counts->trained && counts->evaluated && (counts->batches > 1 || !counts->is_open);
}

static void follow_course(sc_arena *arena, sc_rehearsed *rank) {
    sc_course *course = &rank->course;
    uint32_t open[SC_REHEARSAL_LOADERS] = {0};
    SC_EACH (act, &rank->acts) {
        uint32_t loader = act->record.subject < SC_REHEARSAL_LOADERS ? act->record.subject : 0;
        act->updates = course->updates;
        act->evaluated = course->evaluated;
        if (sc_act_is(act, SC_ACT_PASS) && loader) {
            judge_pass(rank, open[loader], &course->passes[loader]);
            open[loader] = (uint32_t)rank->passes.count;
            *SC_PUSH(arena, &rank->passes) = (sc_rehearsed_pass){act, loader};
        }
        if (sc_act_is(act, SC_ACT_BATCH) && open[loader])
            *SC_PUSH(arena, &rank->passes.items[open[loader]].batches) = act;
        sc_course_follow(course, &act->record);
        act->pass = open[course->loader];
        add_uses(rank, act);
        if (spoils_weights(act))
            rank->acts.count = (size_t)(act - rank->acts.items) + 1;
    }
    for (uint32_t loader = 1; loader < SC_REHEARSAL_LOADERS; loader++)
        judge_pass(rank, open[loader], &course->passes[loader]);
}

static void add_state(sc_rehearsed_parameter *parameter, const sc_parameter_state *state, const sc_act *act) {
    bool has_gradient = sc_state_has_gradient(state);
    if ((state->flags & SC_STATE_HAS_WEIGHTS) && !parameter->readings++) {
        parameter->first_sum = state->weight_sum;
        parameter->first_norm = state->weight_norm;
    }
    parameter->has_changed |= (state->flags & SC_STATE_HAS_WEIGHTS) && state->weight_sum != parameter->first_sum;
    parameter->had_gradient |= state->flags & SC_STATE_HAS_GRAD;
    if (sc_act_is(act, SC_ACT_BACKWARD_END)) {
        parameter->backwards += state->flags & SC_STATE_REQUIRES_GRAD;
        parameter->gradients += has_gradient;
    }
    if (sc_act_is(act, SC_ACT_STEP) && !sc_act_has(act, SC_ACT_IS_SKIPPED)) {
        parameter->first_step_gradient = parameter->steps++ ? parameter->first_step_gradient : state->gradient_norm;
        parameter->steps_with_gradient += has_gradient;
    }
}

static void follow_parameters(sc_arena *arena, sc_rehearsed *rank) {
    bool *is_unused = SC_NEW_ARRAY(arena, bool, rank->parameters.count);
    uint32_t clear_frame = 0;
    SC_EACH (act, &rank->acts) {
        sc_states states = sc_act_states(act);
        SC_EACH (state, &states) {
            sc_rehearsed_parameter *parameter = &rank->parameters.items[state->parameter];
            add_state(parameter, state, act);
            if (is_unused[state->parameter] && !sc_state_has_gradient(state) && !parameter->discards++)
                parameter->discard_frame = clear_frame;
            is_unused[state->parameter] = sc_state_has_gradient(state) && !sc_act_is(act, SC_ACT_STEP);
        }
        clear_frame = sc_act_is(act, SC_ACT_CLEAR) ? act->record.frame : clear_frame;
    }
}

static bool trains(const sc_process *process) {
    SC_EACH (act, &process->acts)
        if (sc_act_is(act, SC_ACT_BACKWARD) || sc_act_is(act, SC_ACT_STEP))
            return true;
    return false;
}

static int by_rank(const void *a, const void *b) {
    const sc_rehearsed *left = a, *right = b;
    return left->rank != right->rank ? SC_ORDER(left->rank, right->rank) : SC_ORDER(right->steps, left->steps);
}

static const char *read_graph(sc_rehearsal *rehearsal) {
    sc_step_graph *graph = &rehearsal->graph;
    const sc_process *process = rehearsal->ranks.items[0].process;
    sc_error err;
    if (sc_step_graph_load(rehearsal->evidence, process, graph, &err) != SC_OK)
        return sc_copy(rehearsal->evidence->arena, err.message);
    sc_graph_find_causes(graph, process);
    SC_EACH_EVENT (event, graph)
        if (event->has_backward)
            return NULL;
    return sc_format(graph->arena, "no backward pass was logged operator by operator%s%s", graph->failure ? ": " : "",
                     graph->failure ? graph->failure : "");
}

sc_rehearsal *sc_rehearsal_load(const sc_evidence *evidence) {
    sc_arena *arena = evidence->arena;
    sc_rehearsal *rehearsal = SC_NEW(arena, sc_rehearsal);
    rehearsal->evidence = evidence;
    rehearsal->has_ended = evidence->run.outcome.exit_code == 0;
    SC_EACH (process, &evidence->processes) {
        if (!trains(*process))
            continue;
        sc_rehearsed *rank = SC_PUSH(arena, &rehearsal->ranks);
        *rank = (sc_rehearsed){*process, (*process)->facts.job.rank};
        reach_module(arena, rank, 0);
        reach_optimizer(arena, rank, 0);
        *SC_PUSH(arena, &rank->parameters) = (sc_rehearsed_parameter){""};
        *SC_PUSH(arena, &rank->schedulers) = (sc_rehearsed_scheduler){""};
        *SC_PUSH(arena, &rank->passes) = (sc_rehearsed_pass){0};
        read_acts(arena, rank);
        follow_course(arena, rank);
        follow_parameters(arena, rank);
    }
    SC_SORT(&rehearsal->ranks, by_rank);
    rehearsal->graph_absence = rehearsal->ranks.count ? read_graph(rehearsal) : "nothing was trained";
    return rehearsal;
}

int64_t sc_rehearsal_unreached_period(const sc_rehearsed *rank) {
    uint32_t longest_pass = rank->course.cuts ? 0 : rank->steps;
    SC_EACH (pass, &rank->passes) /* the counter may start again with each epoch */
        if (pass->trains && pass->batches.count) {
            uint32_t steps = pass->batches.items[pass->batches.count - 1]->record.step - pass->start->record.step + 1;
            longest_pass = steps > longest_pass ? steps : longest_pass;
        }
    int64_t longest = 0;
    SC_EACH (period, &rank->process->facts.periods)
        if (period->noted.file && period->steps > longest_pass && period->steps > longest && period->steps < INT32_MAX)
            longest = period->steps;
    return longest;
}

const sc_loader_fact *sc_rehearsal_loader(const sc_rehearsed *rank, uint32_t number) {
    SC_EACH (loader, &rank->process->facts.loaders)
        if (loader->id == number)
            return loader;
    return NULL;
}
