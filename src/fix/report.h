/* The answer of `fix`, from its run directory. */
#ifndef SC_FIX_REPORT_H
#define SC_FIX_REPORT_H

#include "document/document.h"

typedef struct {
    sc_json json;
    sc_document *document;
    bool command_failed; /* unedited */
} sc_search_report;

SC_MUST_USE sc_status sc_search_report_load(sc_arena *arena, const char *folder, sc_search_report *out, sc_error *err);

#endif
