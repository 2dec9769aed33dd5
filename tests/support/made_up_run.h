/* Writes a run directory as a recorder would have, so that evidence and rules can be tested on any run imaginable. */
#ifndef SC_TEST_MADE_UP_RUN_H
#define SC_TEST_MADE_UP_RUN_H

#include "capture/writer.h"
#include "findings/diagnosis.h"

enum { MADE_UP_WARMUP = 5, MADE_UP_STEPS = 100 };

/* Every step is like this one. What is left out is as in a healthy run of 10 ms a step on one thread of 8 cores. */
typedef struct {
    double ms[SC_PHASE_COUNT];
    double fetch_ms;
    double fetch_waiting_part;
    uint32_t tally[SC_TALLY_COUNT];
    int samples;
    double cores;
    const char *facts[6]; /* JSON with ' for ", each replacing the usual fact with its topic and id */
    void (*vary)(sc_step_record *step);
} made_up_run;

/* `text` with " for each '. */
char *made_up_json(sc_arena *arena, const char *text);

void write_made_up_fact(sc_arena *arena, sc_writer *writer, uint32_t frame, const char *text);
const char *write_made_up_run(sc_arena *arena, const made_up_run *run);
sc_diagnosis *diagnose_made_up_run(sc_arena *arena, const made_up_run *run);

/* NULL if it is not among them. */
const sc_finding *finding_named(const sc_diagnosis *diagnosis, const char *id);

#endif
