/* Every call of a module and every backward node has an account, and work is charged to the innermost that is open on
 * its thread. A call that opens inside a node is recomputing. A node then takes the module of its forward operator.
 *
 * Autograd numbers the nodes that each thread makes. An operator carries the number that the next node will get, so a
 * node was made by the last operator to carry its number. A node names that thread by an id of the profiler's, which
 * only the arrows from forward to backward tie to a thread of the file. */
#include "trace/modules.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

/* An operator that writes to a view makes further nodes, whose numbers no operator carries. */
enum { MOST_NODES_OF_AN_OPERATOR = 8, MOST_LINKS = 32 };

typedef enum { FORWARD, BACKWARD, RECOMPUTE, PASS_COUNT } model_pass;

/* Account 0 has the work outside all others. */
typedef struct {
    const sc_trace_event *event; /* the call, the node or the operator */
    double ns;
    uint32_t source; /* a node's: the account of its forward operator */
    model_pass pass;
    bool is_unnamed; /* a forward operator's inside a node, whose account is then its `source` */
} account;

typedef struct {
    int64_t end_ns;
    uint32_t account;
    bool is_charged; /* with its time on the host, less that of what it encloses */
} open_event;

typedef struct {
    uint32_t thread, sequence;
    int64_t start_ns;
    uint32_t account;
} forward_operator;

typedef struct {
    sc_arena *scratch;
    const sc_trace_events *events;
    bool is_host_time;
    SC_VECTOR(account) accounts;
    SC_VECTOR(open_event) open;
    SC_VECTOR(forward_operator) operators;
    uint32_t *account_of; /* by index in `host` */
} ledger;

typedef struct {
    uint32_t module; /* the `name` of its calls */
    double ns[PASS_COUNT];
} module_time;

typedef struct {
    SC_VECTOR(module_time) modules;
    double inside_ns, outside_ns, unnamed_ns;
} module_times;

static double duration_ns(const sc_trace_event *event) {
    return (double)(event->end_ns - event->start_ns);
}

static uint32_t open_account(ledger *l, account opened) {
    *SC_PUSH(l->scratch, &l->accounts) = opened;
    return (uint32_t)l->accounts.count - 1;
}

static uint32_t note_forward_operator(ledger *l, const sc_trace_event *op, uint32_t owner) {
    *SC_PUSH(l->scratch, &l->operators) = (forward_operator){op->thread, op->sequence, op->start_ns, owner};
    if (l->accounts.items[owner].pass != BACKWARD || l->accounts.items[owner].is_unnamed)
        return owner;
    return open_account(l, (account){.event = op, .source = owner, .pass = BACKWARD, .is_unnamed = true});
}

/* Events nest as they do in `host`: by their middle. Returns the event's account. */
static uint32_t enter(ledger *l, const sc_trace_event *event) {
    int64_t middle_ns = event->start_ns + (event->end_ns - event->start_ns) / 2;
    while (l->open.count && l->open.items[l->open.count - 1].end_ns <= middle_ns)
        l->open.count--;
    open_event outer = l->open.count ? l->open.items[l->open.count - 1] : (open_event){0};
    if (event->kind == SC_EVENT_RUNTIME)
        return outer.account;
    open_event inner = {event->end_ns, outer.account};
    if (event->kind == SC_EVENT_MODULE) {
        model_pass pass = l->accounts.items[outer.account].pass == FORWARD ? FORWARD : RECOMPUTE;
        inner.account = open_account(l, (account){.event = event, .pass = pass});
    } else {
        sc_name_role role = sc_trace_event_name(l->events, event)->role;
        inner.is_charged = l->is_host_time && role != SC_NAME_COLLECTIVE_OPERATOR;
        if (event->forward_thread || role == SC_NAME_BACKWARD)
            inner.account = open_account(l, (account){.event = event, .pass = BACKWARD});
        else if (event->sequence)
            inner.account = note_forward_operator(l, event, outer.account);
    }
    if (outer.is_charged)
        l->accounts.items[outer.account].ns -= duration_ns(event);
    if (inner.is_charged)
        l->accounts.items[inner.account].ns += duration_ns(event);
    *SC_PUSH(l->scratch, &l->open) = inner;
    return inner.account;
}

static void walk_threads(ledger *l) {
    const sc_trace_event_list *host = &l->events->host, *calls = &l->events->modules;
    uint32_t thread = 0;
    for (size_t at = 0, call = 0; at < host->count || call < calls->count;) {
        bool is_call = at == host->count ||
                       (call < calls->count && sc_trace_event_order(&calls->items[call], &host->items[at]) < 0);
        const sc_trace_event *event = is_call ? &calls->items[call++] : &host->items[at++];
        if (event->thread != thread)
            l->open.count = 0;
        thread = event->thread;
        if (is_call)
            enter(l, event);
        else if (event->kind == SC_EVENT_OPERATOR || event->kind == SC_EVENT_RUNTIME)
            l->account_of[at - 1] = enter(l, event);
    }
}

static void charge_kernels(ledger *l) {
    SC_EACH (work, &l->events->device)
        if (work->kind == SC_EVENT_KERNEL && sc_trace_event_name(l->events, work)->role != SC_NAME_NCCL)
            l->accounts.items[work->parent ? l->account_of[work->parent - 1] : 0].ns += duration_ns(work);
}

static void follow_arrows(const ledger *l, uint32_t *threads) {
    const sc_trace_event_list *arrows = &l->events->arrows;
    for (size_t i = 1; i < arrows->count; i++) {
        const sc_trace_event *tail = &arrows->items[i - 1], *head = &arrows->items[i];
        if (tail->kind != SC_EVENT_ARROW_TAIL || head->kind != SC_EVENT_ARROW_HEAD ||
            tail->correlation != head->correlation)
            continue;
        const sc_trace_event *at = sc_trace_event_at(l->events, head->thread, head->start_ns);
        const sc_trace_event *node = at ? l->accounts.items[l->account_of[at - l->events->host.items]].event : NULL;
        if (node && node->forward_thread)
            threads[node->forward_thread] = tail->thread;
    }
}

/* Older traces have no arrows. Ids are given in order of first use, so the lowest is the thread that ran the model. */
static void guess_forward_thread(const ledger *l, uint32_t *threads) {
    size_t *counts = SC_NEW_ARRAY(l->scratch, size_t, l->events->names.list.count);
    uint32_t busiest = 0, lowest = UINT16_MAX;
    SC_EACH (op, &l->operators)
        if (l->accounts.items[op->account].pass == FORWARD && ++counts[op->thread] > counts[busiest])
            busiest = op->thread;
    SC_EACH (each, &l->accounts)
        if (each->pass == BACKWARD && each->event->forward_thread && each->event->forward_thread < lowest)
            lowest = each->event->forward_thread;
    threads[lowest] = busiest;
}

static int by_thread_and_sequence(const void *left, const void *right) {
    const forward_operator *a = left, *b = right;
    return a->thread != b->thread       ? SC_ORDER(a->thread, b->thread)
           : a->sequence != b->sequence ? SC_ORDER(a->sequence, b->sequence)
           : a->start_ns != b->start_ns ? SC_ORDER(a->start_ns, b->start_ns)
                                        : SC_ORDER(a->account, b->account);
}

static uint32_t source_of(const ledger *l, const sc_trace_event *node, uint32_t thread) {
    forward_operator key = {thread, node->sequence, node->start_ns};
    size_t low = 0, high = l->operators.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (by_thread_and_sequence(&l->operators.items[middle], &key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    const forward_operator *op = low ? &l->operators.items[low - 1] : NULL;
    bool made_it = op && op->thread == thread && op->start_ns < node->start_ns &&
                   node->sequence - op->sequence < MOST_NODES_OF_AN_OPERATOR;
    return made_it ? op->account : 0;
}

static void link_nodes(ledger *l) {
    uint32_t *threads = SC_NEW_ARRAY(l->scratch, uint32_t, UINT16_MAX + 1); /* by the profiler's id */
    bool has_arrows = l->events->arrows.count;
    (has_arrows ? follow_arrows : guess_forward_thread)(l, threads);
    SC_SORT(&l->operators, by_thread_and_sequence);
    SC_EACH (each, &l->accounts) {
        if (each->pass != BACKWARD || each->is_unnamed)
            continue;
        uint32_t thread = threads[each->event->forward_thread];
        each->source = source_of(l, each->event, thread || has_arrows ? thread : each->event->thread);
    }
}

/* The call that an account's time belongs to, or NULL. A node's operator may itself have run inside a node. */
static const sc_trace_event *call_of(const ledger *l, const account *each) {
    for (int i = 0; each->pass == BACKWARD && i < MOST_LINKS; i++)
        each = &l->accounts.items[each->source];
    return each->pass == BACKWARD ? NULL : each->event;
}

static module_times times_of(const sc_trace_events *events) {
    ledger l = {.scratch = events->names.arena, .events = events, .is_host_time = !events->device.count};
    l.account_of = SC_NEW_ARRAY(l.scratch, uint32_t, events->host.count);
    open_account(&l, (account){0});
    walk_threads(&l);
    charge_kernels(&l);
    link_nodes(&l);

    module_times times = {0};
    sc_trace_names ids = {.arena = l.scratch}; /* a module's id is its place in `times.modules`, plus 1 */
    SC_EACH (each, &l.accounts) {
        const sc_trace_event *call = call_of(&l, each);
        double ns = fmax(0, each->ns);
        if (!call) {
            times.outside_ns += ns;
            continue;
        }
        uint32_t at = sc_trace_names_add(&ids, (const char *)&call->name, sizeof call->name) - 1;
        if (at >= times.modules.count)
            *SC_PUSH(l.scratch, &times.modules) = (module_time){call->name};
        times.modules.items[at].ns[each->pass] += ns;
        times.inside_ns += ns;
        times.unnamed_ns += each->is_unnamed ? ns : 0;
    }
    return times;
}

static int by_cost(const void *left, const void *right) {
    const sc_trace_module_type *a = left, *b = right;
    double a_us = sc_trace_module_type_us(a), b_us = sc_trace_module_type_us(b);
    return a_us != b_us ? SC_ORDER(b_us, a_us) : strcmp(a->type, b->type);
}

sc_trace_modules sc_trace_modules_by_type(sc_arena *arena, const sc_trace_events *events) {
    sc_trace_modules modules = {.were_recorded = events->modules.count, .is_host_time = !events->device.count};
    if (!modules.were_recorded || (modules.is_host_time && (events->has_runtime_calls || events->reading.is_cut)))
        return modules;
    module_times times = times_of(events);
    modules.outside_us = times.outside_ns / 1e3;
    modules.unnamed_share = times.unnamed_ns / fmax(1, times.inside_ns);
    SC_EACH (time, &times.modules)
        *SC_PUSH(arena, &modules.types) =
            (sc_trace_module_type){sc_copy(arena, events->names.list.items[time->module].text), time->ns[FORWARD] / 1e3,
                                   time->ns[BACKWARD] / 1e3, time->ns[RECOMPUTE] / 1e3};
    SC_SORT(&modules.types, by_cost);
    return modules;
}
