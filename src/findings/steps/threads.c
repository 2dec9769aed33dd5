/* Rules about the process's other Python threads. */
#include "findings/rule.h"

const sc_rule sc_thread_rules[] = {
    {0},
};
