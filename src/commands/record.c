#include <unistd.h>

#include "base/text.h"
#include "commands/answers.h"
#include "commands/options.h"
#include "commands/runs.h"
#include "launch/record/recording.h"
#include "report/files.h"

/* Where stderr is a log or another program's input, it gets one line. */
static void choose_text(const sc_call *call, const char *folder, sc_answer *answer) {
    const char *report = sc_path_join(call->arena, folder, "report.html");
    if (sc_call_flag(call, "quiet"))
        answer->text = "";
    else if (!isatty(STDERR_FILENO))
        answer->text = sc_format(call->arena, "stepscope: the report is in %s\n", report);
}

static sc_status run_record(const sc_call *call, sc_answer *answer, sc_error *err) {
    sc_run_spec spec = {.sample_stacks = !sc_call_flag(call, "no_stacks"),
                        .times_device = !sc_call_flag(call, "no_device_time"),
                        .max_disk_bytes = sc_call_integer(call, "max_disk"),
                        .tensorboard = sc_call_text(call, "tensorboard")};
    sc_status status = sc_runs_begin(call, SC_KIND_RECORD, &spec, err);
    if (status != SC_OK)
        return status;
    int exit_code;
    status = sc_recording_run(call->arena, spec, &exit_code, err);
    if (exit_code < 0) {
        sc_file_remove_tree(spec.folder);
        return status;
    }
    /* Nothing that goes wrong from here on may pass for the command's own failure. */
    if (sc_runs_answer(call, &spec, status, answer, err) == SC_OK &&
        sc_report_write_files(answer->result, spec.folder, err) == SC_OK) {
        choose_text(call, spec.folder, answer);
    } else {
        answer->text = sc_format(call->arena, "stepscope: no report was written: %s\n", err->message);
        if (!answer->result.document) {
            answer->result = sc_result_new(call->arena, "record", "stepscope record", NULL);
            sc_json_add_strings(answer->result.json, "limits", &(sc_strings){&answer->text, 1});
        }
    }
    answer->exit_code = exit_code;
    return SC_OK;
}

static const sc_option options[] = {
    SC_COMMAND_OPTION,
    {"max_disk", SC_OPTION_SIZE,
     "The most disk space that the run directory may take on each node; at least 16MiB. Older steps are kept as "
     "summaries.",
     "SIZE", "256MiB", .minimum = SC_SMALLEST_DISK_CAP_BYTES},
    {"no_stacks", SC_OPTION_FLAG,
     "Do not sample stacks. That is cheaper, but the report then names no line for a hang or for most stalls."},
    SC_NO_DEVICE_TIME_OPTION,
    {"tensorboard", SC_OPTION_STRING,
     "Also write step time, phases, GPU time and alerts to this folder, for TensorBoard.", "DIR"},
    SC_CWD_OPTION,
    SC_OUT_OPTION,
    SC_LABEL_OPTION,
    {"quiet", SC_OPTION_FLAG, "Print nothing when the command has ended. A hang is still reported."},
    {"json", SC_OPTION_FLAG, "Print the report as one JSON object, on stderr."},
    {0},
};

const sc_command sc_record_command = {
    .name = "record",
    .group = SC_GROUP_LONG_RUNS,
    .summary = "Run training to its end, and report on the whole run",
    .description =
        "Runs the command as if stepscope were not there: with the same terminal, input, output, signals and exit "
        "code, and with its files really written. The report covers start-up, epochs, validation, checkpoints, drift "
        "and each stall, and says where a run was when it was killed. If the run hangs, the cause is printed on "
        "stderr. `stepscope watch` and `stepscope diagnose` read a recording while it runs.",
    .example = "stepscope record -- python train.py --epochs 90",
    .options = {options, sc_job_options},
    .run = run_record,
    .owns_stdout = true,
    .wraps_command = true,
};
