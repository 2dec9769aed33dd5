/* A document as one self-contained web page.
 *
 * It has no script, and its content security policy allows none and no request, so it is safe to open whatever the
 * training run put into it. Pictures are laid out in percentages with their words as ordinary text, so they fit any
 * width without shrinking the type. */
#include "document/html/html.h"

#include <string.h>

#include "base/file.h"
#include "document/document.h"
#include "document/printable.h"

static void add_escaped(sc_text *out, const char *text, size_t length) {
    for (const char *at = text; at < text + length; at++) {
        if (strchr("&<>\"'", *at))
            sc_text_format(out, "&#%d;", *at);
        else
            sc_text_add_bytes(out, at, 1);
    }
}

static const char *presentable(sc_arena *arena, const char *text) {
    return sc_path_hide_home(arena, sc_printable_lines(arena, text));
}

const char *sc_html_escape(sc_arena *arena, const char *text) {
    sc_text out = {.arena = arena};
    text = presentable(arena, text);
    add_escaped(&out, text, strlen(text));
    return sc_text_string(&out);
}

const char *sc_html_prose(sc_arena *arena, const char *text) {
    sc_text out = {.arena = arena};
    for (const char *at = presentable(arena, text); *at;) {
        size_t span = sc_code_span_length(at);
        if (span) {
            sc_text_add(&out, "<code>");
            add_escaped(&out, at + 1, span - 2);
            sc_text_add(&out, "</code>");
        } else {
            add_escaped(&out, at, 1);
        }
        at += span ? span : 1;
    }
    return sc_text_string(&out);
}

static void write_fact(sc_text *out, const char *name, const char *value) {
    sc_text_format(out, "<dt>%s</dt><dd>%s</dd>\n", sc_html_escape(out->arena, name), sc_html_prose(out->arena, value));
}

static const char *cell(sc_arena *arena, const sc_block *table, size_t row, size_t column) {
    const char *text = sc_block_cell(table, row, column);
    bool is_code = row && sc_block_column_is_code(table, column);
    return is_code ? sc_format(arena, "<code>%s</code>", sc_html_escape(arena, text)) : sc_html_prose(arena, text);
}

static void write_table(sc_text *out, const sc_block *table) {
    sc_text_add(out, "<div class=\"scroll\"><table>\n");
    for (size_t row = 0; row < table->cells.count / table->columns; row++) {
        const char *tag = row ? "td" : "th";
        sc_text_add(out, "<tr>");
        for (size_t column = 0; column < table->columns; column++)
            sc_text_format(out, "<%s%s>%s</%s>", tag, sc_block_column_is_right(table, column) ? " class=\"right\"" : "",
                           cell(out->arena, table, row, column), tag);
        sc_text_add(out, "</tr>\n");
    }
    sc_text_add(out, "</table></div>\n");
}

static const char *diff_class(const char *line) {
    if (sc_starts_with(line, "+++ ") || sc_starts_with(line, "--- ") || line[0] == '@')
        return "dim";
    return line[0] == '+' ? "added" : line[0] == '-' ? "removed" : "same";
}

static void write_code(sc_text *out, const sc_block *block) {
    const char *text = sc_html_escape(out->arena, block->text);
    if (!sc_equal(block->language, "diff")) {
        sc_text_format(out, "<pre><code>%s</code></pre>\n", text);
        return;
    }
    sc_strings lines = sc_split(out->arena, text, '\n');
    sc_text_add(out, "<pre class=\"diff\"><code>");
    SC_EACH (line, &lines)
        sc_text_format(out, "<span class=\"%s\">%s\n</span>", diff_class(*line), *line);
    sc_text_add(out, "</code></pre>\n");
}

static void write_place(sc_text *out, const sc_document *document, const sc_place *place) {
    sc_arena *arena = out->arena;
    sc_text_format(out, "<div class=\"place\"><div><b>%s</b> <span class=\"dim\">%s</span></div>",
                   sc_html_escape(arena, sc_document_place(document, place)),
                   sc_html_escape(arena, sc_place_detail(arena, place)));
    if (place->source)
        sc_text_format(out, "<code>%s</code>", sc_html_escape(arena, place->source));
    sc_text_add(out, "</div>\n");
}

static void write_finding(sc_text *out, const sc_document *document, size_t number, const sc_finding *finding) {
    sc_arena *arena = out->arena;
    const char *risk = sc_risk_name(finding->risk);
    sc_text_format(out, "<article class=\"%s\">\n<h3>%zu. %s</h3>\n", sc_basis_name(finding->basis), number,
                   sc_html_prose(arena, finding->title));
    sc_text_format(out,
                   "<p class=\"tags\"><span class=\"weight\">%s</span> <span class=\"risk-%s\">risk: %s</span> "
                   "<code>%s</code></p>\n",
                   sc_finding_weight(arena, finding), risk, risk, sc_html_escape(arena, finding->id));
    SC_EACH (place, &finding->where)
        write_place(out, document, place);
    const char *parts[][2] = {{"evidence", finding->evidence},
                              {"change", finding->suggestion},
                              {"expected", finding->expected_effect},
                              {"risk", finding->risk_note}};
    sc_text_add(out, "<dl>\n");
    for (size_t i = 0; i < SC_COUNT(parts); i++)
        if (parts[i][1] && *parts[i][1])
            write_fact(out, parts[i][0], parts[i][1]);
    sc_text_add(out, "</dl>\n</article>\n");
}

static void write_findings(sc_text *out, const sc_document *document, const sc_block *block) {
    if (!sc_block_follows_heading(document, block))
        sc_text_add(out, "<h2>Findings</h2>\n");
    if (!block->findings.count)
        sc_text_add(out, "<p>None.</p>\n");
    for (size_t i = 0; i < block->findings.count; i++)
        write_finding(out, document, i + 1, &block->findings.items[i]);
}

static void write_block(sc_text *out, const sc_document *document, const sc_block *block) {
    static const char *const tones[] = {
        [SC_TONE_NEUTRAL] = "neutral", [SC_TONE_GOOD] = "good", [SC_TONE_WARNING] = "warning", [SC_TONE_BAD] = "bad"};
    switch (block->kind) {
    case SC_BLOCK_VERDICT:
        sc_text_format(out, "<p class=\"verdict %s\">%s</p>\n", tones[block->tone],
                       sc_html_prose(out->arena, block->text));
        break;
    case SC_BLOCK_HEADING:
        sc_text_format(out, "<h2>%s</h2>\n", sc_html_prose(out->arena, block->text));
        break;
    case SC_BLOCK_PARAGRAPH:
        sc_text_format(out, "<p>%s</p>\n", sc_html_prose(out->arena, block->text));
        break;
    case SC_BLOCK_FACTS:
        sc_text_add(out, "<dl>\n");
        for (size_t i = 0; i < block->cells.count; i += 2)
            write_fact(out, block->cells.items[i], block->cells.items[i + 1]);
        sc_text_add(out, "</dl>\n");
        break;
    case SC_BLOCK_LIST:
        sc_text_add(out, "<ul>\n");
        SC_EACH (item, &block->cells)
            sc_text_format(out, "<li>%s</li>\n", sc_html_prose(out->arena, *item));
        sc_text_add(out, "</ul>\n");
        break;
    case SC_BLOCK_TABLE:
        write_table(out, block);
        break;
    case SC_BLOCK_CODE:
        write_code(out, block);
        break;
    case SC_BLOCK_FINDINGS:
        write_findings(out, document, block);
        break;
    case SC_BLOCK_SHARES:
        sc_html_shares(out, block);
        break;
    case SC_BLOCK_PLOT:
        sc_html_plot(out, &block->plot);
        break;
    case SC_BLOCK_ESTIMATES:
        sc_html_estimates(out, block);
        break;
    case SC_BLOCK_TREE:
        sc_html_tree(out, block);
        break;
    case SC_BLOCK_FLAME:
        sc_html_flame(out, document, block);
        break;
    }
}

const char *sc_document_html(const sc_document *document) {
    sc_text out = {.arena = document->arena};
    const char *title = sc_html_escape(out.arena, document->title);
    sc_text_format(
        &out,
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
        "<title>%s</title>\n<style>\n%s</style>\n</head>\n<body>\n<main>\n<h1>%s</h1>\n",
        title, sc_html_style, title);
    SC_EACH (block, &document->blocks)
        if (block->audience != SC_SHOW_IN_TERMINAL)
            write_block(&out, document, block);
    sc_text_add(&out, "<footer>Written by stepscope " SC_VERSION "</footer>\n</main>\n</body>\n</html>\n");
    return sc_text_string(&out);
}

/* Jupyter drops the frame from a notebook that it does not trust, and keeps the line above it. */
const char *sc_document_html_framed(const sc_document *document) {
    sc_arena *arena = document->arena;
    const char *verdict = document->title, *line = "";
    SC_EACH (block, &document->blocks) {
        verdict = block->kind == SC_BLOCK_VERDICT ? block->text : verdict;
        const sc_finding *first =
            block->kind == SC_BLOCK_FINDINGS && block->findings.count ? block->findings.items : NULL;
        if (first && first->where.count && first->where.items->source &&
            sc_contains(verdict, sc_place_say(arena, first->where.items)))
            line = sc_format(arena, " <code>%s</code>", sc_html_escape(arena, first->where.items->source));
    }
    return sc_format(
        arena,
        "<details open><summary>%s%s</summary>\n<iframe sandbox title=\"%s\" style=\"width: 100%%; height: "
        "640px; border: 1px solid #8884; border-radius: 6px; resize: vertical; box-sizing: border-box\" "
        "srcdoc=\"%s\"></iframe>\n</details>\n",
        sc_html_prose(arena, verdict), line, sc_html_escape(arena, document->title),
        sc_html_escape(arena, sc_document_html(document)));
}
