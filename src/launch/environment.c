#include "launch/environment.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "launch/bounded/overlay.h"
#include "platform/self.h"

/* A 55-step run is not an experiment that anyone wants in their tracker. */
static const char *const offline_switches[] = {"WANDB_MODE=offline", "COMET_START_ONLINE=0", "NEPTUNE_MODE=offline",
                                               "CLEARML_OFFLINE_MODE=1"};

/* The command writes to a terminal, but nobody is there to leave a pager. */
static const char *const no_pagers[] = {"PAGER=cat", "GIT_PAGER=cat"};

static const char **find(const sc_environment *environment, const char *name, size_t length) {
    SC_EACH (entry, &environment->variables)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return entry;
    return NULL;
}

static const char *value_of(const sc_environment *environment, const char *name) {
    const char **entry = find(environment, name, strlen(name));
    return entry ? *entry + strlen(name) + 1 : NULL;
}

void sc_environment_put(sc_arena *arena, sc_environment *environment, const char *assignment) {
    const char **entry = find(environment, assignment, strcspn(assignment, "="));
    *(entry ? entry : SC_PUSH(arena, &environment->variables)) = assignment;
}

static bool is_assignment(const char *word) {
    size_t length = 0;
    while (isalnum((unsigned char)word[length]) || word[length] == '_')
        length++;
    return length && !isdigit((unsigned char)word[0]) && word[length] == '=';
}

/* `uvx` and `pipx run` put their temporary environment first on PATH, where its `python` would hide the user's. */
static void drop_tool_folder(sc_arena *arena, sc_environment *environment, const sc_installation *installation) {
    const char *own = sc_path_parent(arena, installation->executable), *path = value_of(environment, "PATH");
    bool has_torch = sc_file_exists(sc_path_join(arena, sc_path_parent(arena, installation->package), "torch"));
    if (!path || has_torch || !(sc_contains(own, "/uv/") || sc_contains(own, "/pipx/")))
        return;
    sc_strings folders = sc_split(arena, path, ':'), kept = {0};
    SC_EACH (folder, &folders)
        if (!sc_equal(sc_path_absolute(arena, *folder), own))
            *SC_PUSH(arena, &kept) = *folder;
    sc_environment_put(arena, environment, sc_format(arena, "PATH=%s", sc_strings_join(arena, &kept, ":")));
}

static sc_status find_program(sc_arena *arena, sc_environment *environment, const char *cwd, sc_error *err) {
    const char *name = environment->argv.items[0], *path = value_of(environment, "PATH");
    sc_strings folders = sc_split(arena, strchr(name, '/') ? "." : path ? path : "/usr/bin:/bin", ':');
    SC_EACH (folder, &folders) {
        environment->program = sc_path_join(arena, sc_path_join(arena, cwd, *folder), name);
        if (access(environment->program, X_OK) == 0 && !sc_file_is_folder(environment->program))
            return SC_OK;
    }
    const char *local = sc_path_join(arena, cwd, name);
    if (sc_file_exists(local) && !sc_file_is_folder(local))
        return sc_fail(err, SC_ERR_USAGE, "cannot start %s: it is not %s; put its interpreter before it, as in `%s %s`",
                       name, access(local, X_OK) == 0 ? "on PATH" : "executable",
                       sc_ends_with(name, ".py") ? "python" : "sh", name);
    if (strchr(name, ' '))
        return sc_fail(
            err, SC_ERR_USAGE,
            "cannot start `%s`: no program has that name; give the command as separate words, without quotes around it",
            name);
    return sc_fail(err, SC_ERR_USAGE, "cannot start %s: no such program%s; check the name, or activate its environment",
                   name, strchr(name, '/') ? "" : " on PATH");
}

static bool is_remote(const char *word) {
    static const char *const signs[] = {"s3://",   "gs://",         "az://",        "abfs://",
                                        "hdfs://", "--push_to_hub", "--push-to-hub"};
    for (size_t i = 0; i < SC_COUNT(signs); i++)
        if (sc_contains(word, signs[i]))
            return true;
    return false;
}

static void warn_of_escapes(sc_arena *arena, sc_environment *environment) {
    sc_strings leavers =
        sc_split(arena, "docker podman ssh srun sbatch qsub bsub kubectl apptainer singularity sudo", ' ');
    sc_strings *warnings = &environment->warnings;
    const char *name = sc_path_name(environment->argv.items[0]),
               *why = sc_overlay_uncovered(arena, environment->program);
    if (sc_strings_have(&leavers, name))
        *SC_PUSH(arena, warnings) = sc_format(arena,
                                              "What `%s` starts is out of stepscope's reach: its files are not "
                                              "protected, and it may not be stopped. Run stepscope inside it instead.",
                                              name);
    else if (why)
        *SC_PUSH(arena, warnings) =
            sc_format(arena, "The files that `%s` itself writes are not protected: %s.", name, why);
    SC_EACH (word, &environment->argv)
        if (is_remote(*word))
            *SC_PUSH(arena, warnings) = sc_format(arena, "Remote storage is not protected, and the command names `%s`.",
                                                  sc_shorten(arena, *word, 80));
    if (sc_starts_with(value_of(environment, "MLFLOW_TRACKING_URI"), "http"))
        *SC_PUSH(arena, warnings) = "MLflow has no offline switch: this run may be logged to MLFLOW_TRACKING_URI.";
}

/* `python train.ipynb` would even succeed, since JSON is nearly Python. */
static bool runs_notebook_as_script(const sc_strings *argv) {
    size_t at = sc_starts_with(sc_path_name(argv->items[0]), "python") && argv->count > 1;
    return sc_ends_with(argv->items[at], ".ipynb");
}

sc_status sc_environment_build(sc_arena *arena, sc_environment *out, const sc_run_spec *spec,
                               const sc_installation *installation, sc_error *err) {
    *out = (sc_environment){0};
    for (char **entry = sc_self_environment(); *entry; entry++)
        *SC_PUSH(arena, &out->variables) = *entry;
    drop_tool_folder(arena, out, installation);
    bool is_real = spec->kind == SC_KIND_RECORD, protects = !is_real && !spec->allow_writes;
    if (!is_real || !sc_equal(spec->cwd, sc_path_absolute(arena, ".")))
        sc_environment_put(arena, out, sc_format(arena, "PWD=%s", spec->cwd));
    for (size_t i = 0; i < SC_COUNT(no_pagers) && !is_real; i++)
        sc_environment_put(arena, out, no_pagers[i]);
    for (size_t i = 0; i < SC_COUNT(offline_switches) && protects; i++)
        if (!sc_equal(value_of(out, "WANDB_MODE"), "disabled") || !sc_starts_with(offline_switches[i], "WANDB"))
            sc_environment_put(arena, out, offline_switches[i]);
    if (spec->seeded && !value_of(out, "PYTHONHASHSEED"))
        sc_environment_put(arena, out, sc_format(arena, "PYTHONHASHSEED=%u", (unsigned)spec->seed));
    SC_EACH (word, &spec->command) {
        if (!out->argv.count && is_assignment(*word))
            sc_environment_put(arena, out, *word);
        else
            *SC_PUSH(arena, &out->argv) = *word;
    }
    if (!out->argv.count || !out->argv.items[0][0])
        return sc_fail(err, SC_ERR_USAGE, "the command is empty; give one, such as `python train.py`");
    if (runs_notebook_as_script(&out->argv))
        return sc_fail(
            err, SC_ERR_USAGE,
            "a notebook is not a script. In the notebook, run `%%load_ext stepscope` and begin the training cell "
            "with `%%%%stepscope`. Or let Jupyter run all of it: `stepscope %s -- jupyter execute NOTEBOOK.ipynb`",
            spec->kind == SC_KIND_RECORD ? "record" : "profile");
    const char *rest = value_of(out, "PYTHONPATH");
    sc_environment_put(
        arena, out,
        sc_format(arena, "PYTHONPATH=%s%s%s", installation->boot, rest && *rest ? ":" : "", rest ? rest : ""));
    sc_status status = find_program(arena, out, spec->cwd, err);
    if (status == SC_OK && protects)
        warn_of_escapes(arena, out);
    return status;
}
