#include "base/backup.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/text.h"

sc_status sc_backup_write(sc_arena *arena, const char *original, sc_bytes content, mode_t permissions, const char **out,
                          sc_error *err) {
    const char *first = sc_format(arena, "%s" SC_BACKUP_MARK "%s", original, sc_say_local_time(arena, "%Y%m%d%H%M%S"));
    const char *path = first;
    int fd;
    for (int n = 2; (fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions)) < 0 && errno == EEXIST; n++)
        path = sc_format(arena, "%s-%d", first, n);
    bool written = fd >= 0 && sc_file_write_all(fd, content.bytes, content.length) && fsync(fd) == 0;
    if (fd >= 0 && close(fd) == 0 && written) {
        *out = path;
        return SC_OK;
    }
    sc_error_set_errno(err, "cannot write the backup %s", path);
    if (fd >= 0)
        unlink(path);
    return SC_ERR_SYSTEM;
}
