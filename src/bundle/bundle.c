#include "bundle/bundle.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/input.h"
#include "base/sha256.h"
#include "base/text.h"

static const char manifest_name[] = "manifest.json", points_name[] = "points.jsonl";
enum { GZIP_WINDOW = 15 + 16 };

sc_status sc_bundle_locate(sc_arena *arena, const char *folder, const char *file, const char **out, sc_error *err) {
    const char *path = sc_path_join(arena, folder, file);
    char *resolved = realpath(path, NULL);
    if (!resolved)
        return sc_fail_errno(err, "cannot read %s", path);
    sc_arena_defer(arena, free, resolved);
    struct stat about;
    if (file[0] == '/' || !sc_path_below(resolved, sc_path_absolute(arena, folder)))
        return sc_fail(err, SC_ERR_INPUT, "%s: refused to read %s, which is outside the bundle", folder, file);
    if (stat(resolved, &about) != 0 || !S_ISREG(about.st_mode))
        return sc_fail(err, SC_ERR_INPUT, "%s is not a regular file", path);
    *out = resolved;
    return SC_OK;
}

static sc_status read_inside(sc_arena *arena, const char *folder, const char *file, sc_bytes *out, sc_error *err) {
    const char *path;
    sc_status status = sc_bundle_locate(arena, folder, file, &path, err);
    return status == SC_OK ? sc_file_read(arena, path, SC_BUNDLE_MAX_FILE_BYTES, out, err) : status;
}

static sc_status add_point(sc_arena *arena, sc_bundle *bundle, yyjson_val *record, sc_error *err) {
    const char *label = sc_json_string(record, "label", "");
    if (!*label)
        return sc_fail(err, SC_ERR_INPUT, "%s: point %zu has no label", bundle->origin, bundle->points.count);
    if (bundle->points.count == SC_BUNDLE_MAX_POINTS)
        return sc_fail(err, SC_ERR_INPUT, "%s: more than %d points", bundle->origin, SC_BUNDLE_MAX_POINTS);
    int64_t first = bundle->points.count ? sc_json_int(bundle->points.items[0].record, "index", -1) : 0;
    int64_t index = sc_json_int(record, "index", -1);
    if (index < 0 || (bundle->points.count && index - first != (int64_t)bundle->points.count))
        return sc_fail(err, SC_ERR_INPUT, "%s: point \"%s\" is out of order, or one before it is missing",
                       bundle->origin, label);
    *SC_PUSH(arena, &bundle->points) = (sc_bundle_point){label, record};
    return SC_OK;
}

static sc_status read_point_list(sc_arena *arena, sc_bundle *bundle, sc_error *err) {
    sc_bytes list;
    sc_status status = read_inside(arena, bundle->folder, points_name, &list, err);
    if (status != SC_OK)
        return status;
    const char *at = list.bytes, *end = at + list.length;
    for (const char *stop; status == SC_OK; at = stop + 1) {
        stop = memchr(at, '\n', end - at);
        if (!stop)
            break;
        yyjson_val *record;
        const char *name = sc_format(arena, "%s/%s, line %zu", bundle->folder, points_name, bundle->points.count + 1);
        if ((status = sc_json_parse(arena, at, stop - at, name, &record, err)) == SC_OK)
            status = add_point(arena, bundle, record, err);
    }
    if (at < end)
        *SC_PUSH(arena, &bundle->warnings) =
            sc_format(arena, "%s: the last point was cut short, and is left out.", bundle->origin);
    if (status == SC_OK && bundle->complete &&
        sc_json_int(bundle->manifest, "point_count", -1) != (int64_t)bundle->points.count)
        return sc_fail(err, SC_ERR_INPUT, "%s: %s does not hold all the points that the manifest counts",
                       bundle->origin, points_name);
    return status;
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static sc_status check_labels(sc_arena *arena, const sc_bundle *bundle, sc_error *err) {
    sc_strings labels = {0};
    SC_EACH (point, &bundle->points)
        *SC_PUSH(arena, &labels) = point->label;
    SC_SORT(&labels, by_text);
    for (size_t i = 1; i < labels.count; i++)
        if (sc_equal(labels.items[i - 1], labels.items[i]))
            return sc_fail(err, SC_ERR_INPUT, "%s: two points are labelled \"%s\"", bundle->origin, labels.items[i]);
    return SC_OK;
}

sc_status sc_bundle_read(sc_arena *arena, yyjson_val *manifest, const char *folder, sc_bundle **out, sc_error *err) {
    sc_bundle *bundle = SC_NEW(arena, sc_bundle);
    *bundle = (sc_bundle){
        .folder = folder,
        .manifest = manifest,
        .schema = sc_json_string(manifest, "schema", NULL),
        .run_id = sc_json_string(manifest, "run_id", NULL),
        .name = sc_json_string(manifest, "name", "run"),
        .group_id = sc_json_string(manifest, "group_id", NULL),
        .rank = sc_json_int(manifest, "rank", -1),
        .world_size = sc_json_int(manifest, "world_size", -1),
        .complete = sc_json_bool(manifest, "complete", false),
    };
    bundle->origin = folder ? folder : bundle->name;
    int64_t format = sc_json_int(manifest, "format_version", 0);
    if (format > SC_BUNDLE_FORMAT)
        return sc_fail(err, SC_ERR_INPUT, "%s: written in a newer format (%" PRId64 "); upgrade stepscope to read it",
                       bundle->origin, format);
    yyjson_val *listed = sc_json_get(manifest, "points"), *record;
    if (format < 1 || !bundle->schema || !bundle->run_id || (!folder && !listed))
        return sc_fail(err, SC_ERR_INPUT, "%s: not a bundle: its manifest lacks schema, format_version or run_id",
                       bundle->origin);
    sc_status status = listed ? SC_OK : read_point_list(arena, bundle, err);
    size_t i, n;
    yyjson_arr_foreach (listed, i, n, record)
        if (status == SC_OK)
            status = add_point(arena, bundle, record, err);
    if (!bundle->complete)
        *SC_PUSH(arena, &bundle->warnings) =
            sc_format(arena, "%s is incomplete: its recorder has not finished.", bundle->origin);
    *out = bundle;
    return status == SC_OK ? check_labels(arena, bundle, err) : status;
}

sc_status sc_bundle_open(sc_arena *arena, const char *folder, sc_bundle **out, sc_error *err) {
    const char *path = sc_path_join(arena, folder, manifest_name);
    if (!sc_file_exists(path))
        return sc_fail(err, SC_ERR_INPUT, "%s is not a bundle: it has no %s", folder, manifest_name);
    sc_bytes text;
    yyjson_val *manifest;
    sc_status status = read_inside(arena, folder, manifest_name, &text, err);
    if (status != SC_OK || (status = sc_json_parse(arena, text.bytes, text.length, path, &manifest, err)) != SC_OK)
        return status;
    return sc_bundle_read(arena, manifest, folder, out, err);
}

sc_status sc_bundle_find(sc_arena *arena, const sc_bundle *bundle, const char *label, size_t *out, sc_error *err) {
    sc_strings labels = {0};
    for (size_t i = 0; i < bundle->points.count; i++) {
        *out = i;
        if (sc_equal(bundle->points.items[i].label, label))
            return SC_OK;
        if (i <= 12)
            *SC_PUSH(arena, &labels) = i < 12 ? bundle->points.items[i].label : "...";
    }
    return sc_fail(err, SC_ERR_USAGE, "%s has no point \"%s\"; it has: %s", bundle->origin, label,
                   labels.count ? sc_strings_join(arena, &labels, ", ") : "none");
}

static bool unpack(sc_arena *arena, sc_bytes packed, sc_bytes *out) {
    z_stream stream = {.next_in = (const Bytef *)packed.bytes, .avail_in = packed.length};
    if (inflateInit2(&stream, GZIP_WINDOW) != Z_OK)
        return false;
    sc_text text = {.arena = arena};
    int result = Z_OK;
    while (result == Z_OK && text.length <= SC_BUNDLE_MAX_FILE_BYTES &&
           (text.length <= SC_INPUT_UNCHECKED_BYTES || text.length / SC_INPUT_MOST_EXPANSION <= stream.total_in)) {
        Bytef piece[1 << 15];
        stream.next_out = piece;
        stream.avail_out = sizeof piece;
        result = inflate(&stream, Z_NO_FLUSH);
        sc_text_add_bytes(&text, piece, sizeof piece - stream.avail_out);
    }
    inflateEnd(&stream);
    *out = (sc_bytes){sc_text_string(&text), text.length};
    return result == Z_STREAM_END;
}

sc_status sc_bundle_read_payload(sc_arena *arena, const sc_bundle *bundle, const char *file, const char *sha256,
                                 sc_bytes *out, sc_error *err) {
    if (!bundle->folder || !file)
        return sc_fail(err, SC_ERR_INPUT, "%s: a point does not name its file", bundle->origin);
    sc_bytes packed;
    sc_status status = read_inside(arena, bundle->folder, file, &packed, err);
    if (status != SC_OK)
        return status;
    if (!sc_equal(sc_sha256(arena, packed.bytes, packed.length), sha256))
        return sc_fail(err, SC_ERR_INPUT, "%s/%s has changed since it was recorded: its SHA-256 differs",
                       bundle->folder, file);
    if (!unpack(arena, packed, out))
        return sc_fail(err, SC_ERR_INPUT, "%s/%s is not gzip data, or unpacks to over 1 GiB or %d times its size",
                       bundle->folder, file, SC_INPUT_MOST_EXPANSION);
    return SC_OK;
}

sc_status sc_bundle_create(sc_arena *arena, const char *folder, sc_error *err) {
    if (sc_file_exists(folder) && (!sc_file_is_folder(folder) || sc_file_list(arena, folder).count))
        return sc_fail(err, SC_ERR_USAGE, "%s is in use; a bundle needs a missing or empty folder", folder);
    sc_status status = sc_file_make_folders(folder, err);
    if (status != SC_OK)
        return status;
    int fd = open(sc_path_join(arena, folder, points_name), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0 && errno == EEXIST)
        return sc_fail(err, SC_ERR_USAGE, "%s is in use by another recorder; give each rank its own folder", folder);
    if (fd < 0)
        return sc_fail_errno(err, "cannot write in %s", folder);
    close(fd);
    return SC_OK;
}

sc_status sc_bundle_write_manifest(const char *folder, sc_json manifest, sc_error *err) {
    return sc_json_save(manifest, sc_path_join(manifest.arena, folder, manifest_name), err);
}

sc_status sc_bundle_write_payload(sc_arena *arena, const char *folder, const char *file, sc_bytes content,
                                  const char **sha256, sc_error *err) {
    z_stream stream = {.next_in = (const Bytef *)content.bytes, .avail_in = content.length};
    if (content.length > SC_BUNDLE_MAX_FILE_BYTES)
        return sc_fail(err, SC_ERR_INPUT, "%s/%s would hold more than 1 GiB; record points more often", folder, file);
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY) != Z_OK)
        return sc_fail(err, SC_ERR_SYSTEM, "cannot compress %s/%s: out of memory", folder, file);
    stream.avail_out = deflateBound(&stream, content.length);
    Bytef *packed = stream.next_out = sc_arena_alloc(arena, stream.avail_out, 1);
    deflate(&stream, Z_FINISH); /* cannot fail with that much room */
    size_t length = stream.total_out;
    deflateEnd(&stream);
    *sha256 = sc_sha256(arena, packed, length);
    const char *path = sc_path_join(arena, folder, file);
    sc_status status = sc_file_make_folders(sc_path_parent(arena, path), err);
    return status == SC_OK ? sc_file_write(path, packed, length, err) : status;
}

sc_status sc_bundle_append(const char *folder, sc_json point, sc_error *err) {
    const char *path = sc_path_join(point.arena, folder, points_name);
    const char *line = sc_format(point.arena, "%s\n", sc_json_write(point, false));
    int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd < 0)
        return sc_fail_errno(err, "cannot write %s", path);
    off_t before = lseek(fd, 0, SEEK_END);
    sc_status status = sc_file_write_all(fd, line, strlen(line)) ? SC_OK : sc_fail_errno(err, "cannot write %s", path);
    if (status != SC_OK && ftruncate(fd, before) != 0)
        status = sc_fail_errno(err, "cannot write %s, nor take back part of a line", path);
    close(fd);
    return status;
}
