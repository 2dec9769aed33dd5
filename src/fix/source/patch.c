/* The edits say where the file differs, so no search for differences is needed: each is widened to whole lines, and
 * those near each other share a hunk. As for `patch`, only LF ends a line; a CR or a byte order mark is content. */
#include "fix/source/patch.h"

#include <string.h>

enum { CONTEXT_LINES = 3 };

/* Whole lines of the original, and those that take their place. */
typedef struct {
    size_t start, end;
    sc_text text;
} block;

typedef SC_VECTOR(block) blocks;

static bool comes_after(const sc_edit *a, const sc_edit *b) {
    return a->start > b->start || (a->start == b->start && a->end > b->end);
}

bool sc_edits_arrange(sc_edits *edits, size_t length) {
    sc_edit *items = edits->items;
    for (size_t i = 1; i < edits->count; i++) {
        sc_edit edit = items[i];
        size_t at = i;
        for (; at && comes_after(&items[at - 1], &edit); at--)
            items[at] = items[at - 1];
        items[at] = edit;
    }
    size_t reached = 0;
    SC_EACH (edit, edits) {
        if (edit->start < reached || edit->end < edit->start || edit->end > length)
            return false;
        reached = edit->end;
    }
    return true;
}

sc_bytes sc_edits_apply(sc_arena *arena, sc_bytes original, const sc_edits *edits) {
    sc_text text = {.arena = arena};
    size_t copied = 0;
    SC_EACH (edit, edits) {
        sc_text_add_bytes(&text, original.bytes + copied, edit->start - copied);
        sc_text_add(&text, edit->text);
        copied = edit->end;
    }
    sc_text_add_bytes(&text, original.bytes + copied, original.length - copied);
    return (sc_bytes){sc_text_string(&text), text.length};
}

static size_t line_start(sc_bytes file, size_t at) {
    while (at && file.bytes[at - 1] != '\n')
        at--;
    return at;
}

static size_t next_line(sc_bytes file, size_t at) {
    const char *newline = memchr(file.bytes + at, '\n', file.length - at);
    return newline ? (size_t)(newline - file.bytes) + 1 : file.length;
}

static size_t count_lines(sc_bytes file, size_t from, size_t to) {
    size_t lines = 0;
    for (; from < to; from = next_line(file, from))
        lines++;
    return lines;
}

/* Where the last line that the block touches ends. */
static size_t reach(const block *lines, sc_bytes original) {
    bool text_is_whole = !lines->text.length || lines->text.bytes[lines->text.length - 1] == '\n';
    return text_is_whole && line_start(original, lines->end) == lines->end ? lines->end
                                                                           : next_line(original, lines->end);
}

static void extend(block *lines, sc_bytes original, size_t end) {
    sc_text_add_bytes(&lines->text, original.bytes + lines->end, end - lines->end);
    lines->end = end;
}

static blocks widen(sc_arena *arena, sc_bytes original, const sc_edits *edits) {
    blocks all = {0};
    for (size_t i = 0; i < edits->count;) {
        size_t start = line_start(original, edits->items[i].start);
        block lines = {start, start, {.arena = arena}};
        do {
            const sc_edit *edit = &edits->items[i++];
            extend(&lines, original, edit->start);
            sc_text_add(&lines.text, edit->text);
            lines.end = edit->end;
        } while (i < edits->count && line_start(original, edits->items[i].start) <= reach(&lines, original));
        extend(&lines, original, reach(&lines, original));
        if (lines.text.length != lines.end - start ||
            memcmp(sc_text_string(&lines.text), original.bytes + start, lines.text.length) != 0)
            *SC_PUSH(arena, &all) = lines;
    }
    return all;
}

/* Returns how many lines there were. */
static size_t add_lines(sc_text *hunk, const char *mark, sc_bytes file, size_t from, size_t to) {
    size_t lines = 0;
    for (size_t end; from < to; from = end, lines++) {
        end = next_line(file, from);
        sc_text_add(hunk, mark);
        sc_text_add_bytes(hunk, file.bytes + from, end - from);
        if (file.bytes[end - 1] != '\n')
            sc_text_add(hunk, "\n\\ No newline at end of file\n");
    }
    return lines;
}

/* `*shift` is how many lines the hunks so far have added. */
static void add_hunk(sc_text *diff, sc_bytes original, const block *first, const block *end, long *shift) {
    size_t at = first->start, stop = end[-1].end, kept = 0, removed = 0, added = 0;
    for (int i = 0; i < CONTEXT_LINES; i++) {
        at = at ? line_start(original, at - 1) : 0;
        stop = next_line(original, stop);
    }
    long before = (long)count_lines(original, 0, at);
    sc_text hunk = {.arena = diff->arena};
    for (const block *lines = first; lines < end; at = lines++->end) {
        kept += add_lines(&hunk, " ", original, at, lines->start);
        removed += add_lines(&hunk, "-", original, lines->start, lines->end);
        added += add_lines(&hunk, "+", (sc_bytes){lines->text.bytes, lines->text.length}, 0, lines->text.length);
    }
    kept += add_lines(&hunk, " ", original, at, stop);
    sc_text_format(diff, "@@ -%ld,%zu +%ld,%zu @@\n", before + (kept + removed > 0), kept + removed,
                   before + *shift + (kept + added > 0), kept + added);
    sc_text_add_bytes(diff, hunk.bytes, hunk.length);
    *shift += (long)added - (long)removed;
}

static void add_name(sc_text *diff, const char *mark, const char *side, const char *path) {
    sc_text escaped = {.arena = diff->arena};
    for (const unsigned char *byte = (const unsigned char *)path; *byte; byte++)
        sc_text_format(&escaped, *byte < ' ' || *byte == '"' || *byte == '\\' ? "\\%03o" : "%c", *byte);
    const char *quote = escaped.length != strlen(path) || strchr(path, ' ') ? "\"" : "";
    sc_text_format(diff, "%s %s%s/%s%s\n", mark, quote, side, sc_text_string(&escaped), quote);
}

void sc_edits_add_diff(sc_text *diff, const char *path, sc_bytes original, const sc_edits *edits) {
    blocks all = widen(diff->arena, original, edits);
    if (!all.count)
        return;
    add_name(diff, "---", "a", path);
    add_name(diff, "+++", "b", path);
    long shift = 0;
    for (size_t first = 0, end = 1; first < all.count; first = end++) {
        while (end < all.count &&
               count_lines(original, all.items[end - 1].end, all.items[end].start) <= 2 * CONTEXT_LINES)
            end++;
        add_hunk(diff, original, all.items + first, all.items + end, &shift);
    }
}
