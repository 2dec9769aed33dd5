/* Waiting on a word that processes share through a mapping. */
#ifndef SC_BASE_FUTEX_H
#define SC_BASE_FUTEX_H

#include <stdint.h>

/* Sleeps while `*word` is `seen`, for at most `timeout_ns`. May return early. */
void sc_futex_wait(_Atomic uint32_t *word, uint32_t seen, int64_t timeout_ns);

/* Wakes everyone who waits on it. Change it first. */
void sc_futex_wake(_Atomic uint32_t *word);

#endif
