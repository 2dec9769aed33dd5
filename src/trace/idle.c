/* Each gap in the device's work ends when some kernel or copy starts. If its launch had returned before the gap began,
 * the host is not to blame. Otherwise the host was late, and the gap is charged, in this order, to:
 *
 * - the part of it that the host spent in the DataLoader, in a host collective, or in the profiler's own work;
 * - an earlier sync. A host that was blocked for a time would otherwise have been that far ahead, so a sync is charged
 *   for the gaps that follow it up to the time it blocked, and no more;
 * - launch overhead if what is left is short, and else whatever the launching thread was doing. */
#include "trace/idle.h"

#include "base/text.h"

enum { MOST_CULPRITS = 5, LONGEST_LAUNCH_NS = 500000, SAMPLES_OF_A_GAP = 8 };

typedef struct {
    uint32_t cause, frame, what;
} charge_key;

typedef struct {
    charge_key key;
    int64_t ns;
} charge;

typedef struct {
    sc_arena *scratch;
    const sc_trace_events *events;
    const sc_stretches *busy;
    sc_stretches waits[SC_IDLE_PROFILER + 1];
    sc_trace_event_list syncs; /* by end */
    size_t next_sync;
    const sc_trace_event *debtor; /* the sync that cost the host most of its lead */
    int64_t lead_ns;
    sc_trace_names keys; /* a key's id is its place in `charges`, plus 1 */
    SC_VECTOR(charge) charges;
} explainer;

const char *sc_idle_cause_name(sc_idle_cause cause) {
    static const char *const names[] = {"input",  "other_ranks", "profiler", "host_sync",
                                        "launch", "host_work",   "queued",   "unknown"};
    return names[cause];
}

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static void add_charge(explainer *x, sc_idle_cause cause, const sc_trace_event *event, int64_t ns) {
    if (ns <= 0)
        return;
    charge_key key = {cause};
    if (event) {
        const sc_trace_event *op = sc_trace_event_operator(x->events, event, true);
        bool is_named = event->kind != SC_EVENT_FRAME && sc_trace_event_name(x->events, event)->role != SC_NAME_STEP;
        key.frame = event->frame;
        key.what = op ? op->name : is_named ? event->name : 0;
    }
    uint32_t id = sc_trace_names_add(&x->keys, (const char *)&key, sizeof key);
    if (id > x->charges.count)
        *SC_PUSH(x->scratch, &x->charges) = (charge){key};
    x->charges.items[id - 1].ns += ns;
}

static bool is_wait(const sc_trace_events *events, const sc_trace_event *event, sc_idle_cause cause) {
    sc_name_role role = sc_trace_event_name(events, event)->role;
    return cause == SC_IDLE_INPUT         ? role == SC_NAME_LOADER && events->drives[event->thread]
           : cause == SC_IDLE_OTHER_RANKS ? role == SC_NAME_HOST_COLLECTIVE
                                          : event->kind == SC_EVENT_OVERHEAD;
}

static int by_end(const void *a, const void *b) {
    return SC_ORDER(((const sc_trace_event *)a)->end_ns, ((const sc_trace_event *)b)->end_ns);
}

static void gather(explainer *x) {
    sc_stretches loose[SC_COUNT(x->waits)] = {0};
    SC_EACH (event, &x->events->host) {
        for (sc_idle_cause cause = 0; cause < SC_COUNT(loose); cause++)
            if (is_wait(x->events, event, cause))
                *SC_PUSH(x->scratch, &loose[cause]) = (sc_stretch){event->start_ns, event->end_ns};
        if (event->blocks && x->events->drives[event->thread])
            *SC_PUSH(x->scratch, &x->syncs) = *event;
    }
    for (size_t cause = 0; cause < SC_COUNT(loose); cause++)
        x->waits[cause] = sc_stretches_unite(x->scratch, &loose[cause]);
    SC_SORT(&x->syncs, by_end);
}

static void pass_syncs(explainer *x, int64_t until_ns) {
    for (; x->next_sync < x->syncs.count && x->syncs.items[x->next_sync].end_ns <= until_ns; x->next_sync++) {
        const sc_trace_event *sync = &x->syncs.items[x->next_sync];
        int64_t blocked_ns = sc_stretches_within_ns(x->busy, sync->start_ns, sync->end_ns);
        if (blocked_ns >= x->lead_ns) {
            x->debtor = sync;
            x->lead_ns = blocked_ns;
        }
    }
}

/* The call to the DataLoader that was open, on any level, at a moment. */
static const sc_trace_event *loader_call_at(const explainer *x, uint32_t thread, int64_t at_ns) {
    const sc_trace_event *event = sc_trace_event_at(x->events, thread, at_ns);
    for (int i = 0; event && i < 64; i++, event = sc_trace_event_parent(x->events, event))
        if (sc_trace_event_name(x->events, event)->role == SC_NAME_LOADER)
            return event;
    return NULL;
}

/* Splits `ns` evenly among the things that a thread did across a gap. */
static void charge_samples(explainer *x, sc_idle_cause cause, uint32_t thread, sc_stretch gap, int64_t ns) {
    const sc_trace_event *seen[SAMPLES_OF_A_GAP];
    int wanted = gap.end_ns - gap.start_ns > LONGEST_LAUNCH_NS ? SAMPLES_OF_A_GAP : 1, count = 0;
    int64_t stride_ns = (gap.end_ns - gap.start_ns) / wanted;
    for (int i = 0; ns > 0 && i < wanted; i++) {
        int64_t at_ns = gap.start_ns + i * stride_ns + stride_ns / 2;
        const sc_trace_event *loading = loader_call_at(x, thread, at_ns);
        if ((cause == SC_IDLE_INPUT) == (loading != NULL))
            seen[count++] = loading ? loading : sc_trace_event_at(x->events, thread, at_ns);
    }
    for (int i = 0; i < count; i++)
        add_charge(x, cause, seen[i], ns / count);
    add_charge(x, cause, count ? seen[0] : NULL, count ? ns % count : ns);
}

static void explain_gap(explainer *x, sc_stretch gap, const sc_trace_event *launch) {
    int64_t left_ns = gap.end_ns - gap.start_ns;
    if (!launch || launch->end_ns <= gap.start_ns) {
        add_charge(x, launch ? SC_IDLE_QUEUED : SC_IDLE_UNKNOWN, NULL, left_ns);
        return;
    }
    if (launch->end_ns < gap.end_ns) {
        /* A launch takes a moment to reach the device. Work that waits far longer is held up on the device's side. */
        int64_t held_ns = gap.end_ns - launch->end_ns > LONGEST_LAUNCH_NS ? gap.end_ns - launch->end_ns : 0;
        add_charge(x, SC_IDLE_QUEUED, NULL, held_ns);
        gap.end_ns -= held_ns;
        left_ns -= held_ns;
    }
    for (sc_idle_cause cause = 0; cause < SC_COUNT(x->waits); cause++) {
        int64_t ns = least(left_ns, sc_stretches_within_ns(&x->waits[cause], gap.start_ns, gap.end_ns));
        charge_samples(x, cause, launch->thread, gap, ns);
        left_ns -= ns;
    }
    pass_syncs(x, gap.end_ns);
    int64_t owed_ns = least(left_ns, x->lead_ns);
    add_charge(x, SC_IDLE_HOST_SYNC, x->debtor, owed_ns);
    x->lead_ns -= owed_ns;
    charge_samples(x, left_ns <= LONGEST_LAUNCH_NS ? SC_IDLE_LAUNCH : SC_IDLE_HOST_WORK, launch->thread, gap,
                   left_ns - owed_ns);
}

static int by_cost(const void *left, const void *right) {
    const charge *a = left, *b = right;
    return a->ns != b->ns ? SC_ORDER(b->ns, a->ns) : memcmp(&a->key, &b->key, sizeof a->key);
}

static sc_trace_idle conclude(sc_arena *arena, explainer *x) {
    sc_trace_idle idle = {.syncs = x->syncs.count,
                          .input_us = (double)sc_stretches_total_ns(&x->waits[SC_IDLE_INPUT]) / 1e3};
    const sc_trace_name *names = x->events->names.list.items;
    SC_EACH (sync, &x->syncs)
        idle.blocked_us += (double)(sync->end_ns - sync->start_ns) / 1e3;
    SC_SORT(&x->charges, by_cost);
    SC_EACH (each, &x->charges) {
        sc_idle_part *part = &idle.parts[each->key.cause];
        sc_trace_culprit culprit = {.us = (double)each->ns / 1e3};
        part->us += culprit.us;
        if (part->culprits.count == MOST_CULPRITS || (!each->key.frame && !each->key.what))
            continue;
        if (each->key.frame)
            culprit.place = sc_trace_frame_place(arena, names[each->key.frame].text);
        culprit.what = each->key.what ? sc_copy(arena, names[each->key.what].text) : NULL;
        *SC_PUSH(arena, &part->culprits) = culprit;
    }
    return idle;
}

sc_trace_idle sc_trace_idle_explain(sc_arena *arena, const sc_trace_events *events, const sc_stretches *busy,
                                    int64_t start_ns) {
    explainer x = {.scratch = events->names.arena, .events = events, .busy = busy, .keys.arena = events->names.arena};
    gather(&x);
    int64_t free_ns = start_ns;
    SC_EACH (work, &events->device) {
        if (work->start_ns > free_ns)
            explain_gap(&x, (sc_stretch){free_ns, work->start_ns}, sc_trace_event_parent(events, work));
        free_ns = work->end_ns > free_ns ? work->end_ns : free_ns;
    }
    return conclude(arena, &x);
}

sc_trace_idle sc_trace_idle_of_host(sc_arena *arena, const sc_trace_events *events, int64_t start_ns, int64_t end_ns) {
    explainer x = {.scratch = events->names.arena, .events = events, .keys.arena = events->names.arena};
    /* Without steps, training is taken to be on the thread that runs the most operators. */
    size_t *operators = SC_NEW_ARRAY(x.scratch, size_t, events->names.list.count);
    uint32_t thread = 0;
    SC_EACH (event, &events->host) {
        operators[event->thread] += event->kind == SC_EVENT_OPERATOR;
        if (events->drives[event->thread] != events->drives[thread] ? events->drives[event->thread]
                                                                    : operators[event->thread] > operators[thread])
            thread = event->thread;
    }
    SC_EACH (event, &events->host) {
        if (event->thread != thread || sc_trace_event_name(events, event)->role != SC_NAME_LOADER)
            continue;
        int64_t from_ns = event->start_ns > start_ns ? event->start_ns : start_ns, to_ns = least(event->end_ns, end_ns);
        add_charge(&x, SC_IDLE_INPUT, event, to_ns - from_ns);
        start_ns = to_ns > start_ns ? to_ns : start_ns; /* loaders can nest */
    }
    return conclude(arena, &x);
}
