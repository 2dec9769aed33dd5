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

const sc_field sc_bundle_source_fields[] = {
    {SC_FIELD_AS("", sc_bundle_source, path)},
    {SC_FIELD(sc_bundle_source, manifest)},
    {SC_FIELD(sc_bundle_source, folder)},
    {SC_LIST("", sc_bundle_source, members, sc_bundle_source_fields)},
    {0},
};

static const sc_field manifest_fields[] = {
    {SC_FIELD_AS("", sc_bundle, manifest)}, {SC_FIELD(sc_bundle, schema)},
    {SC_FIELD(sc_bundle, run_id)},          {SC_FIELD(sc_bundle, name), .text = "run"},
    {SC_FIELD(sc_bundle, group_id)},        {SC_FIELD(sc_bundle, execution)},
    {SC_FIELD(sc_bundle, format_version)},  {SC_FIELD(sc_bundle, point_count), SC_OR(-1)},
    {SC_FIELD(sc_bundle, rank), SC_OR(-1)}, {SC_FIELD(sc_bundle, world_size), SC_OR(-1)},
    {SC_FIELD(sc_bundle, complete)},        {0},
};

static const sc_field point_fields[] = {
    {SC_FIELD_AS("", sc_bundle_point, record)},
    {SC_FIELD(sc_bundle_point, label), .text = ""},
    {SC_FIELD(sc_bundle_point, index), SC_OR(-1)},
    {SC_FIELD(sc_bundle_point, warnings)},
    {0},
};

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
    sc_bundle_point point;
    sc_fields_read(arena, point_fields, record, &point);
    if (!*point.label)
        return sc_fail(err, SC_ERR_INPUT, "%s: point %zu has no label", bundle->origin, bundle->points.count);
    if (bundle->points.count == SC_BUNDLE_MAX_POINTS)
        return sc_fail(err, SC_ERR_INPUT, "%s: more than %d points", bundle->origin, SC_BUNDLE_MAX_POINTS);
    if (point.index < 0 ||
        (bundle->points.count && point.index - bundle->points.items[0].index != (int64_t)bundle->points.count))
        return sc_fail(err, SC_ERR_INPUT, "%s: point \"%s\" is out of order, or one before it is missing",
                       bundle->origin, point.label);
    *SC_PUSH(arena, &bundle->points) = point;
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
    if (status == SC_OK && bundle->complete && bundle->point_count != (int64_t)bundle->points.count)
        return sc_fail(err, SC_ERR_INPUT, "%s: %s does not hold all the points that the manifest counts",
                       bundle->origin, points_name);
    return status;
}

static int by_label(const void *a, const void *b) {
    return strcmp(((const sc_bundle_label *)a)->label, ((const sc_bundle_label *)b)->label);
}

static sc_status index_labels(sc_arena *arena, sc_bundle *bundle, sc_error *err) {
    SC_EACH (point, &bundle->points)
        *SC_PUSH(arena, &bundle->labels) = (sc_bundle_label){point->label, point - bundle->points.items};
    SC_SORT(&bundle->labels, by_label);
    SC_EACH (each, &bundle->labels)
        if (each > bundle->labels.items && sc_equal(each[-1].label, each->label))
            return sc_fail(err, SC_ERR_INPUT, "%s: two points are labelled \"%s\"", bundle->origin, each->label);
    return SC_OK;
}

static sc_status read_manifest(sc_arena *arena, yyjson_val *manifest, const char *folder, sc_bundle **out,
                               sc_error *err) {
    sc_bundle *bundle = SC_NEW(arena, sc_bundle);
    sc_fields_read(arena, manifest_fields, manifest, bundle);
    bundle->folder = folder;
    bundle->origin = folder ? folder : bundle->name;
    if (bundle->format_version > SC_BUNDLE_FORMAT)
        return sc_fail(err, SC_ERR_INPUT, "%s: written in a newer format (%" PRId64 "); upgrade stepscope to read it",
                       bundle->origin, bundle->format_version);
    yyjson_val *listed = sc_json_get(manifest, "points"), *record;
    if (bundle->format_version < 1 || !bundle->schema || !bundle->run_id || (!folder && !listed))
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
    return status == SC_OK ? index_labels(arena, bundle, err) : status;
}

sc_status sc_bundle_open(sc_arena *arena, const sc_bundle_source *source, sc_bundle **out, sc_error *err) {
    if (!source->path)
        return read_manifest(arena, source->manifest, source->folder, out, err);
    const char *folder = source->path, *path = sc_path_join(arena, folder, manifest_name);
    if (!sc_file_exists(path))
        return sc_fail(err, SC_ERR_INPUT, "%s is not a bundle: it has no %s", folder, manifest_name);
    sc_bytes text;
    yyjson_val *manifest;
    sc_status status = read_inside(arena, folder, manifest_name, &text, err);
    if (status != SC_OK || (status = sc_json_parse(arena, text.bytes, text.length, path, &manifest, err)) != SC_OK)
        return status;
    return read_manifest(arena, manifest, folder, out, err);
}

sc_bundle *sc_bundle_of_file(sc_arena *arena, const char *path, const char *label) {
    sc_bundle *bundle = SC_NEW(arena, sc_bundle);
    *bundle = (sc_bundle){.origin = path, .name = sc_path_name(path), .rank = -1, .world_size = -1, .complete = true};
    *SC_PUSH(arena, &bundle->points) = (sc_bundle_point){label};
    *SC_PUSH(arena, &bundle->labels) = (sc_bundle_label){label};
    return bundle;
}

bool sc_bundle_has(const sc_bundle *bundle, const char *label, size_t *out) {
    const sc_bundle_label *found = bundle->labels.count ? bsearch(&(sc_bundle_label){label}, bundle->labels.items,
                                                                  bundle->labels.count, sizeof *found, by_label)
                                                        : NULL;
    *out = found ? found->at : 0;
    return found;
}

sc_status sc_bundle_find(sc_arena *arena, const sc_bundle *bundle, const char *label, size_t *out, sc_error *err) {
    if (sc_bundle_has(bundle, label, out))
        return SC_OK;
    sc_strings labels = {0};
    for (size_t i = 0; i < bundle->points.count && i <= 12; i++)
        *SC_PUSH(arena, &labels) = i < 12 ? bundle->points.items[i].label : "...";
    return sc_fail(err, SC_ERR_USAGE, "%s has no point \"%s\"; it has: %s", bundle->origin, label,
                   labels.count ? sc_strings_join(arena, &labels, ", ") : "none");
}

sc_status sc_bundle_choose(sc_arena *arena, const sc_bundle *bundle, const char *side, const char *label, size_t *out,
                           sc_error *err) {
    *out = 0;
    if (label)
        return sc_bundle_find(arena, bundle, label, out, err);
    if (!bundle->points.count)
        return sc_fail(err, SC_ERR_INPUT, "%s has no points yet", bundle->origin);
    if (bundle->points.count > 1)
        return sc_fail(err, SC_ERR_USAGE, "%s has %zu points; name one with --%s-point, such as \"%.200s\"",
                       bundle->origin, bundle->points.count, side, bundle->points.items[0].label);
    return SC_OK;
}

void sc_bundle_add_json(sc_json to, const sc_bundle *bundle) {
    sc_json_add_string(to, "source", bundle->origin);
    sc_json_add_string(to, "name", bundle->name);
    sc_json_add_string(to, "run_id", bundle->manifest ? bundle->run_id : NULL);
    if (bundle->rank < 0)
        sc_json_add_null(to, "rank");
    else
        sc_json_add_int(to, "rank", bundle->rank);
    sc_json_add_bool(to, "complete", bundle->complete);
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
