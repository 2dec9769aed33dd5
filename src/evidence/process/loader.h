/* Checks a capture's records, and adds them to its process. */
#ifndef SC_EVIDENCE_PROCESS_LOADER_H
#define SC_EVIDENCE_PROCESS_LOADER_H

#include "evidence/process/process.h"

typedef struct {
    sc_arena *arena;
    sc_process *process;
    SC_VECTOR(sc_loss_record) losses;
    bool is_past_gap; /* records have been lost, so later ones may name frames or follow steps that are not here */
} sc_loader;

/* False if the record cannot be right. One of an unknown type is skipped. */
bool sc_loader_add(sc_loader *loader, const sc_record *record);

/* Gives the losses that were read to the steps from index `first` on. */
void sc_loader_assign_losses(sc_loader *loader, size_t first);

double sc_loader_first_loss(sc_arena *arena, const sc_history *history);

#endif
