#include "commands/compare.h"

#include <math.h>

#include "base/text.h"
#include "commands/options.h"
#include "commands/runs.h"
#include "compare/edition.h"
#include "compare/judgement.h"
#include "compare/trial.h"

enum { USUAL_STEPS = 50, USUAL_SECONDS = 2 };

const sc_option sc_comparison_options[] = {
    {"repeats", SC_OPTION_INTEGER,
     "Run exactly this many pairs of runs, at least 2, instead of as many as a decision needs.", "N", .minimum = 2},
    {"warmup_runs", SC_OPTION_INTEGER, "Untimed runs of each side before the timed pairs; at least 1 is made.", "N",
     "1"},
    {"seed", SC_OPTION_INTEGER,
     "The seed of both sides in the first pair; each later pair takes the next number. A seed that the script sets "
     "overrides it.",
     "N", "0"},
    {"loss_tol", SC_OPTION_NUMBER, "The relative difference allowed between the losses, beyond their own noise.", "X",
     "0.05"},
    SC_LOOK_AHEAD_OPTION,
    {"no_first_step_check", SC_OPTION_FLAG,
     "Do not require the first step's outputs and gradients to agree. Use it for a change that is meant to alter the "
     "numbers."},
    {"fresh_starts", SC_OPTION_FLAG,
     "Start every run as a new process, instead of forking one that has already imported the libraries."},
    {"min_effect", SC_OPTION_NUMBER, "The smallest relative change in throughput that counts.", "X", "0.02"},
    {"order_seed", SC_OPTION_INTEGER, "The seed of the order in which the two sides take turns.", "N", "0"},
    {"protocol", SC_OPTION_STRING,
     "How the two sides share the machine: they take turns of a few steps (lockstep), take longer turns (long-slices), "
     "or run one after the other (whole-runs).",
     "NAME", "auto", .choices = "auto|lockstep|long-slices|whole-runs"},
    {0},
};

const sc_option sc_comparison_window_options[] = {
    {"warmup_steps", SC_OPTION_INTEGER, "Steps to run before the measured ones; at least 1.", "N", "5"},
    {"steps", SC_OPTION_INTEGER, "The fewest steps to measure; by default 50, or down to 20 if they are slow.", "N",
     .minimum = 1},
    {"seconds", SC_OPTION_NUMBER,
     "The fewest seconds to measure; by default 2, or less if runs start quickly. Both minimums must be met.", "T"},
    {0},
};

sc_comparison_settings sc_comparison_settings_read(const sc_call *call) {
    sc_comparison_settings settings = {0};
    sc_fields_read(call->arena, sc_comparison_settings_fields, call->arguments, &settings);
    settings.warmup_runs = settings.warmup_runs > 1 ? settings.warmup_runs : 1;
    settings.fits_steps = !sc_call_has(call, "steps");
    settings.fits_seconds = !sc_call_has(call, "seconds");
    settings.window.steps = settings.fits_steps ? USUAL_STEPS : settings.window.steps;
    settings.window.seconds = settings.fits_seconds ? USUAL_SECONDS : settings.window.seconds;
    /* So that the warm-up runs and four pairs fit. */
    settings.window.look_ahead_s =
        sc_json_number(call->arguments, "look_ahead", fmin(10 * settings.window.seconds, settings.time_budget_s / 10));
    return settings;
}

static const sc_option own_options[] = {
    {"baseline", SC_OPTION_COMMAND, "The training command as it was.", "CMD"},
    {"candidate", SC_OPTION_COMMAND, "The training command with the change.", "CMD"},
    {"command", SC_OPTION_COMMAND, "The training command of both sides, with `against` or `patch`.", "CMD",
     .traits = SC_OPTION_POSITIONAL},
    {"against", SC_OPTION_STRING, "Compare this git revision (the baseline) with the working tree (the candidate).",
     "REV"},
    {"patch", SC_OPTION_STRING,
     "Compare the working tree (the baseline) with the working tree plus this patch (the candidate).", "FILE",
     .traits = SC_OPTION_PATH},
    {"time_budget", SC_OPTION_NUMBER,
     "Start no pair of runs that would end after this many seconds. At least 2 pairs are run, and at most 60.", "T",
     "180"},
    {"require", SC_OPTION_STRING,
     "With keep, exit with 3 unless the decision is keep. With no-regression, exit with 3 if the decision is reject; a "
     "slowdown too small for the interval to show passes.",
     "GATE", .traits = SC_OPTION_CLI_ONLY, .choices = "keep|no-regression"},
    {0},
};

static void apply_gate(const char *gate, sc_decision decision, sc_answer *answer) {
    bool passed = answer->exit_code == SC_EXIT_DONE &&
                  (sc_equal(gate, "keep") ? decision == SC_DECISION_KEEP : decision != SC_DECISION_REJECT);
    sc_result_text(answer->result, "gate.require", NULL, gate);
    sc_result_flag(answer->result, "gate.passed", NULL, passed);
    sc_result_say(answer->result, "gate", "%s %s", gate, passed ? "passed" : "failed");
    if (!passed && answer->exit_code == SC_EXIT_DONE)
        answer->exit_code = SC_EXIT_GATE;
}

static sc_status read_commands(const sc_call *call, sc_arm_commands *commands, sc_error *err) {
    const char *dashes = call->from_tool ? "" : "--";
    int changes = sc_call_has(call, "against") + sc_call_has(call, "patch");
    int arms = sc_call_has(call, "baseline") + sc_call_has(call, "candidate");
    bool has_command = sc_call_has(call, "command");
    if (changes ? changes > 1 || arms || !has_command : arms < SC_ARMS || has_command)
        return sc_fail(
            err, SC_ERR_USAGE,
            "compare needs %sbaseline and %scandidate, or else a command with one of %sagainst and %spatch%s%s", dashes,
            dashes, dashes, dashes, call->from_tool ? "" : ", as in: ", call->from_tool ? "" : call->command->example);
    if (changes && sc_call_flag(call, "allow_writes"))
        return sc_fail(err, SC_ERR_USAGE,
                       "a revision or a patch needs write protection, which --allow-writes turns off");
    sc_fields_read(call->arena, sc_arm_command_fields, call->arguments, commands);
    for (sc_arm arm = 0; arm < SC_ARMS && changes; arm++)
        commands->of[arm] = sc_call_words(call, "command");
    return SC_OK;
}

static sc_status read_change(const sc_call *call, sc_trial *trial, sc_error *err) {
    sc_arena *arena = call->arena;
    sc_file_change *change = &trial->change;
    *change = (sc_file_change){.against = sc_call_text(call, "against"), .patch = sc_call_text(call, "patch")};
    if (!change->against && !change->patch)
        return SC_OK;
    sc_edition edition = {arena, trial->launch.cwd, sc_path_join(arena, trial->launch.folder, "scratch")};
    sc_status status = change->patch ? sc_edition_of_patch(&edition, change->patch, err)
                                     : sc_edition_of_revision(&edition, change->against, &change->commit, err);
    sc_file_remove_tree(status == SC_OK ? edition.scratch : trial->launch.folder);
    if (status != SC_OK)
        return status;
    change->root = edition.root;
    change->patch = change->patch ? sc_path_absolute(arena, change->patch) : NULL;
    SC_EACH (file, &edition.files)
        *SC_PUSH(arena, &change->files) = sc_path_below(file->path, edition.root);
    trial->placed[change->patch ? SC_CANDIDATE : SC_BASELINE] = edition.files;
    return SC_OK;
}

static sc_status run_compare(const sc_call *call, sc_answer *answer, sc_error *err) {
    sc_arena *arena = call->arena;
    sc_trial trial = {.settings = sc_comparison_settings_read(call)};
    sc_comparison *comparison = NULL;
    sc_status status = read_commands(call, &trial.commands, err);
    if (status == SC_OK && (status = sc_runs_begin(call, SC_KIND_COMPARE, &trial.launch, err)) == SC_OK)
        status = read_change(call, &trial, err);
    for (sc_arm arm = 0; arm < SC_ARMS && status == SC_OK; arm++)
        trial.earlier_periods[arm] = sc_runs_earlier_period(call, &trial.launch, &trial.commands.of[arm]);
    if (status == SC_OK)
        status = sc_runs_answer(call, &trial.launch, sc_trial_run(arena, &trial, &comparison, err), answer, err);
    if (status != SC_OK)
        return status;
    if (sc_call_has(call, "require"))
        apply_gate(sc_call_text(call, "require"), sc_judge(arena, comparison).decision, answer);
    sc_runs_report(call, trial.launch.folder, answer);
    return SC_OK;
}

const sc_command sc_compare_command = {
    .name = "compare",
    .group = SC_GROUP_FASTER,
    .summary = "Prove whether a change made training faster",
    .description = "Takes two training commands, or one command with a git revision (`against`) or a `patch`, which is "
                   "tried without touching the user's files. Runs the baseline and the candidate in pairs, taking "
                   "short turns on the machine, until the 95% confidence interval of their throughput ratio allows a "
                   "decision. The decision is `keep` only if the candidate is faster and does the same work: its first "
                   "outputs and gradients agree with the baseline's, its loss follows the baseline's, and it repeats "
                   "no samples. Only the first steps of each run are compared, and a run cannot change existing files.",
    .example = "stepscope compare --baseline \"python train.py\" --candidate \"python train.py --workers 4\"",
    .options = {own_options, sc_comparison_options, sc_comparison_window_options, sc_launch_options},
    .runs_training = true,
    .tool_keys =
        "kind schema decision verdict reason left_out next_step error change ratio metric loss_check first_step_check "
        "time_to_first_step_s "
        "payback_steps peak_memory_bytes protocol protocol_reason start start_reason limits run_dir root report",
    .run = run_compare,
};
