#include "commands/options.h"

#include <math.h>
#include <strings.h>

sc_status sc_option_parse_size(const char *flag, const char *text, double *bytes, sc_error *err) {
    static const struct {
        const char *name;
        double bytes;
    } units[] = {{"B", 1},    {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40},
                 {"KB", 1e3}, {"MB", 1e6},     {"GB", 1e9},     {"TB", 1e12}};
    char *unit;
    double number = strtod(text, &unit);
    unit += *unit == ' ';
    for (size_t i = 0; i < SC_COUNT(units); i++) {
        *bytes = number * units[i].bytes;
        if (strcasecmp(unit, units[i].name) == 0 && *bytes > 0 && isfinite(*bytes))
            return SC_OK;
    }
    return sc_fail(err, SC_ERR_USAGE, "%s needs a size with its unit, such as 512MiB or 20GB, not \"%s\"", flag, text);
}
