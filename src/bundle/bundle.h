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

#include "base/file.h"
#include "base/json.h"

enum {
    SC_BUNDLE_FORMAT = 1,
    SC_BUNDLE_MAX_POINTS = 1000000,
    SC_BUNDLE_MAX_FILE_BYTES = 1 << 30, /* of the point list or a payload, unpacked */
};

typedef struct {
    const char *label;
    yyjson_val *record;
} sc_bundle_point;

typedef struct {
    const char *folder; /* NULL for a run that is only in memory */
    const char *origin; /* what messages call it */
    yyjson_val *manifest;
    const char *schema, *run_id, *name, *group_id; /* the last may be NULL */
    int64_t rank, world_size;                      /* -1 if not known */
    bool complete;
    SC_VECTOR(sc_bundle_point) points;
    sc_strings warnings;
} sc_bundle;

SC_MUST_USE sc_status sc_bundle_open(sc_arena *arena, const char *folder, sc_bundle **out, sc_error *err);

/* From a manifest that is already read. `folder` may be NULL if it lists its points. */
SC_MUST_USE sc_status sc_bundle_read(sc_arena *arena, yyjson_val *manifest, const char *folder, sc_bundle **out,
                                     sc_error *err);

SC_MUST_USE sc_status sc_bundle_find(sc_arena *arena, const sc_bundle *bundle, const char *label, size_t *out,
                                     sc_error *err);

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
