/* What a summary keeps beside its history, so that the rules can judge the folded steps as they do the others. */
#ifndef SC_CAPTURE_SUMS_H
#define SC_CAPTURE_SUMS_H

#include "capture/history_format.h"
#include "capture/reader.h"

/* Adds a step that is sound. Those of the warm-up start the sums afresh. */
void sc_sums_add_step(sc_step_sums_record *sums, const sc_step_record *step, const sc_step_work *work);

/* False unless the record is a device's step, or a sum of those, and can be right. */
bool sc_sums_read_device_step(const sc_record *record, sc_device_step_record *out);
void sc_sums_add_device_step(sc_device_step_record *sum, const sc_device_step_record *step);

/* Losses come in the order of their steps. */
void sc_sums_add_loss(sc_non_finite_record *sums, double step, bool is_estimate, double loss);

/* For a loss that belongs to an earlier step than this one, whose pace then gives its number. */
void sc_sums_add_late_loss(sc_non_finite_record *sums, const sc_step_record *later, const sc_loss_record *loss);

/* For a loss that is read just after the records that `history` holds. */
void sc_sums_add_next_loss(sc_non_finite_record *sums, const sc_history *history, const sc_loss_record *loss);

/* False unless the record is a sample, a timed call or a sum of those, and can be right. */
bool sc_sums_read_stack(const sc_record *record, sc_stack_sum_record *out);

/* Adds up those of one stack and kind, but keeps what came after `last_step_ns` apart. Returns how many are left, in
 * order of time. Beyond SC_MOST_STACK_SUMS, the lightest lose their stacks. */
size_t sc_sums_merge_stacks(sc_stack_sum_record *sums, size_t count, int64_t last_step_ns);

enum { SC_MOST_STACK_SUMS = 8192 };

#endif
