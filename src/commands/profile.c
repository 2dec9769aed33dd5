/* profile, and the two commands that read a run again. */
#include "base/text.h"
#include "commands/answers.h"
#include "commands/options.h"
#include "commands/runs.h"
#include "evidence/load.h"
#include "report/chrome_trace.h"
#include "report/files.h"
#include "run/manifest.h"

#define PROFILE_KEYS                                                                                                   \
    "next_step verdict left_out error run_dir report report_html source device steps step_time_ms throughput phases "  \
    "split device_time model:flops_per_step,utilization,dtype,bound,bound_shares,costliest,lines threads "             \
    "per_step loss findings expected_gain limits ranks gpus spans alerts config resources"

enum { USUAL_STEPS = 50, USUAL_TRACED_STEPS = 5, TRACED_SLOW_STEPS = 2 };

static sc_status run_profile(const sc_call *call, sc_answer *answer, sc_error *err) {
    sc_run_spec spec = {
        .seeded = sc_call_has(call, "seed"),
        .seed = sc_call_integer(call, "seed"),
        .sample_stacks = !sc_call_flag(call, "no_stacks"),
        .times_device = !sc_call_flag(call, "no_device_time"),
        .traced_steps = sc_json_int(call->arguments, "profiler_steps", USUAL_TRACED_STEPS),
        .traced_slow_steps = sc_json_int(call->arguments, "profiler_steps", TRACED_SLOW_STEPS),
        .inspects = !sc_call_flag(call, "no_model"),
    };
    sc_status status = sc_runs_begin(call, SC_KIND_PROFILE, &spec, err);
    if (status != SC_OK)
        return status;
    spec.window.settles = !sc_call_has(call, "steps");
    spec.window.steps = spec.window.settles ? USUAL_STEPS : spec.window.steps;
    spec.window.look_ahead_s = sc_runs_look_ahead_s(call, spec.timeout_s);
    spec.window.earlier_period = sc_runs_earlier_period(call, &spec, &spec.command);
    return sc_runs_end(call, &spec, sc_run_whole(call->arena, &spec, err), answer, err);
}

static sc_status read_again(const sc_call *call, const char **folder, sc_answer *answer, sc_error *err) {
    sc_status status = sc_runs_locate(call, folder, err);
    if (status == SC_OK)
        status = sc_answer_for_run(call->arena, *folder, answer, err);
    answer->exit_code = SC_EXIT_DONE;
    return status;
}

static sc_status run_diagnose(const sc_call *call, sc_answer *answer, sc_error *err) {
    const char *folder;
    sc_status status = read_again(call, &folder, answer, err);
    if (status != SC_OK)
        return status;
    const char *report = sc_path_join(call->arena, folder, "report.md");
    sc_json_add_string(answer->result.json, "report", sc_file_exists(report) ? report : NULL);
    return SC_OK;
}

static sc_status write_trace(const sc_call *call, const char *folder, sc_answer *answer, sc_error *err) {
    sc_manifest manifest;
    sc_status status = sc_manifest_read(call->arena, folder, &manifest, err);
    if (status == SC_OK && !sc_run_kinds[manifest.kind].is_launch)
        return sc_fail(err, SC_ERR_USAGE, "%s holds several runs; for --trace, name the folder of one of them", folder);
    const char *path = sc_path_join(call->arena, folder, "trace.json");
    sc_evidence *evidence;
    if (status != SC_OK || (status = sc_evidence_load(call->arena, folder, &evidence, err)) != SC_OK ||
        (status = sc_chrome_trace_write(evidence, path, err)) != SC_OK)
        return status;
    sc_json_add_string(answer->result.json, "trace", path);
    sc_observer_notice(call->observer, sc_format(call->arena, "Open %s in Perfetto.", path));
    return SC_OK;
}

static sc_status run_report(const sc_call *call, sc_answer *answer, sc_error *err) {
    const char *folder;
    sc_status status = read_again(call, &folder, answer, err);
    if (status != SC_OK || (status = sc_report_write_files(answer->result, folder, err)) != SC_OK)
        return status;
    answer->text = sc_document_markdown(answer->result.document);
    if (call->from_tool) {
        sc_json_add_string(answer->result.json, "markdown", sc_path_join(call->arena, folder, "report.md"));
        sc_json_add_string(answer->result.json, "json", sc_path_join(call->arena, folder, "report.json"));
    }
    return sc_call_flag(call, "trace") ? write_trace(call, folder, answer, err) : SC_OK;
}

static const sc_option profile_options[] = {
    SC_COMMAND_OPTION,
    {"seed", SC_OPTION_INTEGER,
     "Seed Python's random, NumPy and PyTorch with N plus the rank, as they are imported. A seed that the script sets "
     "overrides it.",
     "N", .maximum = 4294967295},
    SC_LOOK_AHEAD_OPTION,
    {"no_stacks", SC_OPTION_FLAG, "Do not sample stacks. Findings then name fewer lines."},
    SC_NO_DEVICE_TIME_OPTION,
    {"no_model", SC_OPTION_FLAG, "Skip the per-module breakdown, which runs after the measured steps."},
    {"py_spy", SC_OPTION_FLAG,
     "Has no effect; accepted for compatibility with train-doctor. Stacks are sampled by default, without py-spy."},
    {"profiler_steps", SC_OPTION_INTEGER,
     "Steps to run under torch.profiler after the measured steps, to time operators and GPU kernels; by default 5, or "
     "2 if they are slow. 0 for none.",
     "N", .maximum = 1000},
    {0},
};

static const sc_option report_options[] = {
    {"trace", SC_OPTION_FLAG, "Also write the steps and phases as trace.json, for Perfetto."},
    {0},
};

const sc_command sc_profile_command = {
    .name = "profile",
    .group = SC_GROUP_SLOW,
    .summary = "Run training briefly, and show where the time goes and why",
    .description =
        "Runs the command unchanged for a few warm-up steps and a short measurement, then stops it. Reports step time, "
        "throughput, the share of each phase, and ranked findings that name the line to change. On a GPU, phases are "
        "timed on the CPU, so queued GPU work shows up where the CPU next waits for it, and a finding counts only time "
        "in which the GPU was idle. Existing files, checkpoints included, are not changed by the run.",
    .example = "stepscope profile -- python train.py --batch-size 64",
    .options = {profile_options, sc_window_options, sc_launch_options, sc_job_options},
    .runs_training = true,
    .tool_keys = PROFILE_KEYS,
    .run = run_profile,
};

const sc_command sc_diagnose_command = {
    .name = "diagnose",
    .group = SC_GROUP_EARLIER_RUNS,
    .summary = "Print the report of an earlier run again",
    .description = "Reads a run directory and analyzes its raw files again. It runs nothing and writes nothing, and "
                   "needs neither Python nor the script.",
    .example = "stepscope diagnose --json",
    .options = {sc_reading_options},
    .tool_keys = PROFILE_KEYS
    " decision reason ratio loss_check first_step_check passed proven patch status first running wall_s startup "
    "validation checkpoints drift last_seen state still_s reached epochs checked",
    .run = run_diagnose,
};

const sc_command sc_report_command = {
    .name = "report",
    .group = SC_GROUP_EARLIER_RUNS,
    .summary = "Write a run's Markdown, JSON and HTML reports again",
    .description = "Writes the three reports of any kind of run from its raw files, and prints the Markdown.",
    .example = "stepscope report --trace",
    .options = {sc_reading_options, report_options},
    .tool_keys = "next_step run_dir report report_html markdown json trace text",
    .run = run_report,
};
