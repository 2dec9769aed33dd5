#include "bundle/payload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

enum { MAX_CALL_BYTES = 1 << 30 }; /* macOS refuses to move 2 GiB at once */

static void close_descriptor(void *fd) {
    close(*(int *)fd);
}

sc_status sc_payload_open(sc_arena *arena, const char *path, int *fd, uint64_t *bytes, sc_error *err) {
    int *kept = SC_NEW(arena, int);
    *fd = *kept = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (*fd < 0)
        return sc_fail_errno(err, "cannot read %s", path);
    sc_arena_defer(arena, close_descriptor, kept);
    struct stat about;
    if (fstat(*fd, &about) != 0 || !S_ISREG(about.st_mode))
        return sc_fail(err, SC_ERR_INPUT, "%s is not a regular file", path);
    *bytes = (uint64_t)about.st_size;
    return SC_OK;
}

sc_status sc_payload_read(int fd, const char *path, uint64_t offset, void *into, size_t length, sc_error *err) {
    for (size_t done = 0; done < length;) {
        size_t wanted = length - done < MAX_CALL_BYTES ? length - done : MAX_CALL_BYTES;
        ssize_t got = pread(fd, (char *)into + done, wanted, (off_t)(offset + done));
        if (got < 0 && errno != EINTR)
            return sc_fail_errno(err, "cannot read %s", path);
        if (got == 0)
            return sc_fail(err, SC_ERR_INPUT, "%s became shorter while it was being read", path);
        done += got > 0 ? (size_t)got : 0;
    }
    return SC_OK;
}

static bool write_parts(int fd, const sc_bytes *parts, size_t count) {
    for (const sc_bytes *part = parts; part < parts + count; part++)
        for (size_t at = 0; at < part->length; at += MAX_CALL_BYTES)
            if (!sc_file_write_all(fd, part->bytes + at,
                                   part->length - at < MAX_CALL_BYTES ? part->length - at : MAX_CALL_BYTES))
                return false;
    return true;
}

sc_status sc_payload_write(sc_arena *arena, const char *path, const sc_bytes *parts, size_t count, sc_error *err) {
    const char *temporary = sc_format(arena, "%s.%ld.tmp", path, (long)getpid());
    int fd = open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0)
        return sc_fail_errno(err, "cannot write %s", path);
    sc_status status = write_parts(fd, parts, count) ? SC_OK : sc_fail_errno(err, "cannot write %s", path);
    bool closed = close(fd) == 0;
    if (status == SC_OK && (!closed || rename(temporary, path) != 0))
        status = sc_fail_errno(err, "cannot write %s", path);
    if (status != SC_OK)
        unlink(temporary);
    return status;
}
