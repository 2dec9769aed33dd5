/* A run directory, through every rule to the reports.
 *
 * The input's parts are run.json, then captures, then sources.json. A capture that does not open with the magic is a
 * list of records, each ended by "\n--\n" and starting with its type: those stay whole when the fuzzer changes their
 * length. */
#include <string.h>

#include "commands/chrome_trace.h"
#include "commands/runs.h"
#include "support.h"

static sc_bytes as_capture(sc_arena *arena, sc_bytes part, int pid) {
    static const char separator[] = "\n--\n", padding[8];
    if (sc_starts_with(part.bytes, "STEP"))
        return part;
    sc_text capture = {.arena = arena};
    sc_segment_header header = {.version = SC_CAPTURE_VERSION, .pid = pid};
    memcpy(header.magic, SC_CAPTURE_MAGIC, sizeof header.magic);
    sc_text_add_bytes(&capture, &header, sizeof header);
    const char *at = part.bytes, *end = at + part.length, *stop;
    for (; (stop = memmem(at, (size_t)(end - at), separator, strlen(separator))); at = stop + strlen(separator)) {
        if (stop == at)
            continue;
        sc_record_header record = {(uint8_t)*at, (uint32_t)(stop - at - 1)};
        sc_text_add_bytes(&capture, &record, sizeof record);
        sc_text_add_bytes(&capture, at + 1, record.bytes);
        sc_text_add_bytes(&capture, padding, -record.bytes % sizeof padding);
    }
    return (sc_bytes){capture.bytes, capture.length};
}

void fuzz_one(sc_arena *arena, sc_bytes input) {
    static const char *const captures[] = {"launcher.0", "1-a.0", "2-b.0"};
    sc_bytes parts[SC_COUNT(captures) + 2];
    size_t count = fuzz_split(arena, input, parts, SC_COUNT(parts));
    const char *kind = "";
    yyjson_val *manifest;
    if (sc_json_parse(arena, parts[0].bytes, parts[0].length, "", &manifest, NULL) == SC_OK)
        kind = sc_json_string(manifest, "kind", "");
    fuzz_write(arena, "run.json", parts[0]);
    for (size_t i = 0; i < SC_COUNT(captures) && i + 1 < count; i++)
        fuzz_write(arena, sc_format(arena, "captures/%s.capture", captures[i]),
                   as_capture(arena, parts[i + 1], (int)i));
    if (count == SC_COUNT(parts))
        fuzz_write(arena, "sources.json", parts[count - 1]);
    sc_answer answer = {0};
    sc_evidence *evidence;
    sc_error err;
    if (sc_runs_answer(arena, fuzz_folder(arena), &answer, &err) != SC_OK)
        return;
    fuzz_render(answer.json, answer.document);
    if (input.length % 4 || !sc_equal(kind, "profile"))
        return;
    const char *trace = sc_path_join(arena, fuzz_folder(arena), "trace.json");
    PROMISE(sc_evidence_load(arena, fuzz_folder(arena), &evidence, &err) == SC_OK);
    if (evidence->ranks.count && evidence->lead->steps.count < 1000)
        PROMISE(sc_chrome_trace_write(evidence, trace, &err) == SC_OK &&
                sc_json_load(arena, trace, &manifest, &err) == SC_OK);
}
