/* A document as GitHub-flavoured Markdown. It is also read as it is, so only what could act as markup is escaped. */
#include <ctype.h>
#include <string.h>

#include "base/file.h"
#include "document/blocks.h"
#include "document/document.h"
#include "document/printable.h"

typedef struct {
    const sc_document *document;
    sc_arena *arena;
    sc_text out;
} writer;

static const char *one_line(writer *w, const char *text) {
    return sc_trim(w->arena, sc_path_hide_home(w->arena, sc_printable(w->arena, text)));
}

/* Whether the character at `at` could act as markup, in text that may begin a line. */
static bool needs_escape(const char *text, const char *at) {
    unsigned char before = at > text ? (unsigned char)at[-1] : ' ', after = (unsigned char)at[1];
    switch (*at) {
    case '_':
        return !isalnum(before) || !isalnum(after);
    case '~':
        return before != ' ' || after != '/';
    case '&':
        return isalpha(after) || after == '#';
    case '#':
        return before == ' ';
    case '>':
        return at == text;
    case '+':
    case '-':
        return at == text && !isdigit(after);
    case '.':
    case ')':
        return at > text && text + strspn(text, "0123456789") == at && (after == ' ' || !after);
    default:
        return strchr("\\`*[<|$", *at) != NULL;
    }
}

static const char *escape(writer *w, const char *raw, bool with_code) {
    const char *text = one_line(w, raw);
    sc_text out = {.arena = w->arena};
    for (const char *at = text; *at;) {
        size_t span = with_code && (at == text || at[-1] != '`') ? sc_code_span_length(at) : 0;
        if (!span && needs_escape(text, at))
            sc_text_add(&out, "\\");
        sc_text_add_bytes(&out, at, span ? span : 1);
        at += span ? span : 1;
    }
    return sc_text_string(&out);
}

static const char *prose(writer *w, const char *text) {
    return escape(w, text, true);
}

static const char *literal(writer *w, const char *text) {
    return escape(w, text, false);
}

/* A bar ends a cell even inside a code span, so a cell that has one gets no spans. */
static const char *cell(writer *w, const char *text) {
    return escape(w, text, !strchr(text, '|'));
}

/* A run of backticks that is longer than any in `text`. */
static const char *fence_for(writer *w, const char *text, size_t shortest) {
    size_t length = shortest;
    for (const char *at = strchr(text, '`'); at; at = strchr(at + strspn(at, "`"), '`'))
        if (strspn(at, "`") >= length)
            length = strspn(at, "`") + 1;
    return memset(sc_arena_alloc(w->arena, length + 1, 1), '`', length);
}

static const char *code_span(writer *w, const char *raw) {
    const char *text = one_line(w, raw), *fence = fence_for(w, text, 1), *space = fence[1] ? " " : "";
    return *text ? sc_format(w->arena, "%s%s%s%s%s", fence, space, text, space, fence) : "";
}

static void write_code(writer *w, const sc_block *block) {
    const char *text = sc_path_hide_home(w->arena, sc_printable_lines(w->arena, block->text));
    const char *fence = fence_for(w, text, 3);
    sc_text_format(&w->out, "\n%s%s\n%s%s%s\n", fence, block->language, text, sc_ends_with(text, "\n") ? "" : "\n",
                   fence);
}

static void write_table(writer *w, const sc_block *table) {
    sc_text_add(&w->out, "\n");
    for (size_t row = 0; row < table->cells.count / table->columns; row++) {
        for (size_t column = 0; column < table->columns; column++) {
            const char *text = sc_block_cell(table, row, column);
            bool is_code = row && sc_block_column_is_code(table, column);
            sc_text_format(&w->out, "| %s ",
                           !is_code            ? cell(w, text)
                           : strchr(text, '|') ? literal(w, text)
                                               : code_span(w, text));
        }
        sc_text_add(&w->out, "|\n");
        for (size_t column = 0; row == 0 && column < table->columns; column++)
            sc_text_add(&w->out, sc_block_column_is_right(table, column) ? "|--:" : "|---");
        sc_text_add(&w->out, row == 0 ? "|\n" : "");
    }
}

static void write_place(writer *w, const sc_place *place) {
    const char *detail = sc_place_detail(w->arena, place);
    sc_text_format(&w->out, "- **At:** %s", code_span(w, sc_document_place(w->document, place)));
    if (*detail)
        sc_text_format(&w->out, " (%s)", literal(w, detail));
    if (place->source && *place->source)
        sc_text_format(&w->out, ": %s", code_span(w, place->source));
    sc_text_add(&w->out, "\n");
}

static void write_finding(writer *w, size_t number, const sc_finding *finding) {
    sc_text_format(&w->out, "\n### %zu. %s\n\n%s, %s, risk %s\n\n", number, prose(w, finding->title),
                   code_span(w, finding->id), sc_finding_weight(w->arena, finding), sc_risk_name(finding->risk));
    SC_EACH (place, &finding->where)
        write_place(w, place);
    const char *parts[][2] = {{"Evidence", finding->evidence},
                              {"Change", finding->suggestion},
                              {"Expected", finding->expected_effect},
                              {"Risk", finding->risk_note}};
    for (size_t i = 0; i < SC_COUNT(parts); i++)
        if (parts[i][1] && *parts[i][1])
            sc_text_format(&w->out, "- **%s:** %s\n", parts[i][0], prose(w, parts[i][1]));
}

static void write_findings(writer *w, const sc_block *block) {
    if (!sc_block_follows_heading(w->document, block))
        sc_text_add(&w->out, "\n## Findings\n");
    if (!block->findings.count)
        sc_text_add(&w->out, "\nNone.\n");
    for (size_t i = 0; i < block->findings.count; i++)
        write_finding(w, i + 1, &block->findings.items[i]);
}

static void write_shares(writer *w, const sc_block *block) {
    sc_text_format(&w->out, "\n| %s | share | |\n|---|--:|--:|\n", cell(w, block->text));
    SC_EACH (share, &block->shares)
        sc_text_format(&w->out, "| %s | %s | %s |\n", literal(w, share->name), sc_say_share(w->arena, share->share),
                       literal(w, share->detail));
}

static void write_block(writer *w, const sc_block *block) {
    switch (block->kind) {
    case SC_BLOCK_VERDICT:
        sc_text_format(&w->out, "\n**%s**\n", prose(w, block->text));
        break;
    case SC_BLOCK_HEADING:
        sc_text_format(&w->out, "\n## %s\n", prose(w, block->text));
        break;
    case SC_BLOCK_PARAGRAPH:
        sc_text_format(&w->out, "\n%s\n", prose(w, block->text));
        break;
    case SC_BLOCK_FACTS:
        for (size_t i = 0; i < block->cells.count; i += 2)
            sc_text_format(&w->out, "%s- **%s:** %s\n", i ? "" : "\n", literal(w, block->cells.items[i]),
                           prose(w, block->cells.items[i + 1]));
        break;
    case SC_BLOCK_LIST:
        for (size_t i = 0; i < block->cells.count; i++)
            sc_text_format(&w->out, "%s- %s\n", i ? "" : "\n", prose(w, block->cells.items[i]));
        break;
    case SC_BLOCK_TABLE:
    case SC_BLOCK_ESTIMATES:
        write_table(w, block);
        break;
    case SC_BLOCK_CODE:
        write_code(w, block);
        break;
    case SC_BLOCK_FINDINGS:
        write_findings(w, block);
        break;
    case SC_BLOCK_SHARES:
        write_shares(w, block);
        break;
    case SC_BLOCK_PLOT:
    case SC_BLOCK_FLAME:
    case SC_BLOCK_TREE:
        break;
    }
}

const char *sc_document_markdown(const sc_document *document) {
    writer w = {.document = document, .arena = document->arena, .out = {.arena = document->arena}};
    sc_text_format(&w.out, "# %s\n", literal(&w, document->title));
    SC_EACH (block, &document->blocks)
        if (block->audience != SC_SHOW_IN_TERMINAL)
            write_block(&w, block);
    return sc_text_string(&w.out);
}
