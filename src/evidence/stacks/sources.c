#include "evidence/stacks/sources.h"

#include "base/file.h"
#include "base/text.h"

static sc_quoted_file *quoted_file(const sc_evidence *evidence, const char *file) {
    SC_EACH (quoted, &evidence->quoted)
        if (sc_equal(quoted->file, file))
            return quoted;
    return NULL;
}

void sc_sources_add(sc_evidence *evidence, yyjson_val *sources) {
    yyjson_val *files = sc_json_get(sources, "files"), *name, *kept, *number, *text;
    size_t i, file_count, j, line_count;
    yyjson_obj_foreach (files, i, file_count, name, kept) {
        sc_quoted_file *quoted = quoted_file(evidence, yyjson_get_str(name));
        if (!quoted)
            *(quoted = SC_PUSH(evidence->arena, &evidence->quoted)) = (sc_quoted_file){yyjson_get_str(name)};
        quoted->edited_during_run |= sc_json_bool(kept, "edited_during_run", false);
        yyjson_val *lines = sc_json_get(kept, "lines");
        yyjson_obj_foreach (lines, j, line_count, number, text)
            *SC_PUSH(evidence->arena, &quoted->lines) =
                (sc_quoted_line){strtol(yyjson_get_str(number), NULL, 10), yyjson_get_str(text)};
    }
    evidence->has_sources |= sources != NULL;
}

/* The piece of a cell that has the line. A cell that was run again keeps its file, and takes the later number. */
static const sc_cell_fact *cell_with(const sc_evidence *evidence, const char *file, int line) {
    const sc_cell_fact *found = NULL;
    SC_EACH (cell, &evidence->lead->facts.cells)
        if (line >= cell->first_line && (int64_t)line - cell->first_line < (int64_t)cell->lines.count &&
            sc_equal(cell->file, file))
            found = cell;
    return found;
}

const char *sc_sources_path(const sc_evidence *evidence, const char *file) {
    const sc_cell_fact *cell = cell_with(evidence, file, 1);
    if (cell)
        return sc_format(evidence->arena, "In[%d]", cell->number);
    return file[0] == '<' ? file : sc_path_join(evidence->arena, evidence->run.cwd, file);
}

const char *sc_sources_line(const sc_evidence *evidence, const char *file, int line) {
    const sc_cell_fact *cell = cell_with(evidence, file, line);
    if (cell)
        return cell->lines.items[line - cell->first_line];
    const sc_quoted_file *quoted = quoted_file(evidence, sc_utf8_repair(evidence->arena, file));
    for (size_t i = 0; quoted && i < quoted->lines.count; i++)
        if (quoted->lines.items[i].number == line)
            return quoted->lines.items[i].text;
    return NULL;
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
