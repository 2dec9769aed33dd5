/* A document as one self-contained web page. */
#include "document/blocks.h"

const char *sc_document_html(const sc_document *document) {
    sc_text out = {.arena = document->arena};
    sc_text_add(&out, "<!DOCTYPE html>\n<meta charset=\"utf-8\">\n<title>stepscope</title>\n<pre>");
    for (const char *at = sc_document_markdown(document); *at; at++) {
        if (*at == '<' || *at == '&')
            sc_text_add(&out, *at == '<' ? "&lt;" : "&amp;");
        else
            sc_text_add_bytes(&out, at, 1);
    }
    sc_text_add(&out, "</pre>\n");
    return sc_text_string(&out);
}
