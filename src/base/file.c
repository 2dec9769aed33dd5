#include "base/file.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

enum { SMALL_FILE_BYTES = 16 << 20 };

static void close_keeping_errno(int fd) {
    int cause = errno;
    close(fd);
    errno = cause;
}

/* Reads until the end, or until `text` is longer than `limit_bytes`. */
static bool read_rest(int fd, sc_text *text, size_t limit_bytes) {
    char chunk[64 * 1024];
    while (text->length <= limit_bytes) {
        ssize_t got = read(fd, chunk, sizeof chunk);
        if (got > 0)
            sc_text_add_bytes(text, chunk, (size_t)got);
        else if (got == 0 || errno != EINTR)
            return got == 0;
    }
    return true;
}

sc_status sc_file_read(sc_arena *arena, const char *path, size_t limit_bytes, sc_bytes *out, sc_error *err) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO must not hang us */
    if (fd < 0)
        return sc_fail_errno(err, "cannot read %s", path);
    sc_text text = {.arena = arena};
    bool whole = read_rest(fd, &text, limit_bytes);
    close_keeping_errno(fd);
    if (!whole)
        return sc_fail_errno(err, "cannot read %s", path);
    if (text.length > limit_bytes)
        return sc_fail(err, SC_ERR_INPUT, "%s: larger than the limit of %s", path,
                       sc_say_bytes(arena, (double)limit_bytes));
    *out = (sc_bytes){sc_text_string(&text), text.length};
    return SC_OK;
}

const char *sc_file_text(sc_arena *arena, const char *path) {
    sc_bytes content;
    return sc_file_read(arena, path, SMALL_FILE_BYTES, &content, NULL) == SC_OK ? content.bytes : NULL;
}

const char *sc_file_tail(sc_arena *arena, const char *path, size_t bytes) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return "";
    if (lseek(fd, -(off_t)bytes, SEEK_END) < 0)
        lseek(fd, 0, SEEK_SET);
    sc_text text = {.arena = arena};
    read_rest(fd, &text, bytes);
    close(fd);
    for (size_t i = 0; i < text.length; i++)
        if (!text.bytes[i])
            text.bytes[i] = ' ';
    return sc_text_string(&text);
}

bool sc_file_write_all(int fd, const void *bytes, size_t length) {
    for (const char *at = bytes; length;) {
        ssize_t put = write(fd, at, length);
        if (put < 0 && errno != EINTR)
            return false;
        if (put > 0) {
            at += put;
            length -= (size_t)put;
        }
    }
    return true;
}

static bool take_attributes(int fd, const struct stat *old) {
    /* Only root may give a file away; for anyone else the new file stays their own. */
    if (fchown(fd, old->st_uid, old->st_gid) != 0 && errno != EPERM && errno != EINVAL)
        return false;
    return fchmod(fd, old->st_mode & 07777) == 0;
}

sc_status sc_file_write(const char *path, const void *bytes, size_t length, sc_error *err) {
    char resolved[PATH_MAX], temporary[PATH_MAX + 32];
    const char *target = realpath(path, resolved) ? resolved : path;
    snprintf(temporary, sizeof temporary, "%s.%ld.tmp", target, (long)getpid());
    struct stat old;
    bool replacing = stat(target, &old) == 0;
    int fd = open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, replacing ? 0600 : 0666);
    if (fd < 0)
        return sc_fail_errno(err, "cannot write %s", path);
    bool written = sc_file_write_all(fd, bytes, length);
    if (written && replacing)
        written = take_attributes(fd, &old) && fsync(fd) == 0;
    if (written)
        written = close(fd) == 0;
    else
        close_keeping_errno(fd);
    if (written && rename(temporary, target) == 0)
        return SC_OK;
    sc_status status = sc_fail_errno(err, "cannot write %s", path);
    unlink(temporary);
    return status;
}

sc_status sc_file_make_folders(const char *path, sc_error *err) {
    char partial[PATH_MAX];
    size_t length = strlen(path);
    if (!length || length >= sizeof partial)
        return sc_fail(err, SC_ERR_USAGE, "cannot make a folder with %s name", length ? "so long a" : "an empty");
    for (size_t end = 1; end <= length; end++) {
        if (path[end] && path[end] != '/')
            continue;
        memcpy(partial, path, end);
        partial[end] = '\0';
        if (mkdir(partial, 0777) == 0)
            continue;
        int cause = errno;
        if (sc_file_is_folder(partial))
            continue;
        errno = cause == EEXIST ? ENOTDIR : cause;
        return sc_fail_errno(err, "cannot make the folder %s", path);
    }
    return SC_OK;
}

static bool is_dots(const char *name) {
    return sc_equal(name, ".") || sc_equal(name, "..");
}

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

sc_strings sc_file_list(sc_arena *arena, const char *folder) {
    sc_strings names = {0};
    DIR *dir = opendir(folder);
    if (!dir)
        return names;
    for (struct dirent *entry; (entry = readdir(dir));)
        if (!is_dots(entry->d_name))
            *SC_PUSH(arena, &names) = sc_copy(arena, entry->d_name);
    closedir(dir);
    SC_SORT(&names, by_name);
    return names;
}

static void remove_at(int parent, const char *name, dev_t device) {
    struct stat info;
    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) != 0)
        return;
    if (!S_ISDIR(info.st_mode)) {
        unlinkat(parent, name, 0);
        return;
    }
    if (info.st_dev != device)
        return;
    if ((info.st_mode & S_IRWXU) != S_IRWXU)
        fchmodat(parent, name, S_IRWXU, 0);
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return;
    DIR *dir = fdopendir(fd);
    if (!dir) {
        close(fd);
        return;
    }
    for (struct dirent *entry; (entry = readdir(dir));)
        if (!is_dots(entry->d_name))
            remove_at(fd, entry->d_name, device);
    closedir(dir);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void sc_file_remove_tree(const char *path) {
    struct stat info;
    if (lstat(path, &info) == 0)
        remove_at(AT_FDCWD, path, info.st_dev);
}

bool sc_file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool sc_file_is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

const char *sc_path_join(sc_arena *arena, const char *folder, const char *name) {
    if (name[0] == '/')
        return name;
    return sc_format(arena, "%s%s%s", folder, sc_ends_with(folder, "/") ? "" : "/", name);
}

const char *sc_path_absolute(sc_arena *arena, const char *path) {
    char buffer[PATH_MAX];
    if (realpath(path, buffer))
        return sc_copy(arena, buffer);
    return getcwd(buffer, sizeof buffer) ? sc_path_join(arena, buffer, path) : path;
}

const char *sc_path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *sc_path_parent(sc_arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    return !slash ? "." : slash == path ? "/" : sc_copy_bytes(arena, path, (size_t)(slash - path));
}

const char *sc_path_below(const char *path, const char *folder) {
    if (!sc_starts_with(path, folder) || !*folder)
        return NULL;
    const char *rest = path + strlen(folder);
    return sc_ends_with(folder, "/") ? rest : *rest == '/' ? rest + 1 : NULL;
}

static bool continues_name(char c) {
    return isalnum((unsigned char)c) || (unsigned char)c >= 0x80 || (c && strchr("._-", c));
}

const char *sc_path_hide_home(sc_arena *arena, const char *text) {
    const char *home = getenv("HOME");
    size_t length = home ? strlen(home) : 0;
    while (length && home[length - 1] == '/')
        length--;
    if (length < 2 || home[0] != '/')
        return text;
    home = sc_copy_bytes(arena, home, length);
    sc_text hidden = {.arena = arena};
    const char *copied = text;
    for (const char *at = strstr(text, home); at; at = strstr(at + length, home)) {
        bool after_escape = at - text >= 2 && at[-2] == '\\'; /* "\n/home/me" in JSON */
        if ((at > text && continues_name(at[-1]) && !after_escape) || continues_name(at[length]))
            continue;
        sc_text_add_bytes(&hidden, copied, (size_t)(at - copied));
        sc_text_add(&hidden, "~");
        copied = at + length;
    }
    if (copied == text)
        return text;
    sc_text_add(&hidden, copied);
    return hidden.bytes;
}
