/* A recording from its launch to its end, whatever has been folded. */
#ifndef SC_EVIDENCE_HISTORY_WHOLE_RUN_H
#define SC_EVIDENCE_HISTORY_WHOLE_RUN_H

#include "evidence/history/positions.h"

/* One stall, or all those with one cause. */
typedef struct {
    double step, at_s; /* of the longest; from the launch */
    double count, excess_s, longest_s;
    int rank; /* the one that held the others up */
    sc_phase phase;
    const char *cause;
    bool has_place;
    sc_place place;
} sc_explained_stall;

typedef SC_VECTOR(sc_explained_stall) sc_explained_stalls;

/* The usual step, without stalls, validation and checkpoints, in each quarter of the run. NaN with too few steps. */
enum { SC_QUARTERS = 4 };
typedef struct {
    double step_s[SC_QUARTERS];
} sc_quarters;

typedef struct {
    const sc_evidence *evidence;
    const sc_history *history, *launcher;
    sc_period measured, all;            /* the lead's steps after the warm-up; and everything after its first step */
    double wall_s, startup_s, ending_s; /* to the first step's end; and from the last's */
    sc_places startup;                  /* with shares of the start-up */
    SC_VECTOR(sc_epoch) epochs;         /* the last may be unfinished */
    sc_explained_stalls stalls;         /* in order */
    sc_explained_stalls causes;         /* most costly first */
    double stall_s;
    sc_quarters quarters;
    double first_memory_bytes, last_memory_bytes, peak_memory_bytes; /* resident, of the whole tree; NaN if unknown */
    sc_positions positions;
} sc_whole_run;

/* Also merges the evidence's samples where there are very many, so that rules need not walk them all. */
sc_whole_run *sc_whole_run_of(sc_evidence *evidence);

/* The user's line at which the lead once spent longest in a phase. */
bool sc_whole_run_place(const sc_whole_run *run, sc_phase phase, sc_place *out);

#endif
