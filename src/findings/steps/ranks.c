/* Rules about ranks. All-reduce gives every rank the same step time, so the slow one shows only as the one that does
 * not wait. What even that rank waits is the cost of communication itself. */
#include <math.h>

#include "base/text.h"
#include "evidence/steps/collectives.h"
#include "findings/steps/blame.h"

enum { MOST_BLAMED_RANKS = 4 };

typedef struct {
    const sc_rank *least;            /* the rank that waits least */
    double slow_below;               /* the ranks that wait no more than this are about as slow */
    double slow_ranks;               /* how many they are */
    double slow_share, others_share; /* the mean waits of those, and of the rest */
} waits;

/* A device waits in a collective's kernel, while its host runs on or blocks somewhere else. */
static double waiting_share(const sc_case *c, const sc_rank *rank) {
    if (c->device->exposed)
        return c->device->exposed[rank - c->evidence->ranks.items];
    return rank->phase_share[SC_PHASE_COMMUNICATION] + rank->phase_share[SC_PHASE_HOST_SYNC];
}

static bool is_slow(const sc_case *c, const waits *found, const sc_rank *rank) {
    return waiting_share(c, rank) <= found->slow_below;
}

static double fast_ranks(const sc_case *c, const waits *found) {
    return fmax(1, (double)c->evidence->ranks.count - found->slow_ranks);
}

static waits measure_waits(const sc_case *c) {
    waits found = {c->evidence->ranks.items};
    double total = 0;
    SC_EACH (rank, &c->evidence->ranks) {
        found.least = waiting_share(c, rank) < waiting_share(c, found.least) ? rank : found.least;
        total += waiting_share(c, rank);
    }
    double least = waiting_share(c, found.least);
    found.slow_below = least + 0.25 * ((total - least) / (double)(c->evidence->ranks.count - 1) - least);
    SC_EACH (rank, &c->evidence->ranks) {
        found.slow_ranks += is_slow(c, &found, rank);
        found.slow_share += is_slow(c, &found, rank) ? waiting_share(c, rank) : 0;
    }
    found.others_share = (total - found.slow_share) / fast_ranks(c, &found);
    found.slow_share /= fmax(1, found.slow_ranks);
    return found;
}

static bool is_one_job(const sc_case *c) {
    return c->evidence->ranks.count > 1 && c->facts->job.noted.seen;
}

/* A slow rank's lines, by how much longer each takes there than on the ranks that wait. */
static sc_costs excess_lines(const sc_case *c, const waits *found, const sc_rank *slow) {
    sc_costs own = sc_costs_of_process(c->evidence, slow->process), excess = {0};
    SC_EACH (rank, &c->evidence->ranks) {
        sc_costs theirs = is_slow(c, found, rank) ? (sc_costs){0} : sc_costs_of_process(c->evidence, rank->process);
        SC_EACH (line, &own.lines) {
            const sc_line_cost *same = sc_costs_find(&theirs, line);
            line->running_s -= same ? sc_line_seconds(same) / fast_ranks(c, found) : 0;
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

/* Phases are means over the ranks. The lost time is the others' waiting, and the slow ranks' extra work. */
static void claim_lateness(const sc_case *c, sc_finding *f, const waits *found, double share) {
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++) {
        double slow = 0, others = 0;
        SC_EACH (rank, &c->evidence->ranks)
            *(is_slow(c, found, rank) ? &slow : &others) += rank->phase_share[phase];
        double least = fmin(others / fast_ranks(c, found), slow / found->slow_ranks);
        sc_finding_claim_hosts(c, f, phase, fmin(share - f->score, c->evidence->phase_share[phase] - least));
    }
    sc_finding_claim(c, f, SC_PHASE_COMMUNICATION, share - f->score); /* only their devices were slow */
}

static bool check_straggler(const sc_case *c, sc_finding *f) {
    waits found = is_one_job(c) ? measure_waits(c) : (waits){0};
    double share = found.others_share - found.slow_share;
    /* Where most ranks count as slow, it is rather that a few have less to do. */
    if (!found.least || !found.slow_ranks || share * fmin(1, fast_ranks(c, &found) / found.slow_ranks) < 0.15)
        return false;
    claim_lateness(c, f, &found, share);
    sc_doubles slow = {0};
    SC_EACH (rank, &c->evidence->ranks) {
        if (!is_slow(c, &found, rank))
            continue;
        *SC_PUSH(c->arena, &slow) = rank->rank;
        sc_costs lines = slow.count <= MOST_BLAMED_RANKS ? excess_lines(c, &found, rank) : (sc_costs){0};
        sc_finding_blame(c, f, &lines, share);
    }
    sc_finding_number(f, "rank", found.least->rank);
    const char *who = sc_finding_ranks(f, &slow);
    sc_finding_number(f, "own_wait_share", found.slow_share);
    sc_finding_number(f, "others_wait_share", found.others_share);
    f->title = sc_format(c->arena, "The other ranks wait for %s", who);
    f->evidence = sc_format(c->arena, "The others wait for %s, and %s for only %s. The difference, %s, is lost.",
                            sc_case_say_share(c, found.others_share), who, sc_say_share(c->arena, found.slow_share),
                            sc_say_share(c->arena, f->score));
    f->suggestion = "Give every rank the same work: balance the batches by size, and move what one rank "
                    "does alone into the background.";
    return true;
}

static bool check_communication(const sc_case *c, sc_finding *f) {
    const sc_rank *least = is_one_job(c) ? measure_waits(c).least : NULL;
    if (!least)
        return false;
    double share = c->device->exposed ? waiting_share(c, least) : least->phase_share[SC_PHASE_COMMUNICATION];
    if (share < 0.15)
        return false;
    /* What the host did not spend in a call of its own is DDP's. */
    double in_engine = fmin(share, sc_collectives_engine_share(c->evidence, least) + share -
                                       least->phase_share[SC_PHASE_COMMUNICATION]);
    sc_finding_claim(c, f, SC_PHASE_COMMUNICATION, share);
    if (in_engine > share / 2)
        sc_finding_blame_fact(c, f, &c->facts->ddp.noted);
    sc_costs calls = c->evidence->is_outside ? sc_case_costs_in_phase(c, SC_PHASE_COMMUNICATION)
                                             : sc_costs_of_spans(c->evidence, SC_SPAN_COLLECTIVE);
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
     "A larger total batch changes what the model learns.", .from_outside = true,
     .trigger =
         "Even the rank that waits least spends 15% of its time or more in collectives that no computation overlaps.",
     .fix = "Communicate less often: accumulate gradients under `no_sync()`, or use larger batches."},
    {"straggler_rank", SC_HAS_TORCH, check_straggler, "distributed", SC_RISK_LOW,
     "Rebalancing changes which samples share a batch.", .explains = "host_sync_in_loop hot_line", .from_outside = true,
     .trigger = "The other ranks spend at least 15 percentage points more of their time waiting, in collectives or for "
                "their GPU, than the slowest rank does. `numbers.rank` is that rank, and `numbers.ranks` adds any that "
                "are about as slow. The finding names the lines that take longer there than on the other ranks.",
     .fix = "Give every rank the same amount of work."},
    {0},
};
