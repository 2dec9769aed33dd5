#include "evidence/stacks/sources.h"

#include "base/text.h"

const char *sc_sources_line(const sc_evidence *evidence, const char *file, int line) {
    yyjson_val *kept = yyjson_obj_get(sc_json_get(evidence->sources, "files"), sc_utf8_repair(evidence->arena, file));
    return kept ? sc_json_string(kept, sc_format(evidence->arena, "lines.%d", line), NULL) : NULL;
}

void sc_sources_attach(sc_evidence *evidence) {
    SC_EACH (entry, &evidence->processes) {
        sc_process *process = *entry;
        const char *torch = process->facts.torch.folder;
        process->libraries =
            sc_libraries_read(evidence->arena, process->facts.python.noted.raw, &evidence->run.command);
        process->libraries.torch = torch ? torch : evidence->lead->facts.torch.folder;
        SC_EACH (known, &process->functions) {
            sc_function *function = *known;
            function->origin = sc_origin_of(&process->libraries, function->file, function->name);
            function->is_user_code = function->origin.owner == SC_OWNER_USER;
        }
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
        SC_EACH (fact, &(*process)->facts.with_lines)
            want(evidence->arena, &wanted, fact->file, fact->line);
    }
    return wanted;
}
