#include "commands/command.h"

#include <assert.h>
#include <math.h>

#include "base/text.h"

static yyjson_val *argument(const sc_call *call, const char *name) {
    for (size_t list = 0; list < SC_COUNT(call->command->options); list++)
        for (const sc_option *option = call->command->options[list]; option && option->name; option++)
            if (sc_equal(option->name, name))
                return yyjson_obj_get(call->arguments, name);
    assert(!"the command has no option of this name");
    return NULL;
}

bool sc_call_has(const sc_call *call, const char *name) {
    return argument(call, name);
}

bool sc_call_flag(const sc_call *call, const char *name) {
    return yyjson_is_true(argument(call, name));
}

int64_t sc_call_integer(const sc_call *call, const char *name) {
    return sc_json_int(argument(call, name), "", 0);
}

double sc_call_number(const sc_call *call, const char *name) {
    return sc_json_number(argument(call, name), "", NAN);
}

const char *sc_call_text(const sc_call *call, const char *name) {
    return yyjson_get_str(argument(call, name));
}

sc_strings sc_call_words(const sc_call *call, const char *name) {
    return sc_json_strings(call->arena, argument(call, name), "");
}
