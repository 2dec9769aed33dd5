/* A command's JSON, cut down to what a model should read. */
#ifndef SC_AGENTS_MCP_DIGEST_H
#define SC_AGENTS_MCP_DIGEST_H

#include "base/json.h"

/* Keeps `next_step`, then `keys` (separated by spaces; NULL for all), then `report`, where the answer has them. Lists
 * and strings are shortened until the whole is about 16 KB; `left_out` then counts the items that each list lost.
 *
 * "rows:point,scope=all|default" keeps only those members of a list's objects, and only the objects with such a scope.
 * It narrows a single object likewise.
 */
sc_json sc_digest(sc_json answer, const char *keys);

#endif
