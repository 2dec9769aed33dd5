/* A run directory, through every rule to the reports.
 *
 * The input's parts are run.json, the launcher's capture, two more captures, sources.json, gate.json and the first
 * capture's step graph. With a run id, the last capture is another node's.
 *
 * A history is too large to be spelt out. So in a recording the first trainer's records are folded here, and any
 * history records among them then overwrite parts of the result. The last capture is what that trainer wrote
 * afterwards. */
#include "capture/history.h"
#include "evidence/load.h"
#include "report/chrome_trace.h"
#include "support.h"

enum { LAUNCHER = 1, FIRST, SECOND, SOURCES, GATE, GRAPH, PARTS, PIECE_BYTES = 32 << 10 };

static sc_bytes as_summary(sc_arena *arena, sc_bytes capture) {
    sc_reader reader;
    if (sc_reader_open(&reader, capture, "", NULL) != SC_OK)
        return capture;
    sc_history *history = SC_NEW(arena, sc_history);
    sc_text summary = fuzz_new_capture(arena, FIRST), damage = {.arena = arena};
    for (sc_record record; sc_reader_next(&reader, &record);) {
        sc_history_add(history, &record);
        if (record.type == SC_RECORD_HISTORY)
            fuzz_add_record(&damage, record.type, record.payload, record.bytes);
        else if (record.type != SC_RECORD_STEP)
            fuzz_add_record(&summary, record.type, record.payload, record.bytes);
    }
    for (uint32_t at = 0; at < sizeof *history; at += PIECE_BYTES) {
        sc_text piece = {.arena = arena};
        sc_text_add_bytes(&piece, &(sc_history_record){SC_HISTORY_VERSION, at}, sizeof(sc_history_record));
        sc_text_add_bytes(&piece, (char *)history + at,
                          sizeof *history - at < PIECE_BYTES ? sizeof *history - at : PIECE_BYTES);
        fuzz_add_record(&summary, SC_RECORD_HISTORY, piece.bytes, piece.length);
    }
    sc_text_add_bytes(&summary, damage.bytes, damage.length);
    return (sc_bytes){summary.bytes, summary.length};
}

static void check_timeline(sc_arena *arena, const char *run) {
    sc_evidence *evidence;
    yyjson_val *written;
    const char *folder = sc_path_join(arena, fuzz_folder(arena), run),
               *path = sc_path_join(arena, folder, "trace.json");
    if (sc_evidence_load(arena, folder, &evidence, NULL) == SC_OK && evidence->lead->steps.count < 1000 &&
        sc_chrome_trace_write(evidence, path, NULL) == SC_OK)
        PROMISE(sc_json_load(arena, path, &written, NULL) == SC_OK);
}

void fuzz_one(sc_arena *arena, sc_bytes input) {
    sc_bytes parts[PARTS];
    size_t count = fuzz_split(arena, input, parts, PARTS);
    yyjson_val *json = NULL;
    if (sc_json_parse(arena, parts[0].bytes, parts[0].length, "", &json, NULL) != SC_OK)
        return;
    sc_manifest manifest = sc_manifest_from_json(arena, json);
    bool is_recording = manifest.kind == SC_KIND_RECORD, is_job = manifest.run_id && count > SECOND;
    if (is_recording && manifest.outcome.end_reason == SC_END_UNSEEN)
        return; /* it would quote from whichever files the input names */
    sc_bytes sources = count > SOURCES && !is_recording ? parts[SOURCES] : (sc_bytes){"{\"files\":{}}", 12};
    fuzz_write(arena, "node-a/run.json", parts[0]);
    fuzz_write(arena, "node-a/sources.json", sources);
    if (count > LAUNCHER)
        fuzz_write(arena, "node-a/captures/launcher.0.capture", fuzz_capture(arena, parts[LAUNCHER], LAUNCHER));
    if (count > SECOND && is_recording)
        fuzz_write(arena, "node-a/captures/a.summary", as_summary(arena, fuzz_capture(arena, parts[FIRST], FIRST)));
    else if (count > FIRST)
        fuzz_write(arena, "node-a/captures/b.0.capture", fuzz_capture(arena, parts[FIRST], FIRST));
    if (count > SECOND)
        fuzz_write(arena, is_job ? "node-b/captures/a.0.capture" : "node-a/captures/a.0.capture",
                   fuzz_capture(arena, parts[SECOND], SECOND));
    if (is_job) {
        fuzz_write(arena, "node-b/run.json", parts[0]);
        fuzz_write(arena, "node-b/sources.json", sources);
    }
    if (count > GRAPH)
        fuzz_write(arena, sc_format(arena, "node-a/captures/%d.graph", FIRST), parts[GRAPH]);
    const char *run = is_job ? "." : "node-a";
    if (count > GATE)
        fuzz_write(arena, sc_path_join(arena, run, "gate.json"), parts[GATE]);
    if (fuzz_answer(arena, run) && input.length % 4 == 0)
        check_timeline(arena, run);
}
