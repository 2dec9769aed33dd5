/* tensors diverge. */
#include "commands/options.h"
#include "commands/runs.h"
#include "diverge/runs.h"

static sc_status run_diverge(const sc_call *call, sc_answer *answer, sc_error *err) {
    sc_run_spec spec = {.seed = sc_call_integer(call, "seed")};
    sc_arm_commands commands;
    sc_fields_read(call->arena, sc_arm_command_fields, call->arguments, &commands);
    sc_status status = sc_runs_begin(call, SC_KIND_DIVERGE, &spec, err);
    if (status != SC_OK)
        return status;
    status = sc_divergence_run(call->arena, &spec, &commands, sc_call_has(call, "allow"), err);
    return sc_runs_end(call, &spec, status, answer, err);
}

static const sc_option diverge_options[] = {
    SC_BASELINE_OPTION,
    SC_CANDIDATE_OPTION,
    {"steps", SC_OPTION_INTEGER, "The steps to compare, from the very first.", "N", "10", .minimum = 1,
     .maximum = 10000},
    {"seed", SC_OPTION_INTEGER,
     "Seed Python's random, NumPy and PyTorch in both runs with N plus the rank. A seed that the script sets overrides "
     "it.",
     "N", "0"},
    {"allow", SC_OPTION_STRING,
     "Also exit with 0 if the runs differ only by rounding, unless the weights end up 5% apart or GradScaler skips a "
     "step in only one run.",
     "WHAT", .choices = "rounding"},
    {0},
};

const sc_command sc_tensors_diverge_command = {
    .name = "tensors diverge",
    .group = SC_GROUP_NUMBERS,
    .summary = "Find where two training runs first compute different numbers",
    .description =
        "Runs two PyTorch training commands unchanged, with one seed, for their first steps. Compares initial "
        "weights, batches, each module's output, the loss, gradients and updated weights. Names the first "
        "step, module and phase that differ, shows how the error grows, and says whether it looks like "
        "rounding, randomness, different data or a bug. Exits with 1 unless the runs match exactly, or differ only as "
        "`allow` lets them. "
        "Existing files are not changed.",
    .example = "stepscope tensors diverge --baseline \"python train.py\" --candidate \"python train.py --compile\"",
    .options = {diverge_options, sc_launch_options},
    .runs_training = true,
    .tool_keys =
        "next_step status passed verdict first rounding_from error failed compared limits run_dir report report_json",
    .run = run_diverge,
};
