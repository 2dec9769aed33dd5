/* What an overlay folder holds. The launcher and the preloaded library both follow this; it needs libc only.
 *
 *   copies/KEY    stands in for a real file's content and attributes, or a real folder's attributes
 *   names/KEY/    entries that override those of a real folder. A folder in there exists in the overlay alone.
 *   paths/KEY     a link whose text is the real path that KEY stands for
 *   hollow/KEY    a database's copy that has no data yet
 *   made/KEY      a link whose text is "INODE PATH", for what the run made for real
 *   staging/      entries being prepared, which a rename then publishes whole
 *   filter        a Bloom filter of the names and inodes that any of the above concerns, and other shared state
 *   lock, loaded, started
 *
 * KEY is a hash of the real path. The copy of a file with several hard links is keyed by its inode instead. */
#ifndef SC_LAUNCH_BOUNDED_OVERLAY_LAYOUT_H
#define SC_LAUNCH_BOUNDED_OVERLAY_LAYOUT_H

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
#define SC_OVERLAY_FOLDERS {"copies", "hollow", "names", "paths", "made", "staging"}

/* The texts of two kinds of link under names/. Both lead nowhere if something follows them. */
#define SC_OVERLAY_REMOVED "/dev/null/removed"
#define SC_OVERLAY_MOVED "/dev/null/moved" /* followed by the real path of the file that now has this name */

/* These may start the text of a link under made/, in this order. */
#define SC_OVERLAY_PINNED "="    /* an entry in the overlay refers to the file, which therefore stays as it is */
#define SC_OVERLAY_TEMPORARY "~" /* nobody else knows its name, so it is removed after the run */

typedef struct {
    const char *path;
    uint64_t inode;
    bool is_pinned, is_temporary;
} sc_overlay_made;

/* `out->path` points into `text`. */
static inline bool sc_overlay_read_made(const char *text, sc_overlay_made *out) {
    *out = (sc_overlay_made){0};
    text += out->is_pinned = *text == *SC_OVERLAY_PINNED;
    text += out->is_temporary = *text == *SC_OVERLAY_TEMPORARY;
    for (; *text >= '0' && *text <= '9'; text++)
        out->inode = 10 * out->inode + (uint64_t)(*text - '0');
    out->path = text + (*text == ' ');
    return *text == ' ';
}

/* An empty folder that a run made has to stay, since a real run may be about to save into it. These nanoseconds in its
 * modification time tell a later run that it may make the folder once more. Any use of the folder wipes them out. */
enum { SC_OVERLAY_LEFT_EMPTY_NS = 96527800 };

/* Which new files are real before the first step. Temporary ones and compiler caches always are. */
typedef enum { SC_KEEPS_ALL, SC_KEEPS_DOWNLOADS, SC_KEEPS_NOTHING } sc_keeps;

/* A name in /dev/shm that the run made with shm_open or sem_open. They come and go with every batch, which is too often
 * for a note under made/. */
typedef struct {
    uint64_t hash; /* 0 if the slot is free */
    char name[56];
} sc_overlay_segment;

/* Shared by every process of the run. */
typedef struct {
    uint8_t in_use;           /* a bit is set */
    uint8_t relinked;         /* a symbolic link changed, so the kernel's idea of where a path leads can't be trusted */
    uint8_t keeps;            /* an sc_keeps */
    uint8_t trapping;         /* a process has a seccomp filter, which its children inherit */
    uint8_t lost_segments;    /* some found no slot */
    int64_t copy_began_ns;    /* 0 unless a large file is being copied */
    int64_t copying_ns;       /* the time that such copies have taken */
    uint8_t bits[256 * 1024]; /* only ever set */
    sc_overlay_segment segments[8192];
} sc_overlay_filter;

_Static_assert(sizeof(sc_overlay_segment) == 64, "the launcher and the library map the same file");
_Static_assert(sizeof(sc_overlay_filter) == 24 + 256 * 1024 + 8192 * 64,
               "the launcher and the library map the same file");

enum { SC_OVERLAY_FILTER_BYTES = sizeof(sc_overlay_filter) };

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

/* Whether `path` has one of `parts` in it, or is within a folder that one of `variables` names. Both end in NULL. */
static inline bool sc_overlay_matches(const char *path, const char *const *parts, const char *const *variables) {
    size_t length = strlen(path);
    for (; *parts; parts++) {
        size_t stem = strlen(*parts) - 1; /* a part that ends in a slash also matches the folder itself */
        if (strstr(path, *parts) ||
            ((*parts)[stem] == '/' && length >= stem && strncmp(path + length - stem, *parts, stem) == 0))
            return true;
    }
    for (; variables && *variables; variables++) {
        const char *folder = sc_overlay_variable(environ, *variables);
        if (folder && sc_overlay_within(path, folder))
            return true;
    }
    return false;
}

/* The files through which a job's processes share memory, under names that their libraries make up. */
static inline bool sc_overlay_is_shared_memory(const char *path) {
    static const char *const parts[] = {
        "/pymp-",
        "/torch-shm-dir-",
        "/dev/shm/nccl-",
        "/dev/shm/rccl-",
        "/dev/shm/cuda.",
        "/dev/shm/pym-",
        "/dev/shm/psm_",
        "/dev/shm/psm2_",
        "/dev/shm/psm3_",
        "/dev/shm/sem.mp-",
        "/dev/shm/__KMP_",
        "/dev/shm/sem.loky-",
        "/dev/shm/ucx_",
        "/dev/shm/sm_segment.",
        "/dev/shm/vader_",
        "/dev/shm/joblib_",
        NULL,
    };
    static const char torch[] = "/dev/shm/torch_"; /* and then three numbers */
    const char *after = strncmp(path, torch, sizeof torch - 1) == 0 ? path + sizeof torch - 1 : "";
    return (*after && !after[strspn(after, "0123456789_")]) || sc_overlay_matches(path, parts, NULL);
}

/* Those, and compiler caches. New files there are real for the whole run. */
static inline bool sc_overlay_is_scratch(const char *path) {
    static const char *const parts[] = {
        "/torchinductor_",
        "/.triton/",
        "/.nv/",
        "/torch_extensions/",
        "/.cache/torch/kernels/",
        "/.cache/miopen/",
        "/dev/shm/sem.",
        "/dev/hugepages/",
        NULL,
    };
    static const char *const variables[] = {"TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR",
                                            "CUDA_CACHE_PATH", NULL};
    return sc_overlay_is_shared_memory(path) || sc_overlay_matches(path, parts, variables);
}

/* Where libraries keep the models and data sets that they fetch. */
static inline bool sc_overlay_is_download(const char *path) {
    static const char *const parts[] = {"/.cache/", NULL};
    static const char *const variables[] = {"XDG_CACHE_HOME", "TORCH_HOME",        "HF_HOME",
                                            "HF_HUB_CACHE",   "HF_DATASETS_CACHE", NULL};
    return sc_overlay_matches(path, parts, variables);
}

/* Where ".cpython-" starts, if `path` names cached bytecode or the temporary file that becomes it; otherwise NULL. */
static inline const char *sc_overlay_bytecode_tag(const char *path) {
    const char *slash = strrchr(path, '/');
    const char *tag = strstr(slash ? slash : path, ".cpython-");
    const char *suffix = tag ? strstr(tag, ".pyc") : NULL;
    return suffix && !suffix[4 + strspn(suffix + 4, ".0123456789")] ? tag : NULL;
}

#endif
