/* One Python process that is being sampled from outside, with all that was seen of it. */
#ifndef SC_LAUNCH_ATTACH_WATCHED_H
#define SC_LAUNCH_ATTACH_WATCHED_H

#include "launch/attach/about.h"
#include "launch/attach/interpreter/stack.h"
#include "run/origin.h"

/* What a function is to the sampler, as bits. A frame has those of its whole stack. */
enum {
    SC_CALL_USERS = 1 << 0,
    SC_CALL_FETCH = 1 << 1,
    SC_CALL_MODULE = 1 << 2,
    SC_CALL_BACKWARD = 1 << 3,
    SC_CALL_JOIN = 1 << 4,
    SC_CALL_WORKER = 1 << 5,
    SC_CALL_SPAWNED = 1 << 6,
    SC_CALL_CELL = 1 << 7,
    SC_CALL_ENVIRONMENT = 1 << 8,
};

/* As sc_frame_record, whose id is its place in the list. */
typedef struct {
    uint32_t caller, code;
    int line;
    unsigned calls;
} sc_watched_frame;

/* Looks in a row that saw the same. */
typedef struct {
    int64_t at_ns; /* of the last */
    uint32_t frame;
    uint16_t ticks, flags; /* SC_SAMPLE_* */
    bool is_running, awaits_gil;
    uint64_t module;                        /* the outermost that was being called, or 0 */
    const struct sc_watched_thread *holder; /* another thread, that had the GIL... */
    uint32_t holder_frame;                  /* ...there */
} sc_watched_sample;

typedef struct sc_watched_thread {
    sc_python_thread python;
    sc_remote_thread system;
    const char *name;
    bool is_gone;
    char state; /* as in ps */
    SC_VECTOR(sc_watched_sample) looks;

    sc_stack_pages pages;
    sc_watched_sample latest;
    bool has_latest;
    int64_t turns;         /* when it was last found asleep; else 0 */
    int64_t next_check_ns; /* for signs of progress, against these: */
    uint64_t calls_hash, variables_hash;
    int64_t moved_bytes;
} sc_watched_thread;

typedef struct {
    sc_arena *arena;
    pid_t pid, parent;
    sc_python python;
    sc_about about;
    sc_libraries libraries;
    const char *device; /* "cuda", or NULL */
    const char *cwd;
    int64_t started_unix_ns, first_ns, last_ns; /* the last two are of its looks */
    bool has_ended;
    SC_VECTOR(sc_watched_thread *) threads;
    size_t stacks_read, stacks_torn;

    sc_codes codes;
    SC_VECTOR(unsigned) calls; /* by a code's number, from 1 */
    SC_VECTOR(sc_watched_frame) frames;
    sc_index frame_ids;
    sc_index mode_slots, trained_modules; /* by a module's address */
    int64_t workers, spawned_as;          /* arguments of those two calls; -1 until they are seen */
    uint64_t shell;                       /* IPython's, or 0 */
} sc_watched;

typedef enum { SC_WATCH_BEGUN, SC_WATCH_NOT_PYTHON, SC_WATCH_NOT_YET, SC_WATCH_REFUSED } sc_watch_outcome;

/* For SC_WATCH_REFUSED, `why` says what to do. */
sc_watch_outcome sc_watched_open(sc_arena *arena, pid_t pid, sc_watched **out, const char **why);

/* Finds new threads, and notices its end. */
void sc_watched_refresh(sc_watched *process);

/* One look at each of its threads. `stack` is only room to work in. */
void sc_watched_look(sc_watched *process, sc_stack *stack, int64_t now_ns);

#endif
