/* Samples a job that stepscope did not start. The job is never stopped, signalled or written to. */
#ifndef SC_LAUNCH_ATTACH_ATTACH_H
#define SC_LAUNCH_ATTACH_ATTACH_H

#include "base/observer.h"
#include "platform/process_tree.h"

typedef struct {
    pid_t pid; /* any process of the job */
    double seconds;
    const char *out;
    const char *label, *run_id;  /* may be NULL */
    const sc_observer *observer; /* cancelling ends the sampling early, and keeps what was seen */
} sc_attach_spec;

/* Makes a run directory below `spec->out`. For one machine of several, *folder is the whole job's. */
SC_MUST_USE sc_status sc_attach(sc_arena *arena, const sc_attach_spec *spec, const char **folder, sc_error *err);

#endif
