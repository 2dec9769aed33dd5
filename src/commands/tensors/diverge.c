/* tensors diverge. */
#include "base/text.h"
#include "commands/options.h"
#include "commands/runs.h"
#include "diverge/report.h"
#include "run/folder.h"

sc_status sc_diverge_answer(sc_arena *arena, const char *folder, sc_answer *answer, sc_error *err) {
    sc_divergence *divergence;
    sc_status status = sc_divergence_load(arena, folder, &divergence, err);
    if (status != SC_OK)
        return status;
    *answer = (sc_answer){
        .json = sc_divergence_json(divergence),
        .document = sc_divergence_document(divergence),
        .exit_code = sc_equal(sc_divergence_status(divergence), "match") ? SC_EXIT_DONE : SC_EXIT_COMMAND_FAILED,
    };
    return SC_OK;
}

typedef struct {
    const sc_call *call;
    sc_run_spec shared;
    sc_strings leftovers; /* what the runs so far have made for real, before their first step */
    sc_arm_run runs[SC_ARMS];
} session;

static sc_status run_once(session *both, sc_arm arm, bool hides_leftovers, sc_error *err) {
    sc_arena *arena = both->call->arena;
    sc_run_spec spec = both->shared;
    spec.command = sc_json_strings(arena, both->call->arguments, sc_arm_name(arm));
    spec.folder = sc_path_join(arena, both->shared.folder, sc_arm_name(arm));
    spec.hidden = hides_leftovers ? both->leftovers : (sc_strings){0};
    spec.keeps = both->runs[arm].folder ? SC_KEEPS_NOTHING : sc_run_first_keeps(&both->leftovers);
    sc_file_remove_tree(spec.folder);
    sc_observer_notice(spec.observer, sc_format(arena, "Running the %s.", sc_arm_name(arm)));
    sc_arena *own = sc_arena_new();
    sc_status status = sc_run_whole(own, &spec, err);
    sc_arena_free(own);
    if (status == SC_OK && (status = sc_arm_run_load(arena, spec.folder, &both->runs[arm], err)) == SC_OK)
        SC_EACH (path, &both->runs[arm].created)
            sc_strings_add_once(arena, &both->leftovers, *path);
    return status;
}

/* Leftovers stay, so that downloads are not repeated. But some scripts refuse to start if their output is there. */
static sc_status run_arm(session *both, sc_arm arm, sc_error *err) {
    bool has_leftovers = both->leftovers.count && !both->shared.allow_writes;
    sc_status status = run_once(both, arm, false, err);
    const char *said = sc_json_string(both->runs[arm].failure, "stderr_tail", NULL);
    if (status == SC_OK && has_leftovers && !both->runs[arm].steps.count &&
        (sc_contains(said, "exists") || sc_contains(said, "not empty")))
        return run_once(both, arm, true, err);
    return status;
}

/* A baseline that filled a cache may have drawn random numbers that the candidate, which found it, did not. */
static bool may_be_due_to_leftovers(const session *both) {
    if (!both->runs[SC_BASELINE].created.count)
        return false;
    sc_arena *arena = sc_arena_new();
    sc_divergence *found;
    bool may_be = sc_divergence_load(arena, both->shared.folder, &found, NULL) == SC_OK && found->cause.first &&
                  (found->cause.likely == SC_LIKELY_RANDOMNESS || found->cause.likely == SC_LIKELY_DATA);
    sc_arena_free(arena);
    return may_be;
}

static sc_status run_arms(session *both, sc_error *err) {
    sc_status status = run_arm(both, SC_BASELINE, err);
    if (status != SC_OK || (both->runs[SC_BASELINE].failure && !both->runs[SC_BASELINE].steps.count))
        return status;
    status = run_arm(both, SC_CANDIDATE, err);
    return status == SC_OK && may_be_due_to_leftovers(both) ? run_arm(both, SC_BASELINE, err) : status;
}

static sc_status save_manifest(const sc_call *call, const sc_run_spec *spec, sc_error *err) {
    sc_json manifest = sc_run_folder_manifest(call->arena, "diverge", spec->label, spec->cwd);
    sc_json commands = sc_json_add_object(manifest, "commands"), settings = sc_json_add_object(manifest, "settings");
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        sc_strings command = sc_json_strings(call->arena, call->arguments, sc_arm_name(arm));
        sc_json_add_strings(commands, sc_arm_name(arm), &command);
    }
    sc_json_add_int(settings, "steps", sc_json_int(call->arguments, "steps", 0));
    sc_json_add_int(settings, "seed", spec->seed);
    return sc_json_save(manifest, sc_path_join(call->arena, spec->folder, "run.json"), err);
}

static sc_status run_diverge(const sc_call *call, sc_answer *answer, sc_error *err) {
    session both = {call,
                    {.instrument = "divergence", .seeded = true, .seed = sc_json_int(call->arguments, "seed", 0)}};
    sc_run_spec *spec = &both.shared;
    sc_status status = sc_runs_prepare(call, "diverge", spec, err);
    if (status != SC_OK)
        return status;
    spec->kind = "compare-run";
    spec->window = (sc_window){1, spec->window.steps > 1 ? spec->window.steps - 1 : 1};
    if ((status = save_manifest(call, spec, err)) == SC_OK)
        status = run_arms(&both, err);
    if (status == SC_ERR_USAGE) /* a command never started, so there is nothing to compare */
        sc_file_remove_tree(spec->folder);
    if (status != SC_OK || (status = sc_diverge_answer(call->arena, spec->folder, answer, err)) != SC_OK)
        return status;
    return sc_runs_write_reports(spec->folder, answer, err);
}

static const sc_option diverge_options[] = {
    SC_BASELINE_OPTION,
    SC_CANDIDATE_OPTION,
    {.name = "steps",
     .type = SC_OPTION_INTEGER,
     .value = "N",
     .fallback = "10",
     .minimum = 1,
     .maximum = 10000,
     .help = "The steps to compare, from the very first."},
    {.name = "seed",
     .type = SC_OPTION_INTEGER,
     .value = "N",
     .fallback = "0",
     .help = "Seeds Python, NumPy and PyTorch in both runs, unless the script seeds them itself."},
    {0},
};

const sc_command sc_tensors_diverge_command = {
    .name = "tensors diverge",
    .summary = "Find the first place where two training runs compute different numbers",
    .description =
        "Runs two PyTorch training commands unchanged, with one seed, for their first steps. Compares initial "
        "weights, batches, each module's output, the loss, gradients and updated weights. Names the first "
        "step, module and phase that differ, shows how the error grows, and says whether it looks like "
        "rounding, randomness, different data or a bug. Exits with 1 unless the runs match exactly. "
        "Existing files are not changed.",
    .example = "stepscope tensors diverge --baseline \"python train.py\" --candidate \"python train.py --compile\"",
    .options = {diverge_options, sc_launch_options},
    .is_tool = true,
    .runs_training = true,
    .tool_keys = "next_step status verdict first rounding_from error failed compared limits run_dir report report_json",
    .run = run_diverge,
};
