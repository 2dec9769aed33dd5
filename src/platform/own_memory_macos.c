#include "platform/own_memory.h"

#include <mach/mach.h>
#include <math.h>

sc_own_memory sc_own_memory_read(void) {
    mach_task_basic_info_data_t info;
    mach_msg_type_number_t count = MACH_TASK_BASIC_INFO_COUNT;
    if (task_info(mach_task_self(), MACH_TASK_BASIC_INFO, (task_info_t)&info, &count) != KERN_SUCCESS)
        return (sc_own_memory){NAN, NAN};
    return (sc_own_memory){(double)info.resident_size, (double)info.virtual_size};
}
