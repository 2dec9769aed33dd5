/* Appends records to one process's numbered segments. What has been appended survives a SIGKILL. Allocates nothing,
 * except while it folds. */
#ifndef SC_CAPTURE_WRITER_H
#define SC_CAPTURE_WRITER_H

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "capture/format.h"

typedef enum {
    SC_WRITE_BEST, /* through a mapping where the file system makes that safe */
    SC_WRITE_PLAIN,
} sc_write_mode;

enum { SC_BUDGET_SEGMENT_BYTES = 256 << 10 };

/* The room that all the captures of a recording share. Each writer keeps to it by itself, so it holds whatever becomes
 * of the launcher. Every segment counts as SC_BUDGET_SEGMENT_BYTES, and a summary as its size. */
typedef struct {
    int64_t cap_bytes;
    _Atomic int64_t used_bytes;
    _Atomic uint32_t refusals; /* of processes that found no room */
} sc_disk_budget;

typedef struct {
    pthread_mutex_t lock;
    char stem[PATH_MAX];
    sc_write_mode mode;
    pid_t pid, parent_pid; /* may be set before the first append, for a capture of another process */
    uint32_t segments;
    size_t used_bytes, segment_bytes;
    char *mapping; /* or NULL, and then: */
    int fd;
    dev_t device;
    ino_t inode;
    int failure; /* an errno value; once set, nothing more is written; EDQUOT if the budget has no room */

    sc_disk_budget *budget;   /* may be set before the first append; old segments are then folded to stay within it */
    atomic_bool is_essential; /* it may take the last of the budget */
    uint32_t folded_segments;
    int64_t summary_bytes;

    atomic_bool is_rolling; /* over to its next segment, which may mean folding */
    _Atomic int64_t rolling_ns, rolling_cpu_ns, rolling_run_queue_ns; /* in all */
} sc_writer;

/* Segments are named "<folder>/<name>.<number>.capture". The first is made by the first append. */
void sc_writer_init(sc_writer *writer, const char *folder, const char *name, sc_write_mode mode);

/* The payload is `fixed` followed by `tail`. Thread-safe. Returns 0 or an errno value; a payload that is too long is
 * refused with EMSGSIZE, and the writer goes on. */
int sc_writer_append(sc_writer *writer, sc_record_type type, const void *fixed, size_t fixed_bytes, const void *tail,
                     size_t tail_bytes);

/* Changes no file, so a forked child may call it on its copy. */
void sc_writer_close(sc_writer *writer);

#endif
