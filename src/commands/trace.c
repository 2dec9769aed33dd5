#include "report/trace.h"

#include "commands/command.h"

static sc_status run_trace(const sc_call *call, sc_answer *answer, sc_error *err) {
    sc_trace_job *job = SC_NEW(call->arena, sc_trace_job), *baseline = NULL;
    sc_strings paths = sc_call_words(call, "paths"), baseline_paths = sc_call_words(call, "baseline");
    sc_status status = sc_trace_job_load(call->arena, &paths, job, err);
    if (status == SC_OK && baseline_paths.count)
        status = sc_trace_job_load(call->arena, &baseline_paths, baseline = SC_NEW(call->arena, sc_trace_job), err);
    if (status != SC_OK)
        return status;
    answer->result =
        sc_report_trace(sc_trace_diagnose(call->arena, job, baseline), (size_t)sc_call_integer(call, "top"));
    return SC_OK;
}

static const sc_option trace_options[] = {
    {.name = "paths",
     .type = SC_OPTION_STRINGS,
     .traits = SC_OPTION_REQUIRED | SC_OPTION_POSITIONAL | SC_OPTION_PATH,
     .value = "FILE|DIR",
     .help = "Traces, plain or gzip, or folders of them. Together they are one job, with a file for each rank."},
    {.name = "baseline",
     .type = SC_OPTION_STRINGS,
     .traits = SC_OPTION_PATH,
     .value = "FILE|DIR",
     .help = "An earlier trace or job: list the kernels and operators that changed since."},
    {.name = "top",
     .type = SC_OPTION_INTEGER,
     .value = "N",
     .fallback = "10",
     .minimum = 1,
     .help = "How many kernels, operators and module types to show."},
    {0},
};

const sc_command sc_trace_command = {
    .name = "trace",
    .summary = "Read torch.profiler traces, and say why the GPU was idle",
    .description = "Gives GPU busy and idle time, compute, communication and their overlap for each rank and step, "
                   "the top kernels, operators and module types, and ranked findings: input, GPU syncs, launch "
                   "overhead or another rank. It runs nothing and writes nothing, and needs neither Python nor a GPU.",
    .example = "stepscope trace traces/ --baseline old-traces/",
    .options = {trace_options},
    .tool_keys = "verdict findings changes limits ranks",
    .run = run_trace,
};
