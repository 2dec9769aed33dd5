/* check. */
#include "base/text.h"
#include "commands/answers.h"
#include "commands/options.h"
#include "commands/runs.h"
#include "findings/rehearsal/diagnosis.h"
#include "launch/bounded/rehearse.h"

static sc_status read_ignored(const sc_call *call, sc_strings *ignored, sc_error *err) {
    sc_strings known = sc_check_ids(call->arena), given = sc_call_words(call, "ignore");
    SC_EACH (list, &given) {
        sc_strings ids = sc_split(call->arena, *list, ',');
        SC_EACH (id, &ids) {
            *SC_PUSH(call->arena, ignored) = sc_trim(call->arena, *id);
            if (!sc_strings_have(&known, ignored->items[ignored->count - 1]))
                return sc_fail(err, SC_ERR_USAGE, "cannot ignore `%s`: the ids are %s",
                               sc_shorten(call->arena, *id, 60), sc_strings_join(call->arena, &known, ", "));
        }
    }
    return SC_OK;
}

static sc_status run_check(const sc_call *call, sc_answer *answer, sc_error *err) {
    sc_run_spec spec = {.rehearsal = {sc_call_number(call, "time_budget"), sc_call_integer(call, "epoch_batches")}};
    sc_check_gate gate = {.requires_clean = sc_call_has(call, "require")};
    sc_status status = read_ignored(call, &gate.ignored, err);
    if (status != SC_OK || (status = sc_runs_begin(call, SC_KIND_CHECK, &spec, err)) != SC_OK ||
        (status = sc_answer_save_check_gate(call->arena, spec.folder, &gate, err)) != SC_OK)
        return status;
    return sc_runs_end(call, &spec, sc_rehearse(call->arena, &spec, err), answer, err);
}

static const sc_option check_options[] = {
    SC_COMMAND_OPTION,
    {"epoch_batches", SC_OPTION_INTEGER,
     "End each DataLoader's epoch after this many batches, or after two optimizer steps if that is later; 0 leaves "
     "epochs whole.",
     "N", "8"},
    {"time_budget", SC_OPTION_NUMBER,
     "The most seconds to train for, from the first backward pass. Start-up is bounded by `timeout`.", "T", "60",
     .minimum = 0.001, .maximum = 1e6},
    {"ignore", SC_OPTION_STRINGS, "Accept the finding with this id, and list it as ignored; may be repeated.", "ID"},
    {"require", SC_OPTION_STRING, "Exit with 3 if there is a finding.", "GATE", .traits = SC_OPTION_CLI_ONLY,
     .choices = "clean"},
    {0},
};

const sc_command sc_check_command = {
    .name = "check",
    .group = SC_GROUP_NUMBERS,
    .summary = "Do a dry run of training, to find silent bugs and late crashes",
    .description =
        "Runs the command with each epoch cut to a few batches, so that it soon reaches its validation, scheduler, "
        "checkpoint and second epoch. Finds bugs that raise no error, such as a parameter that is never updated, a "
        "missing zero_grad() or train(), a broadcast in the loss, leaked validation data or the operator that makes a "
        "NaN, and names the line of any crash. It needs no reference run. Existing files are not changed.",
    .example = "stepscope check --require clean -- python train.py",
    .options = {check_options, sc_launch_options, sc_job_options},
    .runs_training = true,
    .tool_keys =
        "next_step verdict status error run_dir report report_html findings reached steps epochs checked limits",
    .run = run_check,
};
