/* Rules about a job that has stopped moving. Between them they have an answer for every such job. */
#include <math.h>

#include "base/text.h"
#include "evidence/stacks/calls.h"
#include "findings/rule.h"

enum { MOST_GROUPS_SAID = 4 };

static bool awaits_others(const sc_stand *stand) {
    return stand->wait == SC_WAIT_COLLECTIVE || stand->wait == SC_WAIT_DEVICE;
}

/* Ranks that have the same stack. */
typedef struct {
    const sc_stand *first;
    sc_doubles ranks;
} group;

typedef SC_VECTOR(group) groups;

static bool are_alike(const sc_stand *a, const sc_stand *b) {
    return a->wait == b->wait && (a->state == 'T') == (b->state == 'T') &&
           (a->wait == SC_WAIT_ENDED || sc_stacks_are_same(a->process, a->frame, b->process, b->frame));
}

/* The few are likelier to be wrong than the many, and a call of the script's own than a backward pass. */
static int likeliest_cause_first(const void *a, const void *b) {
    const group *left = a, *right = b;
    const int orders[] = {
        SC_ORDER(awaits_others(left->first), awaits_others(right->first)),
        SC_ORDER(left->ranks.count, right->ranks.count),
        SC_ORDER(left->first->is_routine, right->first->is_routine),
    };
    for (size_t i = 0; i < SC_COUNT(orders); i++)
        if (orders[i])
            return orders[i];
    return SC_ORDER(left->first->rank, right->first->rank);
}

static groups groups_of(const sc_case *c) {
    groups all = {0};
    SC_EACH (stand, &c->standstill->ranks) {
        group *own = NULL;
        SC_EACH (known, &all)
            own = !own && are_alike(known->first, stand) ? known : own;
        if (!own)
            *(own = SC_PUSH(c->arena, &all)) = (group){stand};
        *SC_PUSH(c->arena, &own->ranks) = stand->rank;
    }
    SC_SORT(&all, likeliest_cause_first);
    return all;
}

static const char *say_at(sc_arena *arena, const sc_stand *stand) {
    return stand->has_place ? sc_format(arena, " at %s", sc_place_say(arena, &stand->place)) : "";
}

static const char *say_inside(sc_arena *arena, const sc_stand *stand) {
    const sc_function *innermost = stand->process->frames.items[stand->frame].function;
    const char *name = stand->has_place ? stand->place.inside : stand->frame ? sc_function_say(arena, innermost) : NULL;
    return name ? sc_format(arena, " in `%s`", name) : "";
}

/* What follows "is" or "are". */
static const char *say_doing(sc_arena *arena, const sc_stand *stand) {
    const char *at = say_at(arena, stand);
    switch (stand->wait) {
    case SC_WAIT_COLLECTIVE:
        return sc_format(arena, "waiting in %s%s", stand->collective, at);
    case SC_WAIT_DEVICE:
        return sc_format(arena, "waiting for the GPU%s", at);
    case SC_WAIT_WORKERS:
        return sc_format(arena, "waiting for a batch%s", at);
    case SC_WAIT_ENDED:
        return "no longer running";
    case SC_WAIT_UNSEEN:
        return stand->has_place ? sc_format(arena, "giving no stack samples, and was last seen%s", at)
                                : "giving no stack samples";
    default:
        break;
    }
    const char *doing = stand->state == 'T' || stand->state == 't' ? "stopped by a signal or a debugger"
                        : stand->state == 'D'                      ? "waiting for a disk or a network file system"
                        : stand->is_running                        ? "running without making progress"
                                                                   : "waiting";
    return sc_format(arena, "%s%s%s", doing, say_inside(arena, stand), at);
}

static bool is_alone(const sc_case *c) {
    return c->standstill->ranks.count == 1 && !c->standstill->absent_ranks;
}

static const char *say_silence(const sc_case *c) {
    const char *time = sc_say_seconds(c->arena, c->standstill->seconds);
    return c->evidence->is_outside ? sc_format(c->arena, "Nothing moved in the %s that the job was watched.", time)
                                   : sc_format(c->arena, "There has been no step for %s.", time);
}

/* Says who is where, and blames the lines of the first `blamed` groups. */
static void describe(const sc_case *c, sc_finding *f, const groups *all, size_t blamed) {
    sc_text text = {.arena = c->arena};
    sc_text_add(&text, say_silence(c));
    sc_json list = sc_json_add_array(f->numbers, "groups");
    for (size_t i = 0; i < all->count; i++) {
        const group *g = &all->items[i];
        const char *who = is_alone(c) ? "the training process" : sc_say_ranks(c->arena, &g->ranks);
        if (i < MOST_GROUPS_SAID)
            sc_text_format(&text, " %c%s %s %s.", who[0] - 'a' + 'A', who + 1, g->ranks.count > 1 ? "are" : "is",
                           say_doing(c->arena, g->first));
        sc_json json = sc_json_add_object(list, NULL), ranks = sc_json_add_array(json, "ranks");
        SC_EACH (rank, &g->ranks)
            sc_json_add_int(ranks, NULL, (int64_t)*rank);
        sc_json_add_string(json, "doing", say_doing(c->arena, g->first));
        sc_places_add_json(json, "where", &(sc_places){(sc_place *)&g->first->place, g->first->has_place});
        if (g->first->has_place && i < blamed)
            sc_finding_add_place(f, &g->first->place);
    }
    if (all->count > MOST_GROUPS_SAID)
        sc_text_format(&text, " The other ranks are in %zu more places.", all->count - MOST_GROUPS_SAID);
    sc_finding_number(f, "still_s", c->standstill->seconds);
    f->evidence = sc_text_string(&text);
}

static const char *advise_on_line(const sc_case *c, const sc_stand *stand) {
    if (stand->wait == SC_WAIT_ENDED)
        return "Read that rank's own output. If it ran out of batches first, give every rank the same number "
               "(`drop_last=True`), or train inside DistributedDataParallel's `join()`.";
    if (stand->wait == SC_WAIT_UNSEEN)
        return sc_format(
            c->arena, "Stack sampling is off, or a call holds the GIL. `stepscope attach %d` reads the stack anyway.",
            stand->process->pid);
    if (stand->state == 'T' || stand->state == 't')
        return sc_format(c->arena, "`kill -CONT %d` lets it go on, unless a debugger holds it.", stand->process->pid);
    if (stand->wait == SC_WAIT_WORKERS)
        return "No worker was seen making a batch. Look in the job's output for a worker that died or ran out of "
               "shared memory, and give the DataLoader a `timeout`.";
    if (stand->wait == SC_WAIT_DEVICE)
        return "The GPU has not finished its work. `nvidia-smi` and `dmesg` show a fault of the GPU, and "
               "CUDA_LAUNCH_BLOCKING=1 names the kernel in the next run.";
    return stand->is_running ? "Check whether that loop or call can ever end."
                             : "Find out what should end that wait, and give it a timeout.";
}

static bool check_worker(const sc_case *c, sc_finding *f) {
    const sc_stand *trainer = NULL;
    SC_EACH (stand, &c->standstill->ranks)
        trainer = !trainer && stand->worker ? stand : trainer;
    if (!trainer)
        return false;
    const sc_stand *worker = trainer->worker;
    if (worker->has_place)
        sc_finding_add_place(f, &worker->place);
    if (trainer->has_place)
        sc_finding_add_place(f, &trainer->place);
    groups all = groups_of(c);
    describe(c, f, &all, 0);
    sc_finding_number(f, "rank", trainer->rank < 0 ? NAN : (double)trainer->rank);
    sc_finding_number(f, "pid", worker->process->pid);
    f->title = is_alone(c) ? "A DataLoader worker is stuck"
                           : sc_format(c->arena, "A DataLoader worker of rank %d is stuck", trainer->rank);
    f->evidence = sc_format(c->arena, "%s The worker, process %d, is %s.", f->evidence, worker->process->pid,
                            say_doing(c->arena, worker));
    f->suggestion = sc_format(c->arena, "%s%s", advise_on_line(c, worker),
                              worker->is_running || worker->state == 'T'
                                  ? ""
                                  : " A lock, connection or thread pool that the worker inherited is the usual cause: "
                                    "make it in the worker, or use `multiprocessing_context=\"spawn\"`.");
    return true;
}

static size_t count_holders(const groups *all) {
    size_t count = 0;
    SC_EACH (g, all)
        count += !awaits_others(g->first);
    return count;
}

static bool check_rank(const sc_case *c, sc_finding *f) {
    groups all = groups_of(c);
    size_t holders = count_holders(&all);
    if (!holders || holders == all.count)
        return false;
    sc_doubles ranks = {0};
    SC_EACH (stand, &c->standstill->ranks)
        if (!awaits_others(stand))
            *SC_PUSH(c->arena, &ranks) = stand->rank;
    sc_finding_number(f, "rank", all.items->first->rank);
    sc_finding_ranks(f, &ranks);
    describe(c, f, &all, holders);
    f->title = sc_format(c->arena, "The other ranks wait for %s", sc_say_ranks(c->arena, &ranks));
    f->suggestion = all.items->first->worker ? "See `stuck_worker`." : advise_on_line(c, all.items->first);
    return true;
}

static bool check_mismatch(const sc_case *c, sc_finding *f) {
    groups all = groups_of(c);
    if (all.count < 2 || count_holders(&all))
        return false;
    bool is_hidden = false, differ = false;
    SC_EACH (g, &all) {
        is_hidden = is_hidden || g->first->wait == SC_WAIT_DEVICE;
        differ = differ || !sc_equal(g->first->collective, all.items->first->collective);
    }
    if (c->standstill->absent_ranks && (is_hidden || !differ)) /* they may all be waiting for one of those */
        return false;
    describe(c, f, &all, all.count);
    f->title = is_hidden ? "The ranks wait in different places" : "The ranks are in different collectives";
    if (is_hidden)
        f->evidence = sc_format(c->arena,
                                "%s On a GPU, a collective blocks only at the next synchronization, so the call that "
                                "differs may have come before these lines.",
                                f->evidence);
    f->suggestion = "Every rank must call the same collectives in the same order. Look for one under a condition that "
                    "depends on the rank or its data, and for ranks with different numbers of batches. "
                    "TORCH_DISTRIBUTED_DEBUG=DETAIL checks each call in the next run.";
    return true;
}

static bool check_line(const sc_case *c, sc_finding *f) {
    if (c->found.count)
        return false;
    groups all = groups_of(c);
    if (!all.count)
        return false;
    const sc_stand *first = all.items->first;
    describe(c, f, &all, all.count);
    f->title = is_alone(c)     ? "Training is stuck on one line"
               : all.count > 1 ? "The ranks are stuck on different lines"
                               : "Every rank that was seen is stuck on the same line";
    if (first->wait == SC_WAIT_UNSEEN)
        f->title = "Training has stopped making steps";
    f->suggestion = advise_on_line(c, first);
    if (awaits_others(first) && c->standstill->absent_ranks)
        f->suggestion =
            sc_format(c->arena,
                      "%lld of the job's ranks were not seen, and the cause is likely among them. Run "
                      "stepscope on the other machines too, with the same --out%s.",
                      (long long)c->standstill->absent_ranks, c->evidence->is_outside ? "" : " and --run-id");
    else if (awaits_others(first) && !is_alone(c))
        f->suggestion = "They all got there, so look at the network and the GPUs (NCCL_DEBUG=INFO, `dmesg`), and "
                        "check that every rank has made as many calls, with the same shapes.";
    return true;
}

#define NO_RISK SC_RISK_NONE, "Ending the job loses what it has not saved."

const sc_rule sc_stuck_rules[] = {
    {"stuck_worker", SC_HAS_STANDSTILL, check_worker, "stuck data", NO_RISK, .is_fault = true,
     .trigger = "A rank waits for a batch, and one of its DataLoader workers is stuck in the dataset. The finding "
                "names the worker's line, and then the training loop's.",
     .fix = "Look for a lock, connection or thread pool that the worker inherited. Create it in the worker, or pass "
            "`multiprocessing_context=\"spawn\"`."},
    {"stuck_rank", SC_HAS_STANDSTILL, check_rank, "stuck distributed", NO_RISK, .is_fault = true,
     .trigger =
         "Some ranks wait in a collective or for their GPU, and the rest are stuck elsewhere or have exited. The "
         "finding names the lines of the rest. `numbers.rank` is one of them, and `numbers.ranks` lists them all.",
     .fix = "Find out what those ranks wait for. If one ran out of batches, give every rank the same number."},
    {"mismatched_collectives", SC_HAS_STANDSTILL, check_mismatch, "stuck distributed", NO_RISK, .is_fault = true,
     .trigger = "Every rank waits in a collective or for its GPU, but not all in the same place. The finding names a "
                "line for each group of ranks, with the likeliest cause first.",
     .fix = "Make every rank call the same collectives in the same order."},
    {"stuck_line", SC_HAS_STANDSTILL, check_line, "stuck", NO_RISK, .is_fault = true,
     .trigger = "The job hangs in any other way, such as one process waiting for a lock, or every rank waiting in the "
                "same collective. The finding names a line for each group of ranks.",
     .fix = "Find out what should end that wait or loop. If every rank reached the same collective, check the network "
            "and the GPUs."},
    {0},
};
