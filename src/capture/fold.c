#include "capture/fold.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <yyjson.h>

#include "capture/history.h"
#include "capture/holders.h"
#include "capture/sums.h"

enum { LARGEST_FILE_BYTES = 64 << 20, PIECE_BYTES = 32 << 10, MOST_FACTS_ON_TOPIC = 4096, PATH_BYTES = PATH_MAX + 32 };

typedef struct {
    char *bytes;
    size_t length, capacity;
} buffer;

typedef struct {
    uint64_t topic, id;
    size_t order;          /* of its first version, which is its place among the facts */
    size_t offset, length; /* in `fact_bytes` */
} fact;

typedef struct {
    int failure;
    sc_segment_header header;
    buffer file, kept, fact_bytes, facts, stacks, holders;
    sc_history history;
    sc_step_sums_record steps;
    sc_device_step_record device;
    sc_non_finite_record losses;
    sc_clocks_record first_clocks; /* after the warm-up; the stacks' ticks are weighed from there */
} folding;

static char *extend(folding *f, buffer *b, size_t bytes) {
    if (b->length + bytes > b->capacity || !b->bytes) {
        size_t capacity = 2 * b->length + bytes + 1;
        char *grown = realloc(b->bytes, capacity);
        if (!grown) {
            f->failure = ENOMEM;
            return NULL;
        }
        *b = (buffer){grown, b->length, capacity};
    }
    b->length += bytes;
    return b->bytes + b->length - bytes;
}

static void append(folding *f, buffer *b, const void *bytes, size_t length) {
    char *room = extend(f, b, length);
    if (room)
        memcpy(room, bytes, length);
}

static void append_record(folding *f, buffer *b, const sc_record *record) {
    append(f, b, &(sc_record_header){record->type, (uint32_t)record->bytes}, sizeof(sc_record_header));
    append(f, b, record->payload, record->bytes);
    append(f, b, (char[8]){0}, -record->bytes % 8);
}

static uint64_t hash_of(yyjson_val *value) {
    uint64_t hash = 0xCBF29CE484222325u ^ (uint64_t)yyjson_get_sint(value);
    for (const char *text = yyjson_get_str(value); text && *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001B3u;
    return hash;
}

static void take_fact(folding *f, const sc_record *record) {
    sc_fact_record fixed;
    sc_bytes text = sc_record_take(record, &fixed, sizeof fixed);
    yyjson_doc *document = yyjson_read(text.bytes, text.length, 0);
    if (!document)
        return;
    yyjson_val *root = yyjson_doc_get_root(document);
    fact added = {hash_of(yyjson_obj_get(root, "topic")), hash_of(yyjson_obj_get(root, "id")), f->fact_bytes.length,
                  f->fact_bytes.length};
    yyjson_doc_free(document);
    append_record(f, &f->fact_bytes, record);
    added.length = f->fact_bytes.length - added.offset;
    append(f, &f->facts, &added, sizeof added);
}

static int by_identity(const void *a, const void *b) {
    const fact *left = a, *right = b;
    return left->topic != right->topic ? SC_ORDER(left->topic, right->topic)
           : left->id != right->id     ? SC_ORDER(left->id, right->id)
                                       : SC_ORDER(left->offset, right->offset);
}

static int by_topic_and_age(const void *a, const void *b) {
    const fact *left = a, *right = b;
    return left->topic != right->topic ? SC_ORDER(left->topic, right->topic) : SC_ORDER(left->order, right->order);
}

/* The latest version of each, and only the newest of a topic that keeps getting more. */
static void keep_facts(folding *f) {
    fact *facts = (fact *)f->facts.bytes;
    size_t count = f->facts.length / sizeof *facts, distinct = 0;
    if (!count)
        return;
    qsort(facts, count, sizeof *facts, by_identity);
    for (size_t i = 0; i < count; i++) {
        bool replaces =
            distinct && facts[distinct - 1].topic == facts[i].topic && facts[distinct - 1].id == facts[i].id;
        facts[i].order = replaces ? facts[--distinct].order : facts[i].order;
        facts[distinct++] = facts[i];
    }
    qsort(facts, distinct, sizeof *facts, by_topic_and_age);
    for (size_t i = 0; i < distinct; i++)
        if (i + MOST_FACTS_ON_TOPIC >= distinct || facts[i + MOST_FACTS_ON_TOPIC].topic != facts[i].topic)
            append(f, &f->kept, f->fact_bytes.bytes + facts[i].offset, facts[i].length);
}

static void take_step(folding *f, const sc_record *record) {
    struct {
        sc_step_record record;
        sc_step_work work;
    } step;
    sc_record_take(record, &step, sizeof step);
    sc_sums_add_step(&f->steps, &step.record, &step.work);
    if (step.record.number <= SC_HISTORY_WARMUP_STEPS) {
        f->stacks.length = f->holders.length = 0;
        f->device = (sc_device_step_record){0};
        f->first_clocks.at_ns = 0;
    }
}

static void take_sum(folding *f, const sc_record *record) {
    sc_stack_sum_record stack;
    sc_holder_record holder;
    sc_loss_record loss;
    sc_device_step_record device;
    if (sc_sums_read_stack(record, &stack)) {
        append(f, &f->stacks, &stack, sizeof stack);
    } else if (sc_holders_read(record, &holder)) {
        append(f, &f->holders, &holder, sizeof holder);
    } else if (sc_sums_read_device_step(record, &device)) {
        sc_sums_add_device_step(&f->device, &device);
    } else if (record->type == SC_RECORD_LOSS) {
        sc_record_take(record, &loss, sizeof loss);
        sc_sums_add_next_loss(&f->losses, &f->history, &loss);
    } else if (record->type == SC_RECORD_CLOCKS && !f->first_clocks.at_ns) {
        sc_record_take(record, &f->first_clocks, sizeof f->first_clocks);
    } else if (record->type == SC_RECORD_STEP_SUMS) {
        sc_record_take(record, &f->steps, sizeof f->steps);
    } else if (record->type == SC_RECORD_NON_FINITE) {
        sc_record_take(record, &f->losses, sizeof f->losses);
    }
}

static void take_detail(folding *f, const sc_record *record) {
    int64_t steps = f->history.steps;
    sc_history_add(&f->history, record);
    if (f->history.steps != steps)
        take_step(f, record);
    if (f->history.steps < steps) /* a marker has taken over, and numbers the steps afresh */
        f->losses = (sc_non_finite_record){0};
}

static void keep(folding *f, sc_record_type type, const void *payload, size_t bytes) {
    append_record(f, &f->kept, &(sc_record){type, payload, bytes});
}

static void keep_sums(folding *f) {
    sc_stack_sum_record *stacks = (sc_stack_sum_record *)f->stacks.bytes;
    int64_t last_step_ns = sc_history_latest(&f->history)->end_ns;
    size_t count = sc_sums_merge_stacks(stacks, f->stacks.length / sizeof *stacks, last_step_ns);
    for (size_t i = 0; stacks && i < count; i++)
        keep(f, SC_RECORD_STACK_SUM, &stacks[i], sizeof *stacks);
    sc_holder_record *holders = (sc_holder_record *)f->holders.bytes;
    count = sc_holders_merge(holders, f->holders.length / sizeof *holders, last_step_ns);
    for (size_t i = 0; holders && i < count; i++)
        keep(f, SC_RECORD_HOLDER, &holders[i], sizeof *holders);
    if (f->first_clocks.at_ns)
        keep(f, SC_RECORD_CLOCKS, &f->first_clocks, sizeof f->first_clocks);
    keep(f, SC_RECORD_STEP_SUMS, &f->steps, sizeof f->steps);
    if (f->device.steps)
        keep(f, SC_RECORD_DEVICE_STEP, &f->device, sizeof f->device);
    keep(f, SC_RECORD_NON_FINITE, &f->losses, sizeof f->losses);
}

static void keep_history(folding *f) {
    for (size_t offset = 0, bytes; offset < sizeof f->history; offset += bytes) {
        bytes = sizeof f->history - offset < PIECE_BYTES ? sizeof f->history - offset : PIECE_BYTES;
        sc_history_record fixed = {SC_HISTORY_VERSION, (uint32_t)offset};
        sc_record_header header = {SC_RECORD_HISTORY, (uint32_t)(sizeof fixed + bytes)};
        append(f, &f->kept, &header, sizeof header);
        append(f, &f->kept, &fixed, sizeof fixed);
        append(f, &f->kept, (char *)&f->history + offset, bytes);
    }
}

static int read_whole(folding *f, const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    struct stat info;
    f->file.length = 0;
    char *room = fstat(fd, &info) == 0 && info.st_size <= LARGEST_FILE_BYTES ? extend(f, &f->file, info.st_size) : NULL;
    size_t done = 0;
    for (ssize_t got; room && done < f->file.length; done += got > 0 ? (size_t)got : 0)
        if ((got = read(fd, room + done, f->file.length - done)) == 0 || (got < 0 && errno != EINTR))
            break;
    close(fd);
    return room && done == f->file.length ? 0 : EIO;
}

static int take_file(folding *f, const char *path, bool is_summary) {
    sc_reader reader;
    int failure = read_whole(f, path);
    if (failure || sc_reader_open(&reader, (sc_bytes){f->file.bytes, f->file.length}, path, NULL) != SC_OK)
        return failure ? failure : EIO;
    f->header = f->header.version ? f->header : reader.header;
    for (sc_record record; sc_reader_next(&reader, &record);) {
        if (record.type == SC_RECORD_FUNCTION || record.type == SC_RECORD_FRAME)
            append_record(f, &f->kept, &record);
        else if (record.type == SC_RECORD_FACT)
            take_fact(f, &record);
        else if (!is_summary)
            take_detail(f, &record);
        else if (record.type == SC_RECORD_HISTORY && !sc_history_restore(&f->history, &record))
            return EIO;
        take_sum(f, &record);
    }
    return is_summary && (reader.cut || !sc_history_is_sound(&f->history)) ? EIO : f->failure;
}

static int replace(const folding *f, const char *path) {
    char draft[PATH_BYTES + 8];
    snprintf(draft, sizeof draft, "%s.new", path);
    int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0)
        return errno;
    bool written =
        sc_file_write_all(fd, &f->header, sizeof f->header) && sc_file_write_all(fd, f->kept.bytes, f->kept.length);
    int failure = written ? 0 : errno ? errno : EIO;
    if (close(fd) != 0 || (written && rename(draft, path) != 0))
        failure = errno;
    if (failure)
        unlink(draft);
    return failure;
}

static int fold(folding *f, const char *stem, uint32_t end) {
    char summary[PATH_BYTES], path[PATH_BYTES];
    snprintf(summary, sizeof summary, "%s" SC_SUMMARY_SUFFIX, stem);
    int failure = take_file(f, summary, true);
    failure = failure == ENOENT ? 0 : failure;
    uint32_t first = f->header.segment;
    for (uint32_t segment = first; !failure && segment < end; segment++) {
        snprintf(path, sizeof path, "%s.%u" SC_CAPTURE_SUFFIX, stem, segment);
        failure = take_file(f, path, false);
    }
    if (failure)
        return failure;
    keep_facts(f);
    keep_sums(f);
    keep_history(f);
    f->header.segment = end > first ? end : first;
    failure = f->failure ? f->failure : replace(f, summary);
    for (uint32_t segment = first; !failure && segment < end; segment++) {
        snprintf(path, sizeof path, "%s.%u" SC_CAPTURE_SUFFIX, stem, segment);
        unlink(path);
    }
    return failure;
}

int sc_fold(const char *stem, uint32_t end, int64_t *summary_bytes) {
    folding *f = calloc(1, sizeof *f);
    if (!f)
        return ENOMEM;
    int failure = fold(f, stem, end);
    if (!failure)
        *summary_bytes = (int64_t)(sizeof f->header + f->kept.length);
    free(f->file.bytes);
    free(f->kept.bytes);
    free(f->fact_bytes.bytes);
    free(f->facts.bytes);
    free(f->stacks.bytes);
    free(f->holders.bytes);
    free(f);
    return failure;
}
