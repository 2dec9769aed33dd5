#include "recorder/divergence_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mix.h"
#include "recorder/output.h"
#include "stats/random.h"

enum {
    CHUNK = 32 * SC_SKETCH_SIZE,
    LANES = 4,
    FEWEST_SAMPLES = 32,
    /* A sample takes at most one part in this many of what its step has left, so late tensors still get one. */
    SAMPLE_SHARE = 1024,
    MOST_RECORD_BYTES = sizeof(sc_observed_record) + sizeof(float) * SC_OBSERVED_MOST_SAMPLES +
        (size_t)SC_OBSERVED_TEXTS * (SC_OBSERVED_LONGEST_TEXT + 1) + 8,
};

static struct {
    uint32_t generation; /* of the process that opened `fd` */
    int fd;
    size_t bytes, step_bytes;
    bool is_full;
} file;

static void read_values(const sc_observed_tensor *tensor, uint64_t first, size_t count, double *out) {
    sc_dtype_widen(tensor->dtype, (const char *)tensor->data + first * sc_dtypes[tensor->dtype].bytes, count, out);
    for (size_t i = 0; i < count; i++)
        out[i] = out[i] * tensor->factor + 0.0; /* which also makes -0 into 0 */
}

/* Leaves only finite values. */
static void digest_chunk(double *chunk, size_t count, uint64_t *lanes, sc_observed_values *values) {
    for (size_t i = 0; i < count; i++) {
        uint64_t bits;
        memcpy(&bits, &chunk[i], sizeof bits);
        if (!isfinite(chunk[i])) {
            bits = isnan(chunk[i]) ? UINT64_MAX : bits;
            ++*(isnan(chunk[i]) ? &values->nans : &values->infinities);
            chunk[i] = 0;
        }
        lanes[i % LANES] = sc_mix(lanes[i % LANES], bits ^ (bits >> 32));
    }
}

/* Each block is turned by its own amount, so that a difference in one column does not land in one place. */
static void sketch_chunk(const double *chunk, size_t count, sc_random *random, sc_observed_values *values) {
    static const double signs[] = {1, -1};
    for (size_t first = 0; first < count; first += SC_SKETCH_SIZE) {
        uint64_t bits = sc_random_next(random);
        size_t turn = bits >> 59;
        double squares = 0;
        for (size_t i = 0; i < SC_SKETCH_SIZE && first + i < count; i++) {
            values->sketch[(i + turn) % SC_SKETCH_SIZE] += signs[(bits >> i) & 1] * chunk[first + i];
            squares += chunk[first + i] * chunk[first + i];
        }
        values->squares += squares;
    }
}

static uint64_t common_divisor(uint64_t a, uint64_t b) {
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Steps of the golden ratio visit every value once, and any number of first visits is evenly spread. */
static void take_samples(const sc_observed_tensor *tensor, float *samples, size_t count) {
    uint64_t stride = (uint64_t)(0.6180339887498949 * (double)tensor->count), at = 0;
    while (count && common_divisor(stride, tensor->count) != 1)
        stride++;
    for (size_t i = 0; i < count; i++, at = (at + stride) % tensor->count) {
        double value;
        read_values(tensor, at, 1, &value);
        samples[i] = (float)value;
    }
}

void sc_observed_summarise(const sc_observed_tensor *tensor, sc_observed_values *values, float *samples,
                           size_t sample_count) {
    *values = (sc_observed_values){.count = tensor->count};
    uint64_t lanes[LANES] = {1, 2, 3, 4};
    sc_random random = {0};
    double chunk[CHUNK];
    for (uint64_t first = 0; first < tensor->count; first += CHUNK) {
        size_t count = tensor->count - first < CHUNK ? (size_t)(tensor->count - first) : CHUNK;
        read_values(tensor, first, count, chunk);
        digest_chunk(chunk, count, lanes, values);
        sketch_chunk(chunk, count, &random, values);
    }
    for (size_t i = 0; i < LANES; i++)
        values->digest = sc_mix(values->digest, lanes[i]);
    take_samples(tensor, samples, sample_count);
}

static void append(const void *bytes, size_t length) {
    if (file.fd >= 0 && sc_file_write_all(file.fd, bytes, length)) {
        file.bytes += length;
        file.step_bytes += length;
        return;
    }
    char why[160];
    snprintf(why, sizeof why, "cannot write the observed tensors: %s", strerror(errno));
    sc_output_fault(why);
    file.is_full = true;
}

static void open_file(const sc_control *control) {
    if (file.generation && file.fd >= 0) /* the parent's */
        close(file.fd);
    memset(&file, 0, sizeof file);
    file.generation = sc_output_generation();
    const char *rank = getenv("RANK");
    sc_observed_header header = {.version = SC_OBSERVED_VERSION, .rank = rank ? (int32_t)strtol(rank, NULL, 10) : 0};
    memcpy(header.magic, SC_OBSERVED_MAGIC, sizeof header.magic);
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%d" SC_OBSERVED_SUFFIX, control->captures, (int)getpid());
    file.fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    append(&header, sizeof header);
}

static size_t sample_count(const sc_control *control, const sc_observed_record *record, uint64_t values) {
    int64_t steps = control->only_first_step ? 1 : control->warmup_steps + control->window_steps;
    size_t share = SC_OBSERVED_MOST_BYTES / 2 / (size_t)steps;
    size_t count = share > file.step_bytes ? (share - file.step_bytes) / SAMPLE_SHARE / sizeof(float) : 0;
    if (count < FEWEST_SAMPLES || record->kind == SC_OBSERVED_INPUT)
        count = FEWEST_SAMPLES;
    count = count < SC_OBSERVED_MOST_SAMPLES ? count : SC_OBSERVED_MOST_SAMPLES;
    return count < values ? count : (size_t)values;
}

void sc_observed_write(sc_observed_record *record, const sc_observed_tensor *tensor,
                       const char *const texts[SC_OBSERVED_TEXTS]) {
    const sc_control *control = sc_output_control;
    if (control && file.generation != sc_output_generation())
        open_file(control);
    if (!control || file.is_full)
        return;
    if (file.bytes + (size_t)2 * MOST_RECORD_BYTES > SC_OBSERVED_MOST_BYTES) {
        record->kind = SC_OBSERVED_FULL;
        file.is_full = true;
    }
    float samples[SC_OBSERVED_MOST_SAMPLES];
    record->samples = (uint16_t)sample_count(control, record, tensor->count);
    sc_observed_summarise(tensor, &record->values, samples, record->samples);

    char bytes[MOST_RECORD_BYTES] = {0};
    size_t length = sizeof *record + record->samples * sizeof *samples;
    memcpy(bytes + sizeof *record, samples, record->samples * sizeof *samples);
    for (size_t i = 0; i < SC_OBSERVED_TEXTS; i++) {
        size_t text_bytes = strnlen(texts[i], SC_OBSERVED_LONGEST_TEXT);
        memcpy(bytes + length, texts[i], text_bytes);
        length += text_bytes + 1;
    }
    record->bytes = (uint32_t)((length + 7) / 8 * 8);
    memcpy(bytes, record, sizeof *record);
    append(bytes, record->bytes);
}

void sc_observed_next_step(void) {
    file.step_bytes = 0;
}
