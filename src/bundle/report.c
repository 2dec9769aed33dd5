#include "bundle/report.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "document/csv.h"

static const char *exact_cell(sc_arena *arena, yyjson_val *value) {
    if (!value || yyjson_is_null(value) || yyjson_is_str(value))
        return sc_json_string(value, "", "");
    char *text = yyjson_val_write(value, 0, NULL);
    const char *copy = sc_copy(arena, text ? text : "");
    free(text);
    return copy;
}

static void add_sheet(sc_arena *arena, sc_document *sheets, const char *name, yyjson_val *rows) {
    sc_strings keys = {0}, cells = {0};
    size_t i, n, j, m;
    yyjson_val *row, *key, *value;
    yyjson_arr_foreach (rows, i, n, row)
        yyjson_obj_foreach (row, j, m, key, value)
            sc_strings_add_once(arena, &keys, yyjson_get_str(key));
    if (!keys.count)
        return;
    SC_EACH (each, &keys) /* torch-cudagraph-debug's name for that column */
        *SC_PUSH(arena, &cells) = sc_equal(*each, "stack_frames") ? "stack_frames_json" : *each;
    sc_document_heading(sheets, name);
    sc_document_table(sheets, cells.items, cells.count);
    yyjson_arr_foreach (rows, i, n, row) {
        for (j = 0; j < cells.count; j++)
            cells.items[j] = exact_cell(arena, yyjson_obj_get(row, keys.items[j]));
        sc_document_row(sheets, cells.items);
    }
}

sc_status sc_report_check_folder(sc_arena *arena, const char *folder, bool overwrite, sc_error *err) {
    if (!overwrite && sc_file_list(arena, folder).count)
        return sc_fail(err, SC_ERR_USAGE, "%s is not empty; name another folder, or ask to overwrite its report",
                       folder);
    return SC_OK;
}

sc_status sc_report_write(sc_json json, const sc_document *document, yyjson_val *tables, const char *folder,
                          bool overwrite, sc_strings *written, sc_error *err) {
    sc_arena *arena = json.arena;
    sc_status status = sc_report_check_folder(arena, folder, overwrite, err);
    if (status != SC_OK || (status = sc_file_make_folders(folder, err)) != SC_OK)
        return status;
    sc_document *sheets = sc_document_new(arena, "", NULL);
    size_t i, n;
    yyjson_val *name, *rows;
    yyjson_obj_foreach (tables, i, n, name, rows) {
        const char *file = sc_format(arena, "%s.csv", yyjson_get_str(name));
        add_sheet(arena, sheets, file, rows);
        if (!yyjson_arr_size(rows)) /* an earlier report's table would pass for this one's */
            unlink(sc_path_join(arena, folder, file));
    }
    sc_csv_tables files = sc_document_csv(sheets);
    *SC_PUSH(arena, &files) = (sc_csv_table){"report.txt", sc_document_text(document, 0, false)};
    *SC_PUSH(arena, &files) = (sc_csv_table){"report.html", sc_document_html(document)};
    *SC_PUSH(arena, &files) = (sc_csv_table){"report.json", sc_format(arena, "%s\n", sc_json_write(json, true))};
    *written = (sc_strings){0};
    SC_EACH (file, &files) {
        const char *path = sc_path_join(arena, folder, file->heading);
        if ((status = sc_file_write(path, file->text, strlen(file->text), err)) != SC_OK)
            return status;
        *SC_PUSH(arena, written) = path;
    }
    return SC_OK;
}
