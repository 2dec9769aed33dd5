/* Changes to a document that another analysis has made, for one that builds on it. */
#ifndef SC_DOCUMENT_AMEND_H
#define SC_DOCUMENT_AMEND_H

#include "document/document.h"

/* Gives every fact of that name another value. */
void sc_document_restate(sc_document *document, const char *name, const char *value);

typedef enum {
    SC_AFTER_OPENING,  /* the verdict and the facts, shares and code that follow it */
    SC_BEFORE_SECTIONS /* the first heading after the findings */
} sc_document_spot;

/* Puts the blocks of `part`, from the same arena, at that spot. */
void sc_document_insert(sc_document *document, sc_document_spot spot, const sc_document *part);

#endif
