#include "commands/runs.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "commands/options.h"
#include "run/folder.h"
#include "run/job_folder.h"
#include "run/manifest.h"

const sc_option sc_window_options[] = {
    {.name = "warmup_steps",
     .type = SC_OPTION_INTEGER,
     .value = "N",
     .fallback = "5",
     .help = "Steps before the measured window; at least 1 is used."},
    {.name = "steps",
     .type = SC_OPTION_INTEGER,
     .value = "N",
     .fallback = "50",
     .minimum = 1,
     .help = "The fewest steps to measure."},
    {.name = "seconds",
     .type = SC_OPTION_NUMBER,
     .value = "T",
     .fallback = "2",
     .help = "The shortest window, in seconds. Both minimums must be met."},
    {0},
};

const sc_option sc_launch_options[] = {
    {.name = "timeout",
     .type = SC_OPTION_NUMBER,
     .value = "T",
     .fallback = "600",
     .minimum = 0.001,
     .help = "Seconds after which one run of the command is stopped."},
    SC_CWD_OPTION,
    SC_OUT_OPTION,
    SC_LABEL_OPTION,
    {.name = "echo",
     .type = SC_OPTION_FLAG,
     .traits = SC_OPTION_CLI_ONLY,
     .help = "Show the command's output on stderr."},
    {.name = "allow_writes",
     .type = SC_OPTION_FLAG,
     .help = "Let the command change existing files. A short run may then overwrite a real checkpoint."},
    {0},
};

const sc_option sc_job_options[] = {
    {.name = "run_id",
     .type = SC_OPTION_STRING,
     .value = "ID",
     .help = "For a job on several machines: the same on each, and new for each launch. Their runs are merged."},
    {0},
};

const sc_option sc_reading_options[] = {
    {.name = "run_dir",
     .type = SC_OPTION_STRING,
     .traits = SC_OPTION_POSITIONAL,
     .value = "RUN",
     .help = "A run directory; by default, the newest."},
    SC_TOOL_CWD_OPTION,
    SC_OUT_OPTION,
    {0},
};

/* A path argument, or NULL if it is absent or empty. */
static const char *path_argument(const sc_call *call, const char *name) {
    const char *path = sc_json_string(call->arguments, name, "");
    if (!*path)
        return NULL;
    return call->from_tool ? sc_path_join(call->arena, sc_json_string(call->arguments, "cwd", "."), path) : path;
}

static const char *out_folder(const sc_call *call) {
    const char *out = path_argument(call, "out_dir");
    return out ? out : ".stepscope/runs";
}

sc_status sc_runs_prepare(const sc_call *call, const char *kind, sc_run_spec *spec, sc_error *err) {
    yyjson_val *arguments = call->arguments;
    const char *cwd = sc_json_string(arguments, "cwd", "."), *label = sc_json_string(arguments, "label", "");
    if (!sc_file_is_folder(*cwd ? cwd : "."))
        return sc_fail(err, SC_ERR_USAGE, "cannot run in %s: no such folder", cwd);
    int64_t warmup_steps = sc_json_int(arguments, "warmup_steps", 1);
    spec->cwd = sc_path_absolute(call->arena, *cwd ? cwd : ".");
    spec->kind = kind;
    spec->label = *label ? label : NULL;
    spec->window = (sc_window){warmup_steps > 1 ? warmup_steps : 1, sc_json_int(arguments, "steps", 1),
                               sc_json_number(arguments, "seconds", 0)};
    spec->timeout_s = sc_json_number(arguments, "timeout", 0);
    spec->echo = sc_json_bool(arguments, "echo", false);
    spec->allow_writes = sc_json_bool(arguments, "allow_writes", false);
    spec->observer = call->observer;
    spec->run_id = sc_json_string(arguments, "run_id", NULL);
    sc_status status = spec->run_id
                           ? sc_job_folder_join(call->arena, out_folder(call), spec->run_id, &spec->folder, err)
                           : sc_run_folder_create(call->arena, out_folder(call), kind, spec->label, &spec->folder, err);
    if (status == SC_OK)
        sc_run_folder_ignore_in_git(call->arena, out_folder(call));
    return status;
}

const char *sc_runs_gather(const sc_call *call, const sc_run_spec *spec) {
    return spec->run_id ? sc_job_folder_gather(call->arena, spec->folder, call->observer) : spec->folder;
}

sc_status sc_runs_locate(const sc_call *call, const char **folder, sc_error *err) {
    const char *named = path_argument(call, "run_dir");
    if (!named)
        return sc_run_folder_newest(call->arena, out_folder(call), folder, err);
    const char *under_out = sc_path_join(call->arena, out_folder(call), sc_json_string(call->arguments, "run_dir", ""));
    *folder = sc_path_absolute(call->arena, !sc_file_exists(named) && sc_file_exists(under_out) ? under_out : named);
    return SC_OK;
}

sc_status sc_runs_answer(sc_arena *arena, const char *folder, sc_answer *answer, sc_error *err) {
    yyjson_val *manifest;
    sc_status status = sc_manifest_load(arena, folder, &manifest, err);
    if (status != SC_OK)
        return status;
    const char *kind = sc_json_string(manifest, "kind", "");
    if (sc_equal(kind, "profile") || sc_equal(kind, "compare-run"))
        return sc_profile_answer(arena, folder, answer, err);
    if (sc_equal(kind, "compare"))
        return sc_compare_answer(arena, folder, answer, err);
    if (sc_equal(kind, "memory"))
        return sc_memory_profile_answer(arena, folder, answer, err);
    if (sc_equal(kind, "record"))
        return sc_record_answer(arena, folder, answer, err);
    if (sc_equal(kind, "diverge"))
        return sc_diverge_answer(arena, folder, answer, err);
    if (sc_equal(kind, "fix"))
        return sc_fix_answer(arena, folder, answer, err);
    return sc_fail(err, SC_ERR_INPUT, "%s: a `%s` run, which this stepscope does not know; upgrade to read it", folder,
                   kind);
}

sc_status sc_runs_write_reports(const char *folder, sc_answer *answer, sc_error *err) {
    sc_arena *arena = answer->json.arena;
    const char *markdown = sc_path_join(arena, folder, "report.md"), *html = sc_path_join(arena, folder, "report.html");
    const char *json = sc_path_join(arena, folder, "report.json");
    sc_json_add_string(answer->json, "report", markdown);
    sc_json_add_string(answer->json, "report_json", json);
    sc_json_add_string(answer->json, "report_html", html);
    const char *const files[][2] = {
        {markdown, sc_document_markdown(answer->document)},
        {html, sc_document_html(answer->document)},
        {json, sc_format(arena, "%s\n", sc_path_hide_home(arena, sc_json_write(answer->json, true)))},
    };
    for (size_t i = 0; i < SC_COUNT(files); i++) {
        sc_status status = sc_file_write(files[i][0], files[i][1], strlen(files[i][1]), err);
        if (status != SC_OK)
            return status;
    }
    const char *nearby = sc_path_below(html, sc_path_absolute(arena, "."));
    sc_document_show(answer->document, SC_SHOW_IN_TERMINAL);
    sc_document_fact(answer->document, "report", nearby ? nearby : html);
    return SC_OK;
}
