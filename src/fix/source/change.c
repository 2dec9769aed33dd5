#include "fix/source/change.h"

#include <string.h>
#include <sys/stat.h>

#include "base/backup.h"

static void add_edit(sc_arena *arena, sc_edits *edits, size_t start, size_t end, const char *text) {
    *SC_PUSH(arena, edits) = (sc_edit){start, end, text};
}

static bool is_overridden(const sc_source_change *change, const sc_change_part *part) {
    for (const sc_change_part *later = part + 1; later < change->items + change->count; later++)
        if (part->call ? later->call == part->call && sc_equal(later->keyword, part->keyword)
                       : part->removed && later->removed == part->removed)
            return true;
    return false;
}

/* A mapping that is passed with ** may hold the keyword already, and Python refuses one that comes twice. */
static void add_to_mapping(sc_arena *arena, const sc_argument *mapping, const sc_source_change *added,
                           sc_edits *edits) {
    sc_text rest = {.arena = arena};
    sc_text_add(&rest, mapping->is_atom ? "" : ")");
    SC_EACH (part, added)
        sc_text_format(&rest, ", \"%s\": %s", part->keyword, part->value);
    sc_text_add(&rest, "}");
    add_edit(arena, edits, mapping->span.start, mapping->span.start, mapping->is_atom ? "{**" : "{**(");
    add_edit(arena, edits, mapping->span.end, mapping->span.end, sc_text_string(&rest));
}

/* In the style of the call: a line each, or else after the last argument. */
static void add_keywords(sc_arena *arena, const sc_source_file *file, const sc_source_call *call,
                         const sc_source_change *added, sc_edits *edits) {
    bool line_each = call->trailing_comma && call->argument_indent && call->tail_line_end;
    sc_text text = {.arena = arena};
    SC_EACH (part, added) {
        if (line_each)
            sc_text_format(&text, "%s%s=%s,%s", call->argument_indent, part->keyword, part->value, file->newline);
        else if (call->trailing_comma)
            sc_text_format(&text, " %s=%s,", part->keyword, part->value);
        else
            sc_text_format(&text, "%s%s=%s", call->arguments.count || text.length ? ", " : "", part->keyword,
                           part->value);
    }
    size_t at = line_each ? call->tail_line_end : call->tail;
    add_edit(arena, edits, at, at, sc_text_string(&text));
}

static void render_call(sc_arena *arena, const sc_source_change *change, const sc_source_file *file,
                        const sc_source_call *call, sc_edits *edits) {
    sc_source_change added = {0};
    SC_EACH (part, change) {
        if (part->call != call || is_overridden(change, part))
            continue;
        const sc_argument *argument = sc_source_argument(call, part->keyword, part->position);
        if (argument)
            add_edit(arena, edits, argument->span.start, argument->span.end, part->value);
        else
            *SC_PUSH(arena, &added) = *part;
    }
    const sc_argument *mapping = sc_source_argument(call, "**", -1);
    if (added.count && mapping)
        add_to_mapping(arena, mapping, &added, edits);
    else if (added.count)
        add_keywords(arena, file, call, &added, edits);
}

static void render_removal(sc_arena *arena, const sc_source_change *change, const sc_change_part *part,
                           sc_edits *edits) {
    const sc_statement *statement = part->removed;
    size_t gone = 0;
    bool is_first = true;
    SC_EACH (other, change) {
        if (other->file != part->file || !other->removed || other->removed->block != statement->block ||
            is_overridden(change, other))
            continue;
        gone++;
        is_first &= other->removed >= statement;
    }
    if (statement->indent && statement->line_end && !(is_first && gone == statement->block_size))
        add_edit(arena, edits, statement->line_start, statement->line_end, "");
    else
        add_edit(arena, edits, statement->span.start, statement->span.end, "pass");
}

/* How many others it goes inside. Of two with the same statements, the earlier is the outer. */
static size_t nesting_of(const sc_source_change *change, const sc_change_part *part) {
    size_t depth = 0;
    SC_EACH (other, change)
        depth += other->header && other->file == part->file && other->first <= part->first &&
                 other->last->line_end >= part->last->line_end &&
                 (other < part || other->first != part->first || other->last != part->last);
    return depth;
}

static bool is_deleted(const sc_edits *edits, size_t offset) {
    SC_EACH (edit, edits)
        if (!*edit->text && edit->start <= offset && offset < edit->end)
            return true;
    return false;
}

static void render_headers(sc_arena *arena, const sc_source_change *change, const sc_source_file *file,
                           sc_edits *edits) {
    const char *bytes = file->content.bytes;
    for (size_t depth = 0; depth < change->count; depth++) {
        SC_EACH (part, change) {
            if (!part->header || part->file != file || nesting_of(change, part) != depth)
                continue;
            sc_text line = {.arena = arena};
            for (size_t i = 0; i < depth; i++)
                sc_text_add(&line, part->indent_step);
            sc_text_format(&line, "%s%s%s", part->first->indent, part->header, file->newline);
            add_edit(arena, edits, part->first->line_start, part->first->line_start, sc_text_string(&line));
        }
    }
    SC_EACH (part, change) {
        if (!part->header || part->file != file)
            continue;
        for (size_t start = part->first->line_start, at = start; at < part->last->line_end; at++)
            if ((at == start || strchr("\r\n", bytes[at - 1])) && !strchr("\r\n", bytes[at]) && !is_deleted(edits, at))
                add_edit(arena, edits, at, at, part->indent_step);
    }
}

sc_edits sc_change_edits(sc_arena *arena, const sc_source_change *change, const sc_source_file *file) {
    sc_edits edits = {0};
    SC_EACH (part, change) {
        if (part->file != file || part->call || part->header || is_overridden(change, part))
            continue;
        if (part->removed)
            render_removal(arena, change, part, &edits);
        else
            *SC_PUSH(arena, &edits) = part->edit;
    }
    SC_EACH (call, &file->calls)
        render_call(arena, change, file, call, &edits);
    render_headers(arena, change, file, &edits);
    return edits;
}

sc_status sc_change_render(sc_sources *sources, const sc_source_change *change, sc_rendering *out, sc_error *err) {
    sc_arena *arena = sources->arena;
    sc_text diff = {.arena = arena};
    *out = (sc_rendering){0};
    SC_EACH (known, &sources->files) {
        const sc_source_file *file = *known;
        sc_edits edits = sc_change_edits(arena, change, file);
        if (!edits.count)
            continue;
        if (!sc_edits_arrange(&edits, file->content.length))
            return sc_fail(err, SC_ERR_INPUT, "two edits overlap in %s", file->relative);
        sc_bytes content = sc_edits_apply(arena, file->content, &edits);
        sc_status status = sc_sources_check(sources, content, err);
        if (status != SC_OK)
            return status;
        *SC_PUSH(arena, &out->files) = (sc_placed_file){file->path, content};
        sc_edits_add_diff(&diff, file->relative, file->content, &edits);
    }
    out->diff = (sc_bytes){sc_text_string(&diff), diff.length};
    return SC_OK;
}

static const sc_source_file *source_at(const sc_sources *sources, const char *path) {
    size_t i = 0;
    while (!sc_equal(sources->files.items[i]->path, path))
        i++;
    return sources->files.items[i];
}

sc_status sc_rendering_check_current(const sc_sources *sources, const sc_rendering *rendering, sc_error *err) {
    SC_EACH (placed, &rendering->files) {
        const sc_source_file *file = source_at(sources, placed->path);
        sc_bytes now;
        if (sc_file_read(sources->arena, file->path, file->content.length + 1, &now, NULL) != SC_OK ||
            now.length != file->content.length || memcmp(now.bytes, file->content.bytes, now.length) != 0)
            return sc_fail(err, SC_ERR_INPUT, "%s has changed since it was profiled", file->relative);
    }
    return SC_OK;
}

/* A backup is no more readable than the file. */
static sc_status back_up(sc_arena *arena, const sc_source_file *file, sc_strings *backups, sc_error *err) {
    struct stat info;
    if (stat(file->path, &info) != 0)
        return sc_fail_errno(err, "%s", file->path);
    const char *path;
    sc_status status = sc_backup_write(arena, file->path, file->content, info.st_mode & 0777, &path, err);
    if (status == SC_OK)
        *SC_PUSH(arena, backups) = path;
    return status;
}

sc_status sc_rendering_apply(sc_sources *sources, const sc_rendering *rendering, sc_strings *backups, sc_error *err) {
    sc_status status = sc_rendering_check_current(sources, rendering, err);
    SC_EACH (placed, &rendering->files)
        if (status == SC_OK)
            status = back_up(sources->arena, source_at(sources, placed->path), backups, err);
    size_t written = 0;
    while (status == SC_OK && written < rendering->files.count) {
        const sc_placed_file *placed = &rendering->files.items[written];
        status = sc_file_write(placed->path, placed->content.bytes, placed->content.length, err);
        written += status == SC_OK;
    }
    while (status != SC_OK && written--) {
        const sc_source_file *file = source_at(sources, rendering->files.items[written].path);
        if (sc_file_write(file->path, file->content.bytes, file->content.length, NULL) != SC_OK)
            status = sc_fail(err, SC_ERR_SYSTEM, "%s is left patched; its backup is beside it", file->path);
    }
    return status;
}
