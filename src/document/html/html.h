/* What the parts of the HTML writer share. Private to this folder. */
#ifndef SC_DOCUMENT_HTML_HTML_H
#define SC_DOCUMENT_HTML_HTML_H

#include "document/blocks.h"

enum { SC_HTML_COLOURS = 11 }; /* the classes c0 to c10 */

/* Any text, safe as content or as a quoted attribute, with the home folder as "~". */
const char *sc_html_escape(sc_arena *arena, const char *text);

/* The same as content only, with `backticks` shown as code. */
const char *sc_html_prose(sc_arena *arena, const char *text);

extern const char sc_html_style[];

void sc_html_shares(sc_text *out, const sc_block *block);
void sc_html_estimates(sc_text *out, const sc_block *block);
void sc_html_plot(sc_text *out, const sc_plot *plot);
void sc_html_tree(sc_text *out, const sc_block *block);
void sc_html_flame(sc_text *out, const sc_document *document, const sc_block *block);

#endif
