#include "run/origin.h"

#include <stdio.h>
#include <string.h>

#include "base/fields.h"
#include "base/file.h"
#include "base/text.h"

#define SEPARATORS "/\\" /* a trace or a snapshot may come from Windows */

enum { INDUCTOR_NAME_LENGTH = 52, LONGEST_PATH = 4096 };

/* Packages that `python -m` runs in order to run something else. */
static const char launchers[] =
    " torch accelerate deepspeed lightning pytorch_lightning transformers stepscope pytest unittest coverage debugpy "
    "pdb cProfile profile trace IPython ipykernel ipykernel_launcher jupyter nbconvert papermill ";

static const char known_libraries[] =
    " torch torchvision torchaudio torchrec torchmetrics functorch triton transformers accelerate datasets diffusers "
    "peft trl timm deepspeed apex lightning lightning_fabric pytorch_lightning numpy scipy pandas PIL sympy einops "
    "tqdm wandb tensorboard _pytest pluggy IPython ipykernel typing_extensions ";

static const char known_stdlib[] =
    " abc _collections_abc _weakrefset asyncio collections concurrent contextlib copy copyreg dataclasses encodings "
    "enum functools genericpath importlib inspect json linecache logging multiprocessing os pathlib pickle posixpath "
    "queue random re runpy selectors shutil signal socket subprocess tempfile threading traceback types typing uuid "
    "warnings weakref ";

/* Of "torch/nn/init.py", "torch.nn" or "torch.py". */
static size_t package_length(const char *module) {
    return strcspn(module, SEPARATORS ".");
}

static bool package_is_among(const char *module, const char *names) {
    char word[32];
    size_t length = package_length(module);
    return length + 2 < sizeof word && snprintf(word, sizeof word, " %.*s ", (int)length, module) &&
           strstr(names, word);
}

sc_libraries sc_libraries_read(sc_arena *arena, yyjson_val *python, const sc_strings *command) {
    static const sc_field fields[] = {
        {SC_FIELD_AS("library_folders", sc_libraries, folders)},
        {SC_FIELD(sc_libraries, stdlib)},
        {SC_FIELD_AS("recorder", sc_libraries, stepscope)},
        {SC_FIELD(sc_libraries, project)},
        {SC_FIELD(sc_libraries, has_inline_script)},
        {0},
    };
    sc_libraries libraries = {0};
    sc_fields_read(arena, fields, python, &libraries);
    sc_strings modules = sc_json_strings(arena, python, "main_modules");
    if (!libraries.folders.count && command) {
        libraries.has_inline_script = sc_strings_have(command, "-c");
        for (size_t i = command->count; i > 1; i--)
            if (sc_equal(command->items[i - 2], "-m"))
                *SC_PUSH(arena, &modules) = command->items[i - 1];
    }
    SC_EACH (module, &modules)
        if (!libraries.main_module && !package_is_among(*module, launchers))
            libraries.main_module = *module;
    return libraries;
}

static const char *below(const char *file, const char *folder) {
    return folder ? sc_path_below(file, folder) : NULL;
}

/* The end of `file` from the package's own name on, if the file is in that package. */
static const char *in_package(const char *file, const char *folder) {
    return below(file, folder) ? file + (sc_path_name(folder) - folder) : NULL;
}

/* What follows the first component of `path`, or NULL if it is the last. */
static const char *next_component(const char *path) {
    const char *separator = strpbrk(path, SEPARATORS);
    return separator ? separator + 1 : NULL;
}

static bool component_is(const char *path, const char *name) {
    return sc_starts_with(path, name) && strspn(path + strlen(name), SEPARATORS);
}

static const char *below_library_folder(const sc_libraries *libraries, const char *file, const char *unexplained) {
    const char *module = NULL;
    SC_EACH (folder, &libraries->folders) {
        const char *rest = below(file, *folder);
        if (rest && (!module || rest > module))
            module = rest;
    }
    for (const char *at = module ? module : unexplained; at; at = next_component(at))
        if (component_is(at, "site-packages") || component_is(at, "dist-packages"))
            module = next_component(at);
    return module;
}

/* Below "lib/python3.12". */
static const char *below_likely_stdlib(const char *path) {
    for (const char *at = path; at; at = next_component(at)) {
        const char *name = next_component(at);
        if ((component_is(at, "lib") || component_is(at, "lib64")) && sc_starts_with(name, "python") &&
            strspn(name + strlen("python"), "23"))
            return next_component(name);
    }
    return NULL;
}

/* Inductor's cache may be anywhere, but it names each file "c" and a hash. */
static bool is_inductors(const char *file, const char *unexplained) {
    const char *name = sc_path_name(file);
    if (name[0] == 'c' && strspn(name, "abcdefghijklmnopqrstuvwxyz234567") == INDUCTOR_NAME_LENGTH &&
        name[INDUCTOR_NAME_LENGTH] == '.')
        return true;
    for (const char *at = unexplained; at && at < name; at = next_component(at))
        if (sc_starts_with(at, "torchinductor_"))
            return true;
    return false;
}

static sc_owner owner_without_file(const sc_libraries *libraries, const char *name, const char *function) {
    static const char *const typed_in[] = {"<stdin", "<python-input-", "<ipython-input-", "<command-"};
    if (sc_starts_with(name, "<frozen "))
        return SC_OWNER_STDLIB;
    if (sc_starts_with(name, "<eval_with_key"))
        return SC_OWNER_COMPILER;
    for (size_t i = 0; i < SC_COUNT(typed_in); i++)
        if (sc_starts_with(name, typed_in[i]))
            return SC_OWNER_USER;
    /* dataclasses also call their generated code "<string>" */
    bool is_script =
        libraries->has_inline_script && sc_equal(name, "<string>") && !sc_contains(function, "__create_fn__");
    return is_script ? SC_OWNER_USER : SC_OWNER_UNKNOWN;
}

static sc_origin origin_of_installed(const sc_libraries *libraries, const char *module) {
    size_t length = package_length(module);
    const char *started = libraries->main_module;
    if (started && package_length(started) == length && strncmp(started, module, length) == 0)
        return (sc_origin){SC_OWNER_USER};
    return (sc_origin){component_is(module, "stepscope") ? SC_OWNER_STEPSCOPE : SC_OWNER_LIBRARY, module};
}

sc_origin sc_origin_of(const sc_libraries *libraries, const char *file, const char *function) {
    static const sc_libraries none;
    libraries = libraries ? libraries : &none;
    if (file[0] == '<')
        return (sc_origin){owner_without_file(libraries, file, function)};
    const char *in_project = below(file, libraries->project), *unexplained = in_project ? in_project : file, *module;
    if ((module = in_package(file, libraries->stepscope)))
        return (sc_origin){SC_OWNER_STEPSCOPE, module};
    if ((module = in_package(file, libraries->torch)))
        return (sc_origin){SC_OWNER_LIBRARY, module};
    if ((module = below_library_folder(libraries, file, unexplained))) /* first, since it may be inside the stdlib */
        return origin_of_installed(libraries, module);
    if ((module = below(file, libraries->stdlib)) || (module = below_likely_stdlib(unexplained)))
        return (sc_origin){SC_OWNER_STDLIB, module};
    return (sc_origin){is_inductors(file, unexplained) ? SC_OWNER_COMPILER : SC_OWNER_USER};
}

sc_owner sc_origin_owner_in_trace(const char *file, size_t length) {
    char path[LONGEST_PATH];
    length = length < sizeof path ? length : sizeof path - 1;
    memcpy(path, file, length);
    path[length] = '\0';
    sc_owner owner = sc_origin_of(NULL, path, NULL).owner;
    if (owner != SC_OWNER_USER)
        return owner;
    if (component_is(path, "stepscope"))
        return SC_OWNER_STEPSCOPE;
    if (package_is_among(path, known_libraries))
        return SC_OWNER_LIBRARY;
    return package_is_among(path, known_stdlib) ? SC_OWNER_STDLIB : SC_OWNER_USER;
}

bool sc_origin_is_in(sc_origin origin, const char *path) {
    size_t length = strcspn(path, "*");
    if (!origin.module || strncmp(origin.module, path, length) != 0)
        return false;
    return path[length] == '*' || origin.module[length] == '\0' || origin.module[length] == '/';
}

bool sc_origin_is_in_any(sc_origin origin, const char *const *paths) {
    for (; *paths; paths++)
        if (sc_origin_is_in(origin, *paths))
            return true;
    return false;
}
