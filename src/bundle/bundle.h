/* A run's named points, in a folder:
 *
 *     manifest.json   who recorded it; written at the start and at the finish
 *     points.jsonl    one line a point, appended after the point's files are in place
 *     anything else   payloads, which a point names together with their SHA-256
 *
 * So adding a point costs the same however many came before, and a crash loses at most the point being written. What a
 * point holds besides its label belongs to the bundle's `schema`. A manifest may instead list its `points` itself, as
 * torch-cudagraph-debug's do. */
#ifndef SC_BUNDLE_BUNDLE_H
#define SC_BUNDLE_BUNDLE_H

#include "base/fields.h"
#include "base/file.h"

enum {
    SC_BUNDLE_FORMAT = 1,
    SC_BUNDLE_MAX_POINTS = 1000000,
    SC_BUNDLE_MAX_FILE_BYTES = 1 << 30, /* of the point list or a payload, unpacked */
};

/* What a request names: a path, a manifest that is already read, or for a group a list of either. */
typedef struct sc_bundle_source {
    const char *path;
    yyjson_val *manifest; /* it may list any unbroken range of its points */
    const char *folder;   /* the manifest's; may be NULL if that lists its points */
    SC_VECTOR(struct sc_bundle_source) members;
} sc_bundle_source;

/* Reads a string, an object with `manifest` and `folder`, or an array. */
extern const sc_field sc_bundle_source_fields[];

static inline bool sc_bundle_source_is_given(const sc_bundle_source *source) {
    return source->path || source->manifest;
}

typedef struct {
    const char *label;
    int64_t index;
    sc_strings warnings;
    yyjson_val *record; /* NULL for a lone file */
} sc_bundle_point;

typedef struct {
    const char *label;
    size_t at; /* among the bundle's points */
} sc_bundle_label;

typedef struct {
    const char *folder;   /* NULL for a run that is only in memory */
    const char *origin;   /* what messages call it */
    yyjson_val *manifest; /* NULL for a lone file */
    const char *schema, *run_id, *name;
    const char *group_id, *execution;                      /* may be NULL */
    int64_t format_version, point_count, rank, world_size; /* the last three are -1 if not known */
    bool complete;
    SC_VECTOR(sc_bundle_point) points;
    SC_VECTOR(sc_bundle_label) labels; /* sorted */
    sc_strings warnings;
} sc_bundle;

SC_MUST_USE sc_status sc_bundle_open(sc_arena *arena, const sc_bundle_source *source, sc_bundle **out, sc_error *err);

/* Stands in for a pickle or a checkpoint, as a run of one point. */
sc_bundle *sc_bundle_of_file(sc_arena *arena, const char *path, const char *label);

/* Both give the point's place in `points`. Without such a point, the second is SC_ERR_USAGE. */
bool sc_bundle_has(const sc_bundle *bundle, const char *label, size_t *out);
SC_MUST_USE sc_status sc_bundle_find(sc_arena *arena, const sc_bundle *bundle, const char *label, size_t *out,
                                     sc_error *err);

/* The same, but a NULL label stands for the only point. `side` is "reference" or "candidate", as in the option. */
SC_MUST_USE sc_status sc_bundle_choose(sc_arena *arena, const sc_bundle *bundle, const char *side, const char *label,
                                       size_t *out, sc_error *err);

/* `source`, `name`, `run_id`, `rank` and `complete`. */
void sc_bundle_add_json(sc_json to, const sc_bundle *bundle);

/* The path of a file in the bundle. Refuses one that leads out of it, by ".." or by a link, or is not a regular file.
 */
SC_MUST_USE sc_status sc_bundle_locate(sc_arena *arena, const char *folder, const char *file, const char **out,
                                       sc_error *err);

/* A gzipped payload's content. Refuses what sc_bundle_locate does, and a file whose digest differs. */
SC_MUST_USE sc_status sc_bundle_read_payload(sc_arena *arena, const sc_bundle *bundle, const char *file,
                                             const char *sha256, sc_bytes *out, sc_error *err);

/* Claims a folder that is missing or empty: SC_ERR_USAGE otherwise. Of two writers, only one succeeds. */
SC_MUST_USE sc_status sc_bundle_create(sc_arena *arena, const char *folder, sc_error *err);

SC_MUST_USE sc_status sc_bundle_write_manifest(const char *folder, sc_json manifest, sc_error *err);

/* Gzips `content` into `file`, a path below the folder, and gives its digest. */
SC_MUST_USE sc_status sc_bundle_write_payload(sc_arena *arena, const char *folder, const char *file, sc_bytes content,
                                              const char **sha256, sc_error *err);

/* On failure the list is as it was. */
SC_MUST_USE sc_status sc_bundle_append(const char *folder, sc_json point, sc_error *err);

#endif
