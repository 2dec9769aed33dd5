/* A run directory, through every rule to the reports.
 *
 * The input's parts are run.json, the launcher's capture, two more captures, and sources.json. A capture that does not
 * open with the magic is a list of records, each starting with its type and ended by "\n--\n": those stay whole when
 * the fuzzer changes their length.
 *
 * A history is too large to be spelt out. So in a recording the first trainer's records are folded here, and any
 * history records among them then overwrite parts of the result. The last capture is what that trainer wrote
 * afterwards. */
#include <string.h>

#include "capture/history.h"
#include "commands/runs.h"
#include "evidence/load.h"
#include "report/chrome_trace.h"
#include "support.h"

enum { LAUNCHER = 1, FIRST, SECOND, SOURCES, PARTS, PIECE_BYTES = 32 << 10 };

static void add_record(sc_text *capture, uint32_t type, const void *payload, size_t bytes) {
    static const char padding[8];
    sc_text_add_bytes(capture, &(sc_record_header){type, (uint32_t)bytes}, sizeof(sc_record_header));
    sc_text_add_bytes(capture, payload, bytes);
    sc_text_add_bytes(capture, padding, -bytes % sizeof padding);
}

static sc_text new_capture(sc_arena *arena, int pid) {
    sc_text capture = {.arena = arena};
    sc_segment_header header = {.version = SC_CAPTURE_VERSION, .pid = pid};
    memcpy(header.magic, SC_CAPTURE_MAGIC, sizeof header.magic);
    sc_text_add_bytes(&capture, &header, sizeof header);
    return capture;
}

static sc_bytes as_capture(sc_arena *arena, sc_bytes part, int pid) {
    static const char separator[] = "\n--\n";
    if (sc_starts_with(part.bytes, "STEP"))
        return part;
    sc_text capture = new_capture(arena, pid);
    const char *at = part.bytes, *end = at + part.length, *stop;
    for (; (stop = memmem(at, (size_t)(end - at), separator, strlen(separator))); at = stop + strlen(separator))
        if (stop > at)
            add_record(&capture, (uint8_t)*at, at + 1, (size_t)(stop - at - 1));
    return (sc_bytes){capture.bytes, capture.length};
}

static sc_bytes as_summary(sc_arena *arena, sc_bytes capture) {
    sc_reader reader;
    if (sc_reader_open(&reader, capture, "", NULL) != SC_OK)
        return capture;
    sc_history *history = SC_NEW(arena, sc_history);
    sc_text summary = new_capture(arena, FIRST), damage = {.arena = arena};
    for (sc_record record; sc_reader_next(&reader, &record);) {
        sc_history_add(history, &record);
        if (record.type == SC_RECORD_HISTORY)
            add_record(&damage, record.type, record.payload, record.bytes);
        else if (record.type != SC_RECORD_STEP)
            add_record(&summary, record.type, record.payload, record.bytes);
    }
    for (uint32_t at = 0; at < sizeof *history; at += PIECE_BYTES) {
        sc_text piece = {.arena = arena};
        sc_text_add_bytes(&piece, &(sc_history_record){SC_HISTORY_VERSION, at}, sizeof(sc_history_record));
        sc_text_add_bytes(&piece, (char *)history + at,
                          sizeof *history - at < PIECE_BYTES ? sizeof *history - at : PIECE_BYTES);
        add_record(&summary, SC_RECORD_HISTORY, piece.bytes, piece.length);
    }
    sc_text_add_bytes(&summary, damage.bytes, damage.length);
    return (sc_bytes){summary.bytes, summary.length};
}

static void check_timeline(sc_arena *arena) {
    sc_evidence *evidence;
    yyjson_val *written;
    const char *path = sc_path_join(arena, fuzz_folder(arena), "trace.json");
    if (sc_evidence_load(arena, fuzz_folder(arena), &evidence, NULL) == SC_OK && evidence->lead->steps.count < 1000 &&
        sc_chrome_trace_write(evidence, path, NULL) == SC_OK)
        PROMISE(sc_json_load(arena, path, &written, NULL) == SC_OK);
}

void fuzz_one(sc_arena *arena, sc_bytes input) {
    sc_bytes parts[PARTS];
    size_t count = fuzz_split(arena, input, parts, PARTS);
    yyjson_val *manifest = NULL;
    bool is_recording = sc_json_parse(arena, parts[0].bytes, parts[0].length, "", &manifest, NULL) == SC_OK &&
                        sc_equal(sc_json_string(manifest, "kind", NULL), "record");
    if (is_recording && !sc_json_get(manifest, "outcome"))
        return; /* it would quote from whichever files the input names */
    fuzz_write(arena, "run.json", parts[0]);
    if (count > LAUNCHER)
        fuzz_write(arena, "captures/launcher.0.capture", as_capture(arena, parts[LAUNCHER], LAUNCHER));
    if (count > SECOND && is_recording)
        fuzz_write(arena, "captures/a.summary", as_summary(arena, as_capture(arena, parts[FIRST], FIRST)));
    else if (count > FIRST)
        fuzz_write(arena, "captures/b.0.capture", as_capture(arena, parts[FIRST], FIRST));
    if (count > SECOND)
        fuzz_write(arena, "captures/a.0.capture", as_capture(arena, parts[SECOND], SECOND));
    bool has_sources = count > SOURCES && !is_recording;
    fuzz_write(arena, "sources.json", has_sources ? parts[SOURCES] : (sc_bytes){"{}", 2});
    sc_answer answer = {0};
    sc_error err;
    if (sc_runs_answer(arena, fuzz_folder(arena), &answer, &err) != SC_OK)
        return;
    fuzz_render(answer.json, answer.document);
    if (input.length % 4 == 0)
        check_timeline(arena);
}
