/* Whole files, folders and paths. */
#ifndef SC_BASE_FILE_H
#define SC_BASE_FILE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/vector.h"

/* Followed by a NUL that `length` does not count. */
typedef struct {
    const char *bytes;
    size_t length;
} sc_bytes;

/* Refuses a file longer than `limit_bytes`. Works on /proc too. On SC_ERR_SYSTEM, errno holds the cause. */
SC_MUST_USE sc_status sc_file_read(sc_arena *arena, const char *path, size_t limit_bytes, sc_bytes *out, sc_error *err);

/* A small text file, or NULL if it cannot be read. */
const char *sc_file_text(sc_arena *arena, const char *path);

/* At most the last `bytes` of a file, as text; empty if it cannot be read. */
const char *sc_file_tail(sc_arena *arena, const char *path, size_t bytes);

/* Readers see the old content or the new, never part. An existing file keeps its permissions and owner, and a symbolic
 * link keeps pointing at it. */
SC_MUST_USE sc_status sc_file_write(const char *path, const void *bytes, size_t length, sc_error *err);

/* Writes everything, through interruptions and short writes. */
bool sc_file_write_all(int fd, const void *bytes, size_t length);

/* Both ends are closed on exec. On failure, errno holds the cause. On macOS, SOCK_SEQPACKET gives a stream. */
bool sc_file_pipe(int ends[2]);
bool sc_file_socket_pair(int type, int ends[2]);

/* A store through a mapping raises SIGBUS if the disk is full. True if the file's first `bytes` are now safe from it.
 */
bool sc_file_reserve_for_mapping(int fd, size_t bytes);

/* When its content was last modified, and when anything about it last changed, on CLOCK_REALTIME. */
struct stat;
int64_t sc_file_modified_ns(const struct stat *info);
int64_t sc_file_changed_ns(const struct stat *info);

/* Like `mkdir -p`. */
SC_MUST_USE sc_status sc_file_make_folders(const char *path, sc_error *err);

/* The names in a folder, sorted, without "." and "..". Empty if it cannot be read. */
sc_strings sc_file_list(sc_arena *arena, const char *folder);

/* Like `rm -rf`: never follows a symbolic link or crosses into another file system. */
void sc_file_remove_tree(const char *path);

bool sc_file_exists(const char *path);
bool sc_file_is_folder(const char *path);

/* `name` under `folder`, or `name` itself if it is absolute. */
const char *sc_path_join(sc_arena *arena, const char *folder, const char *name);

/* With links resolved if the path exists; otherwise joined to the working directory. */
const char *sc_path_absolute(sc_arena *arena, const char *path);

const char *sc_path_name(const char *path);
const char *sc_path_parent(sc_arena *arena, const char *path);

/* The part of `path` below `folder`, or NULL if it is not below it. */
const char *sc_path_below(const char *path, const char *folder);

/* `text` with the user's home folder written as "~" wherever a path starts with it. */
const char *sc_path_hide_home(sc_arena *arena, const char *text);

#endif
