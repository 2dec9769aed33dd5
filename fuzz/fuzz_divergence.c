/* The run directory of `tensors diverge`, through the search for a cause to the reports.
 *
 * The input's parts are run.json, the run.json and the capture that both arms share, and the tensors that each arm
 * observed. A record is too large for many to be spelt out. So a part that does not open with the magic is a list of
 * lines, each with the numbers below, from which a record is made. */
#include <string.h>

#include "diverge/arms.h"
#include "diverge/observed.h"
#include "support.h"

enum { LAUNCH = 1, CAPTURE, OBSERVED, PARTS = OBSERVED + SC_ARMS };
enum { KIND, FLAGS, BITS, AT_NS, NAME, COUNT, GENERATOR, NANS, NUMBERS }; /* and then a scale, and an error */

static void add_tensor(sc_text *file, char *line) {
    static const char *const names[] = {"", "0", "layers", "layers.0", "teacher:", "teacher:0", "<fuzz>", "\x1b[2J"};
    uint64_t numbers[NUMBERS];
    for (size_t i = 0; i < NUMBERS; i++)
        numbers[i] = strtoull(line, &line, 10);
    double scale = strtod(line, &line), error = strtod(line, &line);
    sc_observed_record record = {
        .frame = 1,
        .at_ns = (int64_t)numbers[AT_NS],
        .kind = (uint8_t)numbers[KIND],
        .flags = (uint8_t)numbers[FLAGS],
        .dimensions = 2,
        .dtype_bits = (uint8_t)numbers[BITS],
        .samples = numbers[COUNT] < SC_SKETCH_SIZE ? numbers[COUNT] : SC_SKETCH_SIZE,
        .shape = {1, (int64_t)numbers[COUNT]},
        .generators = {numbers[GENERATOR]},
        .values = {.count = numbers[COUNT], .nans = numbers[NANS]},
    };
    float samples[SC_SKETCH_SIZE];
    for (size_t i = 0; i < record.samples; i++) {
        double value = record.values.sketch[i] = scale * ((double)i - 7.3) + error * ((double)(i * i % 7) - 2);
        uint64_t bits;
        memcpy(&bits, &value, sizeof bits);
        samples[i] = (float)value;
        record.values.squares += value * value;
        record.values.digest = 31 * record.values.digest + bits;
    }
    static const char others[] = "weight\0Linear\0float32", padding[8];
    const char *name = names[numbers[NAME] % SC_COUNT(names)];
    size_t bytes = sizeof record + record.samples * sizeof(float) + strlen(name) + 1 + sizeof others;
    record.bytes = (uint32_t)(bytes + -bytes % sizeof padding);
    sc_text_add_bytes(file, &record, sizeof record);
    sc_text_add_bytes(file, samples, record.samples * sizeof(float));
    sc_text_add_bytes(file, name, strlen(name) + 1);
    sc_text_add_bytes(file, others, sizeof others);
    sc_text_add_bytes(file, padding, record.bytes - bytes);
}

static sc_bytes as_observed(sc_arena *arena, sc_bytes part) {
    if (sc_starts_with(part.bytes, "STEP"))
        return part;
    sc_observed_header header = {.version = SC_OBSERVED_VERSION};
    memcpy(header.magic, SC_OBSERVED_MAGIC, sizeof header.magic);
    sc_text file = {.arena = arena};
    sc_text_add_bytes(&file, &header, sizeof header);
    sc_strings lines = sc_split(arena, part.bytes, '\n');
    SC_EACH (line, &lines)
        add_tensor(&file, sc_copy(arena, *line));
    return (sc_bytes){file.bytes, file.length};
}

void fuzz_one(sc_arena *arena, sc_bytes input) {
    sc_bytes parts[PARTS];
    size_t count = fuzz_split(arena, input, parts, PARTS);
    fuzz_write(arena, "run.json", parts[0]);
    for (sc_arm arm = 0; arm < SC_ARMS && OBSERVED + arm < count; arm++) {
        const char *name = sc_arm_names[arm];
        fuzz_write(arena, sc_format(arena, "%s/run.json", name), parts[LAUNCH]);
        fuzz_write(arena, sc_format(arena, "%s/captures/1.0.capture", name), fuzz_capture(arena, parts[CAPTURE], 1));
        fuzz_write(arena, sc_format(arena, "%s/captures/1" SC_OBSERVED_SUFFIX, name),
                   as_observed(arena, parts[OBSERVED + arm]));
    }
    fuzz_answer(arena, ".");
}
