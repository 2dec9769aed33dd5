/* Each event goes to yyjson by itself, with a pool that is used again for the next. Where yyjson cannot find its end, a
 * splitter does, by its brackets and quotes alone. The first failure is kept in the stream, which then looks ended. */
#include "trace/stream.h"

#include <string.h>

#include "base/encoding.h"
#include "base/input.h"
#include "base/text.h"

enum { CHUNK_BYTES = SC_TRACE_CHUNK_BYTES, MOST_VALUE_BYTES = SC_TRACE_MOST_VALUE_MIB << 20, END = -1 };

enum { USUAL_EVENT_BYTES = 1024 };

static const yyjson_read_flag leniency =
    YYJSON_READ_ALLOW_INF_AND_NAN | YYJSON_READ_ALLOW_INVALID_UNICODE | YYJSON_READ_ALLOW_TRAILING_COMMAS;

typedef struct {
    sc_arena *arena;
    const char *path;
    sc_input *input;
    char *bytes, *pool;
    size_t at, length, capacity, pool_bytes; /* bytes before `at` are done with */
    const sc_trace_visitor *visitor;
    sc_trace_reading *reading;
    bool has_events;
    sc_status status;
    sc_error *err;
} stream;

/* Reads on, keeping the bytes from `at`, which may move. False at the end. */
static bool refill(stream *s) {
    if (s->status != SC_OK)
        return false;
    s->length -= s->at;
    if (s->at)
        memmove(s->bytes, s->bytes + s->at, s->length);
    s->at = 0;
    if (s->length > MOST_VALUE_BYTES) {
        s->status = sc_fail(s->err, SC_ERR_INPUT, "%s: one value in it is over %d MiB, the most that a trace may hold",
                            s->path, SC_TRACE_MOST_VALUE_MIB);
        return false;
    }
    if (s->length + CHUNK_BYTES > s->capacity) {
        s->bytes = sc_arena_grow(s->arena, s->bytes, s->capacity, 2 * (s->length + CHUNK_BYTES));
        s->capacity = 2 * (s->length + CHUNK_BYTES);
    }
    size_t count;
    s->status = sc_input_read(s->input, s->bytes + s->length, CHUNK_BYTES, &count, s->err);
    s->length += count;
    if (s->status == SC_OK &&
        s->reading->events > SC_TRACE_UNCHECKED_EVENTS + sc_input_stored_bytes(s->input) / SC_TRACE_FEWEST_STORED_BYTES)
        s->status = sc_fail(s->err, SC_ERR_INPUT,
                            "%s: it packs millions of events into under %d bytes each, which no trace does; if you "
                            "trust it, unpack it with gunzip first",
                            s->path, SC_TRACE_FEWEST_STORED_BYTES);
    return count && s->status == SC_OK;
}

static bool is_blank(char c) {
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

/* The next character that is neither blank nor `separator`, which is not consumed. */
static int peek_past(stream *s, char separator) {
    size_t chunks = 0;
    do {
        for (; s->at < s->length; s->at++)
            if (!is_blank(s->bytes[s->at]) && s->bytes[s->at] != separator)
                return s->status == SC_OK ? (unsigned char)s->bytes[s->at] : END;
        if (chunks++ > MOST_VALUE_BYTES / CHUNK_BYTES)
            s->status =
                sc_fail(s->err, SC_ERR_INPUT, "%s: it holds over %d MiB of blanks in a row, which no trace does",
                        s->path, SC_TRACE_MOST_VALUE_MIB);
    } while (refill(s));
    return END;
}

typedef struct {
    size_t length;
    int depth;
    bool in_string;
} scan;

/* Goes on through a string, object or array. True once it has ended, or is too deep. */
static bool scan_on(scan *state, const char *value, size_t available) {
    static const bool structural[256] = {['"'] = true, ['{'] = true, ['}'] = true, ['['] = true, [']'] = true};
    const char *at = value + state->length, *end = value + available;
    bool in_string = state->in_string, done = false;
    int depth = state->depth;
    while (!done && at < end) {
        if (in_string) {
            const char *quote = memchr(at, '"', (size_t)(end - at)), *escapes = quote;
            at = quote ? quote + 1 : end;
            while (quote && escapes[-1] == '\\') /* the opening quote stops this */
                escapes--;
            in_string = !quote || (quote - escapes) % 2;
            done = !in_string && !depth;
            continue;
        }
        while (at < end && !structural[(unsigned char)*at])
            at++;
        if (at == end)
            break;
        char c = *at++;
        in_string = c == '"';
        depth += (c == '{' || c == '[') - (c == '}' || c == ']');
        done = !in_string && (!depth || depth > SC_TRACE_MOST_DEPTH);
    }
    *state = (scan){(size_t)(at - value), depth, in_string};
    return done;
}

static size_t measure_word(stream *s) {
    size_t length = 1;
    do {
        for (; s->at + length < s->length; length++)
            if (strchr(",]} \n\r\t", s->bytes[s->at + length]))
                return length;
    } while (refill(s));
    return 0;
}

/* Brings in the whole value that starts at `at`, and gives its length; 0 if the file ends first. */
static size_t measure(stream *s) {
    char first = s->bytes[s->at];
    if (first != '{' && first != '[' && first != '"')
        return measure_word(s);
    scan state = {0};
    while (!scan_on(&state, s->bytes + s->at, s->length - s->at))
        if (!refill(s))
            return 0;
    if (!state.depth)
        return state.length;
    s->status = sc_fail(s->err, SC_ERR_INPUT, "%s: it nests deeper than %d levels, which no trace does", s->path,
                        SC_TRACE_MOST_DEPTH);
    return 0;
}

static yyjson_doc *parse(stream *s, char *text, size_t length, yyjson_read_flag flags) {
    size_t needed = yyjson_read_max_memory_usage(length, leniency);
    if (needed > s->pool_bytes) {
        s->pool = sc_arena_grow(s->arena, s->pool, s->pool_bytes, needed + needed / 4);
        s->pool_bytes = needed + needed / 4;
    }
    yyjson_alc pool;
    yyjson_alc_pool_init(&pool, s->pool, s->pool_bytes);
    return yyjson_read_opts(text, length, leniency | flags, &pool, NULL);
}

/* Nearly every event is a short, well-formed object, whose end the parser can find without a scan before it. */
static yyjson_val *take_usual(stream *s) {
    if (s->bytes[s->at] != '{' || s->length - s->at < USUAL_EVENT_BYTES)
        return NULL;
    yyjson_doc *doc = parse(s, s->bytes + s->at, USUAL_EVENT_BYTES, YYJSON_READ_STOP_WHEN_DONE);
    if (!doc)
        return NULL;
    size_t length = yyjson_doc_get_read_size(doc);
    if (yyjson_doc_get_val_count(doc) > SC_TRACE_MOST_DEPTH) { /* only then can it be too deep */
        scan state = {0};
        if (scan_on(&state, s->bytes + s->at, length) && state.depth)
            return NULL;
    }
    s->at += length;
    return yyjson_doc_get_root(doc);
}

/* The profiler writes names as they are: with control characters, and with the backslashes of Windows paths. */
static void repair(char *text, size_t length) {
    for (size_t i = 0; i < length; i++) {
        if ((unsigned char)text[i] < ' ')
            text[i] = ' ';
        else if (text[i] == '\\' && i + 1 < length && (text[i + 1] == '"' || text[i + 1] == '\\'))
            i++;
        else if (text[i] == '\\')
            text[i] = '/';
    }
}

/* Consumes one value. *out is NULL if it is not JSON, and is valid until the next call. False if the file ends. */
static bool take(stream *s, yyjson_val **out) {
    if ((*out = take_usual(s)))
        return true;
    size_t length = measure(s);
    if (!length)
        return false;
    char *text = s->bytes + s->at;
    s->at += length;
    if (!(*out = yyjson_doc_get_root(parse(s, text, length, 0)))) {
        repair(text, length);
        *out = yyjson_doc_get_root(parse(s, text, length, 0));
    }
    return true;
}

/* These two start at the opening bracket, and are true if they reach the closing one. */
static bool read_events(stream *s) {
    s->at++;
    s->has_events = true;
    for (int next; (next = peek_past(s, ',')) != ']';) {
        yyjson_val *event;
        if (next == END || !take(s, &event))
            return false;
        s->reading->events++;
        if (yyjson_is_obj(event))
            s->status = s->visitor->event(s->visitor->context, event, s->err);
        else if (++s->reading->unreadable > SC_TRACE_MOST_UNREADABLE)
            return false;
    }
    s->at++;
    return true;
}

static bool read_members(stream *s) {
    s->at++;
    for (int next, count = 0; (next = peek_past(s, ',')) != '}'; count++) {
        yyjson_val *value;
        if (count == SC_TRACE_MOST_MEMBERS || next != '"' || !take(s, &value) || !yyjson_is_str(value))
            return false;
        char key[64];
        snprintf(key, sizeof key, "%s", yyjson_get_str(value));
        next = peek_past(s, ':');
        bool is_events = next == '[' && sc_equal(key, "traceEvents");
        if (next == END || !(is_events ? read_events(s) : take(s, &value)))
            return false;
        if (!is_events && value)
            s->visitor->member(s->visitor->context, key, value);
    }
    s->at++;
    return true;
}

static void read_file(stream *s) {
    if (refill(s) && s->length >= 3 && memcmp(s->bytes, "\xEF\xBB\xBF", 3) == 0)
        s->at = 3;
    if (s->status == SC_OK && sc_is_utf16(s->bytes, s->length))
        s->status = sc_fail(s->err, SC_ERR_INPUT, "%s: " SC_UTF16_CAUSE, s->path);
    int first = peek_past(s, ' ');
    bool is_whole = first == '[' ? read_events(s) : first == '{' && read_members(s);
    /* Reading to the end also checks gzip's checksum. */
    if (!is_whole || peek_past(s, ' ') != END || sc_input_is_cut(s->input))
        s->reading->is_cut = true;
    if (s->status != SC_OK || s->reading->events > s->reading->unreadable)
        return;
    s->reading->is_foreign = first != END && (first == '[' || !s->has_events) && (first != '{' || is_whole);
    s->status = sc_fail(s->err, SC_ERR_INPUT,
                        "%s is not a torch.profiler trace: %s. A trace is what `export_chrome_trace` writes", s->path,
                        first == END                   ? "it is empty"
                        : first != '[' && first != '{' ? "it is not JSON"
                        : s->has_events                ? "it holds no events"
                                                       : "it has no traceEvents");
}

sc_status sc_trace_stream(const char *path, const sc_trace_visitor *visitor, sc_trace_reading *out, sc_error *err) {
    *out = (sc_trace_reading){0};
    stream s = {.arena = sc_arena_new(), .path = path, .visitor = visitor, .reading = out, .err = err};
    if ((s.status = sc_input_open(s.arena, path, &s.input, err)) == SC_OK)
        read_file(&s);
    sc_arena_free(s.arena);
    return s.status;
}
