#include "run/job_folder.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "run/folder.h"
#include "run/nodes.h"

#define MARK_PREFIX "rank-"

enum { LONGEST_ID = 100, GATHER_S = 60, LATEST_S = 600, POLL_NS = 100000000 };

static bool is_plain_name(const char *id) {
    size_t length = strspn(id, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-+");
    return length && length <= LONGEST_ID && !id[length] && id[0] != '.';
}

/* sources.json is the last file that a run writes. */
static size_t count_nodes(const char *job, bool finished) {
    sc_arena *arena = sc_arena_new();
    sc_strings nodes = sc_run_find_nodes(arena, job).folders;
    size_t count = 0;
    SC_EACH (node, &nodes)
        count += sc_file_exists(sc_path_join(arena, *node, "sources.json")) == finished;
    sc_arena_free(arena);
    return count;
}

static sc_status check_id(const char *run_id, sc_error *err) {
    if (is_plain_name(run_id))
        return SC_OK;
    return sc_fail(err, SC_ERR_USAGE,
                   "--run-id names a folder, so it takes up to %d letters, digits and . _ - +, not \"%s\"", LONGEST_ID,
                   run_id);
}

static sc_status make_node(sc_arena *arena, const char *job, const char **node_folder, sc_error *err) {
    if (sc_file_make_folders(job, err) != SC_OK)
        return sc_fail(err, SC_ERR_SYSTEM, "%s; choose a writable folder with --out", err->message);
    /* Containers can share a host name and a process id, and their folders must still differ when copied together. */
    unsigned token = (unsigned)(sc_clock_read_ns(CLOCK_REALTIME) ^ sc_clock_ns() << 7) ^ (unsigned)getpid() << 16;
    for (;; token++) {
        *node_folder = sc_format(arena, "%s/" SC_NODE_PREFIX "%s-%08x", sc_path_absolute(arena, job),
                                 sc_run_folder_slug(arena, sc_run_folder_host(arena)), token);
        if (mkdir(*node_folder, 0777) == 0)
            return SC_OK;
        if (errno != EEXIST)
            return sc_fail_errno(err, "cannot make a folder in %s", job);
    }
}

sc_status sc_job_folder_join(sc_arena *arena, const char *out, const char *run_id, const char **node_folder,
                             sc_error *err) {
    if (check_id(run_id, err) != SC_OK)
        return SC_ERR_USAGE;
    const char *job = sc_path_join(arena, out, run_id);
    if (count_nodes(job, true) || sc_file_exists(sc_path_join(arena, job, "run.json")))
        return sc_fail(err, SC_ERR_USAGE, "%s already holds a finished run; give each launch a new --run-id", job);
    return make_node(arena, job, node_folder, err);
}

static const char *numbered_id(sc_arena *arena, const char *id, int number) {
    return number == 1 ? id : sc_format(arena, "%s-%d", id, number);
}

/* Each node that has joined leaves an empty file, named for its first rank. */
static bool can_join(sc_arena *arena, const char *job, const char *mark) {
    sc_strings names = sc_file_list(arena, job);
    bool is_recent = false;
    SC_EACH (name, &names) {
        struct stat info;
        if (sc_starts_with(*name, MARK_PREFIX) && stat(sc_path_join(arena, job, *name), &info) == 0)
            is_recent =
                is_recent || sc_seconds(sc_clock_read_ns(CLOCK_REALTIME) - sc_file_modified_ns(&info)) < LATEST_S;
    }
    return !names.count || (is_recent && !sc_strings_have(&names, mark));
}

sc_status sc_job_folder_join_late(sc_arena *arena, const char *out, const char **run_id, int64_t first_rank,
                                  const char **node_folder, sc_error *err) {
    if (check_id(*run_id, err) != SC_OK)
        return SC_ERR_USAGE;
    const char *mark = sc_format(arena, MARK_PREFIX "%lld", (long long)first_rank);
    int number = 1;
    while (sc_file_exists(sc_path_join(arena, out, numbered_id(arena, *run_id, number + 1))))
        number++;
    number += !can_join(arena, sc_path_join(arena, out, numbered_id(arena, *run_id, number)), mark);
    *run_id = numbered_id(arena, *run_id, number);
    const char *job = sc_path_join(arena, out, *run_id);
    if (sc_file_make_folders(job, err) != SC_OK || sc_file_write(sc_path_join(arena, job, mark), "", 0, err) != SC_OK)
        return sc_fail(err, SC_ERR_SYSTEM, "%s; choose a writable folder with --out", err->message);
    return make_node(arena, job, node_folder, err);
}

const char *sc_job_folder_gather(sc_arena *arena, const char *node_folder, const sc_observer *observer) {
    const char *job = sc_path_parent(arena, node_folder);
    int64_t deadline_ns = sc_clock_ns() + sc_nanoseconds(GATHER_S);
    while (count_nodes(job, false) && sc_clock_ns() < deadline_ns && !sc_observer_cancelled(observer)) {
        sc_observer_progress(observer, "waiting for the other nodes to finish");
        sc_clock_sleep(POLL_NS);
    }
    return job;
}
