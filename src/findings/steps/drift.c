#include "findings/steps/drift.h"

const char *sc_position_say_who(const sc_whole_run *run, const sc_position *position) {
    return sc_positions_say_who(run->evidence->arena, &run->positions, position);
}

bool sc_history_is_unfinished(const sc_whole_run *run) {
    return run->evidence->failure || run->evidence->run.outcome.end_reason == SC_END_UNSEEN;
}

sc_diagnosis *sc_history_diagnose(const sc_whole_run *run) {
    return sc_diagnose((sc_evidence *)run->evidence);
}
