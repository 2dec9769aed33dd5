#include "document/spark.h"

#include <math.h>

#include "base/text.h"

const char *sc_sparkline(sc_arena *arena, const double *values, size_t count, double low, double high) {
    enum { HIGHEST = 7 };
    static const char *const blocks[HIGHEST + 1] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    sc_text line = {.arena = arena};
    for (size_t i = 0; i < count; i++) {
        double height = high > low ? fmin(fmax((values[i] - low) / (high - low), 0), 1) : 0;
        sc_text_add(&line, isfinite(values[i]) ? blocks[lround(height * HIGHEST)] : " ");
    }
    return sc_text_string(&line);
}
