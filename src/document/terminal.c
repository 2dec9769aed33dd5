/* A document as one screen of terminal text. Lines start with a fixed word, so that scripts can pick them out. */
#include <math.h>
#include <string.h>

#include "document/blocks.h"
#include "document/document.h"
#include "document/printable.h"

enum { FINDINGS_IN_FULL = 2, PLACES_SHOWN = 2, WIDEST_BAR = 60 };

#define BOLD "1"
#define DIM "2"

typedef struct {
    const sc_document *document;
    sc_arena *arena;
    sc_text out;
    size_t columns; /* 0 for no wrapping */
    bool colour;
    size_t column, indent; /* where the line has got to, and where it goes on when wrapped */
    bool after_word;
} writer;

static size_t width_of(const char *text) {
    return sc_printable_width(text, strlen(text));
}

static void pad(writer *w, size_t spaces) {
    sc_text_format(&w->out, "%*s", (int)spaces, "");
    w->column += spaces;
}

static void end_line(writer *w) {
    while (w->out.length && w->out.bytes[w->out.length - 1] == ' ')
        w->out.length--;
    sc_text_add(&w->out, "\n");
    w->column = 0;
    w->after_word = false;
}

static void start_line(writer *w, size_t margin, size_t indent) {
    pad(w, margin);
    w->indent = indent;
}

/* Adds printable text as it is. `style` is an SGR parameter, or NULL. */
static void put(writer *w, const char *style, const char *text) {
    if (style && w->colour)
        sc_text_format(&w->out, "\033[%sm%s\033[0m", style, text);
    else
        sc_text_add(&w->out, text);
    w->column += width_of(text);
}

/* Goes to the next line if `width` more columns do not fit on this one; otherwise leaves `gap` after the last word. */
static void make_room(writer *w, size_t gap, size_t width) {
    if (w->after_word && w->columns && w->column + gap + width > w->columns && w->indent + width <= w->columns) {
        end_line(w);
        pad(w, w->indent);
    } else if (w->after_word) {
        pad(w, gap);
    }
    w->after_word = true;
}

static void put_word(writer *w, const char *style, const char *word) {
    make_room(w, 1, width_of(word));
    put(w, style, word);
}

/* Wraps between words. A code span is one word, so that a command can be copied. */
static void put_prose(writer *w, const char *style, const char *prose) {
    const char *at = sc_printable(w->arena, prose);
    if (!w->columns) {
        put_word(w, style, at);
        return;
    }
    for (size_t gap = 1; *at; gap = strspn(at, " "), at += gap) {
        size_t length = 0;
        while (at[length] && at[length] != ' ') {
            size_t span = sc_code_span_length(at + length);
            length += span ? span : 1;
        }
        make_room(w, gap, sc_printable_width(at, length));
        put(w, style, sc_copy_bytes(w->arena, at, length));
        at += length;
    }
}

/* Cuts `text` to what is left of the line, unless too little is left to be of use. */
static void put_cut(writer *w, const char *style, const char *text) {
    text = sc_printable(w->arena, text);
    if (w->columns)
        text = sc_printable_fit(w->arena, text, w->columns > w->column + 20 ? w->columns - w->column - 1 : 20);
    put_word(w, style, text);
}

static void start_labelled(writer *w, size_t margin, const char *label) {
    start_line(w, margin, margin + 2);
    put_word(w, margin ? DIM : BOLD, sc_format(w->arena, "%s:", sc_printable(w->arena, label)));
}

static void write_labelled(writer *w, size_t margin, const char *label, const char *prose) {
    start_labelled(w, margin, label);
    put_prose(w, NULL, prose);
    end_line(w);
}

static void write_prose(writer *w, const char *style, const char *prose) {
    start_line(w, 0, 0);
    put_prose(w, style, prose);
    end_line(w);
}

static void write_table(writer *w, const sc_block *table) {
    size_t rows = table->cells.count / table->columns;
    size_t *widths = SC_NEW_ARRAY(w->arena, size_t, table->columns);
    const char **cells = SC_NEW_ARRAY(w->arena, const char *, table->cells.count);
    for (size_t i = 0; i < table->cells.count; i++) {
        size_t column = i % table->columns;
        cells[i] = sc_printable(w->arena, sc_block_cell(table, i / table->columns, column));
        if (width_of(cells[i]) > widths[column])
            widths[column] = width_of(cells[i]);
    }
    for (size_t row = 0; row < rows; row++) {
        for (size_t column = 0; column < table->columns; column++) {
            const char *cell = cells[row * table->columns + column];
            size_t spare = widths[column] - width_of(cell);
            bool right = sc_block_column_is_right(table, column);
            pad(w, 2 + (right ? spare : 0));
            put(w, row ? NULL : DIM, cell);
            pad(w, right ? 0 : spare);
        }
        end_line(w);
    }
}

static void write_code(writer *w, const sc_block *block) {
    bool is_diff = sc_equal(block->language, "diff");
    sc_strings lines = sc_split(w->arena, sc_printable_lines(w->arena, block->text), '\n');
    SC_EACH (line, &lines) {
        pad(w, 2);
        put(w, !is_diff ? NULL : **line == '+' ? "32" : **line == '-' ? "31" : **line == '@' ? DIM : NULL, *line);
        end_line(w);
    }
}

static void write_finding_title(writer *w, size_t number, const sc_finding *finding, bool in_full) {
    const char *weight = sc_finding_weight(w->arena, finding);
    const char *note = sc_format(w->arena, "(%s, risk %s)", weight, sc_risk_name(finding->risk));
    start_line(w, 2, 5);
    put_word(w, NULL, sc_format(w->arena, "%zu.", number));
    put_word(w, "36", sc_format(w->arena, "[%s]", sc_printable(w->arena, finding->id)));
    put_prose(w, in_full ? BOLD : NULL, finding->title);
    put_word(w, DIM, note);
    if (!in_full && finding->where.count)
        put_word(w, "36", sc_printable(w->arena, sc_document_place(w->document, finding->where.items)));
    end_line(w);
}

static void write_finding_body(writer *w, const sc_finding *finding) {
    for (size_t i = 0; i < finding->where.count && i < PLACES_SHOWN; i++) {
        const sc_place *place = &finding->where.items[i];
        start_labelled(w, 5, "at");
        put_word(w, "36", sc_printable(w->arena, sc_document_place(w->document, place)));
        if (place->source) {
            pad(w, 1);
            put_cut(w, NULL, place->source);
        }
        end_line(w);
    }
    const char *parts[][2] = {
        {"evidence", finding->evidence}, {"change", finding->suggestion}, {"expected", finding->expected_effect}};
    for (size_t i = 0; i < SC_COUNT(parts); i++)
        if (parts[i][1] && *parts[i][1])
            write_labelled(w, 5, parts[i][0], parts[i][1]);
}

static void write_findings(writer *w, const sc_findings *findings) {
    write_labelled(w, 0, "findings", findings->count ? "" : "none");
    for (size_t i = 0; i < findings->count; i++) {
        write_finding_title(w, i + 1, &findings->items[i], i < FINDINGS_IN_FULL);
        if (i < FINDINGS_IN_FULL)
            write_finding_body(w, &findings->items[i]);
    }
}

static const char *share_style(const sc_share *share) {
    static const char *const styles[] = {"33", "34", "35", "32", "36", "31", "93", "94", "95", "92", "96", "91"};
    return sc_equal(share->name, "idle") ? "90" : styles[share->colour % SC_COUNT(styles)];
}

static void write_bar(writer *w, const sc_block *block) {
    size_t width = w->columns > WIDEST_BAR + 2 ? WIDEST_BAR : w->columns - 2, drawn = 0;
    double sum = 0;
    pad(w, 2);
    SC_EACH (share, &block->shares) {
        sum += share->share;
        if (share->share < SC_SMALLEST_SHARE)
            continue;
        sc_text piece = {.arena = w->arena};
        for (size_t end = (size_t)lround(fmin(sum, 1) * (double)width); drawn < end; drawn++)
            sc_text_add(&piece, "\xE2\x96\x88");
        put(w, share_style(share), sc_text_string(&piece));
    }
    end_line(w);
}

static void write_shares(writer *w, const sc_block *block) {
    const sc_share *last = NULL;
    SC_EACH (share, &block->shares)
        last = share->share >= SC_SMALLEST_SHARE ? share : last;
    start_labelled(w, 0, block->text);
    SC_EACH (share, &block->shares)
        if (share->share >= SC_SMALLEST_SHARE)
            put_word(w, share_style(share),
                     sc_format(w->arena, "%s %s%s", sc_printable(w->arena, share->name),
                               sc_say_share(w->arena, share->share), share == last ? "" : ","));
    end_line(w);
    if (w->colour && w->columns > 2)
        write_bar(w, block);
}

static void write_block(writer *w, const sc_block *block) {
    static const char *const tones[] = {
        [SC_TONE_NEUTRAL] = BOLD, [SC_TONE_GOOD] = "1;32", [SC_TONE_WARNING] = "1;33", [SC_TONE_BAD] = "1;31"};
    switch (block->kind) {
    case SC_BLOCK_VERDICT:
        write_prose(w, tones[block->tone], block->text);
        end_line(w);
        break;
    case SC_BLOCK_HEADING:
        if (w->out.length && !sc_ends_with(w->out.bytes, "\n\n"))
            end_line(w);
        write_prose(w, BOLD, block->text);
        break;
    case SC_BLOCK_PARAGRAPH:
        write_prose(w, NULL, block->text);
        break;
    case SC_BLOCK_FACTS:
        for (size_t i = 0; i < block->cells.count; i += 2)
            write_labelled(w, 0, block->cells.items[i], block->cells.items[i + 1]);
        break;
    case SC_BLOCK_LIST:
        SC_EACH (item, &block->cells)
            write_labelled(w, 0, block->text, *item);
        break;
    case SC_BLOCK_TABLE:
    case SC_BLOCK_ESTIMATES:
        write_table(w, block);
        break;
    case SC_BLOCK_CODE:
        write_code(w, block);
        break;
    case SC_BLOCK_FINDINGS:
        write_findings(w, &block->findings);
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

const char *sc_document_text(const sc_document *document, int columns, bool colour) {
    writer w = {.document = document,
                .arena = document->arena,
                .out = {.arena = document->arena},
                .columns = columns > 0 ? (size_t)columns : 0,
                .colour = colour};
    SC_EACH (block, &document->blocks)
        if (block->audience != SC_SHOW_IN_FILES)
            write_block(&w, block);
    return sc_text_string(&w.out);
}
