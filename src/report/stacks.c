#include "report/stacks.h"

#include <math.h>

#include "base/text.h"
#include "document/blocks.h"
#include "evidence/outside/roles.h"
#include "evidence/stacks/calls.h"
#include "evidence/stacks/sources.h"
#include "evidence/stacks/waits.h"
#include "findings/rule.h"

enum { MOST_GROUPS = 200, BRIEF_GROUPS = 4, BRIEF_FRAMES = 4, LONGEST_SOURCE = 80 };

void sc_report_state(sc_result to, const sc_evidence *evidence, const sc_standstill *standstill) {
    bool goes_on = evidence->is_outside ? evidence->run.outcome.end_reason != SC_END_PROCESS_EXIT : evidence->is_live;
    sc_result_text(to, "state", NULL, standstill->is_stuck ? "stuck" : goes_on ? "running" : "ended");
    sc_result_number(to, "still_s", NULL, standstill->is_stuck ? standstill->seconds : NAN, SC_UNIT_SECONDS);
}

/* Threads that have one role and one stack. */
typedef struct {
    const sc_process *process;
    const sc_outside_thread_fact *thread;
    const char *role;
    sc_doubles ranks;
    size_t count, number;
} stack_group;

typedef SC_VECTOR(stack_group) stack_groups;

static void add_to_group(sc_arena *arena, stack_groups *groups, stack_group added, int rank) {
    stack_group *own = NULL;
    SC_EACH (known, groups)
        if (!own && sc_equal(known->role, added.role) && known->thread->is_sampled == added.thread->is_sampled &&
            sc_stacks_are_same(known->process, known->thread->noted.frame, added.process, added.thread->noted.frame))
            own = known;
    added.number = groups->count;
    if (!own)
        *(own = SC_PUSH(arena, groups)) = added;
    own->count++;
    if (rank >= 0 && (!own->ranks.count || own->ranks.items[own->ranks.count - 1] != rank))
        *SC_PUSH(arena, &own->ranks) = rank;
}

static void add_thread(sc_result row, const sc_evidence *evidence, const sc_process *process,
                       const sc_outside_thread_fact *thread) {
    sc_result_text(row, "name", NULL, thread->name);
    sc_result_number(row, "id", NULL, (double)thread->native_id, SC_UNIT_INDEX);
    sc_result_number(row, "running_share", NULL, thread->running_share, SC_UNIT_SHARE);
    sc_json stack = sc_json_add_array(row.json, "stack");
    for (uint32_t at = thread->noted.frame; at; at = process->frames.items[at].caller) {
        const sc_frame *frame = &process->frames.items[at];
        sc_json json = sc_json_add_object(stack, NULL);
        sc_json_add_string(json, "file", sc_sources_path(evidence, frame->function->file));
        sc_json_add_int(json, "line", frame->line);
        sc_json_add_string(json, "function", frame->function->name);
    }
}

/* Trainers first, and among equals the few before the many. */
static int weight_of(const stack_group *group) {
    int role = sc_equal(group->role, "trainer") ? 0 : sc_equal(group->role, "worker") ? 1 : 4;
    return role + (group->thread->is_sampled ? 0 : 2);
}

static int most_telling_first(const void *a, const void *b) {
    const stack_group *left = a, *right = b;
    return weight_of(left) != weight_of(right) ? SC_ORDER(weight_of(left), weight_of(right))
           : left->count != right->count       ? SC_ORDER(left->count, right->count)
                                               : SC_ORDER(left->number, right->number);
}

static const char *say_group(const sc_evidence *evidence, const stack_group *group) {
    sc_arena *arena = evidence->arena;
    bool is_trainer = sc_equal(group->role, "trainer"), is_worker = sc_equal(group->role, "worker");
    const char *ranks = evidence->ranks.count > 1 || evidence->lead->facts.job.noted.seen
                            ? sc_say_ranks(arena, &group->ranks)
                            : "the trainer";
    const char *who =
        is_trainer  ? ranks
        : is_worker ? sc_format(arena, "%s of %s",
                                group->count > 1 ? sc_format(arena, "%zu workers", group->count)
                                                 : sc_format(arena, "worker %d", group->process->pid),
                                ranks)
                    : sc_format(arena, "process %d%s", group->process->pid, group->count > 1 ? " and others" : "");
    return group->thread->is_sampled ? who : sc_format(arena, "%s, thread `%s`", who, group->thread->name);
}

static const char *say_frame(sc_result to, const sc_evidence *evidence, const sc_frame *frame) {
    const sc_function *function = frame->function;
    const char *file = function->origin.module
                           ? function->origin.module
                           : sc_document_path(to.document, sc_sources_path(evidence, function->file));
    return sc_format(evidence->arena, "%s:%d  %s%s%s", file, frame->line, function->name, frame->source ? "  " : "",
                     frame->source ? sc_shorten(evidence->arena, frame->source, LONGEST_SOURCE) : "");
}

/* In brief: the innermost frame, the call that left the user's code, and the user's own. */
static const char *say_stack(sc_result to, const sc_evidence *evidence, const stack_group *group, bool is_brief) {
    const sc_process *process = group->process;
    uint32_t first = group->thread->noted.frame, last = sc_stack_worker_loop(process, first);
    const sc_frame *entry = sc_library_entry(process, first);
    sc_strings lines = {0};
    for (uint32_t at = first; at && at >= last && (!is_brief || lines.count < BRIEF_FRAMES);
         at = process->frames.items[at].caller) {
        const sc_frame *frame = &process->frames.items[at];
        if (!is_brief || at == first || frame == entry || frame->function->is_user_code)
            *SC_PUSH(evidence->arena, &lines) = say_frame(to, evidence, frame);
    }
    return lines.count ? sc_strings_join(evidence->arena, &lines, "\n") : "in no Python code";
}

static void show_groups(sc_result to, const sc_evidence *evidence, const stack_groups *groups, bool is_brief) {
    size_t most = is_brief ? BRIEF_GROUPS : MOST_GROUPS, count = 0;
    SC_EACH (group, groups)
        count += !is_brief || weight_of(group) < 2 || (!evidence->ranks.count && group->thread->is_sampled);
    sc_document_heading(to.document, "Stacks, innermost first");
    for (size_t i = 0; i < count && i < most; i++) {
        sc_document_paragraph(to.document, sc_format(evidence->arena, "%s:", say_group(evidence, &groups->items[i])));
        sc_document_code(to.document, "text", say_stack(to, evidence, &groups->items[i], is_brief));
    }
    if (count > most)
        sc_document_paragraph(to.document, sc_format(evidence->arena, "%zu more are in the %s.", count - most,
                                                     is_brief ? "report" : "JSON"));
}

typedef struct {
    const sc_process *process;
    const char *role;
    int rank;
} listed_process;

static int by_rank(const void *a, const void *b) {
    const listed_process *left = a, *right = b;
    const int orders[] = {SC_ORDER((unsigned)left->rank, (unsigned)right->rank), strcmp(left->role, right->role),
                          SC_ORDER(left->process->node, right->process->node)};
    for (size_t i = 0; i < SC_COUNT(orders); i++)
        if (orders[i])
            return orders[i];
    return SC_ORDER(left->process->pid, right->process->pid);
}

void sc_report_processes(sc_result to, const sc_evidence *evidence, bool is_brief_shown) {
    SC_VECTOR(listed_process) all = {0};
    SC_EACH (process, &evidence->processes) {
        listed_process listed = {*process};
        listed.role = sc_outside_role(evidence, *process, &listed.rank);
        if ((*process)->facts.outside.noted.seen &&
            (!(*process)->facts.outside.has_ended || sc_equal(listed.role, "trainer")))
            *SC_PUSH(evidence->arena, &all) = listed;
    }
    SC_SORT(&all, by_rank);
    stack_groups groups = {0};
    sc_result list = sc_result_list(to, "processes", NULL);
    SC_EACH (each, &all) {
        const sc_process *process = each->process;
        sc_result row = sc_result_row(list, false);
        sc_result_number(row, "pid", NULL, process->pid, SC_UNIT_INDEX);
        sc_result_text(row, "role", NULL, each->role);
        sc_result_number(row, "rank", NULL, each->rank < 0 ? NAN : (double)each->rank, SC_UNIT_INDEX);
        sc_result_text(row, "host", NULL, sc_nodes_host(evidence, process->node));
        sc_result threads = sc_result_list(row, "threads", NULL);
        SC_EACH (thread, &process->facts.outside_threads) {
            add_thread(sc_result_row(threads, false), evidence, process, thread);
            add_to_group(evidence->arena, &groups, (stack_group){process, thread, each->role}, each->rank);
        }
    }
    SC_SORT(&groups, most_telling_first);
    sc_document_show(to.document, SC_SHOW_IN_TERMINAL);
    if (is_brief_shown)
        show_groups(to, evidence, &groups, true);
    sc_document_show(to.document, SC_SHOW_IN_FILES);
    show_groups(to, evidence, &groups, false);
}
