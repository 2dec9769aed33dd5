/* A step graph, through the model's tables and its rules to the reports.
 *
 * The input's parts are run.json, the trainer's capture, and its graph. */
#include <string.h>

#include "capture/graph_format.h"
#include "support.h"

enum { CAPTURE = 1, GRAPH, PARTS };

void fuzz_one(sc_arena *arena, sc_bytes input) {
    sc_bytes parts[PARTS];
    sc_segment_header header;
    if (fuzz_split(arena, input, parts, PARTS) != PARTS || parts[CAPTURE].length < sizeof header)
        return;
    memcpy(&header, parts[CAPTURE].bytes, sizeof header);
    fuzz_write(arena, "run.json", parts[0]);
    fuzz_write_text(arena, "sources.json", "{\"files\":{}}");
    fuzz_write(arena, "captures/1.0.capture", parts[CAPTURE]);
    fuzz_write(arena, sc_format(arena, "captures/%d" SC_GRAPH_SUFFIX, header.pid), parts[GRAPH]);
    fuzz_answer(arena, ".");
}
