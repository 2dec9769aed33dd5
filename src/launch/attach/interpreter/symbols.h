/* Finds a symbol as the dynamic linker does, in the tables that a process has loaded. So a stripped file will do, and
 * so will one that has been replaced since, or that lies in a container. */
#ifndef SC_LAUNCH_ATTACH_INTERPRETER_SYMBOLS_H
#define SC_LAUNCH_ATTACH_INTERPRETER_SYMBOLS_H

#include "launch/attach/interpreter/memory.h"

/* `image` is where a 64-bit ELF file begins. Returns the symbol's address, or 0. */
uint64_t sc_symbol_find(const sc_foreign *memory, uint64_t image, const char *name);

#endif
