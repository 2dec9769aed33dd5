#include "evidence/evidence.h"

#include <math.h>

#include "base/text.h"

sc_process *sc_evidence_launcher(const sc_evidence *evidence) {
    SC_EACH (process, &evidence->processes)
        if (sc_equal((*process)->name, "launcher"))
            return *process;
    return sc_process_new(evidence->arena, "launcher");
}

static int by_rank(const void *a, const void *b) {
    const sc_rank *left = a, *right = b;
    return left->rank != right->rank ? SC_ORDER(left->rank, right->rank)
                                     : SC_ORDER(left->process->pid, right->process->pid);
}

void sc_evidence_order_ranks(sc_evidence *evidence) {
    SC_SORT(&evidence->ranks, by_rank);
    for (size_t i = 1; i < evidence->ranks.count; i++) /* trainers that know of no process group */
        if (evidence->ranks.items[i].rank <= evidence->ranks.items[i - 1].rank)
            evidence->ranks.items[i].rank = evidence->ranks.items[i - 1].rank + 1;
}

double sc_evidence_per_step(const sc_evidence *evidence, sc_tally tally) {
    return evidence->measured     ? evidence->ranks.items[0].tally[tally] / evidence->counted_steps
           : evidence->is_outside ? NAN
                                  : 0;
}

sc_work_totals sc_rank_work(const sc_evidence *evidence, const sc_rank *rank) {
    if (evidence->lead->folded_steps) {
        const sc_step_sums_record *all = &rank->process->step_sums;
        double scale = evidence->counted_steps / fmax(all->steps, 1);
        return (sc_work_totals){scale * all->tokens,
                                scale * all->positions,
                                scale * all->values,
                                scale * all->environment_steps,
                                scale * all->environment_calls,
                                scale * all->environment_ns * 1e-9,
                                scale * all->acting_ns * 1e-9,
                                all->work_flags};
    }
    sc_work_totals sum = {0};
    for (size_t i = evidence->warmup; i < evidence->warmup + evidence->measured; i++) {
        const sc_step_work *work = &rank->process->steps.items[i].work;
        sum.tokens += (double)work->tokens;
        sum.positions += (double)work->positions;
        sum.values += (double)work->values;
        sum.environment_steps += (double)work->environment_steps;
        sum.environment_calls += work->environment_calls;
        sum.environment_s += (double)work->environment_ns * 1e-9;
        sum.acting_s += (double)work->acting_ns * 1e-9;
        sum.flags |= work->flags;
    }
    return sum;
}

bool sc_evidence_ended_early(const sc_evidence *evidence) {
    const sc_run_settings *settings = &evidence->run.settings;
    return settings->settles && evidence->window_complete && (int64_t)evidence->measured < settings->steps;
}

bool sc_evidence_on_accelerator(const sc_evidence *evidence) {
    return evidence->device && !sc_equal(evidence->device, "cpu");
}

const char *sc_nodes_folder(const sc_evidence *evidence, size_t index) {
    return index < evidence->run.nodes.count ? evidence->run.nodes.items[index].folder : evidence->folder;
}

const char *sc_nodes_host(const sc_evidence *evidence, size_t index) {
    return index < evidence->run.nodes.count ? evidence->run.nodes.items[index].host : NULL;
}

const char *sc_nodes_run_folder(const sc_evidence *evidence) {
    return evidence->run.job_folder ? evidence->run.job_folder : evidence->folder;
}
