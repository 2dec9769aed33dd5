#include "launch/record/events.h"

#include <string.h>

enum { VARINT = 0, FIXED_64 = 1, BYTES = 2, FIXED_32 = 5 };

/* The fields' numbers, from TensorBoard's event.proto, summary.proto and tensor.proto. */
enum { EVENT_TIME = 1, EVENT_STEP = 2, EVENT_VERSION = 3, EVENT_SUMMARY = 5, SUMMARY_VALUE = 1 };
enum { VALUE_TAG = 1, VALUE_NUMBER = 2, VALUE_TENSOR = 8, VALUE_METADATA = 9, METADATA_PLUGIN = 1, PLUGIN_NAME = 1 };
enum { TENSOR_TYPE = 1, TENSOR_STRING = 8, TYPE_STRING = 7 };

static void add_varint(sc_text *to, uint64_t value) {
    do {
        unsigned char byte = (value & 0x7f) | (value > 0x7f ? 0x80 : 0);
        sc_text_add_bytes(to, &byte, 1);
    } while (value >>= 7);
}

static void add_integer(sc_text *to, unsigned field, uint64_t value) {
    add_varint(to, field << 3 | VARINT);
    add_varint(to, value);
}

static void add_field(sc_text *to, unsigned field, unsigned type, const void *bytes, size_t length) {
    add_varint(to, field << 3 | type);
    if (type == BYTES)
        add_varint(to, length);
    sc_text_add_bytes(to, bytes, length);
}

static void add_string(sc_text *to, unsigned field, const char *string) {
    add_field(to, field, BYTES, string, strlen(string));
}

static void add_message(sc_text *to, unsigned field, const sc_text *message) {
    add_field(to, field, BYTES, message->bytes, message->length);
}

/* CRC-32C, which zlib lacks, rotated and offset as the format asks. */
static void add_with_checksum(sc_text *to, const void *bytes, size_t length) {
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < length; i++) {
        crc ^= ((const unsigned char *)bytes)[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78u : 0);
    }
    uint32_t masked = (~crc >> 15 | ~crc << 17) + 0xa282ead8u;
    sc_text_add_bytes(to, bytes, length);
    sc_text_add_bytes(to, &masked, sizeof masked);
}

static void add_event(sc_text *file, double unix_s, int64_t step, unsigned field, const sc_text *content) {
    sc_text event = {file->arena};
    add_field(&event, EVENT_TIME, FIXED_64, &unix_s, sizeof unix_s);
    add_integer(&event, EVENT_STEP, (uint64_t)step);
    add_message(&event, field, content);
    add_with_checksum(file, &(uint64_t){event.length}, sizeof(uint64_t));
    add_with_checksum(file, event.bytes, event.length);
}

void sc_events_add_header(sc_text *file, double unix_s) {
    sc_text version = {file->arena};
    sc_text_add(&version, "brain.Event:2");
    add_event(file, unix_s, 0, EVENT_VERSION, &version);
}

void sc_events_add_scalars(sc_text *file, double unix_s, int64_t step, const sc_curve_point *points, size_t count) {
    sc_text summary = {file->arena};
    for (size_t i = 0; i < count; i++) {
        sc_text value = {file->arena};
        add_string(&value, VALUE_TAG, points[i].name);
        add_field(&value, VALUE_NUMBER, FIXED_32, &(float){(float)points[i].value}, sizeof(float));
        add_message(&summary, SUMMARY_VALUE, &value);
    }
    if (count)
        add_event(file, unix_s, step, EVENT_SUMMARY, &summary);
}

/* TensorBoard shows it as Markdown, in which an indented line stays as it is. */
void sc_events_add_text(sc_text *file, double unix_s, int64_t step, const char *tag, const char *text) {
    sc_arena *arena = file->arena;
    sc_text summary = {arena}, value = {arena}, tensor = {arena}, metadata = {arena}, plugin = {arena};
    char *line = sc_format(arena, "    %s", sc_utf8_repair(arena, text));
    for (char *at = line; (at = strpbrk(at, "\r\n"));)
        *at = ' ';
    add_integer(&tensor, TENSOR_TYPE, TYPE_STRING);
    add_string(&tensor, TENSOR_STRING, line);
    add_string(&plugin, PLUGIN_NAME, "text");
    add_message(&metadata, METADATA_PLUGIN, &plugin);
    add_string(&value, VALUE_TAG, tag);
    add_message(&value, VALUE_TENSOR, &tensor);
    add_message(&value, VALUE_METADATA, &metadata);
    add_message(&summary, SUMMARY_VALUE, &value);
    add_event(file, unix_s, step, EVENT_SUMMARY, &summary);
}
