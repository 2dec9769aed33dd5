/* What an overlay folder holds. The launcher and the preloaded library both follow this; it needs libc only.
 *
 *   copies/KEY    stands in for a real file's content and attributes, or a real folder's attributes
 *   names/KEY/    entries that override those of a real folder. A folder in there exists in the overlay alone.
 *   paths/KEY     a link whose text is the real path that KEY stands for
 *   made/KEY      a link whose text is "INODE PATH", for what the run made for real
 *   staging/      entries being prepared, which a rename then publishes whole
 *   filter        a Bloom filter of the names and inodes that any of the above concerns
 *   lock, loaded, started
 *
 * KEY is a hash of the real path. The copy of a file with several hard links is keyed by its inode instead. */
#ifndef SC_LAUNCH_OVERLAY_LAYOUT_H
#define SC_LAUNCH_OVERLAY_LAYOUT_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
extern char **environ;
#endif

#define SC_OVERLAY_VARIABLE "STEPSCOPE_OVERLAY"
#define SC_OVERLAY_PASS_VARIABLE "STEPSCOPE_OVERLAY_PASS" /* colon-separated; ':' is written %3A, and '%' is %25 */
#define SC_OVERLAY_FOLDERS {"copies", "names", "paths", "made", "staging"}

/* The texts of two kinds of link under names/. Both lead nowhere if something follows them. */
#define SC_OVERLAY_REMOVED "/dev/null/removed"
#define SC_OVERLAY_MOVED "/dev/null/moved" /* followed by the real path of the file that now has this name */

/* Starts the text of a link under made/ once an entry in the overlay refers to the file, which then stays as it is. */
#define SC_OVERLAY_PINNED "="

enum { SC_OVERLAY_FILTER_BYTES = 256 * 1024 };

/* Shared by every process of the run, and only ever added to. */
typedef struct {
    uint8_t in_use;   /* a bit is set */
    uint8_t relinked; /* a symbolic link changed, so the kernel's idea of where a path leads can't be trusted */
    uint8_t bits[SC_OVERLAY_FILTER_BYTES - 2];
} sc_overlay_filter;

typedef struct {
    char text[33];
} sc_overlay_key;

static inline uint64_t sc_overlay_hash(const void *bytes, size_t length, uint64_t seed) {
    uint64_t hash = seed;
    for (size_t i = 0; i < length; i++) {
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 29;
    }
    return hash * 0xbf58476d1ce4e5b9U;
}

static inline uint64_t sc_overlay_name_hash(const char *name, size_t length) {
    return sc_overlay_hash(name, length, 0x243f6a8885a308d3U);
}

static inline uint64_t sc_overlay_inode_hash(uint64_t inode) {
    return sc_overlay_hash(&inode, sizeof inode, 0x13198a2e03707344U);
}

static inline sc_overlay_key sc_overlay_key_of(uint64_t high, uint64_t low) {
    sc_overlay_key key = {{0}};
    for (int i = 0; i < 32; i++)
        key.text[i] = "0123456789abcdef"[((i < 16 ? high : low) >> (60 - 4 * (i % 16))) & 15];
    return key;
}

/* The root folder's path is "" here. */
static inline sc_overlay_key sc_overlay_path_key(const char *path, size_t length) {
    return sc_overlay_key_of(sc_overlay_hash(path, length, 0xa4093822299f31d0U),
                             sc_overlay_hash(path, length, 0x082efa98ec4e6c89U));
}

static inline sc_overlay_key sc_overlay_copy_key(const char *path, const struct stat *status) {
    if (!S_ISDIR(status->st_mode) && status->st_nlink > 1)
        return sc_overlay_key_of(status->st_dev, status->st_ino);
    return sc_overlay_path_key(path, strlen(path));
}

static inline void sc_overlay_filter_add(sc_overlay_filter *filter, uint64_t hash) {
    for (int probe = 0; probe < 2; probe++, hash >>= 32) {
        uint32_t bit = (uint32_t)hash % (8 * sizeof filter->bits);
        __atomic_fetch_or(&filter->bits[bit / 8], 1U << (bit % 8), __ATOMIC_SEQ_CST);
    }
    __atomic_store_n(&filter->in_use, 1, __ATOMIC_SEQ_CST);
}

static inline bool sc_overlay_filter_has(const sc_overlay_filter *filter, uint64_t hash) {
    for (int probe = 0; probe < 2; probe++, hash >>= 32) {
        uint32_t bit = (uint32_t)hash % (8 * sizeof filter->bits);
        if (!(__atomic_load_n(&filter->bits[bit / 8], __ATOMIC_ACQUIRE) & (1U << (bit % 8))))
            return false;
    }
    return true;
}

/* Programs such as bash replace getenv with their own. */
static inline const char *sc_overlay_variable(char *const *environment, const char *name) {
    size_t length = strlen(name);
    for (; environment && *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return *environment + length + 1;
    return NULL;
}

static inline bool sc_overlay_within(const char *path, const char *folder) {
    size_t length = strlen(folder);
    while (length && folder[length - 1] == '/')
        length--;
    return length && strncmp(path, folder, length) == 0 && strcspn(path + length, "/") == 0;
}

/* Compiler caches, and the files through which processes share memory. New files there are real for the whole run. */
static inline bool sc_overlay_is_scratch(const char *path) {
    static const char *const parts[] = {
        "/torchinductor_", "/.triton/",      "/.nv/",           "/torch_extensions/",   "/.cache/torch/kernels/",
        "/.cache/miopen/", "/pymp-",         "/torch-shm-dir-", "/dev/shm/torch_",      "/dev/shm/nccl-",
        "/dev/shm/rccl-",  "/dev/shm/cuda.", "/dev/shm/pym-",   "/dev/shm/psm",         "/dev/shm/sem.",
        "/dev/shm/__KMP_", "/dev/shm/ucx_",  "/dev/shm/vader_", "/dev/shm/sm_segment.", "/dev/shm/joblib_",
        "/dev/hugepages/",
    };
    static const char *const variables[] = {"TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR",
                                            "CUDA_CACHE_PATH"};
    size_t length = strlen(path);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        size_t stem = strlen(parts[i]) - 1; /* a part that ends in a slash also matches the folder itself */
        if (strstr(path, parts[i]) ||
            (parts[i][stem] == '/' && length >= stem && strncmp(path + length - stem, parts[i], stem) == 0))
            return true;
    }
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *folder = sc_overlay_variable(environ, variables[i]);
        if (folder && sc_overlay_within(path, folder))
            return true;
    }
    return false;
}

/* Where ".cpython-" starts, if `path` names cached bytecode or the temporary file that becomes it; otherwise NULL. */
static inline const char *sc_overlay_bytecode_tag(const char *path) {
    const char *slash = strrchr(path, '/');
    const char *tag = strstr(slash ? slash : path, ".cpython-");
    const char *suffix = tag ? strstr(tag, ".pyc") : NULL;
    return suffix && !suffix[4 + strspn(suffix + 4, ".0123456789")] ? tag : NULL;
}

#endif
