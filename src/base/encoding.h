/* Text that is not UTF-8. Windows PowerShell's `>` writes UTF-16. */
#ifndef SC_BASE_ENCODING_H
#define SC_BASE_ENCODING_H

#include "base/file.h"

/* What a message says of such a file. */
#define SC_UTF16_CAUSE "it is UTF-16 text, as a redirect in Windows PowerShell writes; save it as UTF-8"

/* Told by a byte order mark, or by two ASCII characters at the start. */
bool sc_is_utf16(const char *bytes, size_t length);

/* UTF-16 of either byte order becomes UTF-8, with U+FFFD for half a character. Anything else is given back. */
sc_bytes sc_as_utf8(sc_arena *arena, sc_bytes content);

#endif
