#include "evidence/traceback.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/text.h"

enum { MOST_PLACES = 5, RANKS = 64, LONGEST_EXCEPTION = 400 };

/* The traceback that one rank is printing. */
typedef struct {
    sc_places frames; /* the user's, the outermost first */
    bool is_open, awaits_source;
} reading;

/* Moves past "[rank3]: ". */
static size_t take_rank(const char **line) {
    const char *end = sc_starts_with(*line, "[rank") ? strstr(*line, "]:") : NULL;
    if (!end)
        return 0;
    size_t rank = strtoul(*line + strlen("[rank"), NULL, 10);
    *line = end + 2 + (end[2] == ' ');
    return 1 + rank % (RANKS - 1);
}

/* `  File "train.py", line 12, in main` */
static bool read_frame(sc_arena *arena, const char *line, sc_place *out) {
    static const char opening[] = "  File \"", middle[] = "\", line ", closing[] = ", in ";
    const char *end = sc_starts_with(line, opening) ? strstr(line + strlen(opening), middle) : NULL;
    if (!end)
        return false;
    char *rest;
    long number = strtol(end + strlen(middle), &rest, 10);
    *out = (sc_place){sc_copy_bytes(arena, line + strlen(opening), (size_t)(end - line) - strlen(opening)),
                      number > 0 && number < INT_MAX ? (int)number : 0,
                      sc_starts_with(rest, closing) ? rest + strlen(closing) : "", .share = NAN};
    return out->line;
}

static bool follows_from_another(const char *exception) {
    static const char *const signs[] = {"Connection closed by peer", "Connection reset by peer",
                                        "remote process exited",     "SignalException",
                                        "KeyboardInterrupt",         "ProcessRaisedException"};
    for (size_t i = 0; i < SC_COUNT(signs); i++)
        if (strstr(exception, signs[i]))
            return true;
    return false;
}

static void close_traceback(sc_arena *arena, reading *from, const char *exception, sc_traceback *found) {
    from->is_open = false;
    if (!from->frames.count || (found->exception && follows_from_another(exception)))
        return;
    *found = (sc_traceback){sc_shorten(arena, exception, LONGEST_EXCEPTION)};
    for (size_t i = from->frames.count; i-- && found->where.count < MOST_PLACES;)
        *SC_PUSH(arena, &found->where) = from->frames.items[i];
}

sc_traceback sc_traceback_find(sc_arena *arena, const char *output, const sc_libraries *libraries) {
    sc_traceback found = {0};
    reading ranks[RANKS] = {0};
    sc_strings lines = sc_split(arena, sc_utf8_repair(arena, output), '\n');
    SC_EACH (each, &lines) {
        const char *line = *each;
        reading *own = &ranks[take_rank(&line)];
        bool awaited_source = own->awaits_source;
        sc_place place;
        own->awaits_source = false;
        if (strstr(line, "Traceback (most recent call last):")) {
            /* A worker's lines go on from those that asked it for a batch. */
            own->frames.count = sc_starts_with(line, "Original ") ? own->frames.count : 0;
            own->is_open = true;
        } else if (own->is_open && read_frame(arena, line, &place)) {
            own->awaits_source = sc_origin_of(libraries, place.file, place.function).owner == SC_OWNER_USER;
            if (own->awaits_source)
                *SC_PUSH(arena, &own->frames) = place;
        } else if (awaited_source && sc_starts_with(line, "    ")) {
            own->frames.items[own->frames.count - 1].source = sc_trim(arena, line);
        } else if (own->is_open && *line && *line != ' ') {
            close_traceback(arena, own, sc_trim(arena, line), &found);
        }
    }
    return found;
}
