#include "commands/arguments.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/shell.h"
#include "base/text.h"

static const sc_option json_option = {"json", SC_OPTION_FLAG,
                                      "Print the result as one JSON object on stdout, and nothing else there."};
static const sc_option quiet_option = {"quiet", SC_OPTION_FLAG, "Do not show progress on stderr."};
static const sc_option cwd_option = {"cwd", SC_OPTION_STRING, "The folder that relative paths start from.",
                                     .fallback = "."};

static const sc_option *find_option(const sc_options *options, const char *name) {
    SC_EACH (option, options)
        if (sc_equal((*option)->name, name))
            return *option;
    return NULL;
}

sc_options sc_command_options(sc_arena *arena, const sc_command *command, bool for_tool) {
    sc_options options = {0};
    for (size_t list = 0; list < SC_COUNT(command->options); list++)
        for (const sc_option *option = command->options[list]; option && option->name; option++)
            if (!(option->traits & (for_tool ? SC_OPTION_CLI_ONLY : SC_OPTION_TOOL_ONLY)))
                *SC_PUSH(arena, &options) = option;
    if (for_tool && !find_option(&options, cwd_option.name))
        *SC_PUSH(arena, &options) = &cwd_option;
    if (!for_tool && command->runs_training && !find_option(&options, quiet_option.name))
        *SC_PUSH(arena, &options) = &quiet_option;
    if (!for_tool && !command->owns_stdout)
        *SC_PUSH(arena, &options) = &json_option;
    return options;
}

const char *sc_option_spelling(sc_arena *arena, const sc_option *option) {
    if (option->traits & SC_OPTION_POSITIONAL)
        return option->value ? option->value : option->name;
    char *flag = sc_format(arena, "--%s", option->flag ? option->flag : option->name);
    for (char *at = flag; (at = strchr(at, '_'));)
        *at = '-';
    return flag;
}

void sc_arguments_add_bytes(sc_json to, const char *key, const char *bytes) {
    yyjson_mut_val *value = yyjson_mut_strcpy(to.doc, bytes);
    if (key)
        yyjson_mut_obj_put(to.value, yyjson_mut_strcpy(to.doc, key), value);
    else
        yyjson_mut_arr_append(to.value, value);
}

/* Edits that turn `a` into `b`, where swapping two neighbours is one. */
static size_t edit_distance(sc_arena *arena, const char *a, const char *b) {
    size_t rows = strlen(a) + 1, columns = strlen(b) + 1;
    size_t *cost = SC_NEW_ARRAY(arena, size_t, rows *columns);
    for (size_t i = 0; i < rows; i++) {
        for (size_t j = 0; j < columns; j++) {
            size_t best = i + j, at = i * columns + j;
            if (i && j) {
                size_t gap = 1 + (cost[at - 1] < cost[at - columns] ? cost[at - 1] : cost[at - columns]);
                best = cost[at - columns - 1] + (a[i - 1] != b[j - 1]);
                best = gap < best ? gap : best;
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1] && cost[at - 2 * columns - 2] < best)
                best = cost[at - 2 * columns - 2] + 1;
            cost[at] = best;
        }
    }
    return cost[rows * columns - 1];
}

const char *sc_did_you_mean(sc_arena *arena, const char *word, const sc_strings *known) {
    const char *closest = NULL;
    size_t length = strlen(word), limit = length > 5 ? 3 : 2;
    SC_EACH (each, known) {
        size_t distance = length > 64 ? limit : edit_distance(arena, word, *each);
        if (distance < limit) {
            closest = *each;
            limit = distance;
        }
    }
    return closest ? sc_format(arena, "; did you mean %s?", closest) : "";
}

/* One argument on its way into `to`. */
typedef struct {
    sc_json to;
    const sc_option *option;
    const char *shown; /* its name, as the caller knows it */
    yyjson_val *value;
    const char *cwd; /* where paths start; NULL for the working directory */
} argument;

static sc_status refuse(const argument *a, const char *wanted, sc_error *err) {
    sc_arena *arena = a->to.arena;
    sc_json holder = sc_json_new(arena);
    sc_json got = {arena, holder.doc, yyjson_val_mut_copy(holder.doc, a->value)};
    const char *text = yyjson_is_str(a->value) ? sc_format(arena, "\"%s\"", yyjson_get_str(a->value)) : NULL;
    return sc_fail(err, SC_ERR_USAGE, "%s needs %s, not %s", a->shown, wanted,
                   sc_shorten(arena, text ? text : sc_json_write(got, false), 80));
}

/* NULL for anything but a string without a NUL in it. */
static const char *text_of(yyjson_val *value) {
    const char *text = yyjson_get_str(value);
    return text && strlen(text) == yyjson_get_len(value) ? text : NULL;
}

static sc_status check_flag(const argument *a, sc_error *err) {
    const char *text = text_of(a->value);
    if (!yyjson_is_bool(a->value) && !sc_equal(text, "true") && !sc_equal(text, "false"))
        return refuse(a, "true or false", err);
    sc_json_add_bool(a->to, a->option->name, yyjson_is_true(a->value) || sc_equal(text, "true"));
    return SC_OK;
}

static sc_status check_number(const argument *a, sc_error *err) {
    bool whole = a->option->type == SC_OPTION_INTEGER;
    double number = yyjson_is_num(a->value) ? yyjson_get_num(a->value) : NAN;
    const char *text = text_of(a->value);
    if (text && *text) {
        char *end;
        number = strtod(text, &end);
        number = *end ? NAN : number;
    }
    if (!isfinite(number) || (whole && number != rint(number)))
        return refuse(a, whole ? "a whole number" : "a number", err);
    double maximum = a->option->maximum != 0 ? a->option->maximum : whole ? INT32_MAX : HUGE_VAL;
    double minimum = whole ? fmax(a->option->minimum, INT32_MIN) : a->option->minimum;
    if (number < minimum || number > maximum)
        return sc_fail(err, SC_ERR_USAGE, "%s must be at %s %.15g, not %.15g", a->shown,
                       number < minimum ? "least" : "most", number < minimum ? minimum : maximum, number);
    if (whole)
        sc_json_add_int(a->to, a->option->name, (int64_t)number);
    else
        sc_json_add_number(a->to, a->option->name, number);
    return SC_OK;
}

static sc_status check_size(const argument *a, sc_error *err) {
    static const struct {
        const char *name;
        double bytes;
    } units[] = {{"B", 1},    {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40},
                 {"KB", 1e3}, {"MB", 1e6},     {"GB", 1e9},     {"TB", 1e12}};
    const char *text = text_of(a->value);
    char *unit;
    double number = strtod(text ? text : "", &unit), bytes = NAN;
    unit += *unit == ' ';
    for (size_t i = 0; i < SC_COUNT(units); i++)
        if (strcasecmp(unit, units[i].name) == 0)
            bytes = number * units[i].bytes;
    if (!isfinite(bytes) || bytes <= 0)
        return refuse(a, "a size with its unit, such as 512MiB or 20GB", err);
    if (bytes < a->option->minimum)
        return refuse(a, sc_format(a->to.arena, "a size of %gMiB or more", a->option->minimum / 0x1p20), err);
    sc_json_add_int(a->to, a->option->name, (int64_t)fmin(bytes, 0x1p50));
    return SC_OK;
}

static sc_status check_string(const argument *a, const char *key, sc_error *err) {
    const char *text = text_of(a->value);
    if (!text)
        return refuse(a, "a string", err);
    sc_strings choices = sc_split(a->to.arena, a->option->choices ? a->option->choices : "", '|');
    if (choices.count && !sc_strings_have(&choices, text))
        return refuse(a, sc_format(a->to.arena, "one of %s", sc_strings_join(a->to.arena, &choices, ", ")), err);
    bool starts_at_cwd = a->cwd && (a->option->traits & SC_OPTION_PATH);
    sc_arguments_add_bytes(a->to, key, starts_at_cwd ? sc_path_join(a->to.arena, a->cwd, text) : text);
    return SC_OK;
}

static sc_status check_strings(const argument *a, sc_error *err) {
    argument item = *a;
    item.to = sc_json_add_array(a->to, a->option->name);
    if (!yyjson_is_arr(a->value))
        return check_string(&item, NULL, err);
    size_t i, n;
    yyjson_arr_foreach (a->value, i, n, item.value)
        if (check_string(&item, NULL, err) != SC_OK)
            return SC_ERR_USAGE;
    return SC_OK;
}

static sc_status check_command(const argument *a, sc_error *err) {
    if (yyjson_arr_size(a->value))
        return check_strings(a, err);
    sc_strings words = {0};
    const char *line = text_of(a->value);
    if (line && sc_shell_split(a->to.arena, line, &words, err) != SC_OK)
        return SC_ERR_USAGE;
    if (!words.count)
        return refuse(a, "a command, such as \"python train.py\"", err);
    sc_json array = sc_json_add_array(a->to, a->option->name);
    SC_EACH (word, &words)
        sc_arguments_add_bytes(array, NULL, *word);
    return SC_OK;
}

/* Some agents send an array as a string of JSON. */
static yyjson_val *decode_array(sc_arena *arena, yyjson_val *value) {
    const char *text = text_of(value);
    yyjson_val *array;
    return text && text[0] == '[' && sc_json_parse(arena, text, strlen(text), "", &array, NULL) == SC_OK ? array
                                                                                                         : value;
}

static sc_status check_value(argument a, sc_error *err) {
    switch (a.option->type) {
    case SC_OPTION_FLAG:
        return check_flag(&a, err);
    case SC_OPTION_INTEGER:
    case SC_OPTION_NUMBER:
        return check_number(&a, err);
    case SC_OPTION_SIZE:
        return check_size(&a, err);
    case SC_OPTION_STRING:
        return check_string(&a, a.option->name, err);
    default:
        a.value = decode_array(a.to.arena, a.value);
        return a.option->type == SC_OPTION_COMMAND ? check_command(&a, err) : check_strings(&a, err);
    }
}

static yyjson_val *fallback_of(sc_arena *arena, const sc_option *option) {
    const char *text = option->fallback ? option->fallback : option->type == SC_OPTION_FLAG ? "false" : NULL;
    sc_json holder = sc_json_new(arena);
    if (text)
        sc_json_add_string(holder, "value", text);
    return yyjson_obj_get(sc_json_freeze(holder), "value");
}

static sc_status check_names(sc_arena *arena, const sc_options *options, yyjson_val *given, sc_error *err) {
    sc_strings names = {0};
    SC_EACH (option, options)
        *SC_PUSH(arena, &names) = (*option)->name;
    size_t i, n;
    yyjson_val *key, *value;
    yyjson_obj_foreach (given, i, n, key, value) {
        const char *name = yyjson_get_str(key);
        if (sc_strings_have(&names, name))
            continue;
        const char *hint = sc_did_you_mean(arena, name, &names);
        return sc_fail(err, SC_ERR_USAGE, "unknown argument %s%s", sc_shorten(arena, name, 80),
                       *hint ? hint : sc_format(arena, "; the arguments are %s", sc_strings_join(arena, &names, ", ")));
    }
    return SC_OK;
}

sc_status sc_arguments_check(sc_arena *arena, const sc_command *command, yyjson_val *given, bool for_tool,
                             yyjson_val **out, sc_error *err) {
    sc_options options = sc_command_options(arena, command, for_tool);
    if (check_names(arena, &options, given, err) != SC_OK)
        return SC_ERR_USAGE;
    sc_json checked = sc_json_new(arena);
    const char *cwd = for_tool ? sc_json_string(given, "cwd", "") : "";
    SC_EACH (each, &options) {
        const sc_option *option = *each;
        argument a = {checked, option, for_tool ? option->name : sc_option_spelling(arena, option),
                      yyjson_obj_get(given, option->name), *cwd ? cwd : NULL};
        if (!a.value || yyjson_is_null(a.value) || (for_tool && yyjson_equals_str(a.value, "")))
            a.value = fallback_of(arena, option);
        if (!a.value && (option->traits & SC_OPTION_REQUIRED))
            return sc_fail(err, SC_ERR_USAGE, "%s needs %s%s%s", command->name, a.shown,
                           for_tool ? "" : ", as in: ", for_tool ? "" : command->example);
        if (a.value && check_value(a, err) != SC_OK)
            return SC_ERR_USAGE;
    }
    *out = sc_json_freeze(checked);
    return SC_OK;
}
