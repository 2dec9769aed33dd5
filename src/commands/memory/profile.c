/* memory profile. */
#include <math.h>

#include "base/text.h"
#include "commands/options.h"
#include "commands/runs.h"
#include "evidence/load.h"
#include "report/memory_report.h"

/* The gate is the user's wish, not something that the run recorded, so it has a file of its own. */
#define GATE_FILE "gate.json"

enum { WARMUP_STEPS = 1 };

sc_status sc_memory_profile_answer(sc_arena *arena, const char *folder, sc_answer *answer, sc_error *err) {
    sc_evidence *evidence;
    yyjson_val *gate = NULL;
    sc_status status = sc_evidence_load(arena, folder, &evidence, err);
    if (status != SC_OK)
        return status;
    const char *gate_path = sc_path_join(arena, evidence->folder, GATE_FILE);
    if (sc_file_exists(gate_path) && (status = sc_json_load(arena, gate_path, &gate, err)) != SC_OK)
        return status;
    sc_memory_report *report = SC_NEW(arena, sc_memory_report);
    *report = sc_memory_report_make(evidence, sc_json_number(gate, "max_peak_bytes", NAN));
    answer->json = sc_memory_report_json(report);
    answer->document = sc_memory_report_document(report);
    answer->exit_code = evidence->failure ? SC_EXIT_COMMAND_FAILED : report->is_over ? SC_EXIT_GATE : SC_EXIT_DONE;
    return SC_OK;
}

static sc_status save_gate(sc_arena *arena, const char *folder, double most_bytes, sc_error *err) {
    sc_json gate = sc_json_new(arena);
    sc_json_add_int(gate, "max_peak_bytes", (int64_t)fmin(most_bytes, 0x1p62));
    return sc_json_save(gate, sc_path_join(arena, folder, GATE_FILE), err);
}

static sc_status run_memory_profile(const sc_call *call, sc_answer *answer, sc_error *err) {
    sc_run_spec spec = {.command = sc_json_strings(call->arena, call->arguments, "command"), .instrument = "memory"};
    const char *size = sc_json_string(call->arguments, "max_peak", NULL);
    double most_bytes = NAN;
    sc_status status = size ? sc_option_parse_size("--max-peak", size, &most_bytes, err) : SC_OK;
    if (status != SC_OK || (status = sc_runs_prepare(call, "memory", &spec, err)) != SC_OK)
        return status;
    spec.window = (sc_window){WARMUP_STEPS, spec.window.steps - WARMUP_STEPS};
    status = size ? save_gate(call->arena, spec.folder, most_bytes, err) : SC_OK;
    if (status == SC_OK)
        status = sc_run_whole(call->arena, &spec, err);
    if (status == SC_ERR_USAGE) /* the command never started, so there is nothing to keep */
        sc_file_remove_tree(spec.folder);
    if (status != SC_OK)
        return status;
    const char *folder = sc_runs_gather(call, &spec);
    status = sc_memory_profile_answer(call->arena, folder, answer, err);
    return status == SC_OK ? sc_runs_write_reports(folder, answer, err) : status;
}

static const sc_option memory_options[] = {
    SC_COMMAND_OPTION,
    {.name = "max_peak",
     .type = SC_OPTION_STRING,
     .value = "SIZE",
     .help = "Exit with 3 if any rank's peak is above this, such as 20GiB, or if it could not be measured."},
    {.name = "steps",
     .type = SC_OPTION_INTEGER,
     .value = "N",
     .fallback = "50",
     .minimum = 2,
     .maximum = 10000,
     .help = "The steps to record, from the very first."},
    {0},
};

const sc_command sc_memory_profile_command = {
    .name = "memory profile",
    .summary = "Run a training command briefly, and say what fills its memory",
    .description =
        "Runs the command unchanged for some steps, then stops it. Gives memory at each phase of each step, the peak "
        "by part and by line, and ranked findings. For a leak it names the line that allocates and the variable that "
        "holds on. A run that dies for lack of memory is explained too. Existing files are not changed.",
    .example = "stepscope memory profile --max-peak 20GiB -- python train.py",
    .options = {memory_options, sc_launch_options, sc_job_options},
    .is_tool = true,
    .runs_training = true,
    .tool_keys = "next_step verdict error out_of_memory run_dir report report_json report_html case preset "
                 "batch_size_per_device indicators findings peak limits",
    .run = run_memory_profile,
};
