/* Included first in a libFuzzer build. yyjson's loop over a missing object adds to a null pointer that it never uses.
 * clang's UBSan reports that, and this is better than switching the check off for our own code. */
#include <yyjson.h>

#undef yyjson_obj_foreach
#define yyjson_obj_foreach(object, index, count, key, value)                                                           \
    for ((index) = 0, (count) = yyjson_obj_size(object), (value) = (object);                                           \
         (index) < (count) && ((key) = (index) ? unsafe_yyjson_get_next(value) : (value) + 1, (value) = (key) + 1);    \
         (index)++)
