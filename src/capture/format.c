#include "capture/format.h"

const char *sc_phase_name(sc_phase phase) {
    static const char *const names[SC_PHASE_COUNT] = {
        "data",       "forward",    "backward", "optimizer", "communication", "host_sync",
        "evaluation", "checkpoint", "logging",  "gc",        "compile",       "other",
    };
    return names[phase < SC_PHASE_COUNT ? phase : SC_PHASE_OTHER];
}
