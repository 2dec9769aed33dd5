#include <math.h>
#include <unistd.h>

#include "base/text.h"
#include "commands/options.h"
#include "commands/runs.h"
#include "evidence/load.h"
#include "findings/steps/drift.h"
#include "launch/provenance.h"
#include "launch/record/recording.h"
#include "run/manifest.h"

sc_status sc_record_answer(sc_arena *arena, const char *folder, sc_answer *answer, sc_error *err) {
    sc_evidence *evidence;
    sc_status status = sc_evidence_load(arena, folder, &evidence, err);
    if (status != SC_OK)
        return status;
    sc_provenance_quote_unfinished(evidence);
    const sc_whole_run *run = sc_whole_run_of(evidence);
    const sc_diagnosis *diagnosis = sc_history_diagnose(run);
    answer->json = sc_history_json(run, diagnosis);
    answer->document = sc_history_document(run, diagnosis);
    answer->exit_code = evidence->failure ? evidence->failure->exit_code : SC_EXIT_DONE;
    return SC_OK;
}

static sc_status parse_cap(const char *text, int64_t *bytes, sc_error *err) {
    double size;
    sc_status status = sc_option_parse_size("--max-disk", text, &size, err);
    if (status != SC_OK)
        return status;
    *bytes = (int64_t)fmin(size, 0x1p50);
    if (*bytes < SC_SMALLEST_DISK_CAP_BYTES)
        return sc_fail(err, SC_ERR_USAGE, "--max-disk needs a size of 16MiB or more, not \"%s\"", text);
    return SC_OK;
}

/* Where stderr is a log or another program's input, it gets one line. */
static void choose_text(const sc_call *call, const char *folder, sc_answer *answer) {
    const char *report = sc_path_join(call->arena, folder, "report.html");
    if (sc_json_bool(call->arguments, "quiet", false))
        answer->text = "";
    else if (!isatty(STDERR_FILENO))
        answer->text = sc_format(call->arena, "stepscope: the report is in %s\n", report);
}

static sc_status run_record(const sc_call *call, sc_answer *answer, sc_error *err) {
    sc_run_spec spec = {.command = sc_json_strings(call->arena, call->arguments, "command"),
                        .sample_stacks = !sc_json_bool(call->arguments, "no_stacks", false)};
    int64_t cap_bytes;
    sc_status status = parse_cap(sc_json_string(call->arguments, "max_disk", ""), &cap_bytes, err);
    if (status != SC_OK || (status = sc_runs_prepare(call, "record", &spec, err)) != SC_OK)
        return status;
    int exit_code;
    status = sc_recording_run(call->arena, &spec, cap_bytes, &exit_code, err);
    if (exit_code < 0) {
        sc_file_remove_tree(spec.folder);
        return status;
    }
    /* Nothing that goes wrong from here on may pass for the command's own failure. */
    const char *folder = status == SC_OK ? sc_runs_gather(call, &spec) : spec.folder;
    if (status == SC_OK && (status = sc_record_answer(call->arena, folder, answer, err)) == SC_OK)
        status = sc_runs_write_reports(folder, answer, err);
    if (status == SC_OK) {
        choose_text(call, folder, answer);
    } else {
        const char *why = sc_format(call->arena, "stepscope: no report was written: %s\n", err->message);
        answer->text = why;
        if (!answer->document) {
            sc_json_add_string(answer->json, "kind", "record");
            sc_json_add_int(answer->json, "schema", SC_ANSWER_SCHEMA);
            sc_json_add_strings(answer->json, "limits", &(sc_strings){&why, 1});
        }
    }
    answer->exit_code = exit_code;
    return SC_OK;
}

static const sc_option options[] = {
    SC_COMMAND_OPTION,
    {.name = "max_disk",
     .type = SC_OPTION_STRING,
     .value = "SIZE",
     .fallback = "256MiB",
     .help = "The most that the run directory may take. Older detail is folded into summaries."},
    {.name = "no_stacks",
     .type = SC_OPTION_FLAG,
     .help = "Do not sample stacks. That is cheaper, but a hang and most stalls then have no line."},
    SC_CWD_OPTION,
    SC_OUT_OPTION,
    SC_LABEL_OPTION,
    {.name = "quiet", .type = SC_OPTION_FLAG, .help = "Print nothing when the command has ended."},
    {.name = "json", .type = SC_OPTION_FLAG, .help = "Print the report as one JSON object, on stderr."},
    {0},
};

const sc_command sc_record_command = {
    .name = "record",
    .summary = "Run a training command to its end, undisturbed, and report on the whole run",
    .description =
        "Runs the command as if stepscope were not there: with the same terminal, input, output, signals and exit "
        "code, and with its files really written. The report covers start-up, epochs, validation, checkpoints, drift "
        "and each stall, and says where a run was when it hung or was killed. `stepscope watch` and `stepscope "
        "diagnose` read a recording while it runs.",
    .example = "stepscope record -- python train.py --epochs 90",
    .options = {options, sc_job_options},
    .run = run_record,
    .owns_stdout = true,
    .wraps_command = true,
};
