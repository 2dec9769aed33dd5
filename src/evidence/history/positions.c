#include "evidence/history/positions.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "evidence/stacks/samples.h"
#include "platform/process_tree.h"

/* A rank is stuck if it has been silent for several steps' time, and on one line for nearly all of its last moments. */
static const double last_moments_s = 3, steps_of_silence = 5, stuck_share = 0.8, longest_start_s = 30;
static const double clock_slack_s = 30;

static int64_t later(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static int64_t last_step_ns(const sc_process *process) {
    return process->steps.count ? process->steps.items[process->steps.count - 1].record.end_ns : 0;
}

static int64_t last_sample_ns(const sc_process *process) {
    return process->samples.count ? later(0, process->samples.items[process->samples.count - 1].record.at_ns) : 0;
}

int64_t sc_evidence_latest_ns(const sc_evidence *evidence, size_t node) {
    int64_t latest_ns = node ? 0 : evidence->run.launched_ns;
    SC_EACH (entry, &evidence->processes) {
        const sc_process *p = *entry;
        int64_t reading_ns = p->resources.count ? p->resources.items[p->resources.count - 1].at_ns : 0;
        if (p->node == node)
            latest_ns = later(later(latest_ns, reading_ns), later(last_step_ns(p), last_sample_ns(p)));
    }
    return latest_ns;
}

bool sc_evidence_find_live(const sc_evidence *evidence) {
    const sc_manifest *run = &evidence->run;
    if (run->outcome.end_reason != SC_END_UNSEEN)
        return false;
    double booted_ns = (double)run->started_unix_ns - (double)run->launched_ns;
    double now_there_ns = (double)sc_clock_read_ns(CLOCK_REALTIME) - booted_ns;
    if (fabs(now_there_ns - (double)sc_clock_ns()) < clock_slack_s * 1e9) /* this machine, since its last boot */
        return sc_process_is_alive(run->pid) || sc_process_is_alive(run->command_pid);
    return fabs(now_there_ns - (double)sc_evidence_latest_ns(evidence, 0)) < clock_slack_s * 1e9;
}

typedef struct {
    const sc_sample_record *latest;
    double ticks, waiting_ticks;
} line_ticks;

/* The line with most of the last moments' samples since the last step. Returns its share of them. */
static double find_line(const sc_evidence *evidence, sc_position *position) {
    const sc_process *process = position->process;
    size_t end = process->samples.count; /* the interpreter's own shutting down says nothing */
    while (end && !process->frames.items[process->samples.items[end - 1].record.frame].user)
        end--;
    int64_t last_ns = end ? later(0, process->samples.items[end - 1].record.at_ns) : 0;
    int64_t from_ns = later(last_step_ns(process), last_ns - sc_nanoseconds(last_moments_s));
    line_ticks *lines = SC_NEW_ARRAY(evidence->arena, line_ticks, process->frames.count), *best = NULL;
    double ticks = 0;
    for (size_t i = end; i--;) {
        const sc_sample_record *sample = &process->samples.items[i].record;
        if (best && sample->at_ns <= from_ns)
            break;
        uint32_t user = process->frames.items[sample->frame].user;
        line_ticks *line = &lines[user];
        line->latest = line->latest ? line->latest : sample;
        line->ticks += sample->running_ticks + sample->waiting_ticks;
        line->waiting_ticks += sample->waiting_ticks;
        ticks += sample->running_ticks + sample->waiting_ticks;
        best = user && (!best || line->ticks > best->ticks) ? line : best;
    }
    if (!best)
        return 0;
    position->has_place = sc_place_of(evidence, process, best->latest->frame, &position->place);
    position->phase = best->latest->phase;
    position->is_waiting = 2 * best->waiting_ticks > best->ticks;
    return ticks > 0 && last_ns > last_step_ns(process) ? best->ticks / ticks : 0;
}

/* Such work passes through other phases too, so it is the latest of these within the last second that counts. */
static const char *find_activity(const sc_process *process) {
    static const char *const activities[SC_PHASE_COUNT] = {
        [SC_PHASE_EVALUATION] = "evaluating", [SC_PHASE_CHECKPOINT] = "saving", [SC_PHASE_COMPILE] = "compiling"};
    int64_t from_ns = later(last_step_ns(process), last_sample_ns(process) - sc_nanoseconds(1));
    const sc_sample *samples = process->samples.items;
    for (size_t i = process->samples.count; i && samples[i - 1].record.at_ns > from_ns; i--)
        if (activities[samples[i - 1].record.phase])
            return activities[samples[i - 1].record.phase];
    return NULL;
}

/* A silence that the run has come through before, as for each validation, is not a hang. */
static double patience_s(const sc_position *position) {
    const sc_history *history = position->process->history;
    if (!position->steps)
        return longest_start_s;
    double longest_ns = 0;
    for (size_t i = 0; i < history->period_count; i++)
        longest_ns = fmax(longest_ns, history->periods[i].longest_ns);
    const sc_process *process = position->process;
    double latest_s = position->steps > 1 ? sc_step_seconds(&process->steps.items[process->steps.count - 1]) : 0;
    return fmax(fmax(position->activity ? 10 * longest_start_s : last_moments_s, steps_of_silence * latest_s),
                2e-9 * longest_ns);
}

static sc_position position_of(const sc_evidence *evidence, const sc_process *process, int rank) {
    sc_position position = {process, rank, sc_process_total_steps(process), .phase = SC_PHASE_OTHER};
    const sc_fact *introduction = &process->facts.python.noted;
    double since_ns = position.steps       ? (double)last_step_ns(process)
                      : introduction->seen ? (double)introduction->at_ns
                                           : NAN;
    position.silent_s = fmax(0, ((double)sc_evidence_latest_ns(evidence, process->node) - since_ns) * 1e-9);
    position.has_finished = process->history->tail.end_ns > 0;
    position.activity = position.has_finished ? NULL : find_activity(process);
    double share = find_line(evidence, &position);
    double seen_silent_s = ((double)last_sample_ns(process) - since_ns) * 1e-9;
    bool may_be_there = evidence->is_live && !position.has_finished; /* a wait that holds the GIL gives no samples */
    position.is_stuck = (share >= stuck_share && seen_silent_s > patience_s(&position)) ||
                        (may_be_there && position.steps && position.silent_s > 10 * patience_s(&position) &&
                         seen_silent_s < last_moments_s);
    return position;
}

static bool is_rank(const sc_evidence *evidence, const sc_process *process) {
    SC_EACH (rank, &evidence->ranks)
        if (rank->process == process)
            return true;
    return false;
}

sc_positions sc_positions_find(const sc_evidence *evidence) {
    sc_positions positions = {0};
    SC_EACH (rank, &evidence->ranks)
        *SC_PUSH(evidence->arena, &positions) = position_of(evidence, rank->process, rank->rank);
    SC_EACH (entry, &evidence->processes) {
        const sc_process *p = *entry;
        if (!p->samples.count || is_rank(evidence, p) ||
            sc_seconds(sc_evidence_latest_ns(evidence, p->node) - last_sample_ns(p)) > 2 * last_moments_s ||
            sc_stack_is_in(p, p->samples.items[p->samples.count - 1].record.frame, "torch/utils/data/_utils/worker.py"))
            continue;
        const char *rank = p->facts.python.rank;
        sc_position position = position_of(evidence, p, rank ? (int)(strtol(rank, NULL, 10) & INT32_MAX) : -1);
        /* A parent that only waits for its trainers is no sign of trouble. */
        position.is_stuck = position.is_stuck && (rank || !evidence->ranks.count);
        if (position.has_place && (rank || position.steps || !evidence->ranks.count))
            *SC_PUSH(evidence->arena, &positions) = position;
    }
    return positions;
}

const char *sc_positions_say_who(sc_arena *arena, const sc_positions *positions, const sc_position *position) {
    if (positions->count == 1)
        return "it";
    return position->rank < 0 ? sc_format(arena, "process %d", position->process->pid)
                              : sc_format(arena, "rank %d", position->rank);
}
