/* SQLite opens a database for writing even to read it, and a data set may be a database of many gigabytes. So it gets a
 * hollow copy, of the right size but with no data, and its reads are answered from the real file. The first write, in
 * any process, fills the copy, which then takes its usual place.
 *
 * Every connection has the same inode from first to last, which SQLite insists on. Its locks are on the copy, so they
 * never hold up a real run. This is safe only because the calls that SQLite reads and writes with are few and known:
 * wrap/descriptor.c has them. */
#include "overlay/database.h"

#include "overlay/cost.h"
#include "overlay/lock.h"
#include "overlay/store.h"

enum { MOST_DESCRIPTORS = 1024, HEADER_BYTES = 100 };

static struct {
    pid_t opener; /* 0 if the entry is not in use */
    sc_overlay_key key;
    int real;
    ino_t real_inode;
} databases[MOST_DESCRIPTORS];

static bool has_sqlite_header(const char *path) {
    static const char magic[] = "SQLite format 3";
    char header[sizeof magic] = "";
    int fd = sc_kernel_open(path, O_RDONLY, 0);
    SC_KERNEL(SYS_pread64, fd, header, sizeof header, 0);
    sc_kernel_close(fd);
    return memcmp(header, magic, sizeof magic) == 0;
}

/* Whoever is writing it ahead may rewrite its pages at any time. */
static bool has_log(const char *path) {
    char log[PATH_MAX];
    struct stat status;
    return sc_join(log, path, "-wal", NULL) == 0 && sc_kernel_lstat(log, &status) == 0 && status.st_size;
}

static bool has_low_descriptor(void) {
    int fd = sc_kernel_open("/", O_PATH, 0);
    sc_kernel_close(fd);
    return fd >= 0 && fd < MOST_DESCRIPTORS / 2;
}

bool sc_database_defer(const sc_node *node, int flags, char place[PATH_MAX]) {
    bool is_sqlites_way = (flags & ~(O_CREAT | O_LARGEFILE)) == (O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    return is_sqlites_way && !node->sealed && has_low_descriptor() && has_sqlite_header(node->disk) &&
           !has_log(node->disk) && sc_store_hollow(node, place) == 0;
}

/* The real file that the hollow copy at `place` stands for. */
static int find_real(const char *place, sc_node *node) {
    int error = sc_join(node->seen, place, NULL);
    error = error ? error : sc_view_translate(node->seen);
    return error ? error : sc_view_real(node);
}

SC_OUT_OF_LINE int sc_database_follow(int fd, const char *place) {
    sc_node node;
    int real = fd < MOST_DESCRIPTORS ? find_real(place, &node) : -EMFILE;
    real = real ? real : sc_kernel_open(node.disk, O_RDONLY, 0);
    if (real < 0) {
        sc_kernel_close(fd);
        return real;
    }
    memcpy(databases[fd].key.text, strrchr(place, '/') + 1, sizeof databases[fd].key.text);
    databases[fd].real = real;
    databases[fd].real_inode = node.status.st_ino;
    __atomic_store_n(&databases[fd].opener, (pid_t)SC_KERNEL(SYS_getpid), __ATOMIC_RELEASE);
    return fd;
}

bool sc_database_may_be(int fd) {
    return fd >= 0 && fd < MOST_DESCRIPTORS && __atomic_load_n(&databases[fd].opener, __ATOMIC_ACQUIRE);
}

/* An entry may outlive its descriptor, so it is checked at every use. */
static bool is_hollow(int fd, char place[PATH_MAX], struct stat *status) {
    struct stat named;
    return sc_state_path(place, "hollow", databases[fd].key) == 0 && sc_kernel_lstat(place, &named) == 0 &&
           sc_kernel_fstat(fd, status) == 0 && status->st_ino == named.st_ino && status->st_dev == named.st_dev;
}

static bool read_real(int fd, struct stat *status) {
    return sc_kernel_fstat(databases[fd].real, status) == 0 && status->st_ino == databases[fd].real_inode;
}

int sc_database_source(int fd, off_t offset) {
    char place[PATH_MAX];
    struct stat hollow, real;
    sc_lock lock;
    sc_cost_begin();
    int source = !is_hollow(fd, place, &hollow) ? fd : read_real(fd, &real) ? databases[fd].real : -1;
    /* A transaction starts with the header, and then asks for the size. Another program may have changed both. */
    if (source >= 0 && source != fd && offset < HEADER_BYTES && hollow.st_size != real.st_size &&
        sc_lock_take(&lock) == 0) {
        if (is_hollow(fd, place, &hollow))
            SC_KERNEL(SYS_ftruncate, fd, real.st_size);
        sc_lock_release(&lock);
    }
    sc_cost_end();
    return source;
}

int sc_database_fill(int fd) {
    char place[PATH_MAX];
    struct stat status;
    sc_lock lock;
    sc_node node;
    if (!is_hollow(fd, place, &status))
        return 0;
    int error = sc_lock_take(&lock);
    if (error)
        return error;
    if (is_hollow(fd, place, &status) && !(error = find_real(place, &node)))
        error = sc_store_fill(&node, fd);
    sc_lock_release(&lock);
    return error;
}

void sc_database_forget(int fd) {
    struct stat status;
    if (databases[fd].opener != SC_KERNEL(SYS_getpid)) /* a vfork child shares the table, but not the descriptors */
        return;
    __atomic_store_n(&databases[fd].opener, 0, __ATOMIC_RELEASE);
    if (read_real(fd, &status))
        sc_kernel_close(databases[fd].real);
}
