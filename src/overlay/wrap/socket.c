/* Sockets with a name in the file system. They are real, except in a folder that only the overlay has. */
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "overlay/change.h"

enum { NAME_ROOM = sizeof(((struct sockaddr_un *)0)->sun_path) };

static bool path_of(const struct sockaddr_un *address, socklen_t length, char path[NAME_ROOM + 1]) {
    size_t start = offsetof(struct sockaddr_un, sun_path);
    if (!address || length <= start || length > sizeof *address || address->sun_family != AF_UNIX ||
        !address->sun_path[0] || !sc_state_active())
        return false;
    memcpy(path, address->sun_path, length - start);
    path[length - start] = '\0';
    return true;
}

/* An address for `place`. One that is too long goes through a descriptor for its folder, which `*folder` then is. The
 * process's number is spelt out, since programs pass on what getsockname tells them. */
static int address_of(const char *place, struct sockaddr_un *address, int *folder) {
    char path[PATH_MAX];
    int error = sc_join(path, place, NULL);
    *folder = -1;
    if (!error && strlen(path) >= NAME_ROOM) {
        *strrchr(path, '/') = '\0';
        if ((*folder = sc_kernel_open(path, O_PATH | O_DIRECTORY, 0)) < 0)
            return *folder;
        error = sc_join(path, sc_numbered("/proc/", SC_KERNEL(SYS_getpid)).text, sc_numbered("/fd/", *folder).text,
                        strrchr(place, '/'), NULL);
    }
    if (error || strlen(path) >= NAME_ROOM)
        return -ENAMETOOLONG;
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, path, strlen(path) + 1);
    return 0;
}

typedef struct {
    int fd;
    const struct sockaddr_un *asked;
    socklen_t length;
    bool untouched;
} binding;

static int make_socket(int at, const char *place, const void *context) {
    const binding *how = context;
    (void)at;
    if (how->untouched && !sc_overlay_within(place, sc_state_folder()))
        return (int)SC_KERNEL(SYS_bind, how->fd, how->asked, how->length);
    struct sockaddr_un address;
    int folder, error = address_of(place, &address, &folder);
    error = error ? error : (int)SC_KERNEL(SYS_bind, how->fd, &address, sizeof address);
    if (error) /* otherwise it stays open, as part of the socket's name */
        sc_kernel_close(folder);
    return error;
}

SC_WRAP(int, bind, (int fd, const struct sockaddr_un *address, socklen_t length)) {
    char path[NAME_ROOM + 1];
    if (!path_of(address, length, path))
        return SC_NEXT(bind)(fd, address, length);
    binding how = {fd, address, length, sc_view_untouched(AT_FDCWD, path, SC_NO_FOLLOW)};
    int error = sc_change_make(AT_FDCWD, path, S_IFSOCK | 0777, make_socket, &how);
    return (int)sc_kernel_result(error == -EEXIST ? -EADDRINUSE : error);
}

SC_WRAP(int, connect, (int fd, const struct sockaddr_un *address, socklen_t length)) {
    char path[NAME_ROOM + 1], buffer[PATH_MAX];
    const char *place = path;
    int error = path_of(address, length, path) ? sc_view_locate(AT_FDCWD, &place, SC_FOLLOW, buffer) : 0;
    if (!error && place == path)
        return SC_NEXT(connect)(fd, address, length);
    struct sockaddr_un located;
    int folder = -1;
    error = error ? error : address_of(place, &located, &folder);
    int result = error ? (int)sc_kernel_result(error) : SC_NEXT(connect)(fd, &located, sizeof located);
    sc_kernel_close(folder);
    return result;
}
