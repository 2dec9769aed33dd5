/* Rules about the process's other Python threads. */
#include <math.h>

#include "base/text.h"
#include "evidence/stacks/threads.h"
#include "evidence/steps/device_steps.h"
#include "findings/steps/blame.h"

enum { FEWEST_TICKS = 8 };
static const double least_share = 0.05, smallest_part = 0.1;

static const sc_rank *worst_rank(const sc_case *c) {
    const sc_rank *worst = c->evidence->ranks.items;
    SC_EACH (rank, &c->evidence->ranks)
        if (sc_phases_total(rank->process->gil_share) > sc_phases_total(worst->process->gil_share))
            worst = rank;
    return worst;
}

/* Phases are means over the ranks. What one rank loses beyond that, the others lose in waiting for it. */
static void claim_waits(const sc_case *c, sc_finding *f, double worst_share) {
    double mean_share = 0;
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++) {
        sc_finding_claim_hosts(c, f, phase, sc_case_gil_share(c, phase));
        mean_share += sc_case_gil_share(c, phase);
    }
    sc_finding_claim(c, f, SC_PHASE_COMMUNICATION, (worst_share - mean_share) * f->score / mean_share);
}

static const char *say_thread(sc_arena *arena, const sc_busy_thread *thread) {
    if (!*thread->name)
        return "threads that ended too soon to be named";
    return sc_format(arena, thread->is_several ? "threads such as `%s`" : "the thread `%s`", thread->name);
}

/* "the thread `uploader`, at train.py:12". */
static const char *say_thread_and_place(const sc_case *c, const sc_busy_thread *thread) {
    sc_text text = {.arena = c->arena};
    sc_text_add(&text, say_thread(c->arena, thread));
    if (thread->lines.lines.count) {
        sc_place place = sc_place_of_cost(c->evidence, thread->lines.lines.items);
        sc_text_format(&text, thread->is_seen_late ? ", in short bursts of work that end at %s" : ", at %s",
                       sc_place_say(c->arena, &place));
    } else if (thread->function) {
        sc_text_format(&text, ", in `%s`", thread->function);
        if (thread->inside && !sc_equal(thread->inside, thread->function))
            sc_text_format(&text, " (mostly `%s`)", thread->inside);
    }
    return sc_text_string(&text);
}

static const char *advice_for(const sc_case *c, const sc_busy_thread *thread) {
    if (sc_equal(thread->function, "torch._pin_memory_loop"))
        return "That thread unpacks each batch from the workers. Return fewer, larger tensors from the collate "
               "function, "
               "and fewer Python objects.";
    if (thread->lines.lines.count || !thread->function)
        return "Have the thread do less, or do it less often, or move its work into another process "
               "(`multiprocessing`, or a DataLoader's workers if it makes batches). More threads will not help.";
    return sc_format(c->arena,
                     "The thread is a library's: give `%s` less to do, as by logging less or less often, or have the "
                     "library work in another process.",
                     thread->function);
}

static bool check_gil_contention(const sc_case *c, sc_finding *f) {
    const sc_rank *rank = worst_rank(c);
    double share = sc_phases_total(rank->process->gil_share);
    if (share < least_share || share * rank->seconds < FEWEST_TICKS * 1e-9 * SC_WAITING_TICK_NS)
        return false;
    claim_waits(c, f, share);
    sc_busy_threads threads = sc_threads_of(c->evidence, rank);
    if (f->score < least_share || !threads.count)
        return false;
    const sc_busy_thread *top = threads.items;
    sc_text evidence = {.arena = c->arena};
    sc_text_format(&evidence, "Training%s waits for the GIL for %s. It is held %sby %s.",
                   c->evidence->ranks.count > 1 ? sc_format(c->arena, " on rank %d", rank->rank) : "",
                   sc_case_say_share(c, share), top->lost_share < (1 - smallest_part) * share ? "most " : "",
                   say_thread_and_place(c, top));
    SC_EACH (thread, &threads) {
        if (thread != top && thread->lost_share < smallest_part * share)
            break;
        sc_finding_blame(c, f, &thread->lines, f->score * thread->lost_share / share);
        if (thread != top)
            sc_text_format(&evidence, " %s of the time is lost to %s.", sc_say_share(c->arena, thread->lost_share),
                           say_thread_and_place(c, thread));
    }
    f->tells_host = true;
    if (sc_device_was_seen(c->device))
        sc_text_format(&evidence, " The GPU sits idle for %s of the time because of it.",
                       sc_say_share(c->arena, f->score));
    sc_json_add_string(f->numbers, "thread", *top->name ? top->name : NULL);
    sc_json_add_string(f->numbers, "function", top->function);
    sc_finding_number(f, "gil_wait_share", share);
    sc_finding_number(f, "thread_held_share", top->held_share);
    sc_finding_number(f, "rank", rank->rank);
    f->title = "Training waits for the GIL, which another thread holds";
    f->evidence = sc_text_string(&evidence);
    f->suggestion = advice_for(c, top);
    if (c->loader && c->loader->num_workers && sc_case_own_share(c, SC_PHASE_DATA) >= least_share)
        f->expected_effect =
            "Training also waits for the DataLoader's workers, so it gains only as far as they keep up.";
    return true;
}

const sc_rule sc_thread_rules[] = {
    {"gil_contention", SC_HAS_STACKS, check_gil_contention, "cpu threads", SC_RISK_LOW,
     "Another process needs its own copy of what it works on.",
     .explains = "straggler_rank exposed_communication host_sync_in_loop python_batch_loop recompiles step_time_drift "
                 "periodic_stall",
     .from_outside = true,
     .trigger = "Training waits for the GIL for 5% of the time or more, because another Python thread holds it. The "
                "finding names that thread and its line, and no other finding counts those waits.",
     .fix = "Give the thread less to do, or move its work into another process."},
    {0},
};
