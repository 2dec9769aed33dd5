#include "recorder/steps/ledger.h"

#define IN(phase) (1u << SC_PHASE_##phase)

enum {
    IN_LOOP = IN(OTHER) | IN(DATA) | IN(EVALUATION) | IN(FORWARD) | IN(BACKWARD) | IN(OPTIMIZER),
    IN_ALL_BUT_COMPILE = IN_LOOP | IN(COMMUNICATION) | IN(HOST_SYNC) | IN(CHECKPOINT) | IN(LOGGING) | IN(GC),
    MOVABLE = IN(DATA) | IN(FORWARD) | IN(HOST_SYNC) | IN(OTHER),
};

static const struct {
    sc_phase phase;
    unsigned interrupts;
} kinds[SC_SPAN_COUNT] = {
    [SC_SPAN_BATCH] = {SC_PHASE_DATA, IN(OTHER)},
    [SC_SPAN_LOADER_START] = {SC_PHASE_DATA, IN(OTHER)},
    [SC_SPAN_FETCH] = {SC_PHASE_DATA, IN(OTHER) | IN(DATA)},
    [SC_SPAN_FORWARD] = {SC_PHASE_FORWARD, IN(OTHER)},
    /* A gradient penalty runs inside forward, and an optimizer may call a closure that we could not wrap. */
    [SC_SPAN_BACKWARD] = {SC_PHASE_BACKWARD, IN(OTHER) | IN(FORWARD) | IN(OPTIMIZER)},
    [SC_SPAN_OPTIMIZER] = {SC_PHASE_OPTIMIZER, IN(OTHER) | IN(FORWARD) | IN(BACKWARD)},
    [SC_SPAN_CLOSURE] = {SC_PHASE_OTHER, IN(OPTIMIZER)},
    [SC_SPAN_COLLECTIVE] = {SC_PHASE_COMMUNICATION, (IN_LOOP & ~IN(EVALUATION)) | IN(LOGGING)},
    /* The optimizers read scalars of their own, which the user cannot remove. */
    [SC_SPAN_SYNC] = {SC_PHASE_HOST_SYNC, (IN_LOOP & ~(IN(OPTIMIZER) | IN(EVALUATION))) | IN(LOGGING)},
    [SC_SPAN_EVALUATION] = {SC_PHASE_EVALUATION, IN(OTHER)},
    [SC_SPAN_SAVE] = {SC_PHASE_CHECKPOINT, IN_LOOP & ~IN(DATA)},
    [SC_SPAN_LOG] = {SC_PHASE_LOGGING, IN_LOOP},
    [SC_SPAN_GC] = {SC_PHASE_GC, IN_ALL_BUT_COMPILE & ~IN(GC)},
    [SC_SPAN_FORCED_GC] = {SC_PHASE_GC, IN_ALL_BUT_COMPILE & ~IN(GC)},
    [SC_SPAN_EMPTY_CACHE] = {SC_PHASE_GC, IN_LOOP},
    [SC_SPAN_COMPILE] = {SC_PHASE_COMPILE, IN_ALL_BUT_COMPILE},
    [SC_SPAN_EPOCH_EDGE] = {SC_PHASE_DATA, 0},
    [SC_SPAN_ENVIRONMENT] = {SC_PHASE_DATA, IN(OTHER) | IN(DATA)},
};

int64_t sc_ledger_move(sc_ledger *ledger, const int64_t *start_ns, const int64_t *end_ns, sc_phase to) {
    int64_t moved_ns = 0;
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++) {
        int64_t ns = phase != to && (MOVABLE & 1u << phase) ? end_ns[phase] - start_ns[phase] : 0;
        ledger->totals.phase_ns[phase] -= ns;
        moved_ns += ns;
    }
    ledger->totals.phase_ns[to] += moved_ns;
    return moved_ns;
}

sc_phase sc_span_phase(sc_span_kind kind) {
    return kinds[kind].phase;
}

bool sc_span_interrupts(sc_span_kind kind, sc_phase current) {
    return kinds[kind].interrupts & (1u << current);
}
