/* The columns that several tables have: where memory is, and how much of it on one side or two. */
#ifndef SC_MEMORY_ANALYSIS_COLUMNS_H
#define SC_MEMORY_ANALYSIS_COLUMNS_H

#include "memory/analysis/pairing.h"

/* As sc_selector_add_json. */
void sc_columns_selector(sc_row *row, sc_selector selector);

/* The same for each side that is there, after `reference_` or `candidate_`, and `match`. */
void sc_columns_pairing(sc_row *row, const sc_pairing *pairing);

/* `device_index` and `pool_id`, which is null unless `has_id`. People see both only if `is_shown`. */
void sc_columns_pool(sc_row *row, sc_pool pool, bool has_id, bool is_shown);

/* `key` after `reference_`, `candidate_` and `delta_`. People see "1 MiB -> 2 MiB (+1 MiB)". */
void sc_columns_sides(sc_row *row, const char *key, const char *heading, const int64_t *values, sc_unit unit);

/* Both add a row with every statistic, and tell whether one changed. The first has `point`'s own, and its change if
 * there is a point `before`. The second has both sides. */
sc_row *sc_columns_usage_row(sc_memory_analysis *a, sc_memory_table first, sc_selector selector,
                             const sc_memory_point *before, const sc_memory_point *point, bool *changed);
sc_row *sc_columns_compared_row(sc_memory_analysis *a, const sc_pairing *pairing, sc_memory_point *const *points,
                                bool *changed);

#endif
