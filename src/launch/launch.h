/* What every launch does, be it a bounded run or a recording: its environment, its control block, its own capture and
 * its run.json. Starting the command and waiting for it is where the two differ. */
#ifndef SC_LAUNCH_LAUNCH_H
#define SC_LAUNCH_LAUNCH_H

#include "capture/control.h"
#include "launch/environment.h"
#include "launch/telemetry/telemetry.h"
#include "run/manifest.h"

typedef struct {
    sc_arena *arena;
    sc_run_spec spec;
    sc_installation installation;
    sc_environment environment;
    const char *scratch; /* holds the control block, and is deleted */
    sc_control *control;
    sc_writer writer;
    sc_telemetry *telemetry;
    sc_manifest manifest; /* once it has begun */
} sc_launch;

/* Fails with SC_ERR_USAGE if there is no such program. `launch` must be in the arena, which releases it. */
SC_MUST_USE sc_status sc_launch_prepare(sc_launch *launch, sc_arena *arena, const sc_run_spec *spec, sc_error *err);

const char *sc_launch_control_path(const sc_launch *launch);

/* Makes the manifest. It holds the moment of the launch, so call this just before that. */
void sc_launch_begin(sc_launch *launch);

SC_MUST_USE sc_status sc_launch_save(const sc_launch *launch, sc_error *err);

int64_t sc_launch_age_ns(const sc_launch *launch);

/* Notes how the run ended, and whether the recorder loaded or why it did not. `exit_code` may be -1. */
void sc_launch_end(sc_launch *launch, sc_end_reason reason, int exit_code);

/* Once the captures are final: writes run.json again, and then sources.json. */
SC_MUST_USE sc_status sc_launch_complete(sc_launch *launch, sc_error *err);

#endif
