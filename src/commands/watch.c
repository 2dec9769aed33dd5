#include "commands/runs.h"

static sc_status run(const sc_call *call, sc_answer *answer, sc_error *err) {
    (void)call, (void)answer;
    return sc_fail(err, SC_ERR_USAGE, "not built yet");
}

const sc_command sc_watch_command = {.name = "watch",
                                     .summary = "Not built yet",
                                     .description = "Not built yet.",
                                     .example = "stepscope watch",
                                     .run = run};
