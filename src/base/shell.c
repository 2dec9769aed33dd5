#include "base/shell.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

/* Reads the word at *cursor. Returns the quote that was left open, or 0. */
static char read_word(const char **cursor, sc_text *word) {
    char quote = 0;
    const char *at = *cursor;
    for (; *at && (quote || !isspace((unsigned char)*at)); at++) {
        if (*at == quote) {
            quote = 0;
        } else if (!quote && (*at == '\'' || *at == '"')) {
            quote = *at;
        } else {
            if (*at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\$`", at[1]))))
                at++;
            sc_text_add_bytes(word, at, 1);
        }
    }
    *cursor = at;
    return quote;
}

sc_status sc_shell_split(sc_arena *arena, const char *line, sc_strings *words, sc_error *err) {
    *words = (sc_strings){0};
    for (const char *at = line; *at;) {
        if (isspace((unsigned char)*at)) {
            at++;
            continue;
        }
        const char *start = at;
        sc_text word = {.arena = arena};
        char quote = read_word(&at, &word);
        if (quote)
            return sc_fail(err, SC_ERR_USAGE, "the quote %c is never closed in: %s", quote, line);
        if (strspn(start, "&|;<>") >= (size_t)(at - start))
            return sc_fail(err, SC_ERR_USAGE, "`%s` needs a shell, and none is used; write the command as: sh -c %s",
                           sc_text_string(&word), sc_shell_quote(arena, line));
        *SC_PUSH(arena, words) = sc_text_string(&word);
    }
    return SC_OK;
}

const char *sc_shell_quote(sc_arena *arena, const char *word) {
    bool plain = *word != '\0';
    for (const char *at = word; *at && plain; at++)
        plain = isalnum((unsigned char)*at) || strchr("@%+=:,./_-", *at);
    if (plain)
        return word;
    sc_text quoted = {.arena = arena};
    sc_text_add(&quoted, "'");
    for (const char *at = word; *at; at++) {
        if (*at == '\'')
            sc_text_add(&quoted, "'\\''");
        else
            sc_text_add_bytes(&quoted, at, 1);
    }
    sc_text_add(&quoted, "'");
    return quoted.bytes;
}

const char *sc_shell_join(sc_arena *arena, const sc_strings *words) {
    sc_strings quoted = {0};
    SC_EACH (word, words)
        *SC_PUSH(arena, &quoted) = sc_shell_quote(arena, *word);
    return sc_strings_join(arena, &quoted, " ");
}
