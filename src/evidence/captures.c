#include "evidence/captures.h"

#include "base/file.h"
#include "base/text.h"

/* Files are named "<process>.<segment>.capture", so those of one process are neighbours in a sorted list. */
sc_status sc_captures_load(sc_arena *arena, const char *run_folder, sc_processes *processes, sc_error *err) {
    const char *folder = sc_path_join(arena, run_folder, "captures");
    if (!sc_file_is_folder(folder))
        return sc_fail(err, SC_ERR_INPUT, "%s is missing, so the run directory is damaged; profile again", folder);
    sc_strings files = sc_file_list(arena, folder);
    for (size_t i = 0; i < files.count;) {
        const char *name = sc_copy_bytes(arena, files.items[i], strcspn(files.items[i], "."));
        const char *prefix = sc_format(arena, "%s.", name);
        size_t segments = 0;
        do
            segments += sc_ends_with(files.items[i++], SC_CAPTURE_SUFFIX);
        while (i < files.count && sc_starts_with(files.items[i], prefix));
        sc_process *process;
        if (!segments || !*name)
            continue;
        sc_status status = sc_process_load(arena, folder, name, segments, &process, err);
        if (status != SC_OK)
            return status;
        *SC_PUSH(arena, processes) = process;
    }
    return SC_OK;
}
