/* The splitter finds the same events in a gzipped trace, wherever its buffer ends, and survives damage to the gzip
 * data.
 */
#include <string.h>
#include <zlib.h>

#include "support.h"
#include "trace/stream.h"

typedef struct {
    sc_status status;
    sc_trace_reading reading;
    uLong checksum;
} outcome;

static void on_member(void *context, const char *key, yyjson_val *value) {
    outcome *seen = context;
    size_t length = 0;
    char *text = yyjson_val_write(value, YYJSON_WRITE_ALLOW_INF_AND_NAN | YYJSON_WRITE_ALLOW_INVALID_UNICODE, &length);
    PROMISE(text);
    seen->checksum = crc32(crc32(seen->checksum, (const Bytef *)key, strlen(key)), (const Bytef *)text, length);
    free(text);
}

static sc_status on_event(void *context, yyjson_val *event, sc_error *err) {
    (void)err;
    on_member(context, "", event);
    return SC_OK;
}

static outcome read_trace(sc_arena *arena, sc_bytes content) {
    outcome seen = {0};
    sc_trace_visitor visitor = {on_event, on_member, &seen};
    seen.status = sc_trace_stream(fuzz_write(arena, "trace", content), &visitor, &seen.reading, NULL);
    return seen;
}

void fuzz_one(sc_arena *arena, sc_bytes input) {
    outcome plain = read_trace(arena, input);
    if (input.length < 2 || !strchr("{[", input.bytes[0]) || !input.bytes[0] || !input.bytes[1])
        return; /* blanks cannot go before a byte order mark, gzip data or UTF-16 */
    size_t chance = crc32(0, (const Bytef *)input.bytes, input.length);
    size_t blanks = SC_TRACE_CHUNK_BYTES - chance % input.length % SC_TRACE_CHUNK_BYTES;
    char *padded = memset(sc_arena_alloc(arena, blanks + input.length, 1), ' ', blanks);
    memcpy(padded + blanks, input.bytes, input.length);
    outcome packed = read_trace(arena, fuzz_gzip(arena, (sc_bytes){padded, blanks + input.length}));
    PROMISE(packed.status == plain.status && packed.checksum == plain.checksum);
    PROMISE(packed.reading.events == plain.reading.events && packed.reading.is_cut == plain.reading.is_cut);

    sc_bytes whole = fuzz_gzip(arena, input);
    outcome cut = read_trace(arena, (sc_bytes){whole.bytes, chance % whole.length});
    PROMISE(cut.status != SC_OK || cut.reading.is_cut);
    ((char *)whole.bytes)[chance % whole.length] ^= 4;
    read_trace(arena, whole);
}
