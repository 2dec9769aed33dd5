/* A document's tables, as RFC 4180 CSV. */
#ifndef SC_DOCUMENT_CSV_H
#define SC_DOCUMENT_CSV_H

#include "document/document.h"

typedef struct {
    const char *heading; /* the last one before the table, or else the document's title */
    const char *text;
} sc_csv_table;

typedef SC_VECTOR(sc_csv_table) sc_csv_tables;

/* A cell that a spreadsheet would take for a formula gets a leading apostrophe. Plain numbers do not. */
sc_csv_tables sc_document_csv(const sc_document *document);

#endif
