/* An analysis of bundles, written to a folder. */
#ifndef SC_BUNDLE_REPORT_H
#define SC_BUNDLE_REPORT_H

#include "base/json.h"
#include "document/document.h"

/* SC_ERR_USAGE for a folder that is not empty, unless `overwrite`. For refusing before long work. */
SC_MUST_USE sc_status sc_report_check_folder(sc_arena *arena, const char *folder, bool overwrite, sc_error *err);

/* Writes report.txt, report.json and report.html. `tables` has a member for every table that such a report can have:
 * its rows, which are objects, go to NAME.csv, and without rows an earlier NAME.csv is removed. No
 * other file is touched. Gives the paths. */
SC_MUST_USE sc_status sc_report_write(sc_json json, const sc_document *document, yyjson_val *tables, const char *folder,
                                      bool overwrite, sc_strings *written, sc_error *err);

#endif
