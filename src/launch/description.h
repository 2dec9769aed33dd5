/* The parts of run.json that a bounded run and a recording have in common. */
#ifndef SC_LAUNCH_DESCRIPTION_H
#define SC_LAUNCH_DESCRIPTION_H

#include "base/json.h"
#include "capture/control.h"
#include "launch/environment.h"

/* A new manifest, without `settings`. It holds the moment of the launch, so make it just before that. */
sc_json sc_describe_launch(sc_arena *arena, const sc_run_spec *spec, const sc_environment *environment);

/* Adds and returns `recorder`: whether it loaded, and why it did not or stopped. `scratch` holds the control block. */
sc_json sc_describe_recorder(sc_json manifest, const sc_control *control, const char *scratch);

#endif
