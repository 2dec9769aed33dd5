#include "bundle/analysis.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "document/csv.h"

enum { MAX_WARNINGS = 100 };

sc_analysis sc_analysis_start(sc_arena *arena, const char *kind, const char *title, const sc_table *tables,
                              size_t count) {
    sc_analysis analysis = {sc_result_new(arena, kind, title, NULL)};
    for (size_t i = 0; i < count; i++) {
        sc_table *table = SC_PUSH(arena, &analysis.tables);
        *table = tables[i];
        table->parent = analysis.result.json;
    }
    return analysis;
}

void sc_analysis_warn(sc_analysis *analysis, const sc_strings *warnings) {
    SC_EACH (warning, warnings)
        sc_strings_add_once(analysis->result.json.arena, &analysis->warnings,
                            analysis->warnings.count < MAX_WARNINGS ? *warning : "Any further warnings are left out.");
}

void sc_analysis_limit(sc_analysis *analysis, const char *limit) {
    sc_strings_add_once(analysis->result.json.arena, &analysis->limits, limit);
}

void sc_analysis_finish(sc_analysis *analysis) {
    sc_document *document = analysis->result.document;
    SC_EACH (table, &analysis->tables)
        sc_table_show(table, document);
    sc_json_add_strings(analysis->result.json, "warnings", &analysis->warnings);
    sc_json_add_strings(analysis->result.json, "limits", &analysis->limits);
    if (analysis->warnings.count || analysis->limits.count) {
        sc_document_show(document, SC_SHOW_IN_FILES);
        sc_document_heading(document, "Warnings and limits");
        sc_document_show(document, SC_SHOW_EVERYWHERE);
    }
    sc_document_list(document, "Warning", &analysis->warnings);
    sc_document_list(document, "Limit", &analysis->limits);
}

sc_status sc_analysis_check_folder(sc_arena *arena, const char *folder, bool overwrite, sc_error *err) {
    if (!overwrite && sc_file_list(arena, folder).count)
        return sc_fail(err, SC_ERR_USAGE, "%s is not empty; name another folder, or ask to overwrite its report",
                       folder);
    return SC_OK;
}

sc_status sc_analysis_write(const sc_analysis *analysis, const char *folder, bool overwrite, sc_strings *written,
                            sc_error *err) {
    sc_result result = analysis->result;
    sc_arena *arena = result.json.arena;
    sc_status status = sc_analysis_check_folder(arena, folder, overwrite, err);
    if (status != SC_OK || (status = sc_file_make_folders(folder, err)) != SC_OK)
        return status;
    sc_csv_tables files = {0};
    SC_EACH (table, &analysis->tables) {
        const char *file = sc_format(arena, "%s.csv", table->key);
        if (!table->lacks_csv && table->rows.count)
            *SC_PUSH(arena, &files) = (sc_csv_table){file, sc_table_csv(table)};
        else if (!table->lacks_csv) /* an earlier report's table would pass for this one's */
            unlink(sc_path_join(arena, folder, file));
    }
    *SC_PUSH(arena, &files) = (sc_csv_table){"report.txt", sc_document_text(result.document, 0, false)};
    *SC_PUSH(arena, &files) = (sc_csv_table){"report.html", sc_document_html(result.document)};
    *SC_PUSH(arena, &files) = (sc_csv_table){"report.json", sc_format(arena, "%s\n", sc_json_write(result.json, true))};
    *written = (sc_strings){0};
    SC_EACH (file, &files) {
        const char *path = sc_path_join(arena, folder, file->heading);
        if ((status = sc_file_write(path, file->text, strlen(file->text), err)) != SC_OK)
            return status;
        *SC_PUSH(arena, written) = path;
    }
    return SC_OK;
}
