#include "agents/setup/agents.h"

#include <unistd.h>

#include "base/file.h"
#include "base/json.h"

typedef struct {
    const char *name; /* also its program, and after a dot its folder in the home folder */
    const char *folder_variable;
    const char *config;
    bool config_in_home; /* rather than in its folder, unless the variable moves that */
    sc_config_editor *editor;
    bool has_skills;
} agent;

static const agent agents[] = {
    {"claude", "CLAUDE_CONFIG_DIR", ".claude.json", true, sc_config_edit_json, true},
    {"codex", "CODEX_HOME", "config.toml", false, sc_config_edit_toml, true},
    {"cursor", NULL, "mcp.json", false, sc_config_edit_json, false},
};

static const char *variable(const char *name) {
    const char *value = name ? getenv(name) : NULL;
    return value && *value ? value : NULL;
}

static bool is_on_path(sc_arena *arena, const char *program) {
    const char *path = variable("PATH");
    sc_strings folders = sc_split(arena, path ? path : "", ':');
    SC_EACH (folder, &folders)
        if (**folder && access(sc_path_join(arena, *folder, program), X_OK) == 0)
            return true;
    return false;
}

sc_status sc_agents_list_files(sc_arena *arena, const sc_strings *names, sc_changes *out, sc_error *err) {
    const char *home = variable("HOME");
    if (!home)
        return sc_fail(err, SC_ERR_USAGE, "HOME is not set, so the agents' files cannot be found; set it");
    for (const agent *a = agents; a < agents + SC_COUNT(agents); a++) {
        const char *moved = variable(a->folder_variable);
        const char *folder = moved ? moved : sc_path_join(arena, home, sc_format(arena, ".%s", a->name));
        const char *config = sc_path_join(arena, a->config_in_home && !moved ? home : folder, a->config);
        bool installed = sc_file_is_folder(folder) || sc_file_exists(config) || is_on_path(arena, a->name);
        if (names->count ? !sc_strings_have(names, a->name) : !installed)
            continue;
        *SC_PUSH(arena, out) = (sc_change){a->name, config, a->editor};
        if (a->has_skills)
            *SC_PUSH(arena, out) = (sc_change){a->name, sc_path_join(arena, folder, "skills/stepscope/SKILL.md")};
    }
    return SC_OK;
}

sc_change sc_agents_project_file(sc_arena *arena, const char *folder) {
    return (sc_change){"project", sc_path_join(arena, folder, ".mcp.json"), sc_config_edit_json};
}

/* `uvx` and `pipx run` keep their environments in a tagged cache. A lasting environment may carry the tag itself. */
static bool is_in_cache(sc_arena *arena, const char *environment) {
    for (const char *folder = environment; folder[0] == '/' && folder[1];) {
        folder = sc_path_parent(arena, folder);
        if (sc_file_exists(sc_path_join(arena, folder, "CACHEDIR.TAG")))
            return true;
    }
    return false;
}

/* The file, folder or repository that the package was installed from (PEP 610), or NULL for an index. */
static const char *package_origin(sc_arena *arena, const char *environment) {
    sc_strings pythons = sc_file_list(arena, sc_path_join(arena, environment, "lib"));
    SC_EACH (python, &pythons) {
        const char *path = sc_format(
            arena, "%s/lib/%s/site-packages/stepscope-" SC_VERSION ".dist-info/direct_url.json", environment, *python);
        yyjson_val *origin;
        if (sc_json_load(arena, path, &origin, NULL) != SC_OK)
            continue;
        const char *url = sc_json_string(origin, "url", NULL), *vcs = sc_json_string(origin, "vcs_info.vcs", NULL);
        const char *commit = sc_json_string(origin, "vcs_info.commit_id", NULL);
        return url && vcs && commit ? sc_format(arena, "%s+%s@%s", vcs, url, commit) : url;
    }
    return NULL;
}

sc_strings sc_agents_server_command(sc_arena *arena, const char *executable) {
    sc_strings command = {0};
    const char *environment = sc_path_parent(arena, sc_path_parent(arena, executable));
    if (is_in_cache(arena, environment)) {
        const char *origin = package_origin(arena, environment);
        *SC_PUSH(arena, &command) = "uvx";
        if (origin) {
            *SC_PUSH(arena, &command) = "--from";
            *SC_PUSH(arena, &command) = origin;
        }
        executable = "stepscope";
    }
    *SC_PUSH(arena, &command) = executable;
    *SC_PUSH(arena, &command) = "mcp";
    return command;
}
