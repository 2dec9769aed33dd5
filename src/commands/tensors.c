#include "commands/runs.h"

static sc_status run(const sc_call *call, sc_answer *answer, sc_error *err) {
    (void)call, (void)answer;
    return sc_fail(err, SC_ERR_USAGE, "not built yet");
}

const sc_command sc_tensors_summary_command = {.name = "tensors summary",
                                               .summary = "Not built yet",
                                               .description = "Not built yet.",
                                               .example = "stepscope tensors summary",
                                               .run = run};
const sc_command sc_tensors_compare_points_command = {.name = "tensors compare-points",
                                                      .summary = "Not built yet",
                                                      .description = "Not built yet.",
                                                      .example = "stepscope tensors compare-points",
                                                      .run = run};
const sc_command sc_tensors_compare_runs_command = {.name = "tensors compare-runs",
                                                    .summary = "Not built yet",
                                                    .description = "Not built yet.",
                                                    .example = "stepscope tensors compare-runs",
                                                    .run = run};
const sc_command sc_tensors_compare_point_series_command = {.name = "tensors compare-point-series",
                                                            .summary = "Not built yet",
                                                            .description = "Not built yet.",
                                                            .example = "stepscope tensors compare-point-series",
                                                            .run = run};
const sc_command sc_tensors_group_summary_command = {.name = "tensors group-summary",
                                                     .summary = "Not built yet",
                                                     .description = "Not built yet.",
                                                     .example = "stepscope tensors group-summary",
                                                     .run = run};
const sc_command sc_tensors_compare_run_groups_command = {.name = "tensors compare-run-groups",
                                                          .summary = "Not built yet",
                                                          .description = "Not built yet.",
                                                          .example = "stepscope tensors compare-run-groups",
                                                          .run = run};
