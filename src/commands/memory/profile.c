/* memory profile. */
#include <math.h>

#include "commands/answers.h"
#include "commands/options.h"
#include "commands/runs.h"

enum { WARMUP_STEPS = 1 };

static double size_of(const sc_call *call, const char *option) {
    return sc_call_has(call, option) ? (double)sc_call_integer(call, option) : NAN;
}

static sc_status run_memory_profile(const sc_call *call, sc_answer *answer, sc_error *err) {
    sc_run_spec spec = {.instrument = "memory"};
    sc_status status = sc_runs_begin(call, SC_KIND_MEMORY, &spec, err);
    sc_memory_bounds bounds = {size_of(call, "max_peak"), size_of(call, "capacity")};
    if (status == SC_OK && !(isnan(bounds.most_bytes) && isnan(bounds.capacity_bytes)))
        status = sc_answer_save_gate(call->arena, spec.folder, bounds, err);
    spec.window = (sc_window){WARMUP_STEPS, spec.window.steps - WARMUP_STEPS};
    return status == SC_OK ? sc_runs_end(call, &spec, sc_run_whole(call->arena, &spec, err), answer, err) : status;
}

static const sc_option memory_options[] = {
    SC_COMMAND_OPTION,
    {"max_peak", SC_OPTION_SIZE,
     "Exit with 3 if any rank's peak is above this, such as 20GiB, or if it could not be measured.", "SIZE"},
    {"capacity", SC_OPTION_SIZE,
     "Predict the largest batch for this much memory; by default, for the memory of the device that it trains on.",
     "SIZE"},
    {"steps", SC_OPTION_INTEGER, "The steps to record, from the very first.", "N", "50", .minimum = 2,
     .maximum = 10000},
    {0},
};

const sc_command sc_memory_profile_command = {
    .name = "memory profile",
    .group = SC_GROUP_MEMORY,
    .summary = "Run training briefly, and show what fills the memory",
    .description = "Runs the command unchanged for some steps, then stops it. Gives memory at each phase of each step, "
                   "the peak by part and by line, the activations of each module, the largest batch that fits, and "
                   "ranked findings. For a leak it names the line that allocates and the variable that keeps the "
                   "memory. A run that dies for lack of memory is explained too. On the CPU, only tensors from "
                   "PyTorch's allocator are counted, not those backed by NumPy, shared memory or a mapped file, and "
                   "reserved memory is the process's resident memory. Existing files are not changed.",
    .example = "stepscope memory profile --max-peak 20GiB -- python train.py",
    .options = {memory_options, sc_launch_options, sc_job_options},
    .runs_training = true,
    .tool_keys = "next_step verdict error out_of_memory run_dir report report_json report_html case preset "
                 "batch_size_per_device indicators findings peak blocks scaling limits",
    .run = run_memory_profile,
};
