#include "diverge/runs.h"

#include "base/text.h"
#include "diverge/divergence.h"
#include "evidence/load.h"

typedef struct {
    sc_arena *arena;
    const sc_run_spec *launch;
    const sc_arm_commands *commands;
    sc_strings leftovers;           /* what the runs so far have made for real, before their first step */
    sc_evidence *evidence[SC_ARMS]; /* of each arm's latest run */
} session;

static sc_status run_once(session *both, sc_arm arm, bool hides_leftovers, sc_error *err) {
    sc_arena *arena = both->arena;
    sc_run_spec spec = *both->launch;
    spec.kind = SC_KIND_ARM;
    spec.instrument = "divergence";
    spec.seeded = true;
    spec.window = (sc_window){1, spec.window.steps > 1 ? spec.window.steps - 1 : 1};
    spec.command = both->commands->of[arm];
    spec.folder = sc_path_join(arena, spec.folder, sc_arm_names[arm]);
    spec.hidden = hides_leftovers ? both->leftovers : (sc_strings){0};
    spec.keeps = both->evidence[arm] ? SC_KEEPS_NOTHING : sc_run_first_keeps(&both->leftovers);
    sc_file_remove_tree(spec.folder);
    sc_observer_notice(spec.observer, sc_format(arena, "Running the %s.", sc_arm_names[arm]));
    sc_arena *own = sc_arena_new();
    sc_status status = sc_run_whole(own, &spec, err);
    sc_arena_free(own);
    if (status == SC_OK && (status = sc_evidence_load(arena, spec.folder, &both->evidence[arm], err)) == SC_OK)
        SC_EACH (path, &both->evidence[arm]->run.overlay.created.listed)
            sc_strings_add_once(arena, &both->leftovers, *path);
    return status;
}

/* NULL unless it came before any step. */
static const sc_failure *failure_at_start(const sc_evidence *evidence) {
    return evidence->lead->steps.count ? NULL : evidence->failure;
}

static sc_status run_arm(session *both, sc_arm arm, sc_error *err) {
    bool has_leftovers = both->leftovers.count && !both->launch->allow_writes;
    sc_status status = run_once(both, arm, false, err);
    if (status == SC_OK && has_leftovers && sc_arm_refused_leftovers(failure_at_start(both->evidence[arm])))
        return run_once(both, arm, true, err);
    return status;
}

/* A baseline that filled a cache may have drawn random numbers that the candidate, which found it, did not. */
static bool may_be_due_to_leftovers(const session *both) {
    if (!both->evidence[SC_BASELINE]->run.overlay.created.listed.count)
        return false;
    sc_arena *arena = sc_arena_new();
    sc_divergence found;
    bool may_be = sc_divergence_load(arena, both->launch->folder, &found, NULL) == SC_OK && found.cause.first &&
                  (found.cause.likely == SC_LIKELY_RANDOMNESS || found.cause.likely == SC_LIKELY_DATA);
    sc_arena_free(arena);
    return may_be;
}

static sc_status run_arms(session *both, sc_error *err) {
    sc_status status = run_arm(both, SC_BASELINE, err);
    if (status != SC_OK || failure_at_start(both->evidence[SC_BASELINE]))
        return status;
    status = run_arm(both, SC_CANDIDATE, err);
    return status == SC_OK && may_be_due_to_leftovers(both) ? run_arm(both, SC_BASELINE, err) : status;
}

sc_status sc_divergence_run(sc_arena *arena, const sc_run_spec *launch, const sc_arm_commands *commands,
                            bool allow_rounding, sc_error *err) {
    sc_manifest manifest = sc_manifest_new(arena, SC_KIND_DIVERGE, launch->label, launch->cwd);
    manifest.settings.steps = launch->window.steps;
    manifest.settings.seed = launch->seed;
    manifest.settings.allow_rounding = allow_rounding;
    sc_json json = sc_manifest_json(arena, &manifest);
    sc_fields_write(sc_json_add_object(json, "commands"), sc_arm_command_fields, commands);
    sc_status status = sc_manifest_save(json, launch->folder, err);
    if (status == SC_OK)
        status = run_arms(&(session){arena, launch, commands}, err);
    return status;
}
