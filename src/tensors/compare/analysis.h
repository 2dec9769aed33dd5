/* The tensor analyses, as both the commands and the Python API call them.
 *
 * Each name is a command's second word, and takes that command's options as `arguments`. A SOURCE is what
 * sc_tensor_run_open takes; a GROUP is the path of a folder of bundles, or an array of sources. A label may be left out
 * where its source has one point, so two snapshots are compared as two such sources.
 *
 *     summary               bundle: SOURCE
 *     compare-points        reference: SOURCE, candidate: SOURCE (else the same), reference_point, candidate_point
 *     compare-point-series  the same, without candidate_point
 *     compare-runs          reference: SOURCE, candidate: SOURCE, point_map: ["R=C", ...] or {"R": "C", ...}
 *     group-summary         group: GROUP
 *     compare-run-groups    reference: GROUP, candidate: GROUP, point_map
 *
 * Comparisons also take mode ("allclose" or "exact"), rtol and atol (absent or null: by dtype), equal_nan,
 * promote_dtypes, ignore_layout, only_changed and limit. The last two never filter `observation_comparisons`.
 *
 * Every answer has kind, schema, verdict (a sentence or two), warnings and limits. Below, OUTCOME is: status ("match",
 * "mismatch" or "inconclusive"), ok, conclusive, verdict, matched_count, mismatched_count and inconclusive_count (of
 * observations), and first_issue. That is null or an OBSERVATION with its reference_point, candidate_point and, in a
 * group, rank; for a point or rank that only one side has, or a group that is not whole (kind "incomplete"), it has
 * only those, status, kind and reason.
 *
 *     OBSERVATION  name, invocation_index, status, kind ("match", "value", "metadata", "payload", "reference_only" or
 *                  "candidate_only"), reason, total_count, the keys of sc_describe_difference, and reference and
 *                  candidate (each its record, or null)
 *     POINT        reference_point, candidate_point, OUTCOME, warnings, observation_comparisons: [OBSERVATION],
 *                  worst_order: the indices of all value mismatches in that list, worst first
 *     RUN          OUTCOME, reference_only_points, candidate_only_points, warnings, point_comparisons: [POINT]
 *
 *     compare-points        POINT
 *     compare-point-series  OUTCOME, point_comparisons: [POINT]
 *     compare-runs          RUN
 *     compare-run-groups    OUTCOME, reference_only_ranks, candidate_only_ranks, rank_comparisons: [rank, RUN]
 *     group-summary         name, ranks, missing_ranks, world_size, complete, rank_points: [rank, point_index,
 *                           point_label, replay_index, TOTALS]
 *     summary               bundle, TOTALS, point_labels, points: [index, label, replay_index, TOTALS, observations:
 * [record]]
 *
 * TOTALS is observation_count, full_payload_count, summary_payload_count, total_bytes, nan_count and inf_count.
 * Comparisons also have options, reference and candidate (what each side is), and worst_observation_comparisons: the
 * `limit` worst of all, placed like first_issue but without the records. */
#ifndef SC_TENSORS_COMPARE_ANALYSIS_H
#define SC_TENSORS_COMPARE_ANALYSIS_H

#include "base/observer.h"
#include "bundle/analysis.h"
#include "tensors/run.h"

/* `memory` and `observer` may be NULL. A mismatch is an answer. SC_ERR_USAGE is for options and labels that make no
 * sense, and SC_ERR_INPUT for a damaged bundle or runs that are not one group. */
SC_MUST_USE sc_status sc_tensor_analyse(sc_arena *arena, const char *name, yyjson_val *arguments,
                                        const sc_tensor_memory *memory, const sc_observer *observer, sc_analysis *out,
                                        sc_error *err);

#endif
