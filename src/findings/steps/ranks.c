/* Rules about ranks. All-reduce gives every rank the same step time, so the slow one shows only as the one that does
 * not wait. What even that rank waits is the cost of communication itself. */
#include <math.h>

#include "base/text.h"
#include "evidence/steps/collectives.h"
#include "findings/steps/blame.h"

typedef struct {
    const sc_rank *least; /* the rank that waits least */
    double least_share, others_share;
} waits;

/* A device waits in a collective's kernel, while its host runs on or blocks somewhere else. */
static double waiting_share(const sc_case *c, const sc_rank *rank) {
    if (c->traced->ranks)
        return fmax(c->traced->ranks[rank - c->evidence->ranks.items].exposed_share,
                    rank->phase_share[SC_PHASE_COMMUNICATION]);
    return rank->phase_share[SC_PHASE_COMMUNICATION] + rank->phase_share[SC_PHASE_HOST_SYNC];
}

static waits measure_waits(const sc_case *c) {
    waits found = {.least_share = INFINITY};
    SC_EACH (rank, &c->evidence->ranks) {
        double share = waiting_share(c, rank);
        found.others_share += share;
        found.least = share < found.least_share ? rank : found.least;
        found.least_share = fmin(share, found.least_share);
    }
    found.others_share = (found.others_share - found.least_share) / (double)(c->evidence->ranks.count - 1);
    return found;
}

static bool is_one_job(const sc_case *c) {
    return c->evidence->ranks.count > 1 && c->facts->job.noted.seen;
}

/* The slow rank's lines, by how much longer each takes there than on the other ranks. */
static sc_costs excess_lines(const sc_case *c, const sc_rank *slow) {
    sc_costs own = sc_costs_of_process(c->evidence, slow->process), excess = {0};
    SC_EACH (rank, &c->evidence->ranks) {
        sc_costs theirs = rank == slow ? (sc_costs){0} : sc_costs_of_process(c->evidence, rank->process);
        SC_EACH (line, &own.lines) {
            const sc_line_cost *same = sc_costs_find(&theirs, line);
            line->running_s -= same ? sc_line_seconds(same) / (double)(c->evidence->ranks.count - 1) : 0;
        }
    }
    SC_EACH (line, &own.lines) {
        if (sc_line_seconds(line) <= 0)
            continue;
        *SC_PUSH(c->arena, &excess.lines) = *line;
        excess.running_s += sc_line_seconds(line);
    }
    sc_costs_sort(&excess);
    return excess;
}

/* Phases are means over the ranks. The lost time is the others' waiting, and the slow rank's extra work. */
static void claim_lateness(const sc_case *c, sc_finding *f, const sc_rank *slow, double share) {
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++) {
        double mean = c->evidence->phase_share[phase], ranks = (double)c->evidence->ranks.count;
        double others = (mean * ranks - slow->phase_share[phase]) / (ranks - 1);
        sc_finding_claim(c, f, phase, fmin(share - f->score, mean - fmin(others, slow->phase_share[phase])));
    }
    sc_finding_claim(c, f, SC_PHASE_COMMUNICATION, share - f->score); /* only its device was slow */
}

static bool check_straggler(const sc_case *c, sc_finding *f) {
    waits found = is_one_job(c) ? measure_waits(c) : (waits){0};
    double share = found.others_share - found.least_share;
    if (!found.least || share < 0.15)
        return false;
    claim_lateness(c, f, found.least, share);
    sc_costs lines = excess_lines(c, found.least);
    sc_finding_blame(c, f, &lines, share);
    sc_finding_number(f, "rank", found.least->rank);
    sc_finding_number(f, "own_wait_share", found.least_share);
    sc_finding_number(f, "others_wait_share", found.others_share);
    f->title = sc_format(c->arena, "The other ranks wait for rank %d", found.least->rank);
    f->evidence = sc_format(c->arena, "The others wait for %s, and rank %d for only %s.",
                            sc_case_say_share(c, found.others_share), found.least->rank,
                            sc_say_share(c->arena, found.least_share));
    f->suggestion = "Give every rank the same work: balance the batches by size, and move what one rank "
                    "does alone into the background.";
    return true;
}

static bool check_communication(const sc_case *c, sc_finding *f) {
    const sc_rank *least = is_one_job(c) ? measure_waits(c).least : NULL;
    if (!least)
        return false;
    double share = c->traced->ranks ? waiting_share(c, least) : least->phase_share[SC_PHASE_COMMUNICATION];
    if (share < 0.15)
        return false;
    /* What the host did not spend in a call of its own is DDP's. */
    double in_engine = fmin(share, sc_collectives_engine_share(c->evidence, least) + share -
                                       least->phase_share[SC_PHASE_COMMUNICATION]);
    sc_finding_claim(c, f, SC_PHASE_COMMUNICATION, share);
    if (in_engine > share / 2)
        sc_finding_blame_fact(c, f, &c->facts->ddp.noted);
    sc_costs calls = sc_costs_of_spans(c->evidence, SC_SPAN_COLLECTIVE);
    sc_finding_blame(c, f, &calls, share - in_engine);
    sc_finding_number(f, "communication_share", share);
    sc_finding_number(f, "all_reduce_wait_share", in_engine);
    f->title = "Every rank waits for communication";
    f->evidence = sc_format(c->arena, "Even the rank that waits least spends %s in collectives that nothing overlaps.",
                            sc_case_say_share(c, share));
    f->suggestion = "Communicate less often: accumulate gradients under `no_sync()`, use larger batches, "
                    "and reduce metrics only when you log them.";
    return true;
}

const sc_rule sc_rank_rules[] = {
    {"exposed_communication", SC_HAS_TORCH, check_communication, "distributed", SC_RISK_MEDIUM,
     "A larger total batch changes what is learnt."},
    {"straggler_rank", SC_HAS_TORCH, check_straggler, "distributed", SC_RISK_LOW,
     "Rebalancing changes which samples share a batch.", .explains = "host_sync_in_loop hot_line"},
    {0},
};
