#include "capture/reader.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"

enum { MAX_SEGMENT_BYTES = 64 << 20 };

sc_status sc_reader_open(sc_reader *reader, sc_bytes content, const char *name, sc_error *err) {
    *reader = (sc_reader){.content = content};
    size_t magic_bytes = content.length < sizeof reader->header.magic ? content.length : sizeof reader->header.magic;
    bool is_zeroed = memcmp(content.bytes, (char[sizeof reader->header.magic]){0}, magic_bytes) == 0;
    if (!is_zeroed && memcmp(content.bytes, SC_CAPTURE_MAGIC, magic_bytes) != 0)
        return sc_fail(err, SC_ERR_INPUT, "%s: damaged, or not a stepscope capture; move it away or profile again",
                       name);
    if (is_zeroed || content.length < sizeof reader->header) {
        reader->cut = true;
        return SC_OK;
    }
    memcpy(&reader->header, content.bytes, sizeof reader->header);
    if (reader->header.version > SC_CAPTURE_VERSION)
        return sc_fail(err, SC_ERR_INPUT, "%s: written by a newer stepscope (format %u); upgrade to read it", name,
                       reader->header.version);
    reader->offset = sizeof reader->header;
    return SC_OK;
}

sc_status sc_reader_open_file(sc_arena *arena, sc_reader *reader, const char *path, sc_error *err) {
    sc_bytes content;
    sc_status status = sc_file_read(arena, path, MAX_SEGMENT_BYTES, &content, err);
    return status == SC_OK ? sc_reader_open(reader, content, path, err) : status;
}

bool sc_reader_next(sc_reader *reader, sc_record *record) {
    size_t left = reader->content.length - reader->offset;
    if (reader->cut || !left)
        return false;
    sc_record_header header = {0};
    const char *at = reader->content.bytes + reader->offset;
    memcpy(&header, at, left < sizeof header ? left : sizeof header);
    if (!header.type)
        return false;
    size_t total_bytes = sizeof header + (((size_t)header.bytes + 7) & ~(size_t)7);
    if (header.bytes > SC_RECORD_MAX_BYTES || total_bytes > left) {
        reader->cut = true;
        return false;
    }
    *record = (sc_record){header.type, at + sizeof header, header.bytes};
    reader->offset += total_bytes;
    return true;
}

sc_bytes sc_record_take(const sc_record *record, void *fixed, size_t fixed_bytes) {
    size_t present = record->bytes < fixed_bytes ? record->bytes : fixed_bytes;
    memset(fixed, 0, fixed_bytes);
    memcpy(fixed, record->payload, present);
    return (sc_bytes){record->payload + present, record->bytes - present};
}

bool sc_reader_trim(const char *path) {
    sc_arena *arena = sc_arena_new();
    sc_reader reader;
    bool trimmed = false;
    if (sc_reader_open_file(arena, &reader, path, NULL) == SC_OK) {
        for (sc_record record; sc_reader_next(&reader, &record);)
            continue;
        trimmed = !reader.cut && truncate(path, (off_t)reader.offset) == 0;
    }
    sc_arena_free(arena);
    return trimmed;
}

void sc_reader_trim_folder(const char *folder) {
    sc_arena *arena = sc_arena_new();
    sc_strings names = sc_file_list(arena, folder);
    SC_EACH (name, &names)
        if (sc_ends_with(*name, SC_CAPTURE_SUFFIX))
            sc_reader_trim(sc_path_join(arena, folder, *name));
    sc_arena_free(arena);
}
