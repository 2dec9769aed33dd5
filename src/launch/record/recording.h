/* A whole run of a training command, undisturbed. Nothing here ever stops the command, or is needed for it to go on. */
#ifndef SC_LAUNCH_RECORD_RECORDING_H
#define SC_LAUNCH_RECORD_RECORDING_H

#include "launch/spec.h"

enum { SC_SMALLEST_DISK_CAP_BYTES = 16 << 20 };

/* Runs the command to its end, and completes `spec.folder`. Of the spec, the window, the timeout and the overlay do
 * not apply. *exit_code is the command's, or 128 + N after signal N; it is -1 if the command was never started. A
 * failure after that means only that the folder is not complete. */
SC_MUST_USE sc_status sc_recording_run(sc_arena *arena, sc_run_spec spec, int *exit_code, sc_error *err);

#endif
