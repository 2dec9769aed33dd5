#include "capture/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "capture/fold.h"
#include "platform/threads.h"

#if defined(__linux__) && !defined(MADV_POPULATE_WRITE)
#define MADV_POPULATE_WRITE 23 /* since Linux 5.14; older kernels refuse it, which does no harm */
#endif

enum { FIRST_SEGMENT_BYTES = 256 << 10, LATER_SEGMENT_BYTES = 1 << 20, SEGMENTS_IN_FOLD = 4 };

void sc_writer_init(sc_writer *writer, const char *folder, const char *name, sc_write_mode mode) {
    *writer = (sc_writer){.lock = PTHREAD_MUTEX_INITIALIZER, .mode = mode, .fd = -1};
    if (snprintf(writer->stem, sizeof writer->stem, "%s/%s", folder, name) >= (int)sizeof writer->stem)
        writer->failure = ENAMETOOLONG;
}

/* A script may close every descriptor, and the number then goes to a file of its own. */
static bool still_ours(const sc_writer *writer) {
    struct stat info;
    return fstat(writer->fd, &info) == 0 && info.st_dev == writer->device && info.st_ino == writer->inode;
}

void sc_writer_close(sc_writer *writer) {
    if (writer->mapping)
        munmap(writer->mapping, writer->segment_bytes);
    if (writer->fd >= 0 && still_ours(writer))
        close(writer->fd);
    writer->mapping = NULL;
    writer->fd = -1;
    writer->used_bytes = writer->segment_bytes = 0;
}

static void try_mapping(sc_writer *writer) {
    if (writer->mode != SC_WRITE_BEST || !sc_file_reserve_for_mapping(writer->fd, writer->segment_bytes))
        return;
    void *mapping = mmap(NULL, writer->segment_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, writer->fd, 0);
    if (mapping == MAP_FAILED)
        return;
#ifdef MADV_POPULATE_WRITE
    madvise(mapping, writer->segment_bytes, MADV_POPULATE_WRITE); /* far cheaper than a fault for each page */
#endif
    writer->mapping = mapping;
    close(writer->fd);
    writer->fd = -1;
}

static int fold_oldest(sc_writer *writer, uint32_t count) {
    int64_t before_bytes = writer->summary_bytes;
    int failure = sc_fold(writer->stem, writer->folded_segments + count, &writer->summary_bytes);
    if (failure)
        return failure;
    writer->folded_segments += count;
    writer->budget->used_bytes += writer->summary_bytes - before_bytes - (int64_t)count * SC_BUDGET_SEGMENT_BYTES;
    return 0;
}

static bool take_room(sc_disk_budget *budget, int64_t limit_bytes) {
    for (int64_t used = budget->used_bytes; used + SC_BUDGET_SEGMENT_BYTES <= limit_bytes;)
        if (atomic_compare_exchange_weak(&budget->used_bytes, &used, used + SC_BUDGET_SEGMENT_BYTES))
            return true;
    return false;
}

/* A process keeps an eighth of the cap in detail, and less once the budget is five eighths used. The last eighth is for
 * reports and for summaries as they are written, and the one before it for trainers. */
static int make_room(sc_writer *writer) {
    sc_disk_budget *budget = writer->budget;
    int64_t eighth_bytes = budget->cap_bytes / 8;
    uint32_t held = writer->segments - writer->folded_segments;
    bool is_crowded = budget->used_bytes > 5 * eighth_bytes;
    int failure = 0;
    if (held > 1 && (int64_t)held * SC_BUDGET_SEGMENT_BYTES >= (is_crowded ? eighth_bytes / 8 : eighth_bytes))
        failure = fold_oldest(writer, held / 2 < SEGMENTS_IN_FOLD ? held / 2 : SEGMENTS_IN_FOLD);
    while (!failure && !take_room(budget, (writer->is_essential ? 7 : 6) * eighth_bytes)) {
        if (writer->segments == writer->folded_segments) {
            budget->refusals++;
            return EDQUOT;
        }
        failure = fold_oldest(writer, 1);
    }
    return failure;
}

static int open_segment(sc_writer *writer) {
    sc_writer_close(writer);
    int failure = writer->budget ? make_room(writer) : 0;
    if (failure)
        return failure;
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s.%u" SC_CAPTURE_SUFFIX, writer->stem, writer->segments);
    writer->fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    struct stat info;
    if (writer->fd < 0 || fstat(writer->fd, &info) != 0)
        return errno;
    writer->device = info.st_dev;
    writer->inode = info.st_ino;
    sc_segment_header header = {
        .version = SC_CAPTURE_VERSION,
        .segment = writer->segments,
        .pid = writer->pid ? writer->pid : getpid(),
        .parent_pid = writer->pid ? writer->parent_pid : getppid(),
        .opened_ns = sc_clock_ns(),
    };
    memcpy(header.magic, SC_CAPTURE_MAGIC, sizeof header.magic);
    ssize_t put = write(writer->fd, &header, sizeof header);
    if (put != sizeof header)
        return put < 0 ? errno : ENOSPC;
    writer->used_bytes = sizeof header;
    writer->segment_bytes = writer->segments++ ? LATER_SEGMENT_BYTES : FIRST_SEGMENT_BYTES;
    if (writer->budget)
        writer->segment_bytes = SC_BUDGET_SEGMENT_BYTES;
    try_mapping(writer);
    return 0;
}

static int roll_over(sc_writer *writer) {
    int64_t began_ns = sc_clock_ns();
    writer->is_rolling = true;
    int64_t cpu_ns = sc_thread_cpu_ns(sc_thread_own_clock()), queued_ns = sc_thread_run_queue_ns(sc_thread_own_id());
    int failure = open_segment(writer);
    writer->rolling_cpu_ns += sc_thread_cpu_ns(sc_thread_own_clock()) - cpu_ns;
    writer->rolling_run_queue_ns += sc_thread_run_queue_ns(sc_thread_own_id()) - queued_ns;
    writer->rolling_ns += sc_clock_ns() - began_ns;
    writer->is_rolling = false;
    return failure;
}

static void store(sc_writer *writer, const struct iovec parts[4]) {
    const sc_record_header *header = parts[0].iov_base;
    char *at = writer->mapping + writer->used_bytes;
    memcpy(at + offsetof(sc_record_header, bytes), &header->bytes, sizeof header->bytes);
    memcpy(at + sizeof *header, parts[1].iov_base, parts[1].iov_len);
    if (parts[2].iov_len)
        memcpy(at + sizeof *header + parts[1].iov_len, parts[2].iov_base, parts[2].iov_len);
    atomic_store_explicit((_Atomic uint32_t *)at, header->type, memory_order_release);
}

static int put(sc_writer *writer, const struct iovec parts[4], size_t total_bytes) {
    if (!writer->mapping && writer->fd >= 0 && !still_ours(writer))
        sc_writer_close(writer);
    int failure = writer->used_bytes + total_bytes > writer->segment_bytes ? roll_over(writer) : 0;
    if (failure)
        return failure;
    if (writer->mapping) {
        store(writer, parts);
    } else {
        ssize_t written;
        while ((written = writev(writer->fd, parts, 4)) < 0 && errno == EINTR)
            continue;
        if (written != (ssize_t)total_bytes)
            return written < 0 ? errno : ENOSPC;
    }
    writer->used_bytes += total_bytes;
    return 0;
}

int sc_writer_append(sc_writer *writer, sc_record_type type, const void *fixed, size_t fixed_bytes, const void *tail,
                     size_t tail_bytes) {
    static const char zeros[8];
    size_t bytes = fixed_bytes + tail_bytes, padding = -bytes % 8;
    if (bytes > SC_RECORD_MAX_BYTES)
        return EMSGSIZE;
    sc_record_header header = {type, (uint32_t)bytes};
    const struct iovec parts[4] = {
        {&header, sizeof header}, {(void *)fixed, fixed_bytes}, {(void *)tail, tail_bytes}, {(void *)zeros, padding}};
    pthread_mutex_lock(&writer->lock);
    if (!writer->failure)
        writer->failure = put(writer, parts, sizeof header + bytes + padding);
    int failure = writer->failure;
    pthread_mutex_unlock(&writer->lock);
    return failure;
}
