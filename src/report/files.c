#include "report/files.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"

sc_status sc_report_write_files(sc_result result, const char *folder, sc_error *err) {
    sc_arena *arena = result.json.arena;
    const char *markdown = sc_path_join(arena, folder, "report.md"), *html = sc_path_join(arena, folder, "report.html");
    const char *json = sc_path_join(arena, folder, "report.json");
    sc_json_add_string(result.json, "report", markdown);
    sc_json_add_string(result.json, "report_json", json);
    sc_json_add_string(result.json, "report_html", html);
    const char *const files[][2] = {
        {markdown, sc_document_markdown(result.document)},
        {html, sc_document_html(result.document)},
        {json, sc_format(arena, "%s\n", sc_path_hide_home(arena, sc_json_write(result.json, true)))},
    };
    for (size_t i = 0; i < SC_COUNT(files); i++) {
        sc_status status = sc_file_write(files[i][0], files[i][1], strlen(files[i][1]), err);
        if (status != SC_OK)
            return status;
    }
    const char *nearby = sc_path_below(html, sc_path_absolute(arena, "."));
    sc_document_show(result.document, SC_SHOW_IN_TERMINAL);
    sc_document_fact(result.document, "report", nearby ? nearby : html);
    return SC_OK;
}
