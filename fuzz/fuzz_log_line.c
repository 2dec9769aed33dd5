/* What a training program prints; and, as they are lines too, commands and the helpers that show text. */
#include <string.h>

#include "base/shell.h"
#include "evidence/steps/log_line.h"
#include "support.h"

static void check_command(sc_arena *arena, const char *line) {
    sc_strings words, again;
    if (sc_shell_split(arena, line, &words, NULL) != SC_OK)
        return;
    PROMISE(sc_shell_split(arena, sc_shell_join(arena, &words), &again, NULL) == SC_OK && again.count == words.count);
    for (size_t i = 0; i < words.count; i++)
        PROMISE(sc_equal(words.items[i], again.items[i]));
}

void fuzz_one(sc_arena *arena, sc_bytes input) {
    sc_log_follower follower = {0};
    sc_strings lines = sc_split(arena, input.bytes, '\n');
    int64_t step = 0;
    SC_EACH (line, &lines) {
        char *text = sc_copy(arena, *line);
        sc_log_strip_escapes(text);
        sc_logged_loss_record losses[2];
        size_t count = sc_log_follow(&follower, text, line - lines.items, losses);
        PROMISE(count <= SC_COUNT(losses) && follower.steps >= step + (int64_t)count);
        step = follower.steps;
    }
    check_command(arena, input.bytes);
    const char *shown = sc_shorten(arena, sc_utf8_repair(arena, sc_trim(arena, input.bytes)), 20);
    PROMISE(sc_utf8_repair(arena, shown) == shown);
}
