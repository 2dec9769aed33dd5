/* Records are written as they lie in memory, so a change to one of their structs is a change to a file format. */
#ifndef SC_CAPTURE_LAYOUT_H
#define SC_CAPTURE_LAYOUT_H

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the formats are little-endian");

#define SC_ASSERT_BYTES(type, bytes)                                                                                   \
    _Static_assert(sizeof(type) == (bytes), #type " is laid out in a file: see docs/reference/formats.md")

#endif
