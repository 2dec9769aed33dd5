#include "support.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

#include "capture/format.h"
#include "commands/answers.h"

static char *folder;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    sc_arena *arena = sc_arena_new();
    fuzz_one(arena, (sc_bytes){sc_copy_bytes(arena, data, size), size});
    if (folder)
        sc_file_remove_tree(folder);
    folder = NULL;
    sc_arena_free(arena);
    return 0;
}

void fuzz_broken(const char *promise, const char *file, int line) {
    fprintf(stderr, "%s:%d: broken promise: %s\n", file, line, promise);
    abort();
}

const char *fuzz_folder(sc_arena *arena) {
    if (!folder) {
        const char *temporary = getenv("TMPDIR");
        folder = sc_format(arena, "%s/stepscope-fuzz-XXXXXX", temporary ? temporary : "/tmp");
        PROMISE(mkdtemp(folder));
    }
    return folder;
}

const char *fuzz_write(sc_arena *arena, const char *name, sc_bytes content) {
    const char *path = sc_path_join(arena, fuzz_folder(arena), name);
    PROMISE(!strchr(name, '/') || sc_file_make_folders(sc_path_parent(arena, path), NULL) == SC_OK);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    PROMISE(fd >= 0 && sc_file_write_all(fd, content.bytes, content.length));
    close(fd);
    return path;
}

const char *fuzz_write_text(sc_arena *arena, const char *name, const char *text) {
    return fuzz_write(arena, name, (sc_bytes){text, strlen(text)});
}

sc_bytes fuzz_gzip(sc_arena *arena, sc_bytes content) {
    enum { GZIP_WINDOW = 9 + 16 };
    z_stream stream = {.next_in = (const Bytef *)content.bytes, .avail_in = content.length};
    PROMISE(deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, 1, Z_DEFAULT_STRATEGY) == Z_OK);
    stream.avail_out = deflateBound(&stream, content.length);
    const Bytef *packed = stream.next_out = sc_arena_alloc(arena, stream.avail_out + 1, 1);
    PROMISE(deflate(&stream, Z_FINISH) == Z_STREAM_END);
    deflateEnd(&stream);
    return (sc_bytes){(const char *)packed, stream.total_out};
}

size_t fuzz_split(sc_arena *arena, sc_bytes input, sc_bytes *parts, size_t most) {
    static const char separator[] = "\n----\n";
    const char *at = input.bytes, *end = at + input.length;
    for (size_t count = 0;; count++) {
        const char *stop = count + 1 < most ? memmem(at, (size_t)(end - at), separator, strlen(separator)) : NULL;
        size_t length = (size_t)((stop ? stop : end) - at);
        parts[count] = (sc_bytes){sc_copy_bytes(arena, at, length), length};
        if (!stop)
            return count + 1;
        at = stop + strlen(separator);
    }
}

void fuzz_add_record(sc_text *capture, uint32_t type, const void *payload, size_t bytes) {
    static const char padding[8];
    sc_text_add_bytes(capture, &(sc_record_header){type, (uint32_t)bytes}, sizeof(sc_record_header));
    sc_text_add_bytes(capture, payload, bytes);
    sc_text_add_bytes(capture, padding, -bytes % sizeof padding);
}

sc_text fuzz_new_capture(sc_arena *arena, int pid) {
    sc_text capture = {.arena = arena};
    sc_segment_header header = {.version = SC_CAPTURE_VERSION, .pid = pid};
    memcpy(header.magic, SC_CAPTURE_MAGIC, sizeof header.magic);
    sc_text_add_bytes(&capture, &header, sizeof header);
    return capture;
}

sc_bytes fuzz_capture(sc_arena *arena, sc_bytes part, int pid) {
    static const char separator[] = "\n--\n";
    if (sc_starts_with(part.bytes, "STEP"))
        return part;
    sc_text capture = fuzz_new_capture(arena, pid);
    const char *at = part.bytes, *end = at + part.length, *stop;
    for (; (stop = memmem(at, (size_t)(end - at), separator, strlen(separator))); at = stop + strlen(separator))
        if (stop > at)
            fuzz_add_record(&capture, (uint8_t)*at, at + 1, (size_t)(stop - at - 1));
    return (sc_bytes){capture.bytes, capture.length};
}

void fuzz_link(sc_arena *arena, const char *name, const char *target) {
    const char *path = sc_path_join(arena, fuzz_folder(arena), name);
    PROMISE(sc_file_make_folders(sc_path_parent(arena, path), NULL) == SC_OK);
    PROMISE(symlink(sc_path_join(arena, fuzz_folder(arena), target), path) == 0);
}

bool fuzz_answer(sc_arena *arena, const char *run) {
    sc_answer answer = {0};
    sc_error err = {0};
    if (sc_answer_for_run(arena, sc_path_join(arena, fuzz_folder(arena), run), &answer, &err) != SC_OK) {
        PROMISE(*err.message);
        return false;
    }
    fuzz_render(answer.result.json, answer.result.document);
    return true;
}

yyjson_val *fuzz_json(sc_arena *arena, const char *text) {
    yyjson_val *value = NULL;
    PROMISE(sc_json_parse(arena, text, strlen(text), "", &value, NULL) == SC_OK);
    return value;
}

void fuzz_render(sc_json json, const sc_document *document) {
    const char *text = sc_json_write(json, false);
    PROMISE(yyjson_is_obj(fuzz_json(json.arena, text)));
    if (strlen(text) % 4 && !sc_contains(text, "<fuzz"))
        return; /* rendering takes most of the time */
    PROMISE(!strpbrk(sc_document_text(document, 80, false), "\x1b\a\b\r"));
    PROMISE(!sc_contains(sc_document_html(document), "<fuzz"));
    PROMISE(*sc_document_markdown(document));
}
