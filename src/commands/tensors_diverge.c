#include "commands/runs.h"

static sc_status run(const sc_call *call, sc_answer *answer, sc_error *err) {
    (void)call, (void)answer;
    return sc_fail(err, SC_ERR_USAGE, "not built yet");
}

sc_status sc_diverge_answer(sc_arena *arena, const char *folder, sc_answer *answer, sc_error *err) {
    (void)arena, (void)folder;
    return run(NULL, answer, err);
}

const sc_command sc_tensors_diverge_command = {.name = "tensors diverge",
                                               .summary = "Not built yet",
                                               .description = "Not built yet.",
                                               .example = "stepscope tensors diverge",
                                               .run = run};
