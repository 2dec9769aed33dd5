/* Folds the oldest segments of a capture into its summary, "<stem>.summary", and deletes them.
 *
 * A summary is laid out as a segment, whose header gives the first segment that it does not cover. It holds every
 * function and frame, the latest version of each fact, the sums of capture/sums.h, and a history. The new one is
 * renamed into place before anything is deleted, so a crash at any point loses nothing and counts nothing twice. */
#ifndef SC_CAPTURE_FOLD_H
#define SC_CAPTURE_FOLD_H

#include <stdint.h>

/* Folds every segment before `end`, and sets *summary_bytes. Returns 0, or an errno value with the files as they were.
 * It runs in the trainer, so it uses no arena and cannot abort. */
int sc_fold(const char *stem, uint32_t end, int64_t *summary_bytes);

#endif
