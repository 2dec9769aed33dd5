#include "overlay/program.h"

#include <alloca.h>
#include <stdlib.h>

static const char *library_path(void) {
    static const char *path;
    Dl_info info;
    if (!__atomic_load_n(&path, __ATOMIC_ACQUIRE) && dladdr(&path, &info))
        __atomic_store_n(&path, info.dli_fname, __ATOMIC_RELEASE);
    return path ? path : "";
}

/* dladdr takes a lock, so not for the first time in a forked child. */
__attribute__((constructor)) static void find_library(void) {
    library_path();
}

size_t sc_program_count(char *const *list) {
    size_t count = 0;
    while (list && list[count])
        count++;
    return count;
}

static bool lists_library(const char *preload) {
    size_t length = strlen(library_path());
    for (const char *at = preload; at && *at; at += strcspn(at, " :"), at += strspn(at, " :"))
        if (strcspn(at, " :") == length && strncmp(at, library_path(), length) == 0)
            return true;
    return false;
}

/* The "LD_PRELOAD=..." entry that keeps the program's own libraries and has ours. */
static int preload_entry(char *const *environment, char entry[PATH_MAX]) {
    /* The loader would only warn about a missing library, and run the program unprotected. */
    if (strchr(library_path(), '/') && SC_KERNEL(SYS_faccessat, AT_FDCWD, library_path(), R_OK) != 0)
        return -ELIBACC;
    const char *theirs = sc_overlay_variable(environment, "LD_PRELOAD");
    if (lists_library(theirs))
        return sc_join(entry, "LD_PRELOAD=", theirs, NULL);
    return sc_join(entry, "LD_PRELOAD=", theirs ? theirs : "", theirs && *theirs ? ":" : "", library_path(), NULL);
}

static bool is_ours(char *entry) {
    char *const alone[] = {entry, NULL};
    return sc_overlay_variable(alone, "LD_PRELOAD") || sc_overlay_variable(alone, SC_OVERLAY_VARIABLE) ||
           sc_overlay_variable(alone, SC_OVERLAY_PASS_VARIABLE);
}

int sc_program_start_as_is(const char *path, char *const *arguments, char *const *environment, sc_starter *start,
                           void *context) {
    char preload[PATH_MAX];
    int error = preload_entry(environment, preload);
    if (error)
        return error;
    size_t count = sc_program_count(environment), kept = 0;
    char **mended = alloca((count + 4) * sizeof *mended);
    for (size_t i = 0; i < count; i++)
        if (!is_ours(environment[i]))
            mended[kept++] = environment[i];
    mended[kept++] = preload;
    mended[kept++] = (char *)sc_state_folder_entry();
    mended[kept++] = (char *)sc_state_pass_entry();
    mended[kept] = NULL;
    return start(path, arguments, mended, context);
}

static int restore(const char *name, const char *entry) {
    const char *now = sc_overlay_variable(environ, name), *wanted = entry + strlen(name) + 1;
    return strcmp(now ? now : "", wanted) == 0 || setenv(name, wanted, 1) == 0 ? 0 : -ENOMEM;
}

int sc_program_mend_environment(void) {
    char preload[PATH_MAX];
    int error = preload_entry(environ, preload);
    error = error ? error : restore("LD_PRELOAD", preload);
    error = error ? error : restore(SC_OVERLAY_VARIABLE, sc_state_folder_entry());
    return error ? error : restore(SC_OVERLAY_PASS_VARIABLE, sc_state_pass_entry());
}

/* Splits a script's "#!" line into `words`: the interpreter and perhaps one argument. Gives their number. */
static size_t read_interpreter(const char *script, char line[256], char *words[2]) {
    int fd = sc_kernel_open(script, O_RDONLY | O_NONBLOCK, 0);
    memset(line, 0, 256);
    SC_KERNEL(SYS_read, fd, line, 255);
    sc_kernel_close(fd);
    if (strncmp(line, "#!", 2) != 0)
        return 0;
    size_t end = strcspn(line, "\n");
    while (line[end - 1] == ' ' || line[end - 1] == '\t')
        end--;
    line[end] = '\0';
    words[0] = line + 2 + strspn(line + 2, " \t");
    char *gap = words[0] + strcspn(words[0], " \t");
    words[1] = gap + strspn(gap, " \t");
    *gap = '\0';
    return !*words[0] ? 0 : *words[1] ? 2 : 1;
}

static int start_file(const char *path, char *const *arguments, char *const *environment, sc_starter *start,
                      void *context) {
    char buffer[PATH_MAX], line[256], *words[2];
    const char *place = path;
    int error = sc_view_locate(AT_FDCWD, &place, SC_FOLLOW, buffer);
    if (error)
        return error;
    struct stat direct, located;
    /* A program finds its own files through the name it was started by, so keep that wherever it leads the same way. */
    if (place == path || (sc_kernel_stat(AT_FDCWD, path, &direct, 0) == 0 && sc_kernel_lstat(place, &located) == 0 &&
                          direct.st_ino == located.st_ino && direct.st_dev == located.st_dev))
        return sc_program_start_as_is(path, arguments, environment, start, context);
    size_t extra = sc_kernel_access(AT_FDCWD, place, X_OK, AT_EACCESS) ? 0 : read_interpreter(place, line, words);
    if (!extra)
        return sc_program_start_as_is(place, arguments, environment, start, context);
    /* The kernel would hand the interpreter the overlay's path for the script. */
    size_t count = sc_program_count(arguments);
    char **longer = alloca((count + 4) * sizeof *longer);
    memcpy(longer, words, extra * sizeof *longer);
    longer[extra++] = (char *)path;
    for (size_t i = 1; i < count; i++)
        longer[extra++] = arguments[i];
    longer[extra] = NULL;
    place = words[0];
    error = sc_view_locate(AT_FDCWD, &place, SC_FOLLOW, buffer);
    return error ? error : sc_program_start_as_is(place, longer, environment, start, context);
}

SC_OUT_OF_LINE static int find_on_path(const char *name, char out[PATH_MAX]) {
    const char *folders = sc_overlay_variable(environ, "PATH");
    int error = -ENOENT;
    for (const char *at = folders ? folders : "/bin:/usr/bin";; at++) {
        size_t length = strcspn(at, ":");
        char buffer[PATH_MAX];
        const char *place = out;
        struct stat status;
        if (length < PATH_MAX) {
            memcpy(out, at, length);
            out[length] = '\0';
            if (sc_join(out, out, length ? "/" : "./", name, NULL) == 0 &&
                sc_view_locate(AT_FDCWD, &place, SC_FOLLOW, buffer) == 0 &&
                sc_kernel_stat(AT_FDCWD, place, &status, 0) == 0) {
                if (S_ISREG(status.st_mode) && sc_kernel_access(AT_FDCWD, place, X_OK, AT_EACCESS) == 0)
                    return 0;
                error = -EACCES;
            }
        }
        at = strchr(at, ':');
        if (!at)
            return error;
    }
}

int sc_program_start(const char *name, bool search, char *const *arguments, char *const *environment, sc_starter *start,
                     void *context) {
    if (!search || !name || !*name || strchr(name, '/'))
        return start_file(name, arguments, environment, start, context);
    char path[PATH_MAX];
    int error = find_on_path(name, path);
    return error ? error : start_file(path, arguments, environment, start, context);
}
