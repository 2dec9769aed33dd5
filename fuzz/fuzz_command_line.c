/* What a person types: split as a shell would, and read as far as the check of its arguments. No command is run. */
#include "base/shell.h"
#include "commands/cli/parser.h"
#include "support.h"

void fuzz_one(sc_arena *arena, sc_bytes input) {
    sc_strings words, again;
    if (sc_shell_split(arena, input.bytes, &words, NULL) != SC_OK)
        return;
    PROMISE(sc_shell_split(arena, sc_shell_join(arena, &words), &again, NULL) == SC_OK && again.count == words.count);
    for (size_t i = 0; i < words.count; i++)
        PROMISE(sc_equal(words.items[i], again.items[i]));
    *SC_PUSH(arena, &words) = NULL;
    sc_invocation invocation;
    sc_error err = {0};
    if (sc_parse(arena, sc_commands, words.items, &invocation, &err) != SC_OK)
        PROMISE(err.status == SC_ERR_USAGE && *err.message);
    else
        PROMISE(invocation.want != SC_WANT_RUN || (invocation.command && yyjson_is_obj(invocation.arguments)));
}
