/* A run's files, from one machine or from several.
 *
 * A job on several machines is a folder of ordinary run directories, one for each node. Their clocks are not trusted:
 * every node's times are moved so that its steps end when those of the others do. */
#ifndef SC_EVIDENCE_NODES_H
#define SC_EVIDENCE_NODES_H

#include "evidence/evidence.h"

/* Fills in the manifest, the sources and the processes from `evidence->folder`. For a job, the folder and the manifest
 * then are those of one node: the one that failed first, or else the first rank's. */
SC_MUST_USE sc_status sc_nodes_load(sc_evidence *evidence, sc_error *err);

#endif
