/* Stack samples as the tree that a flame graph draws. */
#ifndef SC_REPORT_FLAME_H
#define SC_REPORT_FLAME_H

#include "document/document.h"
#include "evidence/evidence.h"

typedef SC_VECTOR(sc_flame_node) sc_flame;

/* Merges a process's samples into `flame`. The user's code is split by line, and libraries by function. */
void sc_flame_add(const sc_evidence *evidence, sc_flame *flame, const sc_process *process);

#endif
