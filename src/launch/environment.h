/* What a command is started with: its program, its variables, and warnings about what it may do out of our sight. */
#ifndef SC_LAUNCH_ENVIRONMENT_H
#define SC_LAUNCH_ENVIRONMENT_H

#include "launch/installation.h"
#include "launch/spec.h"

typedef struct {
    sc_strings variables; /* "NAME=value" */
    sc_strings argv;      /* the command, without the NAME=value words that it may start with */
    const char *program;
    sc_strings warnings;
} sc_environment;

/* Fails if the program cannot be found. */
SC_MUST_USE sc_status sc_environment_build(sc_arena *arena, sc_environment *out, const sc_run_spec *spec,
                                           const sc_installation *installation, sc_error *err);

/* Adds "NAME=value", or replaces the variable of that name. */
void sc_environment_put(sc_arena *arena, sc_environment *environment, const char *assignment);

#endif
