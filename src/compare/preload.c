/* Libraries may depend on the order in which they are imported. So a parent takes the packages that both arms import in
 * the same order, and of those packages only the modules that both arms have. */
#include "compare/preload.h"

#include <string.h>

#include "base/text.h"

enum { MOST_NAMED = 3 };

static const sc_field import_fields[] = {
    {SC_FIELD(sc_library_import, module), .text = ""},
    {SC_FIELD(sc_library_import, seconds), SC_OR(0)},
    {SC_FIELD(sc_library_import, modules)},
    {SC_FIELD(sc_library_import, packages)},
    {SC_FIELD(sc_library_import, opened)},
    {0},
};

sc_import_list sc_import_list_read(sc_arena *arena, yyjson_val *json) {
    static const sc_field fields[] = {
        {SC_FIELD(sc_import_list, command)},
        {SC_FIELD(sc_import_list, arguments)},
        {SC_LIST("imports", sc_import_list, imports, import_fields)},
        {SC_FIELD(sc_import_list, stopped)},
        {SC_FIELD(sc_import_list, files)},
        {0},
    };
    sc_import_list list = {0};
    sc_fields_read(arena, fields, json, &list);
    return list;
}

static bool are_equal(const char *const *a, const char *const *b, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!sc_equal(a[i], b[i]))
            return false;
    return true;
}

/* These change how Python reads its script, or what it does afterwards. */
static bool is_odd_flag(const char *word) {
    return word[0] == '-' && !strchr("-WX", word[1]) && strpbrk(word, "ix");
}

/* The words that start the interpreter: variables, its name and its flags. Empty unless it is the command's own
 * program, and was given a script or a module. */
static sc_strings interpreter_of(const sc_strings *command, const sc_import_list *list) {
    const sc_strings *seen = &list->command, *arguments = &list->arguments, none = {0};
    if (!arguments->count || seen->count <= arguments->count || command->count < seen->count)
        return none;
    size_t program = command->count - seen->count, end = command->count - arguments->count;
    const char *const *words = command->items;
    bool is_module = sc_equal(arguments->items[0], "-m");
    if (!sc_starts_with(sc_path_name(words[program]), "python") ||
        !are_equal(words + program + 1, seen->items + 1, seen->count - 1) ||
        !(is_module ? sc_equal(words[end - 1], "-m") : sc_ends_with(arguments->items[0], ".py")))
        return none;
    for (size_t i = 0; i < end; i++)
        if (i < program ? !strchr(words[i], '=') : is_odd_flag(words[i]))
            return none;
    return (sc_strings){command->items, end - is_module};
}

static sc_strings packages_of(sc_arena *arena, const sc_library_imports *imports) {
    sc_strings packages = {0};
    SC_EACH (import, imports)
        sc_strings_append(arena, &packages, &import->packages);
    return packages;
}

static sc_library_imports up_to_package(sc_library_imports imports, size_t packages) {
    size_t kept = 0;
    for (size_t seen = 0; kept < imports.count && (seen += imports.items[kept].packages.count) <= packages;)
        kept++;
    imports.count = kept;
    return imports;
}

static bool has_module(const sc_library_imports *imports, const char *module) {
    SC_EACH (import, imports)
        if (sc_strings_have(&import->modules, module))
            return true;
    return false;
}

/* Whether `file`, or the package that it opens, is not what a parent would find on disk. */
static bool is_changed(sc_arena *arena, const char *file, const sc_placed_files *placed) {
    file = sc_path_absolute(arena, file);
    const char *package = sc_equal(sc_path_name(file), "__init__.py") ? sc_path_parent(arena, file) : NULL;
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        SC_EACH (each, &placed[arm]) {
            const char *path = sc_path_absolute(arena, each->path);
            if (sc_equal(path, file) || sc_path_below(file, path) || (package && sc_path_below(path, package)))
                return true;
        }
    }
    return false;
}

static const char *changed_input(sc_arena *arena, const sc_library_import *import, const sc_placed_files *placed) {
    SC_EACH (file, &import->opened)
        if (is_changed(arena, *file, placed))
            return *file;
    return NULL;
}

static void choose_imports(sc_arena *arena, const sc_import_list *lists, const sc_placed_files *placed,
                           sc_preload *preload) {
    sc_strings ours = packages_of(arena, &lists[SC_BASELINE].imports);
    sc_strings theirs = packages_of(arena, &lists[SC_CANDIDATE].imports);
    size_t alike = 0;
    while (alike < ours.count && alike < theirs.count && sc_equal(ours.items[alike], theirs.items[alike]))
        alike++;
    preload->stopped = lists[SC_BASELINE].stopped ? lists[SC_BASELINE].stopped : lists[SC_CANDIDATE].stopped;
    if (alike < ours.count && alike < theirs.count)
        preload->stopped = sc_format(arena, "the baseline imports %s where the candidate imports %s", ours.items[alike],
                                     theirs.items[alike]);
    sc_library_imports baseline = up_to_package(lists[SC_BASELINE].imports, alike);
    sc_library_imports candidate = up_to_package(lists[SC_CANDIDATE].imports, alike);
    SC_EACH (import, &baseline) {
        const char *changed = changed_input(arena, import, placed);
        bool is_common = has_module(&candidate, import->module);
        if (changed)
            preload->stopped = sc_format(arena, "importing %s reads %s, which is changed", import->module, changed);
        if (changed || (!is_common && import->packages.count))
            return;
        if (is_common)
            *SC_PUSH(arena, &preload->imports) = *import;
    }
}

/* A parent may hold a module only if it has it from the file that the arms had it from. */
static void add_files(sc_json to, const sc_import_list *list, const sc_placed_files *placed) {
    yyjson_obj_iter files = yyjson_obj_iter_with(list->files);
    for (yyjson_val *name; (name = yyjson_obj_iter_next(&files));) {
        const char *file = yyjson_get_str(yyjson_obj_iter_get_val(name));
        if (!file || sc_starts_with(yyjson_get_str(name), "__"))
            continue;
        sc_json row = sc_json_add_array(to, NULL);
        sc_json_add_string(row, NULL, yyjson_get_str(name));
        sc_json_add_string(row, NULL, *file && is_changed(to.arena, file, placed) ? "changed" : file);
    }
}

sc_preload sc_preload_choose(sc_arena *arena, const sc_arm_commands *commands, const sc_import_list *lists,
                             const sc_placed_files *placed) {
    sc_strings interpreters[SC_ARMS];
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        interpreters[arm] = interpreter_of(&commands->of[arm], &lists[arm]);
        if (!interpreters[arm].count)
            return (sc_preload){.stopped = sc_format(arena,
                                                     "the %s does not train in a `python SCRIPT` or `python -m "
                                                     "MODULE` that is the command itself",
                                                     sc_arm_names[arm])};
    }
    const sc_strings *interpreter = &interpreters[SC_BASELINE], *ours = &lists[SC_BASELINE].arguments,
                     *theirs = &lists[SC_CANDIDATE].arguments;
    if (interpreter->count != interpreters[SC_CANDIDATE].count ||
        !are_equal(interpreter->items, interpreters[SC_CANDIDATE].items, interpreter->count))
        return (sc_preload){.stopped =
                                "the two sides differ in their interpreter, its flags or their environment variables"};

    sc_preload preload = {.rest = sc_json_new(arena)};
    sc_strings_append(arena, &preload.command, interpreter);
    *SC_PUSH(arena, &preload.command) = "-m";
    *SC_PUSH(arena, &preload.command) = "stepscope._recorder.parent";
    choose_imports(arena, lists, placed, &preload);
    const sc_strings *command = &lists[SC_BASELINE].command;
    sc_json_add_strings(preload.rest, "command", command);
    sc_json_add_strings(preload.rest, "arguments", ours);
    sc_json_add_bool(preload.rest, "arguments_differ",
                     ours->count != theirs->count || !are_equal(ours->items, theirs->items, ours->count));
    sc_json_add_int(preload.rest, "interpreter_words",
                    (int64_t)(interpreter->count + command->count - commands->of[SC_BASELINE].count));
    sc_json files = sc_json_add_array(preload.rest, "files");
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        add_files(files, &lists[arm], placed);
    return preload;
}

double sc_preload_seconds(const sc_preload *preload) {
    double seconds = 0;
    SC_EACH (import, &preload->imports)
        seconds += import->seconds;
    return seconds;
}

const char *sc_preload_say(sc_arena *arena, const sc_preload *preload) {
    sc_strings names = {0};
    SC_EACH (import, &preload->imports)
        sc_strings_add_once(arena, &names, sc_copy_bytes(arena, import->module, strcspn(import->module, ".")));
    size_t more = names.count > MOST_NAMED ? names.count - MOST_NAMED : 0;
    names.count -= more;
    const char *named = sc_strings_join(arena, &names, ", ");
    return more ? sc_format(arena, "%s and %zu more", named, more) : named;
}

const char *sc_preload_text(sc_arena *arena, const sc_preload *preload) {
    sc_json plan = sc_json_new(arena), imports = sc_json_add_array(plan, "imports");
    SC_EACH (import, &preload->imports) {
        sc_json row = sc_json_add_object(imports, NULL);
        sc_json_add_string(row, "module", import->module);
        sc_json_add_strings(row, "packages", &import->packages);
    }
    sc_json_add_built(plan, "run", preload->rest);
    return sc_json_write(plan, false);
}
