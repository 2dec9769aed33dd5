#include "evidence/stacks/threads.h"

#include <math.h>

#include "base/text.h"
#include "capture/holders.h"
#include "evidence/stacks/survey.h"

enum { MOST_THREADS = 256 };
static const double least_seen_at_work = 0.2, least_asleep = 0.25;

static bool in_window(const sc_evidence *evidence, const sc_holder_record *holder) {
    return holder->at_ns > evidence->window_start_ns && holder->at_ns <= evidence->window_end_ns;
}

static bool works_for_training(const sc_process *process, const sc_holder_record *holder) {
    return sc_starts_with(holder->name, "pt_autograd") ||
           sc_stack_is_in(process, holder->frame, "torch/nn/parallel/parallel_apply.py");
}

void sc_threads_separate_waits(const sc_evidence *evidence, const sc_rank *rank) {
    sc_process *process = (sc_process *)rank->process;
    double ticks[SC_PHASE_COUNT] = {0}, rivals_ticks[SC_PHASE_COUNT] = {0};
    SC_EACH (holder, &process->holders) {
        if (!in_window(evidence, holder))
            continue;
        ticks[holder->phase] += holder->blocking_ticks;
        rivals_ticks[holder->phase] += works_for_training(process, holder) ? 0 : holder->blocking_ticks;
    }
    SC_EACH (sample, &process->samples) {
        const sc_sample_record *r = &sample->record;
        if (!r->gil_ticks || !rivals_ticks[r->phase])
            continue;
        sample->gil_s = sample->waiting_s * r->gil_ticks / r->waiting_ticks * rivals_ticks[r->phase] / ticks[r->phase];
        sample->waiting_s = fmax(0, sample->waiting_s - sample->gil_s);
        bool is_input = r->phase == SC_PHASE_OTHER && sc_stack_makes_batch(process, r->frame);
        process->gil_share[is_input ? SC_PHASE_DATA : r->phase] += sample->gil_s / rank->seconds;
    }
}

const char *sc_threads_why_unseen(const sc_process *process) {
    const sc_text_fact *watch = &process->facts.gil_watch;
    return watch->noted.seen ? watch->text : "this run has no stack samples of other threads";
}

/* The outermost function outside the standard library or, failing that, outside `threading`. */
static const sc_function *started_with(const sc_process *process, uint32_t frame) {
    const sc_function *foreign = NULL, *standard = NULL;
    for (; frame; frame = process->frames.items[frame].caller) {
        const sc_function *function = process->frames.items[frame].function;
        bool is_wrapper = !function->is_user_code && sc_function_is_plumbing(function);
        if (function->origin.owner != SC_OWNER_STDLIB && !(is_wrapper && foreign))
            foreign = function;
        if (!sc_origin_is_in(function->origin, "threading.py"))
            standard = function;
    }
    return foreign ? foreign : standard;
}

typedef struct {
    const char *name;
    const sc_function *function;
    bool is_several;
    double held_ticks, blocking_ticks;
    SC_VECTOR(const sc_holder_record *) records;
} thread_ticks;

typedef SC_VECTOR(thread_ticks) threads_ticks;

static void add_holder(sc_arena *arena, threads_ticks *all, const sc_process *process, const sc_holder_record *holder) {
    const sc_function *function = started_with(process, holder->frame);
    thread_ticks *thread = NULL;
    SC_EACH (known, all)
        if (known->function == function && sc_holders_order_names(known->name, holder->name) == 0)
            thread = known;
    if (!thread && all->count == MOST_THREADS)
        return;
    if (!thread)
        *(thread = SC_PUSH(arena, all)) = (thread_ticks){holder->name, function};
    thread->is_several |= (holder->flags & SC_HOLDER_SEVERAL) || !sc_equal(thread->name, holder->name);
    thread->held_ticks += holder->held_ticks;
    thread->blocking_ticks += holder->blocking_ticks;
    *SC_PUSH(arena, &thread->records) = holder;
}

static bool any_sample(const sc_process *process, const sc_sample *sample, const void *unused) {
    (void)process, (void)sample, (void)unused;
    return true;
}

/* The innermost function that is not the standard library's, in the stack that was seen most. */
static const char *say_inside(sc_arena *arena, const sc_process *process, const sc_process *sampled) {
    const sc_sample *heaviest = NULL;
    SC_EACH (sample, &sampled->samples)
        heaviest = heaviest && heaviest->running_s >= sample->running_s ? heaviest : sample;
    for (uint32_t at = heaviest ? heaviest->record.frame : 0; at; at = process->frames.items[at].caller)
        if (process->frames.items[at].function->origin.owner != SC_OWNER_STDLIB)
            return sc_function_say(arena, process->frames.items[at].function);
    return NULL;
}

/* A thread that is only about to sleep looks as if it were at work, so a stack is judged by all of its records. */
static bool is_sleeping_place(const thread_ticks *ticks, uint32_t frame) {
    double all = 0, asleep = 0;
    SC_EACH (holder, &ticks->records) {
        double there = (*holder)->frame == frame ? (*holder)->held_ticks : 0;
        all += there;
        asleep += (*holder)->flags & SC_HOLDER_ASLEEP ? there : 0;
    }
    return asleep >= least_asleep * all;
}

/* The end of every spell is seen where the thread then sleeps, which is worth naming only if nothing else was seen. */
static void find_lines(sc_arena *arena, const sc_process *process, const thread_ticks *ticks, sc_busy_thread *thread) {
    double at_work_ticks = 0;
    SC_EACH (holder, &ticks->records)
        at_work_ticks += is_sleeping_place(ticks, (*holder)->frame) ? 0 : (*holder)->held_ticks;
    thread->is_seen_late = at_work_ticks < least_seen_at_work * ticks->held_ticks;
    sc_process sampled = {.frames = process->frames};
    SC_EACH (entry, &ticks->records) {
        const sc_holder_record *holder = *entry;
        if (is_sleeping_place(ticks, holder->frame) == thread->is_seen_late)
            *SC_PUSH(arena, &sampled.samples) = (sc_sample){{.frame = holder->frame, .running_ticks = 1},
                                                            holder->held_ticks * SC_WAITING_TICK_NS * 1e-9};
    }
    sc_costs_add_samples(arena, &thread->lines, &sampled, any_sample, NULL);
    SC_EACH (line, &thread->lines.lines)
        line->process = process;
    thread->inside = thread->lines.lines.count ? NULL : say_inside(arena, process, &sampled);
}

static int most_costly_first(const void *a, const void *b) {
    const sc_busy_thread *left = a, *right = b;
    return left->lost_share != right->lost_share   ? SC_ORDER(right->lost_share, left->lost_share)
           : left->held_share != right->held_share ? SC_ORDER(right->held_share, left->held_share)
                                                   : strcmp(left->name, right->name);
}

sc_busy_threads sc_threads_of(const sc_evidence *evidence, const sc_rank *rank) {
    sc_arena *arena = evidence->arena;
    const sc_process *process = rank->process;
    sc_holder_record *sums = SC_NEW_ARRAY(arena, sc_holder_record, process->holders.count);
    size_t count = 0;
    SC_EACH (holder, &process->holders)
        if (in_window(evidence, holder))
            sums[count++] = *holder;
    count = sc_holders_merge(sums, count, evidence->window_end_ns);
    threads_ticks all = {0};
    double blocking_ticks = 0, lost_share = 0;
    for (const sc_holder_record *sum = sums; sum < sums + count; sum++) {
        if (works_for_training(process, sum))
            continue;
        add_holder(arena, &all, process, sum);
        blocking_ticks += sum->blocking_ticks;
    }
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
        lost_share += process->gil_share[phase];
    sc_busy_threads threads = {0};
    SC_EACH (ticks, &all) {
        sc_busy_thread thread = {sc_utf8_repair(arena, ticks->name),
                                 ticks->function ? sc_function_say(arena, ticks->function) : NULL, ticks->is_several};
        thread.lost_share = blocking_ticks ? lost_share * ticks->blocking_ticks / blocking_ticks : 0;
        double harmless_s = (ticks->held_ticks - ticks->blocking_ticks) * SC_WAITING_TICK_NS * 1e-9;
        thread.held_share = fmin(1, thread.lost_share + harmless_s / rank->seconds);
        find_lines(arena, process, ticks, &thread);
        *SC_PUSH(arena, &threads) = thread;
    }
    SC_SORT(&threads, most_costly_first);
    return threads;
}
