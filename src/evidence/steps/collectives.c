#include "evidence/steps/collectives.h"

#include <math.h>

#include "base/text.h"

double sc_collectives_engine_share(const sc_evidence *evidence, const sc_rank *rank) {
    const sc_process *process = rank->process;
    if (sc_evidence_on_accelerator(evidence) || !process->facts.ddp.noted.seen)
        return 0;
    double waiting_s = 0;
    SC_EACH (sample, &process->samples)
        if (sample->waiting_s > 0 && sample->record.phase == SC_PHASE_BACKWARD &&
            sc_equal(process->frames.items[sample->record.frame].function->name, "_engine_run_backward"))
            waiting_s += sample->waiting_s;
    return waiting_s / evidence->seconds;
}

void sc_collectives_reassign(sc_evidence *evidence) {
    SC_EACH (rank, &evidence->ranks) {
        double share = fmin(rank->phase_share[SC_PHASE_BACKWARD], sc_collectives_engine_share(evidence, rank));
        double *mean = evidence->phase_share,
               part = fmin(mean[SC_PHASE_BACKWARD], share / (double)evidence->ranks.count);
        rank->phase_share[SC_PHASE_BACKWARD] -= share;
        rank->phase_share[SC_PHASE_COMMUNICATION] += share;
        mean[SC_PHASE_BACKWARD] -= part;
        mean[SC_PHASE_COMMUNICATION] += part;
    }
}
