/* zlib's gzread would do, except that it cannot say how much it has taken from a pipe. */
#include "base/input.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum { BUFFER_BYTES = 32 << 10, GZIP_WINDOW = 15 + 16 };

struct sc_input {
    const char *path;
    int fd;
    z_stream stream; /* its input is what is left of `buffer`, for a plain file too */
    bool is_gzip, in_member, at_end;
    uint64_t read_bytes, given_bytes;
    Bytef buffer[BUFFER_BYTES];
};

/* Stops short only at the end of the file. */
static sc_status read_stored(sc_input *input, Bytef *to, size_t bytes, size_t *got, sc_error *err) {
    for (*got = 0; *got < bytes && !input->at_end;) {
        ssize_t count = read(input->fd, to + *got, bytes - *got);
        if (count < 0 && errno != EINTR)
            return sc_fail_errno(err, "cannot read %s", input->path);
        input->at_end = count == 0;
        *got += count > 0 ? (size_t)count : 0;
    }
    input->read_bytes += *got;
    return SC_OK;
}

/* Keeps the two bytes that tell gzip data at hand, if the file has them. */
static sc_status top_up(sc_input *input, sc_error *err) {
    z_stream *stream = &input->stream;
    if (stream->avail_in >= 2)
        return SC_OK;
    if (stream->avail_in)
        input->buffer[0] = *stream->next_in;
    size_t got;
    sc_status status = read_stored(input, input->buffer + stream->avail_in, BUFFER_BYTES - stream->avail_in, &got, err);
    stream->next_in = input->buffer;
    stream->avail_in += got;
    return status;
}

static bool at_member(const z_stream *stream) {
    return stream->avail_in >= 2 && stream->next_in[0] == 0x1F && stream->next_in[1] == 0x8B;
}

static void release(void *what) {
    sc_input *input = what;
    if (input->is_gzip)
        inflateEnd(&input->stream);
    close(input->fd);
}

sc_status sc_input_open(sc_arena *arena, const char *path, sc_input **out, sc_error *err) {
    sc_input *input = *out = SC_NEW(arena, sc_input);
    input->path = path;
    if ((input->fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        return sc_fail_errno(err, "cannot read %s", path);
    sc_arena_defer(arena, release, input);
    sc_status status = top_up(input, err);
    if (status != SC_OK || !at_member(&input->stream))
        return status;
    input->is_gzip = inflateInit2(&input->stream, GZIP_WINDOW) == Z_OK;
    return input->is_gzip ? SC_OK : sc_fail(err, SC_ERR_SYSTEM, "cannot unpack %s: out of memory", path);
}

/* As for gunzip, members may follow each other, and whatever else follows one is ignored. */
static sc_status unpack(sc_input *input, sc_error *err) {
    z_stream *stream = &input->stream;
    while (stream->avail_out) {
        sc_status status = top_up(input, err);
        if (status != SC_OK || (!input->in_member && !at_member(stream)))
            return status;
        int result = inflate(stream, Z_NO_FLUSH);
        input->in_member = result != Z_STREAM_END;
        if (result == Z_STREAM_END)
            inflateReset(stream);
        else if (result == Z_BUF_ERROR)
            break;
        else if (result != Z_OK)
            return sc_fail(err, SC_ERR_INPUT, "%s: its gzip data is damaged; copy or record it again", input->path);
    }
    return SC_OK;
}

static sc_status read_plain(sc_input *input, Bytef *to, size_t bytes, size_t *got, sc_error *err) {
    z_stream *stream = &input->stream;
    size_t held = stream->avail_in < bytes ? stream->avail_in : bytes;
    memcpy(to, stream->next_in, held);
    stream->next_in += held;
    stream->avail_in -= held;
    sc_status status = read_stored(input, to + held, bytes - held, got, err);
    *got += held;
    return status;
}

sc_status sc_input_read(sc_input *input, void *to, size_t bytes, size_t *got, sc_error *err) {
    if (!input->is_gzip)
        return read_plain(input, to, bytes, got, err);
    input->stream.next_out = to;
    input->stream.avail_out = (uInt)bytes;
    sc_status status = unpack(input, err);
    *got = bytes - input->stream.avail_out;
    input->given_bytes += *got;
    if (status == SC_OK && input->given_bytes > SC_INPUT_UNCHECKED_BYTES &&
        input->given_bytes / SC_INPUT_MOST_EXPANSION > sc_input_stored_bytes(input))
        return sc_fail(err, SC_ERR_INPUT,
                       "%s: it unpacks to over %d times its size, which no recording does; if you trust it, unpack it "
                       "with gunzip first",
                       input->path, SC_INPUT_MOST_EXPANSION);
    return status;
}

uint64_t sc_input_stored_bytes(const sc_input *input) {
    return input->read_bytes - input->stream.avail_in;
}

bool sc_input_is_cut(const sc_input *input) {
    return input->in_member;
}
