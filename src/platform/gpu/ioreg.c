#include "platform/gpu/ioreg.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

enum { LONGEST_TEXT_BYTES = 4 << 20, LONGEST_NAME = 96 };

/* A table prints as {"key"=1,"other"=2}. Returns -1 if the key is missing, or holds no number. */
static int64_t member(sc_arena *arena, const char *table, const char *key) {
    const char *label = sc_format(arena, "\"%s\"=", key), *at = strstr(table, label);
    if (!at || !isdigit((unsigned char)at[strlen(label)]))
        return -1;
    long long value = strtoll(at + strlen(label), NULL, 10);
    return value < INT64_MAX ? value : -1;
}

/* What follows `label`, up to one of `ends`; NULL if the line has no such label. */
static const char *after(sc_arena *arena, const char *line, const char *label, const char *ends) {
    const char *at = strstr(line, label);
    return at ? sc_copy_bytes(arena, at + strlen(label), strcspn(at + strlen(label), ends)) : NULL;
}

bool sc_ioreg_parse(sc_arena *arena, const char *text, sc_ioreg_gpu *out) {
    sc_strings lines = sc_split(arena, sc_copy_bytes(arena, text, strnlen(text, LONGEST_TEXT_BYTES)), '\n');
    const char *name = "";
    int64_t percent = -1, used_bytes = -1;
    SC_EACH (line, &lines) {
        const char *entry = sc_contains(*line, "\" = ") ? NULL : after(arena, *line, "+-o ", " ");
        if (entry && percent >= 0)
            break;
        const char *model = after(arena, *line, " \"model\" = \"", "\"");
        const char *statistics = after(arena, *line, " \"PerformanceStatistics\" = ", "");
        name = model ? model : entry ? entry : name;
        if (statistics) {
            percent = member(arena, statistics, "Device Utilization %");
            percent = percent <= 100 ? percent : -1;
            used_bytes = member(arena, statistics, "In use system memory");
        }
    }
    *out = (sc_ioreg_gpu){sc_shorten(arena, name, LONGEST_NAME), (double)percent / 100, used_bytes};
    return percent >= 0;
}
