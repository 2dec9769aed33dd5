#include "launch/attach/attach.h"
#include "commands/answers.h"
#include "commands/options.h"
#include "commands/runs.h"

static sc_status run_attach(const sc_call *call, sc_answer *answer, sc_error *err) {
    sc_attach_spec spec = {.pid = (pid_t)sc_call_integer(call, "pid"),
                           .seconds = sc_call_number(call, "seconds"),
                           .out = sc_runs_out_folder(call),
                           .label = sc_call_text(call, "label"),
                           .run_id = sc_call_text(call, "run_id"),
                           .observer = call->observer};
    const char *folder;
    sc_status status = sc_attach(call->arena, &spec, &folder, err);
    if (status == SC_OK && (status = sc_answer_for_run(call->arena, folder, answer, err)) == SC_OK)
        sc_runs_report(call, folder, answer);
    return status;
}

static const sc_option options[] = {
    {"pid", SC_OPTION_INTEGER, "Any process of the job: its launcher, a rank, a worker, or a shell above them.", "PID",
     .traits = SC_OPTION_REQUIRED | SC_OPTION_POSITIONAL, .minimum = 1},
    {"seconds", SC_OPTION_NUMBER,
     "How many seconds to watch the job, from 0.5 to 600. Ctrl-C ends that early, and keeps what was seen.", "T", "5",
     .minimum = 0.5, .maximum = 600},
    SC_OUT_OPTION,
    SC_LABEL_OPTION,
    {"run_id", SC_OPTION_STRING,
     "For a job on several nodes that sets neither MASTER_ADDR nor SLURM_JOB_ID: give the same ID on every node.",
     "ID"},
    {0},
};

const sc_command sc_attach_command = {
    .name = "attach",
    .group = SC_GROUP_STUCK,
    .summary = "Show why a job that is already running is stuck or slow",
    .description = "Reads the Python stacks of every rank and DataLoader worker from outside, for a few seconds. The "
                   "job needs no stepscope, and is never stopped, signaled or written to. For a job that is making "
                   "progress, it reports phases, lines and findings. For a stuck job, it names the rank, worker or "
                   "line that holds the job up. For a job on several nodes, run it on each with the same --out.",
    .example = "stepscope attach 4242 --seconds 10",
    .options = {options},
    .runs_training = true,
    .tool_keys = "next_step verdict state still_s run_dir report report_html device phases device_time findings lines "
                 "limits ranks gpus",
    .run = run_attach,
};
