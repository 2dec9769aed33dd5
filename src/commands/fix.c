#include "commands/compare.h"
#include "commands/options.h"
#include "commands/runs.h"
#include "fix/search.h"

/* The last four are train-doctor's, and are known so that they get an answer. */
static const sc_option own_options[] = {
    SC_COMMAND_OPTION,
    {"goal", SC_OPTION_STRING, "What to improve: throughput, or peak memory.", "GOAL", "speed",
     .choices = "speed|memory"},
    {"budget", SC_OPTION_INTEGER, "The most fixes to try. With 0, it only profiles and lists suggestions.", "N", "4"},
    {"time_budget", SC_OPTION_NUMBER,
     "Seconds for the profile, the trials and the proof together. By default, 30 times what one run takes, but from "
     "180 to 3600.",
     "T"},
    {"keep", SC_OPTION_FLAG,
     "Apply a proven patch, after copying each file to FILE.stepscope-backup-TIMESTAMP. Nothing is applied if a file "
     "has changed since it was profiled."},
    {"agent", SC_OPTION_STRING, .traits = SC_OPTION_HIDDEN | SC_OPTION_CLI_ONLY, .value = "NAME"},
    {"install_missing", SC_OPTION_FLAG, .traits = SC_OPTION_HIDDEN | SC_OPTION_CLI_ONLY},
    {"no_card", SC_OPTION_FLAG, .traits = SC_OPTION_HIDDEN | SC_OPTION_CLI_ONLY},
    {"yes", SC_OPTION_FLAG, .traits = SC_OPTION_HIDDEN | SC_OPTION_CLI_ONLY},
    {0},
};

static sc_status run_fix(const sc_call *call, sc_answer *answer, sc_error *err) {
    if (sc_call_has(call, "agent"))
        return sc_fail(err, SC_ERR_USAGE,
                       "--agent is not supported: run `stepscope setup`, then ask your agent to act on the suggestions "
                       "and to prove each edit with `compare`");
    if (sc_call_flag(call, "install_missing"))
        return sc_fail(err, SC_ERR_USAGE,
                       "--install-missing is not supported, since a module's name need not be its package's: install "
                       "what the script needs yourself, then run `fix` again");
    if (sc_call_flag(call, "allow_writes"))
        return sc_fail(err, SC_ERR_USAGE,
                       "--allow-writes turns off write protection, through which `fix` runs its edits: leave it out");
    sc_search_request request = {
        .settings = sc_comparison_settings_read(call),
        .goal = sc_equal(sc_call_text(call, "goal"), sc_goal_names[SC_GOAL_MEMORY]) ? SC_GOAL_MEMORY : SC_GOAL_SPEED,
        .most_candidates = sc_call_integer(call, "budget"),
        .apply = sc_call_flag(call, "keep"),
    };
    sc_status status = sc_runs_begin(call, SC_KIND_FIX, &request.launch, err);
    if (status != SC_OK)
        return status;
    request.launch.window.steps = request.settings.window.steps;
    request.launch.window.seconds = request.settings.window.seconds;
    request.launch.window.look_ahead_s = request.settings.window.look_ahead_s;
    request.launch.window.earlier_period = sc_runs_earlier_period(call, &request.launch, &request.launch.command);
    return sc_runs_end(call, &request.launch, sc_search_run(call->arena, &request, err), answer, err);
}

const sc_command sc_fix_command = {
    .name = "fix",
    .group = SC_GROUP_SLOW,
    .summary = "Try fixes for speed or memory, and write a proven patch",
    .description = "Profiles a training command, tries a source edit for each finding that has one, and proves the "
                   "winners together against the original, as `compare` does. With the goal `memory`, it proves a "
                   "lower peak with the same results, also for a script that runs out of memory, and says what that "
                   "costs in speed. The result is one unified diff. Your "
                   "files stay as they are unless `keep` is set. Findings that need a decision or a rewrite are listed "
                   "as suggestions. Takes a few minutes.",
    .example = "stepscope fix -- python train.py",
    .options = {own_options, sc_comparison_options, sc_comparison_window_options, sc_launch_options},
    .runs_training = true,
    .tool_keys =
        "kind schema goal headline proven patch applied next_step error candidates suggestions limits run_dir report",
    .run = run_fix,
};
