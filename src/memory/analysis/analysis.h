/* The allocator analyses, as both the commands and the Python API call them. Each fills tables of flat rows. */
#ifndef SC_MEMORY_ANALYSIS_ANALYSIS_H
#define SC_MEMORY_ANALYSIS_ANALYSIS_H

#include "bundle/analysis.h"

/* `name` is a command's second word. `arguments` has that command's options; in place of a path there may be any
 * sc_bundle_source.
 *
 * Evidence that was asked for and is not there is an error, never a partial answer. `out->missing` is then "disabled",
 * "boundary_unavailable", "truncated", "invalid_boundary_order" or "contradiction". */
SC_MUST_USE sc_status sc_memory_analyse(sc_arena *arena, const char *name, yyjson_val *arguments, sc_analysis *out,
                                        sc_error *err);

#endif
