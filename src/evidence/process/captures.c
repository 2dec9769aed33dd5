#include "evidence/process/captures.h"

#include "base/file.h"
#include "base/text.h"
#include "evidence/process/files.h"

/* Files are named "<process>.<segment>.capture", so those of one process are neighbours in a sorted list. */
sc_capture_list sc_captures_list(sc_arena *arena, const char *folder) {
    sc_capture_list captures = {0};
    sc_strings files = sc_file_list(arena, folder);
    for (size_t i = 0; i < files.count;) {
        sc_capture_files capture = {sc_copy_bytes(arena, files.items[i], strcspn(files.items[i], "."))};
        const char *prefix = sc_format(arena, "%s.", capture.name);
        bool has_summary = false;
        do {
            const char *file = *SC_PUSH(arena, &capture.files) = files.items[i++];
            has_summary = has_summary || sc_ends_with(file, SC_SUMMARY_SUFFIX);
            if (!sc_ends_with(file, SC_CAPTURE_SUFFIX))
                continue;
            size_t end = (size_t)(uint32_t)strtoul(file + strlen(prefix), NULL, 10) + 1;
            capture.end = end > capture.end ? end : capture.end;
            capture.segments++;
        } while (i < files.count && sc_starts_with(files.items[i], prefix));
        if ((capture.segments || has_summary) && *capture.name)
            *SC_PUSH(arena, &captures) = capture;
    }
    return captures;
}

sc_status sc_captures_load(sc_arena *arena, const char *run_folder, sc_processes *processes, sc_error *err) {
    const char *folder = sc_path_join(arena, run_folder, "captures");
    if (!sc_file_is_folder(folder))
        return sc_fail(err, SC_ERR_INPUT, "%s is missing, so the run directory is damaged; profile again", folder);
    sc_capture_list captures = sc_captures_list(arena, folder);
    SC_EACH (capture, &captures) {
        sc_process *process;
        sc_status status = sc_process_load(arena, folder, capture->name, capture->end, &process, err);
        if (status != SC_OK)
            return status;
        bool was_swept = !process->pid && !sc_file_exists(sc_path_join(arena, folder, capture->files.items[0]));
        if (!was_swept)
            *SC_PUSH(arena, processes) = process;
    }
    return SC_OK;
}

sc_strings sc_captures_find_lost(sc_arena *arena, const sc_strings *files, const sc_processes *processes) {
    sc_strings lost = {0};
    SC_EACH (file, files) {
        bool is_segment = sc_ends_with(*file, SC_CAPTURE_SUFFIX);
        if (!is_segment && !sc_ends_with(*file, SC_SUMMARY_SUFFIX))
            continue;
        const char *name = sc_copy_bytes(arena, *file, strcspn(*file, "."));
        sc_process *process = NULL;
        SC_EACH (each, processes)
            process = sc_equal((*each)->name, name) ? *each : process;
        if (!process)
            sc_strings_add_once(arena, &lost, name);
        else if (is_segment)
            process->damaged |= strtoul(*file + strlen(name) + 1, NULL, 10) >= process->segment + (process->offset > 0);
    }
    return lost;
}
