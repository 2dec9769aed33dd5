#include "recorder/probes/actions.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tensors/kernels/summary.h"

typedef struct block {
    struct block *next;
    int64_t bytes[];
} block;

enum { PASSING, BEING_WRITTEN, FAILED };

struct sc_probe_actions {
    const char *probe_name;
    const sc_probe_print *prints;
    const sc_probe_check *checks;
    size_t print_count, check_count;
    block *blocks;
    bool is_short_of_memory;
    atomic_int verdict;
    sc_probe_failure failure;
};

/* Text that is cut off at the end of its buffer. */
typedef struct {
    char *bytes;
    size_t capacity, length;
} line;

SC_PRINTF(2, 3) static void add(line *to, const char *format, ...) {
    va_list args;
    va_start(args, format);
    size_t room = to->capacity - to->length, wanted = vsnprintf(to->bytes + to->length, room, format, args);
    va_end(args);
    to->length += wanted < room ? wanted : room - 1;
}

/* A name must not break the line, or steer the terminal. */
static void add_name(line *to, const char *name) {
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        bool is_high_control = at[0] == 0xC2 && at[1] >= 0x80 && at[1] < 0xA0;
        at += is_high_control;
        if (is_high_control || *at < ' ' || *at == 0x7F)
            add(to, "\\x%02x", *at);
        else
            add(to, "%c", *at);
    }
}

static void add_integers(line *to, const int64_t *values, size_t count) {
    add(to, "[");
    for (size_t i = 0; i < count; i++)
        add(to, "%s%" PRId64, i ? ", " : "", values[i]);
    add(to, "]");
}

static void add_form(line *to, const sc_tensor *values) {
    add(to, "dtype=%s shape=", sc_dtypes[values->dtype].name);
    add_integers(to, values->shape, values->dimensions);
}

static void add_place(line *to, const sc_probe_actions *actions, const sc_probe_sample *sample) {
    add(to, "probe=");
    add_name(to, actions->probe_name);
    add(to, " replay=%" PRId64 " name=", sample->replay);
    add_name(to, sample->tensor->name);
    add(to, " invocation=%zu order=%zu", sample->invocation, sample->order);
}

static void add_element(line *to, const sc_tensor *values, size_t index) {
    int64_t coordinates[SC_TENSOR_MAX_DIMENSIONS];
    sc_tensor_coordinates(values, index, coordinates);
    add(to, "; the first, at ");
    add_integers(to, coordinates, values->dimensions);
    add(to, " (flat index %zu), is %s", index, sc_scalar_say(sc_scalar_at(values->dtype, values->data, index)).text);
}

/* A copy that lives as long as `actions`. */
static void *keep(sc_probe_actions *actions, const void *bytes, size_t length) {
    block *kept = calloc(1, sizeof *kept + length);
    if (!kept) {
        actions->is_short_of_memory = true;
        return NULL;
    }
    kept->next = actions->blocks;
    actions->blocks = kept;
    return bytes ? memcpy(kept->bytes, bytes, length) : kept->bytes;
}

static void keep_expected(sc_probe_actions *actions, sc_probe_check *check) {
    sc_probe_expected *entries = keep(actions, check->expected, check->expected_count * sizeof *entries);
    check->expected = entries;
    for (sc_probe_expected *each = entries; entries && each < entries + check->expected_count; each++) {
        each->name = each->name ? keep(actions, each->name, strlen(each->name) + 1) : NULL;
        each->values.data = keep(actions, each->values.data, sc_tensor_bytes(&each->values));
        each->values.shape = keep(actions, each->values.shape, each->values.dimensions * sizeof(int64_t));
    }
}

sc_status sc_probe_actions_new(sc_probe_actions **out, const char *probe_name, const sc_probe_print *prints,
                               size_t print_count, const sc_probe_check *checks, size_t check_count, sc_error *err) {
    sc_probe_actions *actions = calloc(1, sizeof *actions);
    if (!actions)
        return sc_fail_errno(err, "a probe could not allocate");
    actions->probe_name = keep(actions, probe_name, strlen(probe_name) + 1);
    actions->prints = keep(actions, prints, print_count * sizeof *prints);
    sc_probe_check *kept = keep(actions, checks, check_count * sizeof *checks);
    for (size_t i = 0; kept && i < check_count; i++)
        keep_expected(actions, &kept[i]);
    if (actions->is_short_of_memory) {
        sc_probe_actions_free(actions);
        return sc_fail(err, SC_ERR_SYSTEM, "there is not enough memory to copy the expected tensors");
    }
    actions->checks = kept;
    actions->print_count = print_count;
    actions->check_count = check_count;
    *out = actions;
    return SC_OK;
}

void sc_probe_actions_free(sc_probe_actions *actions) {
    for (block *each; actions && (each = actions->blocks); free(each))
        actions->blocks = each->next;
    free(actions);
}

bool sc_probe_actions_any(const sc_probe_actions *actions) {
    return actions->print_count || actions->check_count;
}

static const sc_tensor *find_expected(const sc_probe_check *check, const sc_probe_sample *sample) {
    for (size_t i = 0; i < check->expected_count; i++) {
        const sc_probe_expected *each = &check->expected[i];
        if (each->name ? each->index == sample->invocation && strcmp(each->name, sample->tensor->name) == 0
                       : each->index == sample->order)
            return &each->values;
    }
    return NULL;
}

sc_status sc_probe_actions_admit(const sc_probe_actions *actions, const sc_probe_sample *sample, sc_error *err) {
    const sc_tensor *actual = &sample->tensor->values;
    for (size_t i = 0; i < actions->check_count; i++) {
        const sc_tensor *expected = find_expected(&actions->checks[i], sample);
        if (actions->checks[i].finite ||
            (expected && expected->dtype == actual->dtype && sc_tensor_same_shape(expected, actual)))
            continue;
        char bytes[sizeof err->message];
        line why = {bytes, sizeof bytes};
        add_name(&why, sample->tensor->name);
        add(&why, " (invocation %zu, order %zu) has ", sample->invocation, sample->order);
        add_form(&why, actual);
        add(&why, ", but CheckAction %s", expected ? "expects " : "has no expected tensor for it");
        if (expected)
            add_form(&why, expected);
        return sc_fail(err, SC_ERR_USAGE, "%s", bytes);
    }
    return SC_OK;
}

/* One write, so that lines from several threads or ranks do not mix. */
static void print(const sc_probe_actions *actions, const sc_probe_print *how, const sc_probe_sample *sample) {
    const sc_tensor *values = &sample->tensor->values;
    size_t count = sc_tensor_count(values), shown = count < how->max_items ? count : how->max_items;
    size_t names_length = strlen(actions->probe_name) + strlen(sample->tensor->name);
    line text = {.capacity = 2048 + 4 * names_length + shown * (sizeof(sc_scalar_text) + 2)};
    if (!(text.bytes = malloc(text.capacity)))
        return;
    add(&text, "[stepscope] ");
    add_place(&text, actions, sample);
    add(&text, " ");
    add_form(&text, values);
    if (how->summary) {
        sc_tensor_summary found = sc_tensor_summarise(values);
        add(&text, " numel=%zu", count);
        if (found.finite_count)
            add(&text, " min=%.6g max=%.6g mean=%.6g", found.minimum, found.maximum, found.mean);
        add(&text, " nan=%zu inf=%zu", found.nan_count, found.pos_inf_count + found.neg_inf_count);
    }
    add(&text, " values=[");
    for (size_t i = 0; i < shown; i++)
        add(&text, "%s%s", i ? ", " : "", sc_scalar_say(sc_scalar_at(values->dtype, values->data, i)).text);
    add(&text, "%s]\n", shown == count ? "" : shown ? ", ..." : "...");
    for (size_t at = 0; at < text.length;) {
        ssize_t written = write(how->fd, text.bytes + at, text.length - at);
        if (written <= 0 && (written == 0 || errno != EINTR))
            break;
        at += written > 0 ? written : 0;
    }
    free(text.bytes);
}

static bool is_finite(const sc_probe_check *check, const sc_tensor *values, line *why) {
    size_t count = sc_tensor_count(values);
    size_t first = sc_tensor_find_nonfinite(values->dtype, values->data, count, check->allow_infinity);
    if (first == count)
        return true;
    sc_tensor_summary found = sc_tensor_summarise(values);
    add(why, "%zu NaN and %zu infinite among %zu values", found.nan_count, found.pos_inf_count + found.neg_inf_count,
        count);
    add_element(why, values, first);
    return false;
}

static bool is_close(const sc_probe_check *check, const sc_probe_sample *sample, line *why) {
    const sc_tensor *values = &sample->tensor->values;
    sc_tensor_difference found = sc_tensor_compare(find_expected(check, sample), values, check->tolerance);
    if (!found.mismatch_count)
        return true;
    double expected = sc_scalar_number(found.reference_value), actual = sc_scalar_number(found.candidate_value);
    add(why, "mismatch in %zu of %zu values", found.mismatch_count, found.count);
    add_element(why, values, found.first_mismatch);
    add(why, ", expected %s", sc_scalar_say(found.reference_value).text);
    if (sc_dtype_is_float(values->dtype) && isfinite(expected) && isfinite(actual))
        add(why, " (difference %.6g, tolerance %.6g)", fabs(actual - expected),
            found.tolerance.atol + found.tolerance.rtol * fabs(expected));
    return false;
}

static void check(sc_probe_actions *actions, const sc_probe_check *how, const sc_probe_sample *sample) {
    char bytes[sizeof actions->failure.message];
    line why = {bytes, sizeof bytes};
    bool passes = how->finite ? is_finite(how, &sample->tensor->values, &why) : is_close(how, sample, &why);
    if (passes || !atomic_compare_exchange_strong(&actions->verdict, &(int){PASSING}, BEING_WRITTEN))
        return;
    actions->failure = (sc_probe_failure){sample->tensor->name, sample->order, sample->invocation, sample->replay};
    line message = {actions->failure.message, sizeof actions->failure.message};
    add_place(&message, actions, sample);
    add(&message, ": %s", bytes);
    actions->verdict = FAILED;
}

void sc_probe_actions_run(sc_probe_actions *actions, const sc_probe_sample *sample, int64_t turn) {
    for (size_t i = 0; i < actions->print_count; i++)
        if (turn % actions->prints[i].every == 0)
            print(actions, &actions->prints[i], sample);
    for (size_t i = 0; i < actions->check_count && actions->verdict == PASSING; i++)
        check(actions, &actions->checks[i], sample);
}

const sc_probe_failure *sc_probe_actions_failure(const sc_probe_actions *actions) {
    return actions->verdict == FAILED ? &actions->failure : NULL;
}
