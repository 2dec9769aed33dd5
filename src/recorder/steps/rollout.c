#include "recorder/steps/rollout.h"

#include <string.h>

static void restart(sc_rollout *rollout, const sc_ledger *ledger) {
    rollout->is_open = true;
    memcpy(rollout->start_ns, ledger->totals.phase_ns, sizeof rollout->start_ns);
}

static int64_t move(sc_rollout *rollout, sc_ledger *ledger) {
    int64_t ns = sc_ledger_move(ledger, rollout->start_ns, ledger->totals.phase_ns,
                                rollout->scores ? SC_PHASE_EVALUATION : SC_PHASE_DATA);
    restart(rollout, ledger);
    return ns;
}

void sc_rollout_open(sc_rollout *rollout, const sc_ledger *ledger) {
    if (!rollout->is_open)
        restart(rollout, ledger);
}

void sc_rollout_acted(sc_rollout *rollout, sc_ledger *ledger, bool is_scored) {
    sc_rollout_open(rollout, ledger);
    rollout->scores = is_scored;
    rollout->gathers = !is_scored;
    int64_t ns = move(rollout, ledger);
    ledger->totals.acting_ns += is_scored ? 0 : ns;
}

void sc_rollout_stepped(sc_rollout *rollout, sc_ledger *ledger, int64_t steps) {
    sc_totals *totals = &ledger->totals;
    if (rollout->gathers) {
        totals->environment_ns += totals->phase_ns[SC_PHASE_DATA] - rollout->start_ns[SC_PHASE_DATA];
        totals->environment_ns += move(rollout, ledger);
        totals->environment_steps += steps;
        totals->environment_calls += steps > 0;
    } else if (rollout->scores) {
        move(rollout, ledger);
    }
}

bool sc_rollout_close(sc_rollout *rollout, sc_ledger *ledger) {
    bool was_playing = rollout->gathers || rollout->scores;
    if (was_playing) {
        move(rollout, ledger);
        rollout->gathers = rollout->scores = false;
    }
    rollout->is_open = false;
    return was_playing;
}
