/* Finding a process's interpreter and its threads. look.c has the rest. */
#include "launch/attach/watched.h"

#include <errno.h>

#include "base/text.h"

enum { MOST_IMAGES = 4, MOST_THREADS = 4096 };

static size_t read_remote(void *context, const uint64_t *addresses, size_t count, size_t bytes, void *to) {
    return count ? sc_remote_read(((const sc_watched *)context)->pid, addresses, count, bytes, to) : 0;
}

static size_t find_images(const sc_remote_files *files, const char *program, uint64_t *images) {
    size_t count = 0;
    SC_EACH (file, files)
        if (!count && sc_equal(file->path, program))
            images[count++] = file->address;
    SC_EACH (file, files)
        if (count < MOST_IMAGES && sc_starts_with(sc_path_name(file->path), "libpython"))
            images[count++] = file->address;
    return count;
}

/* These are mapped once CUDA or ROCm has a context. PyTorch calls both "cuda". */
static const char *find_device(const sc_remote_files *files) {
    SC_EACH (file, files)
        if (sc_ends_with(file->path, "/nvidia-uvm") || sc_equal(file->path, "/dev/kfd"))
            return "cuda";
    return NULL;
}

static void close_threads(void *argument) {
    SC_EACH (thread, &((sc_watched *)argument)->threads)
        sc_remote_thread_close(&(*thread)->system);
}

static const char *say_unreadable(sc_arena *arena, pid_t pid, const sc_python *python, sc_python_finding finding) {
    const char *known = sc_format(arena, "`attach` reads Python 3.%d to 3.%d", SC_OLDEST_MINOR, SC_NEWEST_MINOR);
    if (finding == SC_PYTHON_FREE_THREADED)
        return sc_format(arena,
                         "process %ld is a free-threaded Python %s, and %s with the GIL. Use such a build, or `py-spy "
                         "dump` for this job.",
                         (long)pid, python->version, known);
    if (finding == SC_PYTHON_TOO_OLD)
        return sc_format(arena,
                         "process %ld is an older Python, and %s. Use one of those, or `py-spy dump` for this job.",
                         (long)pid, known);
    return sc_format(arena, "process %ld is Python %s, and %s. Upgrade stepscope.", (long)pid, python->version, known);
}

static void begin(sc_watched *process, const sc_remote_files *files) {
    sc_arena *arena = process->arena;
    sc_process_usage usage = {0};
    (void)sc_process_read(process->pid, &usage);
    process->parent = usage.parent;
    process->cwd = sc_remote_path(arena, process->pid, "cwd");
    process->started_unix_ns = sc_remote_started_unix_ns(arena, process->pid);
    process->about = sc_about_read(arena, &process->python);
    process->libraries = sc_libraries_read(arena, sc_json_freeze(process->about.python), NULL);
    process->libraries.torch = process->about.torch;
    process->codes = (sc_codes){arena, &process->python, .by_address.arena = arena};
    process->frame_ids.arena = process->mode_slots.arena = process->trained_modules.arena = arena;
    process->workers = process->spawned_as = -1;
    *SC_PUSH(arena, &process->frames) = (sc_watched_frame){0};
    *SC_PUSH(arena, &process->calls) = 0;
    process->device = find_device(files);
    sc_arena_defer(arena, close_threads, process);
    sc_watched_refresh(process);
}

static sc_watch_outcome open_in(sc_arena *scratch, sc_watched *process, const char **why) {
    sc_arena *arena = process->arena;
    pid_t pid = process->pid;
    sc_remote_files files;
    uint64_t images[MOST_IMAGES];
    bool is_listed = sc_remote_list_files(scratch, pid, &files);
    int failure = is_listed ? 0 : errno;
    size_t count = find_images(&files, sc_remote_path(scratch, pid, "exe"), images);
    if (count && !read_remote(process, images, 1, 1, &(char){0}))
        failure = errno;
    if (failure == EPERM || failure == EACCES || failure == ENOSYS) {
        *why = sc_format(arena, "there is no permission to read the memory of process %ld. %s", (long)pid,
                         sc_remote_explain_refusal(scratch, pid));
        return SC_WATCH_REFUSED;
    }
    sc_python_finding finding =
        sc_python_find(arena, (sc_foreign){process, read_remote}, images, count, &process->python);
    if (finding == SC_PYTHON_FOUND)
        begin(process, &files);
    else if (finding != SC_PYTHON_ABSENT && finding != SC_PYTHON_IDLE)
        *why = say_unreadable(arena, pid, &process->python, finding);
    return finding == SC_PYTHON_FOUND    ? SC_WATCH_BEGUN
           : finding == SC_PYTHON_ABSENT ? SC_WATCH_NOT_PYTHON
           : finding == SC_PYTHON_IDLE   ? SC_WATCH_NOT_YET
                                         : SC_WATCH_REFUSED;
}

sc_watch_outcome sc_watched_open(sc_arena *arena, pid_t pid, sc_watched **out, const char **why) {
    *out = SC_NEW(arena, sc_watched);
    **out = (sc_watched){arena, pid};
    sc_arena *scratch = sc_arena_new();
    sc_watch_outcome outcome = open_in(scratch, *out, why);
    sc_arena_free(scratch);
    return outcome;
}

static bool is_watched(const sc_watched *process, const sc_python_thread *thread) {
    SC_EACH (entry, &process->threads) {
        const sc_watched_thread *known = *entry;
        if (!known->is_gone && known->python.address == thread->address && known->python.id == thread->id)
            return true;
    }
    return false;
}

/* In early 3.11, a forked process still has its parent's id for the main thread. */
static void add_thread(sc_arena *scratch, sc_watched *process, const sc_python_thread *python, bool is_oldest) {
    pid_t id = sc_remote_find_thread(scratch, process->pid, python->native_id);
    if (!id && !is_oldest)
        return;
    sc_watched_thread *thread = SC_NEW(process->arena, sc_watched_thread);
    thread->python = *python;
    thread->system = sc_remote_thread_open(process->pid, id ? id : process->pid);
    const char *name = thread->system.id == process->pid
                           ? "MainThread"
                           : sc_about_thread_name(scratch, &process->python, &process->about, python->id);
    thread->name = sc_copy(process->arena, name ? name : sc_remote_thread_name(scratch, &thread->system));
    *SC_PUSH(process->arena, &process->threads) = thread;
}

void sc_watched_refresh(sc_watched *process) {
    sc_arena *scratch = sc_arena_new();
    sc_python_threads threads = sc_python_list_threads(scratch, &process->python);
    for (size_t i = threads.count; i-- && process->threads.count < MOST_THREADS;)
        if (!is_watched(process, &threads.items[i]))
            add_thread(scratch, process, &threads.items[i], i + 1 == threads.count);
    process->has_ended = !threads.count && !sc_process_is_alive(process->pid);
    if (process->has_ended)
        close_threads(process);
    process->codes.era++;
    sc_arena_free(scratch);
}
