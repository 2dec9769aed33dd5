#include "launch/attach/about.h"

#include "base/text.h"

enum { MOST_FOLDERS = 64, CELL_LINES_IN_A_FACT = 40, LONGEST_CELL_LINE = 250, LARGEST_NUMBER = 1 << 24 };

typedef struct {
    sc_arena *arena;
    const sc_python *python;
    sc_object_entries modules, sys, variables;
} reading;

static sc_object_entries interpreters_dict(sc_arena *arena, const sc_python *python, uint64_t offset) {
    return sc_object_dict(arena, python, sc_foreign_word(&python->memory, python->interpreter + offset));
}

static uint64_t item(const reading *r, const sc_object_entries *entries, const char *key) {
    return sc_object_find(r->arena, r->python, entries, key).value;
}

static uint64_t in_module(const reading *r, const char *module, const char *path) {
    return sc_object_follow(r->arena, r->python, item(r, &r->modules, module), path);
}

static const char *text(const reading *r, uint64_t object) {
    return sc_object_text(r->arena, r->python, object);
}

static sc_strings texts(const reading *r, uint64_t list, size_t most) {
    sc_objects items = sc_object_items(r->arena, r->python, list);
    sc_strings strings = {0};
    for (size_t i = 0; i < items.count && i < most; i++) {
        const char *string = text(r, items.items[i]);
        *SC_PUSH(r->arena, &strings) = string ? string : "";
    }
    return strings;
}

static bool holds_packages(sc_arena *arena, const char *folder) {
    sc_strings names = sc_ends_with(folder, "-packages") ? (sc_strings){0} : sc_file_list(arena, folder);
    SC_EACH (name, &names)
        if (sc_ends_with(*name, ".dist-info"))
            return true;
    return sc_ends_with(folder, "-packages");
}

/* The members that run/origin.h reads. */
static void add_libraries(const reading *r, sc_json to) {
    sc_strings path = texts(r, item(r, &r->sys, "path"), MOST_FOLDERS), folders = {0}, modules = {0};
    sc_strings words = texts(r, item(r, &r->sys, "argv"), 1);
    const char *os_file = text(r, in_module(r, "os", "__file__"));
    const char *script = text(r, in_module(r, "__main__", "__file__"));
    const char *module = text(r, in_module(r, "__main__", "__spec__.name"));
    const char *project = script && !module ? sc_path_parent(r->arena, script) : NULL;
    SC_EACH (folder, &path)
        if (**folder == '/' && !sc_equal(*folder, project) && holds_packages(r->arena, *folder))
            *SC_PUSH(r->arena, &folders) = *folder;
    if (module)
        *SC_PUSH(r->arena, &modules) = module;
    sc_json_add_strings(to, "library_folders", &folders);
    sc_json_add_string(to, "stdlib", os_file ? sc_path_parent(r->arena, os_file) : NULL);
    sc_json_add_string(to, "project", project);
    sc_json_add_strings(to, "main_modules", &modules);
    sc_json_add_bool(to, "has_inline_script", sc_strings_have(&words, "-c"));
}

/* From os.environ, since scripts and frameworks set these themselves. */
static const char *variable(const reading *r, const char *name) {
    return text(r, item(r, &r->variables, name));
}

static int64_t number(const reading *r, const char *name, int64_t fallback) {
    const char *value = variable(r, name);
    int64_t parsed = value && *value >= '0' && *value <= '9' ? strtoll(value, NULL, 10) : -1;
    return parsed >= 0 && parsed < LARGEST_NUMBER ? parsed : fallback;
}

static void find_rank(const reading *r, sc_about *about) {
    int64_t local = number(r, "LOCAL_RANK", -1), tasks = number(r, "SLURM_STEP_NUM_TASKS", -1);
    int64_t lightnings =
        sc_object_count(r->python, in_module(r, "lightning_utilities.core.rank_zero", "rank_zero_only.rank"));
    about->rank =
        number(r, "RANK", local >= 0 && lightnings > local && lightnings < LARGEST_NUMBER ? lightnings : local);
    about->scheduled_rank =
        number(r, "OMPI_COMM_WORLD_RANK", number(r, "PMI_RANK", tasks > 1 ? number(r, "SLURM_PROCID", -1) : -1));
    about->world_size = number(r, "WORLD_SIZE", number(r, "OMPI_COMM_WORLD_SIZE", number(r, "PMI_SIZE", tasks)));
    about->local_world_size = number(r, "LOCAL_WORLD_SIZE", number(r, "OMPI_COMM_WORLD_LOCAL_SIZE", -1));
    const char *host = variable(r, "MASTER_ADDR"), *port = variable(r, "MASTER_PORT");
    about->meeting_place = host && port ? sc_format(r->arena, "%s %s", port, host) : variable(r, "SLURM_JOB_ID");
}

sc_about sc_about_read(sc_arena *arena, const sc_python *python) {
    reading r = {arena, python, interpreters_dict(arena, python, python->layout.interpreter.modules),
                 interpreters_dict(arena, python, python->layout.interpreter.sys)};
    r.variables = sc_object_dict(arena, python, in_module(&r, "os", "environ._data"));
    sc_about about = {sc_json_new(arena), .threads = in_module(&r, "threading", "_active")};
    sc_json_add_string(about.python, "topic", "python");
    sc_json_add_string(about.python, "executable", text(&r, item(&r, &r.sys, "executable")));
    sc_json_add_string(about.python, "version", python->version);
    const char *torch_file = text(&r, in_module(&r, "torch", "__file__"));
    about.torch = torch_file ? sc_path_parent(arena, torch_file) : NULL;
    add_libraries(&r, about.python);
    find_rank(&r, &about);
    return about;
}

const char *sc_about_thread_name(sc_arena *arena, const sc_python *python, const sc_about *about, uint64_t id) {
    sc_object_entries threads = sc_object_dict(arena, python, about->threads);
    SC_EACH (thread, &threads) {
        if (sc_object_count(python, thread->key) != (int64_t)(id & INT64_MAX))
            continue;
        const char *name = sc_object_text(arena, python, sc_object_follow(arena, python, thread->value, "_name"));
        return sc_starts_with(name, "Dummy-") ? NULL : name;
    }
    return NULL;
}

/* IPython keeps a cell's lines in linecache, as the third of a tuple. */
sc_cell_pieces sc_about_cell(sc_arena *arena, const sc_python *python, uint64_t shell, const char *file) {
    sc_cell_pieces pieces = {0};
    reading r = {arena, python, interpreters_dict(arena, python, python->layout.interpreter.modules)};
    sc_object_entries numbers =
        sc_object_dict(arena, python, sc_object_follow(arena, python, shell, "compile._filename_map"));
    int64_t cell = sc_object_count(python, item(&r, &numbers, file));
    if (cell < 0 || cell >= LARGEST_NUMBER)
        return pieces;
    sc_object_entries cache = sc_object_dict(arena, python, in_module(&r, "linecache", "cache"));
    sc_objects entry = sc_object_items(arena, python, item(&r, &cache, file));
    sc_strings lines = entry.count > 2 ? texts(&r, entry.items[2], SIZE_MAX) : (sc_strings){0};
    sc_json piece = {0};
    for (size_t i = 0; i < lines.count; i++) {
        if (i % CELL_LINES_IN_A_FACT == 0) {
            sc_json fact = *SC_PUSH(arena, &pieces) = sc_json_new(arena);
            sc_json_add_string(fact, "topic", "cell");
            sc_json_add_string(fact, "id", sc_format(arena, "%s:%zu", file, i));
            sc_json_add_string(fact, "file", file);
            sc_json_add_int(fact, "number", cell);
            sc_json_add_int(fact, "first_line", (int64_t)i + 1);
            piece = sc_json_add_array(fact, "lines");
        }
        sc_json_add_string(piece, NULL, sc_shorten(arena, sc_trim(arena, lines.items[i]), LONGEST_CELL_LINE));
    }
    return pieces;
}
