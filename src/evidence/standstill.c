#include "evidence/standstill.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "evidence/history/positions.h"
#include "evidence/outside/roles.h"
#include "evidence/stacks/samples.h"
#include "evidence/stacks/waits.h"

enum { MOST_ENDED_RANKS = 1024 };
static const double least_silence_s = 30, gaps_of_silence = 3, longest_chore_s = 300, stale_s = 10;
static const double still_share = 0.9, busy_share = 0.1;

double sc_standstill_patience_s(double longest_step_s) {
    return fmax(least_silence_s, gaps_of_silence * longest_step_s);
}

bool sc_stacks_are_same(const sc_process *a, uint32_t a_frame, const sc_process *b, uint32_t b_frame) {
    while (a_frame && b_frame && sc_frames_share_line(&a->frames.items[a_frame], &b->frames.items[b_frame])) {
        a_frame = a->frames.items[a_frame].caller;
        b_frame = b->frames.items[b_frame].caller;
    }
    return !a_frame && !b_frame;
}

/* ---- One process ---- */

static double ticks_of(const sc_sample *sample) {
    return sample->record.running_ticks + sample->record.waiting_ticks;
}

static double last_seen_ns(const sc_process *process) {
    return process->samples.count ? (double)process->samples.items[process->samples.count - 1].record.at_ns : 0;
}

/* The standard library's waits wake now and then, and move about within it. */
static uint32_t outside_stdlib(const sc_process *process, uint32_t frame) {
    while (frame && process->frames.items[frame].function->origin.owner == SC_OWNER_STDLIB)
        frame = process->frames.items[frame].caller;
    return frame;
}

/* And a loop that polls goes over several lines of one call of the user's. */
static bool is_same_spot(const sc_process *process, uint32_t a, uint32_t b) {
    const sc_frame *left = &process->frames.items[outside_stdlib(process, a)];
    const sc_frame *right = &process->frames.items[outside_stdlib(process, b)];
    return left == right ||
           (left->function->is_user_code && left->function == right->function && left->caller == right->caller);
}

static bool is_in_model(const sc_sample *sample) {
    sc_phase phase = sample->record.phase;
    return phase == SC_PHASE_FORWARD || phase == SC_PHASE_BACKWARD || phase == SC_PHASE_OPTIMIZER;
}

typedef struct {
    const sc_sample *usual; /* NULL without samples */
    bool is_still, is_running, is_loop;
    double seen_s;   /* that its samples stand for */
    double moved_ns; /* when it was last seen to get further; 0 for never */
} motion;

static const sc_sample *usual_sample(sc_arena *arena, const sc_process *process, double from_ns) {
    double *ticks = SC_NEW_ARRAY(arena, double, process->frames.count), most = -1;
    const sc_sample *usual = NULL;
    SC_EACH (sample, &process->samples) {
        if ((double)sample->record.at_ns <= from_ns || (ticks[sample->record.frame] += ticks_of(sample)) <= most)
            continue;
        most = ticks[sample->record.frame];
        usual = sample;
    }
    return usual;
}

static motion motion_of(sc_arena *arena, const sc_process *process, double from_ns) {
    motion m = {usual_sample(arena, process, from_ns)};
    if (!m.usual)
        return m;
    uint32_t frame = m.usual->record.frame;
    const sc_frame *own = &process->frames.items[outside_stdlib(process, frame)];
    double ticks = 0, there = 0, running = 0;
    SC_EACH (sample, &process->samples) {
        if ((double)sample->record.at_ns <= from_ns)
            continue;
        bool is_there = is_same_spot(process, sample->record.frame, frame);
        ticks += ticks_of(sample);
        there += is_there ? ticks_of(sample) : 0;
        running += is_there ? sample->record.running_ticks : 0;
        m.is_loop =
            m.is_loop || (is_there && own != &process->frames.items[outside_stdlib(process, sample->record.frame)]);
        if ((sample->record.flags & SC_SAMPLE_PROGRESSED) || (!is_there && is_in_model(sample)))
            m.moved_ns = (double)sample->record.at_ns;
    }
    m.is_loop = m.is_loop || sc_starts_with(own->source, "while ");
    m.seen_s = ticks * SC_WAITING_TICK_NS * 1e-9;
    m.is_running = 2 * running > there;
    m.is_still = there >= still_share * ticks;
    m.moved_ns = m.is_still ? m.moved_ns : last_seen_ns(process);
    return m;
}

static sc_stand stand_of(const sc_evidence *evidence, const sc_process *process, const motion *m, int rank) {
    sc_stand stand = {process, rank, m->usual ? m->usual->record.frame : 0, .is_running = m->is_running};
    stand.has_place = sc_place_of(evidence, process, stand.frame, &stand.place);
    stand.is_routine = (m->usual && is_in_model(m->usual)) || sc_stack_is_in_framework_loop(process, stand.frame) ||
                       sc_stack_find(process, stand.frame, "torch/nn/modules/module.py", "_call_impl") >
                           process->frames.items[stand.frame].user;
    SC_EACH (thread, &process->facts.outside_threads)
        if (thread->is_sampled)
            stand.state = *thread->state;
    return stand;
}

/* ---- What a rank waits for ---- */

/* CUDA spins while it waits. A backward pass is the exception: another thread runs that. */
static bool awaits_device(const sc_evidence *evidence, const sc_stand *stand, const motion *m) {
    const sc_frame *innermost = &stand->process->frames.items[stand->frame];
    if (m->usual->record.phase == SC_PHASE_HOST_SYNC || sc_contains(innermost->source, "synchronize("))
        return true;
    return sc_evidence_on_accelerator(evidence) && !m->is_loop &&
           innermost->function->origin.owner != SC_OWNER_STDLIB &&
           (m->is_running || m->usual->record.phase == SC_PHASE_BACKWARD);
}

/* False if one of them is getting on. */
static bool find_worker(const sc_evidence *evidence, sc_stand *trainer, double from_ns) {
    SC_EACH (entry, &evidence->processes) {
        const sc_process *p = *entry;
        if (!sc_process_is_worker_of(p, trainer->process, 0) || p->facts.outside.has_ended ||
            last_seen_ns(p) < last_seen_ns(trainer->process) - 1e9 * stale_s)
            continue;
        motion m = motion_of(evidence->arena, p, from_ns);
        if (!m.usual)
            continue;
        if (!m.is_still || (evidence->is_outside && m.moved_ns))
            return false;
        sc_stand stand = stand_of(evidence, p, &m, trainer->rank);
        stand.has_place = p->frames.items[stand.frame].user > sc_stack_worker_loop(p, stand.frame);
        bool is_busy = stand.has_place || sc_stack_is_in(p, stand.frame, "torch/utils/data/_utils/fetch.py");
        if ((is_busy || stand.state == 'T') && !trainer->worker)
            trainer->worker = memcpy(SC_NEW(evidence->arena, sc_stand), &stand, sizeof stand);
    }
    return true;
}

/* A wait on a queue, a pool or a child is no hang while a thread or a child of the same process is at work. */
static bool has_busy_helper(const sc_evidence *evidence, const sc_stand *stand) {
    const sc_process *process = stand->process;
    if (process->frames.items[stand->frame].function->origin.owner != SC_OWNER_STDLIB)
        return false;
    SC_EACH (entry, &evidence->processes) {
        const sc_process *p = *entry, *parent = sc_outside_parent(evidence, p);
        int rank;
        bool is_below = parent == process || (parent && sc_outside_parent(evidence, parent) == process);
        if (p != process && (!is_below || sc_equal(sc_outside_role(evidence, p, &rank), "trainer")))
            continue;
        SC_EACH (thread, &p->facts.outside_threads)
            if (thread->running_share >= busy_share && (p != process || !thread->is_sampled))
                return true;
    }
    return false;
}

/* False if the rank is only busy, or waits for something that is. */
static bool find_wait(const sc_evidence *evidence, sc_stand *stand, const motion *m, double from_ns) {
    const sc_process *process = stand->process;
    bool has_peers = evidence->ranks.count > 1 || process->facts.job.world_size > 1;
    bool computes = m->is_running && is_in_model(m->usual) && !sc_evidence_on_accelerator(evidence);
    if (stand->state == 'T' || stand->state == 't')
        return true;
    stand->collective = computes ? NULL : sc_stack_collective(evidence->arena, process, stand->frame, has_peers);
    if (!stand->collective && m->usual->record.phase == SC_PHASE_COMMUNICATION)
        stand->collective = "a collective";
    stand->wait = stand->collective                                ? SC_WAIT_COLLECTIVE
                  : sc_stack_awaits_workers(process, stand->frame) ? SC_WAIT_WORKERS
                  : awaits_device(evidence, stand, m)              ? SC_WAIT_DEVICE
                                                                   : SC_WAIT_OWN_LINE;
    if (stand->wait == SC_WAIT_WORKERS)
        return find_worker(evidence, stand, from_ns);
    if (stand->wait != SC_WAIT_OWN_LINE || !evidence->is_outside)
        return true;
    /* A recording knows how long its steps take. From outside, one long call that computes is just that. */
    return m->is_running ? m->is_loop : !has_busy_helper(evidence, stand);
}

/* ---- From outside ---- */

/* Where the whole job is on this machine, a rank that is not there has ended. */
static void add_missing_ranks(const sc_evidence *evidence, sc_standstill *still) {
    const sc_facts *facts = &evidence->lead->facts;
    int64_t world_size = facts->job.world_size;
    still->absent_ranks = world_size > (int64_t)still->ranks.count ? world_size - (int64_t)still->ranks.count : 0;
    if (facts->outside.local_world_size != world_size || world_size > MOST_ENDED_RANKS || evidence->run.warnings.count)
        return;
    still->absent_ranks = 0;
    for (int rank = 0; rank < world_size; rank++) {
        bool is_there = false;
        SC_EACH (stand, &still->ranks)
            is_there = is_there || stand->rank == rank;
        if (!is_there)
            *SC_PUSH(evidence->arena, &still->ranks) = (sc_stand){.rank = rank, .wait = SC_WAIT_ENDED};
    }
}

static sc_standstill find_from_outside(const sc_evidence *evidence) {
    sc_standstill still = {evidence->ranks.count, evidence->ranks.count ? evidence->seconds : 0};
    SC_EACH (rank, &evidence->ranks) {
        const sc_process *process = rank->process;
        motion m = motion_of(evidence->arena, process, -INFINITY);
        sc_stand *stand = SC_PUSH(evidence->arena, &still.ranks);
        *stand = stand_of(evidence, process, &m, rank->rank);
        if (!m.usual || process->facts.outside.has_ended || !m.is_still || !find_wait(evidence, stand, &m, -INFINITY))
            still.seconds = 0;
        if (m.moved_ns)
            still.seconds = fmin(still.seconds, 1e-9 * (last_seen_ns(process) - m.moved_ns));
        still.is_stuck = still.is_stuck && !m.moved_ns && still.seconds > 0;
    }
    if (still.ranks.count)
        add_missing_ranks(evidence, &still);
    return still;
}

/* ---- In a recording ---- */

static double longest_step_s(const sc_process *process) {
    const sc_history *history = process->history;
    double longest_ns = history->warmup.total_ns - history->first.total_ns;
    for (size_t i = 0; i < history->period_count; i++)
        longest_ns = fmax(longest_ns, history->periods[i].longest_ns);
    return longest_ns * 1e-9;
}

/* Its last half-minute is judged. A wait that holds the GIL gives no samples, and so is judged by none. */
static bool is_stuck_in_recording(const sc_evidence *evidence, const sc_position *position, sc_stand *stand) {
    const sc_process *process = position->process;
    double now_ns = (double)sc_evidence_latest_ns(evidence, process->node);
    double from_ns = fmax(now_ns - 1e9 * position->silent_s, last_seen_ns(process) - 1e9 * least_silence_s);
    motion m = motion_of(evidence->arena, process, from_ns);
    *stand = stand_of(evidence, process, &m, position->rank);
    if (position->silent_s < (position->steps ? sc_standstill_patience_s(longest_step_s(process)) : longest_chore_s))
        return false;
    bool is_stale = last_seen_ns(process) < now_ns - 1e9 * stale_s;
    if (is_stale &&
        (position->has_finished || position->silent_s - 1e-9 * (now_ns - last_seen_ns(process)) < stale_s)) {
        stand->wait = position->has_finished ? SC_WAIT_ENDED : SC_WAIT_UNSEEN;
        stand->has_place = position->has_place && !position->has_finished;
        stand->place = position->place;
        return true;
    }
    sc_phase phase = m.usual ? m.usual->record.phase : SC_PHASE_OTHER;
    bool is_chore = phase == SC_PHASE_CHECKPOINT || phase == SC_PHASE_COMPILE; /* whose first time may be long */
    /* A job that was suspended has no samples of that time. */
    return m.is_still && m.seen_s >= stale_s && find_wait(evidence, stand, &m, from_ns) &&
           (!is_chore || stand->wait == SC_WAIT_COLLECTIVE || position->silent_s >= longest_chore_s);
}

static sc_standstill find_in_recording(const sc_evidence *evidence) {
    sc_standstill still = {.seconds = INFINITY};
    if (!evidence->failure && evidence->run.outcome.end_reason != SC_END_UNSEEN)
        return (sc_standstill){0};
    sc_positions positions = sc_positions_find(evidence);
    SC_EACH (position, &positions) {
        sc_stand *stand = SC_PUSH(evidence->arena, &still.ranks);
        if (!is_stuck_in_recording(evidence, position, stand))
            return (sc_standstill){0};
        still.is_stuck = still.is_stuck || stand->wait != SC_WAIT_ENDED;
        still.seconds = fmin(still.seconds, position->silent_s);
    }
    add_missing_ranks(evidence, &still);
    return still.is_stuck ? still : (sc_standstill){0};
}

sc_standstill sc_standstill_find(const sc_evidence *evidence) {
    return evidence->is_outside ? find_from_outside(evidence) : find_in_recording(evidence);
}
