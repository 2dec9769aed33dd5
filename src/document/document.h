/* A result as people read it: a list of blocks that the text, Markdown and HTML writers each render.
 *
 * Every string is plain text, and is escaped by the writer. Strings and arrays are borrowed: they must live as long as
 * the document's arena. In prose, `backticks` may be shown as code. */
#ifndef SC_DOCUMENT_DOCUMENT_H
#define SC_DOCUMENT_DOCUMENT_H

#include "document/content.h"

/* `folder` is the command's directory, and may be NULL: places below it are shown as relative paths. */
sc_document *sc_document_new(sc_arena *arena, const char *title, const char *folder);

/* Applies to the blocks added after it. At first, SC_SHOW_EVERYWHERE. */
void sc_document_show(sc_document *document, sc_audience audience);

/* The answer in a sentence or two. Add it first. */
void sc_document_verdict(sc_document *document, sc_tone tone, const char *text);

void sc_document_heading(sc_document *document, const char *text);
void sc_document_paragraph(sc_document *document, const char *text);

/* "name: value". Neighbouring facts form one block. */
void sc_document_fact(sc_document *document, const char *name, const char *value);

/* Bullets in files; in the terminal, each is a line that starts with "`prefix`: ". */
void sc_document_list(sc_document *document, const char *prefix, const sc_strings *items);

/* A heading that starts with '>' marks a right-aligned column, and one that starts with '$' a column of source code.
 * Each row has `columns` cells; arrays are copied. */
void sc_document_table(sc_document *document, const char *const *headings, size_t columns);
void sc_document_row(sc_document *document, const char *const *cells);

/* `language` is "diff", "sh" or "text". */
void sc_document_code(sc_document *document, const char *language, const char *text);

/* The terminal spells out the first few findings and lists the rest by name. */
void sc_document_findings(sc_document *document, const sc_findings *findings);

/* Parts of one whole, such as phases. `name` labels the terminal's line. */
void sc_document_shares(sc_document *document, const char *name, const sc_share *shares, size_t count);

/* These are pictures. Only HTML draws plots, flame graphs and trees; estimates are a table elsewhere. */
void sc_document_plot(sc_document *document, const sc_plot *plot);
void sc_document_estimates(sc_document *document, const char *title, double reference, const sc_estimate *estimates,
                           size_t count);
void sc_document_flame(sc_document *document, const char *title, const sc_flame_node *nodes, size_t count);
void sc_document_tree(sc_document *document, const sc_tree *tree);

/* `columns` is the terminal's width, or 0 for no wrapping. */
const char *sc_document_text(const sc_document *document, int columns, bool colour);

/* Both write the home folder as "~". */
const char *sc_document_markdown(const sc_document *document);
const char *sc_document_html(const sc_document *document);

/* The same page in a frame, for a notebook, whose own page its styles must not reach. */
const char *sc_document_html_framed(const sc_document *document);

#endif
