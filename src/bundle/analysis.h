/* What an analysis of bundles comes to, whether they hold tensors or allocator states. */
#ifndef SC_BUNDLE_ANALYSIS_H
#define SC_BUNDLE_ANALYSIS_H

#include "bundle/table.h"

typedef struct {
    sc_result result;
    SC_VECTOR(sc_table) tables; /* every one that an analysis of its family can have */
    sc_strings warnings, limits;
    bool differs;        /* it compared tensors, and they did not all match */
    const char *missing; /* after a failure for want of evidence, its kind: see sc_memory_analyse */
} sc_analysis;

/* Copies `tables`, which start without rows. */
sc_analysis sc_analysis_start(sc_arena *arena, const char *kind, const char *title, const sc_table *tables,
                              size_t count);

/* Both leave out repeats. */
void sc_analysis_warn(sc_analysis *analysis, const sc_strings *warnings);
void sc_analysis_limit(sc_analysis *analysis, const char *limit);

/* Ends the result with its tables, warnings and limits. */
void sc_analysis_finish(sc_analysis *analysis);

/* SC_ERR_USAGE for a folder that is not empty, unless `overwrite`. For refusing before long work. */
SC_MUST_USE sc_status sc_analysis_check_folder(sc_arena *arena, const char *folder, bool overwrite, sc_error *err);

/* Writes report.txt, report.json, report.html and KEY.csv for each table; for one without rows, an earlier KEY.csv is
 * removed. No other file is touched. Gives the paths. */
SC_MUST_USE sc_status sc_analysis_write(const sc_analysis *analysis, const char *folder, bool overwrite,
                                        sc_strings *written, sc_error *err);

#endif
