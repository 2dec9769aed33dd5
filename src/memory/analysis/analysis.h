/* The allocator analyses, as both the commands and the Python API call them.
 *
 * An analysis fills named tables of flat rows in its JSON. The document that people read and the CSV files are both
 * made from those tables, so the three cannot disagree. */
#ifndef SC_MEMORY_ANALYSIS_ANALYSIS_H
#define SC_MEMORY_ANALYSIS_ANALYSIS_H

#include "document/document.h"

typedef struct {
    sc_arena *arena;
    yyjson_val *arguments;
    sc_json json;
    sc_json tags; /* the columns that each new row starts with, such as a rank */
    sc_document *document;
    sc_strings warnings, limits;
    size_t rows;
    size_t frame_bytes; /* about how much of the JSON is stacks */
    sc_error *err;
    const char *missing; /* after a failure for want of evidence, its kind: see sc_analysis_run */
} sc_analysis;

/* `name` is a command's second word. `arguments` has that command's options; in place of a path there may be an object,
 * as sc_memory_run_open takes, and for a group an array of them.
 *
 * Evidence that was asked for and is not there is an error, never a partial answer. `out->missing` is then "disabled",
 * "boundary_unavailable", "truncated", "invalid_boundary_order" or "contradiction". */
SC_MUST_USE sc_status sc_analysis_run(sc_arena *arena, const char *name, yyjson_val *arguments, sc_analysis *out,
                                      sc_error *err);

/* Writes report.txt, report.json, report.html and a CSV file for each table. A folder that is not empty needs
 * `overwrite`, which replaces or removes only files of those names. Gives the paths. */
SC_MUST_USE sc_status sc_analysis_write(const sc_analysis *analysis, const char *folder, bool overwrite,
                                        sc_strings *written, sc_error *err);

#endif
