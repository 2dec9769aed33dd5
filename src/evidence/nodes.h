/* A run's files, from one machine or from several. */
#ifndef SC_EVIDENCE_NODES_H
#define SC_EVIDENCE_NODES_H

#include "evidence/evidence.h"

/* Fills in the manifest, the sources and the processes from `evidence->folder`. */
SC_MUST_USE sc_status sc_nodes_load(sc_evidence *evidence, sc_error *err);

#endif
