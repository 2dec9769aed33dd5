/* The environment variables that a training command needs, for an agent that passes on only those that are named. */
#ifndef SC_AGENTS_SETUP_VARIABLES_H
#define SC_AGENTS_SETUP_VARIABLES_H

#include "base/text.h"

/* The usual ones, and then those of this process that look like settings for training. No credentials. */
sc_strings sc_variables_for_training(sc_arena *arena);

#endif
