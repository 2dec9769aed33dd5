#include "evidence/stacks/sources.h"

#include "base/file.h"
#include "base/text.h"

typedef struct {
    const char *stdlib, *recorder, *torch;
    const char *main_package; /* what `python -m` runs is the user's, even where it is installed */
    bool inline_script;
} library_paths;

static bool is_installed(const char *file) {
    return sc_contains(file, "/site-packages/") || sc_contains(file, "/dist-packages/");
}

static bool is_user_code(const library_paths *paths, const sc_function *function) {
    const char *file = function->file;
    if (file[0] == '<') /* dataclasses and namedtuple also call their generated code "<string>" */
        return paths->inline_script && sc_equal(file, "<string>") && !sc_contains(function->name, "__create_fn__");
    if (paths->main_package && sc_contains(file, paths->main_package))
        return true;
    return !is_installed(file) && !sc_path_below(file, paths->stdlib) && !sc_path_below(file, paths->recorder) &&
           !sc_path_below(file, paths->torch) && !sc_contains(file, "/torchinductor_");
}

static const char *main_package(sc_arena *arena, const sc_strings *command) {
    static const char launchers[] = " torch accelerate deepspeed lightning pytorch_lightning transformers pytest ";
    const char *package = NULL;
    for (size_t i = 0; i + 1 < command->count; i++) {
        const char *module = command->items[i + 1];
        int length = (int)strcspn(module, ".");
        if (sc_equal(command->items[i], "-m") && !sc_contains(launchers, sc_format(arena, " %.*s ", length, module)))
            package = sc_format(arena, "-packages/%.*s/", length, module);
    }
    return package;
}

const char *sc_sources_line(const sc_evidence *evidence, const char *file, int line) {
    yyjson_val *kept = yyjson_obj_get(sc_json_get(evidence->sources, "files"), sc_utf8_repair(evidence->arena, file));
    return kept ? sc_json_string(kept, sc_format(evidence->arena, "lines.%d", line), NULL) : NULL;
}

void sc_sources_attach(sc_evidence *evidence) {
    sc_strings command = sc_json_strings(evidence->arena, evidence->manifest, "cmd");
    library_paths paths = {
        .torch = sc_json_string(sc_process_data(evidence->lead, "torch"), "folder", ""),
        .main_package = main_package(evidence->arena, &command),
        .inline_script = sc_strings_have(&command, "-c"),
    };
    SC_EACH (entry, &evidence->processes) {
        sc_process *process = *entry;
        paths.stdlib = sc_json_string(sc_process_data(process, "python"), "stdlib", "");
        paths.recorder = sc_json_string(sc_process_data(process, "python"), "recorder", "");
        SC_EACH (function, &process->functions)
            (*function)->is_user_code = is_user_code(&paths, *function);
        for (uint32_t id = 1; id < process->frames.count; id++) {
            sc_frame *frame = &process->frames.items[id];
            frame->user = frame->function->is_user_code ? id : process->frames.items[frame->caller].user;
            if (frame->user == id)
                frame->source = sc_sources_line(evidence, frame->function->file, frame->line);
        }
    }
}

static void want(sc_arena *arena, sc_wanted_files *wanted, const char *file, int line) {
    sc_wanted_file *entry = NULL;
    SC_EACH (known, wanted)
        if (sc_equal(known->file, file))
            entry = known;
    if (!entry)
        *(entry = SC_PUSH(arena, wanted)) = (sc_wanted_file){.file = file};
    SC_EACH (known, &entry->lines)
        if (*known == line)
            return;
    *SC_PUSH(arena, &entry->lines) = line;
}

sc_wanted_files sc_sources_wanted(const sc_evidence *evidence) {
    sc_wanted_files wanted = {0};
    SC_EACH (process, &evidence->processes) {
        SC_EACH (frame, &(*process)->frames)
            if (frame->function->is_user_code)
                want(evidence->arena, &wanted, frame->function->file, frame->line);
        SC_EACH (fact, &(*process)->facts.all) {
            const char *file = sc_json_string(fact->data, "file", NULL);
            int line = (int)sc_json_int(fact->data, "line", 0);
            if (file && line)
                want(evidence->arena, &wanted, file, line);
        }
    }
    return wanted;
}
