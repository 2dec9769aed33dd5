/* Remedies that lower the peak of memory. */
#include "fix/remedies/proposal.h"

const sc_remedy sc_memory_remedies[] = {
    {0},
};
